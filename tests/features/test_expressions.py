"""The expression language: what it computes, what it refuses, and that no text can make it do anything else."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.errors import Invalid
from app.features.expressions.evaluation import evaluate
from app.features.expressions.formula import expand_formula
from app.features.expressions.parser import parse
from app.features.frame import Labels
from app.features.terms import parse_term
from app.spec.columns import ColumnSchema

TYPES = {"x": "numeric", "z": "numeric", "unit price": "numeric", "g": "categorical", "d": "datetime"}
COLUMNS = {name: ColumnSchema(name=name, type=kind) for name, kind in TYPES.items()}
# 2024-03-25 is a Monday.
MONDAY = 19807
FRAME = {
    "x": np.array([2.0, 0.0, np.nan]),
    "z": np.array([3.0, 4.0, 5.0]),
    "unit price": np.array([1.0, 2.0, 3.0]),
    "g": Labels(np.array([0, 1, -1]), ["a", "it's"]),
    "d": np.array([MONDAY + 0.75, MONDAY + 6.0, np.nan]),
}


def values(text):
    column = evaluate(parse(text, COLUMNS, "features"), FRAME).column
    if isinstance(column, Labels):
        return [None if code < 0 else column.levels[code] for code in column.codes]
    return [None if math.isnan(value) else value for value in column]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1 + x * z", [7, 1, None]),
        ("-z ^ 2", [-9, -16, -25]),
        ("2 ^ x ^ 3", [256, 1, None]),
        ("z ^ -1", [1 / 3, 1 / 4, 1 / 5]),
        ("z - 1 - 1", [1, 2, 3]),
        ("12 / z / 2", [2, 1.5, 1.2]),
        ("`unit price` * 2", [2, 4, 6]),
        ("max(x, z, 3.5)", [3.5, 4, None]),
        ("not x > 1 or z == 3 and z < 0", [False, True, None]),
        ("g in ('it''s', 'b')", [False, True, None]),
        ("z not in (3, 5)", [False, True, False]),
        ("missing(x)", [False, False, True]),
        ("if(z > 4, 9, x)", [2, 0, 9]),
        ("if(x > 0, log(x), -1)", [math.log(2), -1, None]),
        ("x > 0 and log(x) < 1", [True, False, None]),
        ("cut(z, 3, 4)", ["(-inf, 3]", "(3, 4]", "(4, inf)"]),
        ("C(z)", [3, 4, 5]),
        ("d - '2024-03-25'", [0.75, 6, None]),
        ("d + 1 >= '2024-03-27'", [False, True, None]),
        ("hour(d)", [18, 0, None]),
        ("weekday(d) + 10 * quarter(d)", [11, 17, None]),
        ("dayofyear(d) - day(d)", [60, 60, None]),
    ],
)
def test_values(text, expected):
    assert values(text) == pytest.approx(expected)


@pytest.mark.parametrize("text", ["z / x", "log(x)", "1 / (1 / x)", "z / x > 1", "exp(300 * (z - x))", "(x - 1) ^ 0.5"])
def test_a_value_that_is_not_finite_cannot_be_hidden(text):
    assert evaluate(parse(text, COLUMNS, "features"), FRAME).impossible.tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("x + * z", "at character 5"),
        ("(x + z", "at its end"),
        ("x = 1", "Compare with =="),
        ("lgo(x)", "'log'"),
        ("x + nothing", "at character 5"),
        ("g + 1", "is given a label"),
        ("1 < x < 3", "do not chain"),
        ("cut(x, 5, 1)", "edges that rise"),
        ("d > 'soon'", "not a date"),
        ("2 * pi", "uses no column"),
        ("__import__(x)", "no function"),
        ("size (cm)", "no column 'size (cm)'"),
        ("(" * 60 + "x" + ")" * 60, "at most 50"),
        ("x" + " + x" * 60, "at most 50"),
        ("x" + " " * 2000 + "+ 1", "at most 2,000"),
    ],
)
def test_a_mistake_is_named(text, words):
    with pytest.raises(Invalid) as error:
        parse(text, COLUMNS, "where")
    assert words in error.value.detail


@pytest.mark.parametrize(
    ("formula", "features", "rest"),
    [
        ("z ~ x * g", ["x", "g", "x:g"], {}),
        ("z ~ . - g", ["x", "d"], {}),
        ("z ~ (x + g + d)^2 - g:x", ["x", "g", "d", "x:d", "g:d"], {}),
        ("z ~ `unit price`:g + I(x / 2)", ["I(x / 2)", "`unit price`:g"], {}),
        ("log(z) ~ C(x) + offset(log(x)) - 1", ["C(x)"], {"target": "log(z)", "offset": "log(x)", "intercept": False}),
    ],
)
def test_a_formula_expands_as_in_r(formula, features, rest):
    expanded = vars(expand_formula(formula, COLUMNS, ["x", "g", "d"]))
    expected = {"target": "z", "features": features, "offset": None, "intercept": True} | rest
    assert {name: expanded[name] for name in expected} == expected


@pytest.mark.parametrize("formula", ["z ~ x / 2", "z ~ x^2", "z ~ 2 * x", "z ~ x > 1"])
def test_arithmetic_in_a_formula_needs_a_call(formula):
    with pytest.raises(Invalid, match=r"I\(\)"):
        expand_formula(formula, COLUMNS)


TOKENS = [
    *["x", "z", "g", "d", "`unit price`", "1", "0", "2.5", "1e308", "pi", "true", "'a'", "'2024-03-25'", "''"],
    *["log(", "if(", "cut(", "min(", "C(", "I(", "hour(", "missing(", "offset(", "in (", "not", "and", "or"],
    *["(", ")", ")", ")", ",", ",", "+", "-", "*", "/", "^", "<", "==", "!=", ":", "~", ".", "'", "`"],
]
# Calls and operators on any arguments get past the syntax, and so try the checks of kinds.
WELL_FORMED = st.recursive(
    st.sampled_from(TOKENS[:14]),
    lambda inner: (
        st.builds("({} {} {})".format, inner, st.sampled_from(["+", "-", "*", "/", "^", "<", "==", "and", "or"]), inner)
        | st.builds(
            lambda call, args: f"{call}{', '.join(args)})",
            st.sampled_from([*TOKENS[14:22], "x in ("]),
            st.lists(inner, max_size=3),
        )
    ),
    max_leaves=6,
)


@settings(max_examples=1500, derandomize=True, deadline=None, database=None)
@given(st.text(max_size=12) | st.lists(st.sampled_from(TOKENS), max_size=9).map(" ".join) | WELL_FORMED)
def test_any_text_is_computed_or_refused(text):
    def computed():
        assert len(values(text)) == 3

    for attempt in (computed, lambda: parse_term(text, COLUMNS), lambda: expand_formula(f"z ~ {text}", COLUMNS)):
        try:
            attempt()
        except Invalid as error:
            assert error.code in ("invalid_term", "unknown_column")
