"""A formula means what it means in R, or is refused with the equivalent. The expansions are those of R 4.2."""

import numpy as np
import pytest

from app.errors import Invalid
from app.features.expressions.formula import expand_formula
from app.spec.columns import ColumnSchema
from app.spec.training import TrainingSpec
from app.training.plan.review import Budget, check_spec

TYPES = dict.fromkeys("yax", "numeric") | dict.fromkeys("gh", "categorical")
COLUMNS = {name: ColumnSchema(name=name, type=kind) for name, kind in TYPES.items()}
RANDOM = np.random.default_rng(0)
A, X = RANDOM.uniform(1, 9, (2, 80)).round(2)
G = RANDOM.choice(["p", "q"], 80)
Y = (A * (X > 5) + RANDOM.normal(size=80)).round(2)
TABLE = {"a": A.tolist(), "x": X.tolist(), "g": G.tolist(), "y": Y.tolist()}
ONE = np.ones(80)


@pytest.fixture
def fit_formula(store):
    return lambda formula, **spec: store(TABLE).train({"formula": formula, "penalty": "none", "cv": "none"} | spec)


@pytest.mark.parametrize(
    ("terms", "features", "intercept"),
    [
        ("a + x + -1", ["a", "x"], False),
        ("0 + a", ["a"], False),
        ("+a - 0", ["a"], True),
        ("a - (x + 1)", ["a"], False),
        ("0 + a - (x - 1)", ["a"], True),
        ("g / x", ["g", "g:x"], True),
        ("g / h / x", ["g", "g:h", "g:h:x"], True),
        ("(g + h) / x", ["g", "h", "g:h:x"], True),
        ("g / (a + x)", ["g", "g:a", "g:x"], True),
        ("a * g / x", ["a", "g", "a:g", "a:g:x"], True),
        ("g + x %in% g", ["g", "x:g"], True),
        ("(a + x) %in% (g + h)", ["a:g:h", "x:g:h"], True),
        ("a * x %in% g", ["a", "x:g", "a:x:g"], True),
        ("x:x + I(x^2) + a - I(x ^ 2)", ["x", "a"], True),
        ("g * I(x > 5)", ["g", "I(x > 5)", "g:I(x > 5)"], True),
        ("I(x > 5) / g", ["C(I(x > 5))", "C(I(x > 5)):g"], True),
    ],
)
def test_expansion(terms, features, intercept):
    expanded = expand_formula(f"y ~ {terms}", COLUMNS)
    assert (expanded.features, expanded.intercept) == (features, intercept)


@pytest.mark.parametrize(
    ("terms", "design"),
    [
        ("I(x > 5):a", [ONE, A * (X <= 5), A * (X > 5)]),
        ("I(x > 5) - 1", [X <= 5, X > 5]),
        ("I((x > 5) == TRUE):g", [(level == G) & ((X > 5) == truth) for level in "pq" for truth in (False, True)]),
        ("factor(x > 5) + as.factor(g) + log10(a)", [ONE, X > 5, G == "q", np.log10(A)]),
        ("ifelse(is.na(x), 0, pmax(x - 5, 0) * a) + I(-a^2)", [ONE, np.maximum(X - 5, 0) * A, A**2]),
    ],
)
def test_the_fit_is_that_of_rs_design_and_the_stored_spec_repeats_it(fit_formula, store, terms, design):
    design = np.array(design, float).T
    expected = design @ np.linalg.lstsq(design, Y)[0]
    trained = fit_formula(f"y ~ {terms}")
    again = store(TABLE).train(trained.report.spec.model_dump(by_alias=True))
    for each in (trained, again):
        np.testing.assert_allclose(each.scores["train"].predicted, expected, atol=1e-9)
        assert len(each.report.coefficients) == design.shape[1]


def test_a_condition_gets_both_levels_when_the_model_has_no_intercept(fit_formula):
    assert len(fit_formula("y ~ I(x > 5)", model={"intercept": False}).report.coefficients) == 2


def test_a_condition_in_features_is_still_a_number(fit):
    report = fit(TABLE, features=["I(x > 5):a"], penalty="none", cv="none").report
    assert len(report.coefficients) == 2


@pytest.mark.parametrize(
    ("formula", "equivalent"),
    [
        ("y ~ poly(x, 2)", "x + I(x^2)"),
        ("y ~ ns(x, df = 3)", "'additive'"),
        ("y ~ log(x, 2)", "log(x) / log(2)"),
        ("y ~ log(x, base = 2)", "log(x) / log(2)"),
        ("y ~ cut(x, c(0, 5, 10))", "cut(age, 18, 65)"),
        ("y ~ cut(x, breaks = 3)", "cut(age, 18, 65)"),
        ("y ~ relevel(g, 'q')", "preprocess.reference"),
        ("y ~ factor(g, levels = c('q', 'p'))", "preprocess.reference"),
        ("y ~ scale(x)", "as a number"),
        ("y ~ I(x - min(x))", "as a number"),
        ("y ~ I(x / max(a, 1))", "pmax()"),
        ("y ~ c(x)", "factor()"),
        ("y ~ I(x > 1 & a > 1)", "`and`"),
        ("y ~ I(x > 1 | a > 1)", "`or`"),
        ("y ~ I(!(x > 1))", "`not`"),
        ("y ~ I(g %in% c('p'))", "in ('a', 'b')"),
        ("y ~ x + (x | g)", "no random slope"),
        ("y ~ x + (1 + x || g)", "(1 | g)"),
        ("y ~ x | g[a]", "x:factor(g)"),
        ("y ~ 1 | g | x ~ a", "no instrument"),
        ("y ~ a + x + -x", "a - b"),
        ("cbind(y, a) ~ x", "'binomial'"),
    ],
)
def test_a_refusal_gives_the_equivalent(formula, equivalent):
    with pytest.raises(Invalid) as error:
        expand_formula(formula, COLUMNS)
    assert equivalent in error.value.detail


def ambiguous(trained):
    return [notice.column for notice in trained.report.warnings if notice.code == "ambiguous_term"]


def test_one_whole_edge_is_not_a_count_of_bins(fit, fit_formula):
    assert ambiguous(fit_formula("y ~ cut(x, 3) + cut(a, 4.5) + cut(a, 2, 7)")) == ["cut(x, 3)"]
    assert ambiguous(fit(TABLE, features=["cut(x, 3)", "cut(10 * a, 65)"], cv="none")) == ["cut(x, 3)"]


def test_nesting_two_numbers_is_not_taken_for_a_ratio_in_silence(fit_formula):
    assert ambiguous(fit_formula("y ~ a / x")) == ["a / x"]
    assert ambiguous(fit_formula("y ~ g / x")) == []


def test_an_excluded_column_may_be_inside_an_extra_feature(fit):
    spec = fit(TABLE, exclude=["a", "x"], extra_features=["log(a)", "a / x"], cv="none").report.spec
    assert spec.features == ["g", "log(a)", "a / x"]
    assert fit(TABLE, **spec.model_dump(by_alias=True)).report.spec == spec
    with pytest.raises(Invalid, match="in both"):
        fit(TABLE, exclude=["a"], extra_features=["a"])


def test_too_many_features_are_refused_before_any_is_parsed(store):
    spec = TrainingSpec(target="y", features=["(", *(f"x + {number}" for number in range(60_000))])
    with pytest.raises(Invalid) as error:
        check_spec(spec, store(TABLE).profile, Budget())
    assert error.value.code == "too_many_terms"
