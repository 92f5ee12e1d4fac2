"""Estimates, standard errors and fit statistics against statsmodels."""

from fractions import Fraction

import numpy as np
import pytest
import statsmodels.api as sm
from statsmodels.stats.diagnostic import het_breuschpagan
from statsmodels.stats.outliers_influence import variance_inflation_factor

from app.scoring.requests.prediction import LoadedModel, Prediction
from app.spec.prediction import PredictOptions
from tests.simulated import as_rows, numeric, take

PLAIN = {"features": ["x0", "x1", "x2"], "penalty": "none", "cv": "none"}
LOG = sm.families.links.Log()


def matrix(table):
    return sm.add_constant(np.column_stack([table[name] for name in PLAIN["features"]]))


def column(trained, field):
    return np.array([getattr(coefficient, field) for coefficient in trained.report.coefficients])


def assert_agrees(trained, theirs, rtol=1e-7):
    np.testing.assert_allclose(column(trained, "estimate"), np.ravel(theirs.params, "F"), rtol=rtol)
    np.testing.assert_allclose(column(trained, "std_error"), np.ravel(theirs.bse, "F"), rtol=rtol)


@pytest.mark.parametrize("covariance", ["classical", "hc3"])
def test_weighted_least_squares(fit, covariance):
    table = numeric(80, 3) | {"w": np.linspace(0.5, 3, 80)}
    ours = fit(table, **PLAIN, weight="w", inference={"covariance": covariance, "confidence": 0.9})
    model = sm.WLS(table["y"], matrix(table), table["w"] / table["w"].mean())
    theirs = model.fit(cov_type="HC3" if covariance == "hc3" else "nonrobust", use_t=True)
    assert_agrees(ours, theirs)
    np.testing.assert_allclose(column(ours, "p_value"), theirs.pvalues, rtol=1e-6)
    np.testing.assert_allclose(column(ours, "ci"), theirs.conf_int(0.1), rtol=1e-7)


def test_least_squares_statistics_and_prediction_intervals(fit):
    table = numeric(60, 3)
    table["x2"] = table["x2"] + table["x0"]
    ours, theirs = fit(table, **PLAIN), sm.OLS(table["y"], matrix(table)).fit()
    expected = {
        "adjusted_r2": theirs.rsquared_adj,
        "f_statistic": theirs.fvalue,
        "log_likelihood": theirs.llf,
        "aic": theirs.aic + 2,  # R counts the variance as a parameter.
        "breusch_pagan_p": het_breuschpagan(theirs.resid, matrix(table))[1],
    }
    assert {name: ours.report.statistics[name] for name in expected} == pytest.approx(expected)
    assert list(column(ours, "vif")[1:]) == pytest.approx(
        [variance_inflation_factor(matrix(table), j) for j in (1, 2, 3)]
    )
    predictor = LoadedModel("", ours.model)
    answer = Prediction(predictor, PredictOptions(interval=0.95), "rows").answer(
        predictor.binder.bind_objects(as_rows(table), ())
    )
    np.testing.assert_allclose(answer.fields["intervals"], theirs.get_prediction().conf_int(obs=True))


@pytest.mark.parametrize(
    ("loss", "family"),
    [
        ("logistic", sm.families.Binomial()),
        ("poisson", sm.families.Poisson()),
        ("gamma", sm.families.Gamma(LOG)),
        ("tweedie", sm.families.Tweedie(LOG, 1.5)),
    ],
)
def test_generalised_linear_models_with_frequencies_and_an_offset(fit, loss, family):
    table = numeric(120, 3, signal=0.5, binary=loss == "logistic") | {
        "n": np.arange(120) % 3 + 1,
        "o": np.linspace(0, 1, 120),
    }
    if loss != "logistic":
        table["y"] = np.ceil(3 * np.exp(table["y"] / 2))
    ours = fit(table, **PLAIN, model={"loss": loss}, weight="n", weight_type="frequency", offset="o")
    theirs = sm.GLM(table["y"], matrix(table), family, offset=table["o"], freq_weights=table["n"]).fit(tol=1e-13)
    assert_agrees(ours, theirs, 1e-6)
    assert ours.report.statistics["deviance"] == pytest.approx(theirs.deviance)


def test_multinomial_classes_stand_against_the_first(fit):
    table = numeric(200, 3)
    table["y"] = np.digitize(table["y"], [-0.5, 0.7])
    assert_agrees(fit(table, **PLAIN, task="classification"), sm.MNLogit(table["y"], matrix(table)).fit(disp=0), 1e-6)


def test_quantile_estimates_and_the_size_of_their_errors(fit):
    table = numeric(2001, 3)
    ours, theirs = (
        fit(table, **PLAIN, model={"loss": "quantile", "quantile": 0.8}),
        sm.QuantReg(table["y"], matrix(table)).fit(0.8),
    )
    np.testing.assert_allclose(column(ours, "estimate"), theirs.params, atol=1e-4)
    np.testing.assert_allclose(column(ours, "std_error"), theirs.bse, rtol=0.2)


def test_a_tenth_degree_polynomial_keeps_twelve_digits(fit):
    x = np.linspace(-8.5, -3.25, 85)
    y = np.random.default_rng(0).normal(0.85, 0.05, 85)
    rows = [
        [Fraction(value) ** power for power in range(11)] + [Fraction(target)]
        for value, target in zip(x, y, strict=True)
    ]
    system = [[sum(row[i] * row[j] for row in rows) for j in range(12)] for i in range(11)]
    for i in range(11):
        system[i] = [value / system[i][i] for value in system[i]]
        system = [
            row if k == i else [a - row[i] * b for a, b in zip(row, system[i], strict=True)]
            for k, row in enumerate(system)
        ]
    ours = fit({"x": x, "y": y}, penalty="none", cv="none", preprocess={"degree": 10})
    np.testing.assert_allclose(column(ours, "estimate"), [float(row[-1]) for row in system], rtol=1e-12)


def test_scaling_the_weights_changes_no_estimate_or_error(fit):
    table = numeric(50, 3, binary=True) | {"w": np.linspace(1, 2, 50)}
    small, large = (fit(table | {"w": table["w"] * factor}, **PLAIN, weight="w") for factor in (1e-6, 1e6))
    for field in ("estimate", "std_error"):
        np.testing.assert_allclose(column(small, field), column(large, field), rtol=1e-8)


def test_rows_without_a_target_are_left_out(fit):
    table = numeric(40, 3)
    gappy = fit(table | {"y": np.where(np.arange(40) < 35, table["y"], None)}, **PLAIN)
    np.testing.assert_allclose(column(gappy, "estimate"), column(fit(take(table, slice(35)), **PLAIN), "estimate"))
    assert [(notice.code, notice.rows) for notice in gappy.report.warnings] == [("rows_left_out", [35, 36, 37, 38, 39])]


def test_log_cosh_on_large_numbers_has_the_errors_of_a_median(fit):
    table = numeric(201, 3)
    table["y"] = table["y"] * 1e5
    ours, median = (column(fit(table, **PLAIN, model={"loss": loss}), "std_error") for loss in ("log_cosh", "absolute"))
    np.testing.assert_allclose(ours, median, rtol=0.05)


def test_a_level_wholly_in_hubers_tails_costs_only_its_own_error(fit):
    table = numeric(60, 3) | {"g": np.repeat(["a", "b"], [58, 2])}
    table["y"][-2:] = -50, 50
    errors = column(fit(table, **PLAIN | {"features": ["x0", "g"]}, model={"loss": "huber"}), "std_error")
    assert [error is None for error in errors] == [False, False, True]
