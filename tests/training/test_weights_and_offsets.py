"""Weights taken as given, dispersion, and baselines that know the offset, against statsmodels."""

import numpy as np
import pytest
import statsmodels.api as sm

from app.errors import Invalid

PLAIN = {"features": ["x"], "penalty": "none", "cv": "none"}
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=200)
EXPOSURE = RANDOM.integers(20, 900, 200)
COUNTS = RANDOM.poisson(EXPOSURE * np.exp(0.3 * X - 3))
CLAIMS = {"x": X, "exposure": EXPOSURE, "log_exposure": np.log(EXPOSURE), "y": COUNTS, "rate": (COUNTS + 1) / EXPOSURE}
FAMILIES = {
    "squared": sm.families.Gaussian(),
    "poisson": sm.families.Poisson(),
    "gamma": sm.families.Gamma(sm.families.links.Log()),
    "tweedie": sm.families.Tweedie(var_power=1.5),
}


def codes(trained):
    return [notice.code for notice in trained.report.warnings]


@pytest.mark.parametrize("loss", FAMILIES)
def test_precision_weights_are_statsmodels_var_weights(fit, loss):
    report = fit(
        CLAIMS, **PLAIN, target="rate", weight="exposure", weight_type="precision", model={"loss": loss}
    ).report
    theirs = sm.GLM(CLAIMS["rate"], sm.add_constant(X), FAMILIES[loss], var_weights=EXPOSURE).fit(tol=1e-13)
    assert [each.std_error for each in report.coefficients] == pytest.approx(theirs.bse, rel=1e-6)
    assert report.statistics["deviance"] == pytest.approx(theirs.deviance)
    dispersion = report.statistics.get("dispersion") or report.statistics["residual_std_error"] ** 2
    assert dispersion == pytest.approx(theirs.pearson_chi2 / theirs.df_resid, rel=1e-6)


def test_rescaled_weights_are_reported_only_where_they_set_the_tests(fit):
    spec = PLAIN | {"target": "rate", "weight": "exposure", "model": {"loss": "poisson"}}
    assert "weights_rescaled" in codes(fit(CLAIMS, **spec))
    for change in ({"weight_type": "precision"}, {"model": {"loss": "gamma"}}, {"inference": {"covariance": "hc3"}}):
        assert "weights_rescaled" not in codes(fit(CLAIMS, **spec | change))


def test_overdispersion_is_reported_only_beyond_a_poissons(fit):
    spec = PLAIN | {"model": {"loss": "poisson"}}
    assert codes(fit(CLAIMS, **spec)) == ["overdispersion"]
    assert codes(fit(CLAIMS, **spec, offset="log_exposure")) == []


def test_a_likelihood_that_is_not_defined_is_null(fit):
    statistics = fit(CLAIMS, **PLAIN, model={"loss": "tweedie", "power": 1}).report.statistics
    assert (statistics["log_likelihood"], statistics["aic"], statistics["dispersion"] > 1) == (None, None, True)


@pytest.mark.parametrize("loss", ["squared", "poisson", "tweedie", "logistic"])
def test_the_baseline_is_the_model_with_no_term_but_the_offset(fit, loss):
    table = CLAIMS | {"y": COUNTS > 20} if loss == "logistic" else CLAIMS
    spec = PLAIN | {"offset": "log_exposure", "model": {"loss": loss}, "split": {"test": 0.3}}
    null = fit(table, **spec | {"features": []}).report.metrics.test
    baseline = fit(table, **spec).report.metrics.baseline
    for name in null.keys() - {"auc_ci"}:
        assert baseline[name] == pytest.approx(null[name], rel=1e-7), name


@pytest.mark.parametrize("loss", ["poisson", "tweedie"])
@pytest.mark.parametrize("scale", [1, 0.5, 0.1, 0.02, 0.001])
def test_a_raw_exposure_as_the_offset_is_refused_or_reported(fit, loss, scale):
    table = CLAIMS | {"raw": EXPOSURE * scale}
    try:
        trained = fit(table, features=["x"], offset="raw", model={"loss": loss})
    except Invalid as error:
        message = error.detail
    else:
        message = next(notice.message for notice in trained.report.warnings if notice.code == "raw_offset")
    assert "log of 'raw'" in message


def test_folds_of_counted_rows_are_said_to_be_pessimistic(fit):
    table = {"g": np.repeat(list("abcd"), 2), "y": ["no", "yes"] * 4, "n": [30, 20, 25, 28, 12, 40, 33, 31]}
    assert codes(fit(table, features=["g"], weight="n", weight_type="frequency", penalty="ridge"))[:1] == [
        "cv_on_counts"
    ]


@pytest.mark.parametrize("loss", ["quantile", "absolute"])
def test_a_quantile_of_a_log_target_is_not_smeared(fit, loss):
    assert fit(CLAIMS, **PLAIN, target="log(rate)", model={"loss": loss}).model.smearing == 1


@pytest.mark.parametrize("level", [1e9, -1e12])
@pytest.mark.parametrize("loss", ["log_cosh", "huber"])
def test_a_robust_fit_converges_far_from_zero(fit, loss, level):
    y = 3 * X + np.random.default_rng(1).normal(size=200)
    near, far = (fit({"x": X, "y": y + shift}, model={"loss": loss}) for shift in (0, level))
    assert codes(far) == []
    assert far.report.coefficients[1].estimate == pytest.approx(near.report.coefficients[1].estimate, abs=1e-3)


@pytest.mark.parametrize("scale", [1e5, 1e8])
def test_log_cosh_on_huge_residuals_converges_to_the_median_regression(fit, scale):
    table = {"x": X, "y": 1e9 + scale * (3 * X + np.random.default_rng(1).normal(size=200))}
    smooth, kinked = (fit(table, model={"loss": loss}) for loss in ("log_cosh", "absolute"))
    assert codes(smooth) == []
    assert smooth.report.coefficients[1].estimate == pytest.approx(kinked.report.coefficients[1].estimate, rel=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_hinge_takes_few_rows_with_zero_weights(fit, seed):
    random = np.random.default_rng(seed)
    b = random.integers(-1, 3, 30)
    table = {
        "a": random.normal(0, 1e4, 30),
        "b": b,
        "twice": 2 * b,
        "w": random.integers(0, 3, 30),
        "y": random.choice(list("pqrstu"), 30),
    }
    trained = fit(table, weight="w", model={"loss": "hinge"}, penalty={"n_lambdas": 3}, cv="none")
    assert trained.report.fit.converged
