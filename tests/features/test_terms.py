"""From the text of `features` to variables and terms."""

import pytest

from app.errors import Invalid
from app.features.encoding import Factor, Term
from app.features.terms import Atom, parse_term
from tests.simulated import messy

COLUMNS = ["x", "Unit Price", "a:b", "log(z)", "m^2"]


@pytest.mark.parametrize(
    ("text", "atoms"),
    [
        ("unit_price ^ 3", [Atom("Unit Price", power=3)]),
        ("LOG( x )^2 : x", [Atom("x", "log", 2), Atom("x")]),
        ("a:b:x", [Atom("a:b"), Atom("x")]),
        ("log(z)", [Atom("log(z)")]),
        ("sqrt(m^2)", [Atom("m^2", "sqrt")]),
    ],
)
def test_a_columns_name_wins_over_syntax(text, atoms):
    assert list(parse_term(text, COLUMNS)) == atoms


@pytest.mark.parametrize(
    ("text", "code", "words"),
    [
        ("x^0", "invalid_term", "from 1 to 30"),
        ("x^31", "invalid_term", "from 1 to 30"),
        ("nothing(x)", "invalid_term", "no function 'nothing'"),
        ("x:log(y)^2", "unknown_column", "no column 'y'"),
        ("nothing(y)", "unknown_column", "no column 'nothing(y)'"),
    ],
)
def test_a_bad_term_is_refused_by_its_bad_part(text, code, words):
    with pytest.raises(Invalid) as refusal:
        parse_term(text, COLUMNS)
    assert refusal.value.code == code
    assert words in refusal.value.detail


def test_repeated_factors_become_powers_and_repeated_terms_count_once(store):
    layout = store(messy()).layout(["b:b", "b^2", "colour:colour"])
    assert layout.terms == [Term(factors=(Factor(variable=0, power=2),)), Term(labels=(0,))]


def test_degree_and_interactions_expand_plain_features(store):
    layout = store(messy()).layout(["a", "b", "colour"], degree=2, interactions=True, missing_indicators=True)
    powers = [[factor.power for factor in term.factors] for term in layout.terms]
    assert layout.term_columns == [
        *[["a"], ["a"], ["b"], ["b"], ["colour"]],
        *[["a", "b"], ["a", "colour"], ["b", "colour"]],
        ["a"],
    ]
    assert powers[:4] == [[1], [2], [1], [2]]
    assert layout.terms[-1] == Term.missing_flag(0)


@pytest.mark.parametrize(
    ("features", "intercept", "complete"),
    [
        (["colour", "shop"], True, [False, False]),
        (["colour", "shop"], False, [True, False]),
        (["b:colour"], True, [True]),
        (["b", "b:colour"], True, [False, False]),
    ],
)
def test_a_reference_level_gets_a_column_when_nothing_stands_for_it(store, features, intercept, complete):
    assert [term.complete for term in store(messy()).layout(features, intercept=intercept).terms] == complete


def test_levels_count_towards_the_limit_on_terms(store):
    table = store(messy())
    assert table.layout(["shop:weekday(day)"], max_terms=84).width == 12 * 7
    with pytest.raises(Invalid, match="84 terms"):
        table.layout(["shop:weekday(day)"], max_terms=83)
