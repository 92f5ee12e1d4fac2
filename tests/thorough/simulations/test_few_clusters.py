"""Sandwich errors that rest on next to nothing are null, and tests that rest on little hold their level."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

FIRM = np.repeat(np.arange(40), 6)
YEAR = np.tile(np.arange(6), 40)
UNEQUAL = np.repeat(np.arange(40), (2 + 150 * 0.7 ** np.arange(40)).astype(int))
PLAIN = {"penalty": "none", "cv": "none"}
CLUSTERED = PLAIN | {"inference": {"cluster": "firm"}}


def noise(random, firm=FIRM):
    return random.normal(size=40)[firm] + random.normal(size=len(firm))


def panel(n_treated):
    random = np.random.default_rng(0)
    return {"firm": FIRM, "year": YEAR, "treated": (n_treated > FIRM) * 1, "x": noise(random), "y": noise(random)}


def lacking(report):
    return [each.term for each in report.coefficients if each.std_error is None]


def notice(report, code):
    return next((each for each in report.warnings if each.code == code), None)


@pytest.mark.parametrize("n_treated", [1, 2, 38])
@pytest.mark.parametrize(("target", "loss"), [("y", "squared"), ("y", "huber"), ("exp(y)", "poisson")])
def test_one_or_two_clusters_on_a_side_give_no_error_test_or_marginal_error(fit, n_treated, target, loss):
    trained = fit(panel(n_treated), **CLUSTERED, features=["treated", "x"], target=target, model={"loss": loss})
    report = trained.report
    assert lacking(report) == ["(intercept)"] * (n_treated == 38) + ["treated"]
    assert [test.p_value is None for test in report.tests] == [True, False]
    assert "'treated'" in notice(report, "few_clusters").message
    assert np.isnan(trained.covariance.variance(np.array([[0.0, 1, 0]])))
    assert trained.covariance.variance(np.array([[0.0, 0, 1]])) == pytest.approx(report.coefficients[2].std_error ** 2)


@pytest.mark.parametrize(("n_treated", "null"), [(2, True), (20, False)])
def test_a_clusters_own_effect_has_no_error_and_the_rest_keep_theirs(fit, n_treated, null):
    table = panel(n_treated)
    table["treated"] = table["treated"] * (YEAR > 2)
    report = fit(table, **CLUSTERED, features=["treated", "x", "C(year)", "C(firm)"]).report
    assert [term for term in lacking(report) if "firm" not in term] == ["(intercept)"] + ["treated"] * null
    assert len(lacking(report)) == 40 + null
    assert notice(report, "few_clusters").severity == ("warning" if null else "note")
    model = smf.ols("y ~ treated + x + C(year) + C(firm)", pd.DataFrame(table))
    theirs = model.fit(cov_type="cluster", cov_kwds={"groups": FIRM}, use_t=True)
    assert report.coefficients[2].p_value == pytest.approx(theirs.pvalues["x"])


def test_another_label_with_as_many_levels_is_not_taken_for_the_clusters(fit):
    # The first product is sold by one firm alone, and the other 39 by several.
    product = np.where(FIRM == 0, 99, (FIRM + 7 * YEAR) % 39)
    report = fit(panel(0) | {"product": product}, **CLUSTERED, features=["x", "C(product)"]).report
    warning = notice(report, "few_clusters")
    assert len(lacking(report)) == 1
    assert (warning.severity, "own effect" in warning.message) == ("warning", False)


@pytest.mark.parametrize("spec", [{"inference": {"covariance": "hc1"}}, {"inference": {"covariance": "hc3"}}])
@pytest.mark.parametrize("level", ["a", "z"])
def test_a_level_of_one_row_has_no_robust_error_even_as_the_reference(fit, spec, level):
    table = panel(0) | {"g": np.where(np.arange(240) == 7, level, np.where(YEAR < 3, "m", "n"))}
    report = fit(table, **PLAIN, **spec, features=["g", "x"]).report
    assert lacking(report) == (["g=z"] if level == "z" else ["(intercept)", "g=m", "g=n"])
    assert report.tests[0].p_value is None
    assert notice(report, "few_rows").severity == "warning"


def test_a_number_that_is_all_but_confined_to_one_row_has_no_error_either(fit):
    table = panel(0)
    table["z"] = np.where(np.arange(240) == 7, 1000, table["x"] + YEAR)
    trained = fit(table, **PLAIN, features=["z", "x"], inference={"covariance": "hc1"})
    assert lacking(trained.report) == ["z"]
    assert [test.p_value is None for test in trained.report.tests] == [True, False]
    assert np.isfinite(trained.covariance.variance(np.array([[0.0, 0, 1]])))


@pytest.mark.parametrize(
    ("firm", "treated"),
    [(FIRM, FIRM < 3), (UNEQUAL, UNEQUAL % 2), (FIRM, np.char.add("level", (FIRM % 8).astype(str)))],
    ids=["three treated", "unequal clusters", "a joint test"],
)
def test_a_true_null_is_seldom_rejected(store, firm, treated):
    """The usual tests reject each of these about a fifth of the time, or more."""
    random = np.random.default_rng(1)
    targets = {f"y{index}": noise(random, firm) for index in range(50)}
    table = store({"firm": firm, "treated": treated} | targets)
    reports = [table.train(CLUSTERED | {"target": name, "features": ["treated"]}).report for name in targets]
    p_values = np.array([report.tests[0].p_value for report in reports])
    assert np.mean(p_values < 0.05) <= 0.1
    assert np.mean(p_values < 0.5) >= 0.3
    for each in (report.coefficients[1] for report in reports):
        assert (each.p_value < 0.05) == (each.ci[0] * each.ci[1] > 0)


def test_half_of_the_clusters_treated_is_ordinary(fit):
    assert notice(fit(panel(20), **CLUSTERED, features=["treated", "x"]).report, "few_clusters") is None


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"penalty": "ridge"}, "penalty"),
        ({"target": "y > 0", "class_weight": "balanced"}, "class_weight"),
        ({"target": "y > 0", "model": {"loss": "hinge"}}, "hinge"),
        ({"where": "firm == 0 and year < 2", "task": "regression"}, "every row"),
    ],
)
def test_wherever_errors_are_null_a_warning_says_why(fit, spec, cause):
    report = fit(panel(0), **PLAIN | spec, features=["x"]).report
    assert lacking(report) == ["(intercept)", "x"]
    assert cause in notice(report, "no_std_errors").message
