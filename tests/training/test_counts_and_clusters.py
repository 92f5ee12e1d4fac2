"""Counts, shares, robust errors and joint tests, against statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

from app.errors import Invalid
from tests.simulated import take

FAMILIES = {"poisson": sm.families.Poisson(), "binomial": sm.families.Binomial()}


def claims(n=600, seed=0):
    random = np.random.default_rng(seed)
    firm, year = random.integers(0, 40, n), random.integers(0, 33, n)
    x = random.normal(size=n) + random.normal(size=40)[firm]
    g = random.choice(["a", "b", "c"], n)
    z = 0.3 * x + 0.5 * (g == "b") + random.normal(0, 0.4, 40)[firm]
    years, trials = random.uniform(0.2, 2, n), random.integers(1, 30, n)
    return {
        **{"x": x, "g": g, "firm": firm, "year": year, "years": years, "trials": trials},
        "y": z + random.normal(size=n) * (1 + np.abs(x)),
        "count": random.poisson(years * np.exp(z) * random.gamma(2, 1 / 2, n)),
        "share": random.binomial(trials, 1 / (1 + np.exp(-z))) / trials,
    }


TABLE = claims()
FRAME = pd.DataFrame(TABLE)
SPEC = {"features": ["g", "x"], "penalty": "none", "cv": "none"}


def assert_same(report, theirs, *fields):
    names = {"estimate": "params", "std_error": "bse", "p_value": "pvalues"}
    for field in fields or names:
        ours = [getattr(each, field) for each in report.coefficients]
        assert ours == pytest.approx(list(getattr(theirs, names[field])), rel=1e-5, abs=1e-12), field


def glm(loss):
    if loss == "poisson":
        model = smf.glm("count ~ g + x", FRAME, family=FAMILIES[loss], exposure=FRAME.years)
        return model, {"target": "count", "exposure": "years", "model": {"loss": loss}}
    model = smf.glm("share ~ g + x", FRAME, family=FAMILIES[loss], var_weights=FRAME.trials)
    return model, {"target": "share", "weight": "trials", "model": {"loss": loss}}


def test_the_negative_binomial_is_the_joint_maximum_of_the_likelihood(fit):
    report = fit(TABLE, **SPEC, target="count", exposure="years", model={"loss": "negative_binomial"}).report
    joint = smf.negativebinomial("count ~ g + x", FRAME, exposure=FRAME.years).fit(disp=0, method="newton")
    assert report.fit.theta == pytest.approx(1 / joint.params["alpha"], rel=1e-5)
    assert report.statistics["aic"] == pytest.approx(joint.aic)
    family = sm.families.NegativeBinomial(alpha=1 / report.fit.theta)
    at_theta = smf.glm("count ~ g + x", FRAME, family=family, exposure=FRAME.years).fit(tol=1e-12)
    assert_same(report, at_theta)
    assert [each.ratio for each in report.coefficients] == pytest.approx(list(np.exp(at_theta.params)))


def test_each_fold_estimates_its_own_theta(fit):
    spec = SPEC | {"target": "count", "model": {"loss": "negative_binomial"}}
    out_of_fold = fit(TABLE, **spec | {"cv": {"type": "interleaved", "folds": 3}}).scores["cv"]
    held_out = np.arange(len(FRAME)) % 3 == 0
    alone = smf.negativebinomial("count ~ g + x", FRAME[~held_out]).fit(disp=0, method="newton")
    assert out_of_fold.predicted[held_out] == pytest.approx(alone.predict(FRAME[held_out]).to_numpy(), rel=1e-4)


@pytest.mark.parametrize("loss", FAMILIES)
@pytest.mark.parametrize("dispersion", ["fixed", "estimated"])
def test_exposures_trials_and_quasi_likelihood(fit, loss, dispersion):
    model, spec = glm(loss)
    quasi = dispersion == "estimated"
    report = fit(TABLE, **SPEC, **spec, inference={"dispersion": dispersion}).report
    assert_same(report, model.fit(tol=1e-12, scale="X2" if quasi else None, use_t=quasi))
    assert ("overdispersion" in [each.code for each in report.warnings]) != quasi


def test_an_offset_adds_to_the_log_of_the_exposure(fit):
    report = fit(TABLE, **SPEC, **glm("poisson")[1], offset="trials / 50").report
    model = smf.glm("count ~ g + x", FRAME, family=FAMILIES["poisson"], exposure=FRAME.years, offset=FRAME.trials / 50)
    assert_same(report, model.fit(tol=1e-12))


def test_shares_of_trials_equal_their_rows_one_by_one(fit):
    shares = fit(TABLE, **SPEC, **glm("binomial")[1]).report
    rows = take(TABLE, np.repeat(np.arange(len(FRAME)), TABLE["trials"]))
    place = np.concatenate([np.arange(trials) for trials in TABLE["trials"]])
    single = fit(rows | {"y": place < np.round(rows["share"] * rows["trials"])}, **SPEC).report
    for ours, theirs in zip(shares.coefficients, single.coefficients, strict=True):
        assert (ours.estimate, ours.std_error) == pytest.approx((theirs.estimate, theirs.std_error))


@pytest.mark.parametrize(
    ("inference", "cov_type", "groups"),
    [
        ({"covariance": "hc1"}, "HC1", None),
        ({"cluster": "firm"}, "cluster", "firm"),
        ({"cluster": ["firm", "year"]}, "cluster", ["firm", "year"]),
    ],
)
def test_robust_errors_and_joint_tests_of_least_squares(fit, inference, cov_type, groups):
    report = fit(TABLE, **SPEC, inference=inference).report
    options = {"groups": FRAME[groups].to_numpy()} if groups else {}
    theirs = smf.ols("y ~ g + x", FRAME).fit(cov_type=cov_type, cov_kwds=options, use_t=True)
    assert_same(report, theirs)
    joint = theirs.f_test(np.eye(4)[1:3])
    assert report.tests[0].model_dump() == pytest.approx(
        {"term": "g", "df": 2, "statistic": joint.fvalue, "p_value": joint.pvalue}
    )
    assert "few_clusters" not in [each.code for each in report.warnings]


def test_clustered_errors_of_a_glm_have_only_the_clusters_correction(fit):
    model, spec = glm("poisson")
    report = fit(TABLE, **SPEC, **spec, inference={"cluster": "firm"}).report
    theirs = model.fit(tol=1e-12, cov_type="cluster", cov_kwds={"groups": FRAME.firm, "use_correction": False})
    assert [each.std_error for each in report.coefficients] == pytest.approx(list(theirs.bse * np.sqrt(40 / 39)))


def test_a_joint_test_is_a_chi_square_where_coefficients_have_z_tests(fit):
    model, spec = glm("poisson")
    [test, _] = fit(TABLE, **SPEC, **spec).report.tests
    theirs = model.fit(tol=1e-12).wald_test(np.eye(4)[1:3], scalar=True)
    assert (test.statistic, test.p_value) == pytest.approx((theirs.statistic, theirs.pvalue), rel=1e-5)


def test_folds_keep_clusters_whole_and_a_cluster_is_no_default_feature(fit):
    report = fit({name: TABLE[name] for name in ("x", "firm", "y")}, inference={"cluster": "firm"}).report
    assert (report.spec.cv.type, report.spec.cv.column, report.spec.features) == ("group", "firm", ["x"])


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"target": "y", "exposure": "years", "model": {"loss": "squared"}}, "log link"),
        ({"target": "count", "exposure": "years - 1", "model": {"loss": "poisson"}}, "above 0"),
        ({"target": "count", "model": {"loss": "binomial"}}, "from 0 to 1"),
    ],
)
def test_what_cannot_be_an_exposure_or_a_share_is_refused(fit, spec, words):
    with pytest.raises(Invalid, match=words):
        fit(TABLE, **SPEC, **spec)


def test_a_refitted_model_is_that_of_all_rows_with_the_scores_of_the_split(fit):
    refitted = fit(TABLE, **SPEC, split={"test": 0.3, "refit": True}).report
    assert_same(refitted, smf.ols("y ~ g + x", FRAME).fit())
    assert refitted.metrics.test == fit(TABLE, **SPEC, split={"test": 0.3}).report.metrics.test
    assert (refitted.fit.refitted, refitted.fit.n_rows) == (True, len(FRAME))


def test_a_threshold_from_costs_is_the_cheapest_on_held_out_scores(fit):
    trained = fit(TABLE, target="y > 0", features=["g", "x"], threshold={"cost_fp": 1, "cost_fn": 1.6})
    scores = trained.scores["cv"]

    def cost(threshold):
        said = scores.predicted >= threshold
        return np.sum(said & (scores.actual == 0)) + 1.6 * np.sum(~said & (scores.actual == 1))

    assert cost(trained.model.threshold) == pytest.approx(min(map(cost, scores.predicted)))
