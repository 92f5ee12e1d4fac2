"""A model under an exposure prices the whole book, and one whose held-out total is far out says so."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

from app.compute.metrics.scores import Scores
from app.spec.training import TrainingSpec
from app.training.candidate import SettledSpec
from app.training.report.totals import miscalibrated
from tests.simulated import take


def book(n=3000):
    """Short policies cost more for each year, as they do when a claim ends a policy."""
    random = np.random.default_rng(0)
    years, risky, x = random.uniform(0.02, 1, n), random.integers(0, 2, n), random.normal(size=n)
    claims = random.poisson(0.5 * np.sqrt(years) * (1 + risky))
    paid = random.gamma(2 * claims, 500)
    return {"years": years, "risky": risky, "x": x, "claims": claims, "y": paid, "w": random.integers(1, 4, n)}


BOOK = book()
FRAME = pd.DataFrame(BOOK)
TWEEDIE = {"features": ["risky", "x"], "exposure": "years", "model": {"loss": "tweedie"}, "cv": "none"}


def figures(report):
    return np.array([[each.estimate, each.std_error] for each in report.coefficients])


def of_the_rate(frame, weights, **options):
    family = sm.families.Tweedie(var_power=1.5)
    return smf.glm("I(y / years) ~ risky + x", frame, family=family, var_weights=weights).fit(tol=1e-12, **options)


@pytest.mark.parametrize("weight", [None, "w"])
def test_tweedie_fits_the_rate_weighted_by_the_exposure(fit, weight):
    report = fit(BOOK, **TWEEDIE, weight=weight).report
    theirs = of_the_rate(FRAME, FRAME.years * (FRAME.w / FRAME.w.mean() if weight else 1))
    assert figures(report) == pytest.approx(np.column_stack([theirs.params, theirs.bse]), rel=1e-5)
    assert report.statistics["dispersion"] == pytest.approx(theirs.scale, rel=1e-5)
    assert report.statistics["deviance"] == pytest.approx(theirs.deviance)


@pytest.mark.parametrize("covariance", ["classical", "hc1", "hc3"])
def test_frequency_weights_still_count_rows(fit, covariance):
    spec = TWEEDIE | {"inference": {"covariance": covariance}}
    counted = fit(BOOK, **spec, weight="w", weight_type="frequency").report
    repeated = fit(take(BOOK, np.repeat(np.arange(len(FRAME)), BOOK["w"])), **spec).report
    assert figures(counted) == pytest.approx(figures(repeated), rel=1e-6)
    assert counted.statistics == pytest.approx(repeated.statistics, rel=1e-6)


def test_folds_fit_the_rate_and_tuning_scores_the_total(fit):
    folds = {"type": "interleaved", "folds": 3, "nested": False}
    trained = fit(BOOK, **TWEEDIE | {"cv": folds}, penalty={"type": "ridge", "lambda": [1e-9, 1e9]})
    held_out = np.arange(len(FRAME)) % 3 == 0
    rates = of_the_rate(FRAME[~held_out], FRAME.years[~held_out]).predict(FRAME[held_out])
    assert trained.scores["cv"].predicted[held_out] == pytest.approx((rates * FRAME.years[held_out]).to_numpy(), 1e-3)
    assert trained.cv.candidates[0].mean == pytest.approx(trained.report.metrics.cv["deviance"], rel=1e-5)


@pytest.mark.parametrize("kind", ["linear", "additive"])
def test_the_book_adds_up(fit, kind):
    trained = fit(BOOK, **TWEEDIE | {"model": {"type": kind, "loss": "tweedie"}})
    assert trained.scores["train"].predicted.sum() == pytest.approx(FRAME.y.sum(), rel=0.01)


def test_an_offset_is_only_an_offset(fit):
    report = fit(BOOK, **TWEEDIE | {"exposure": None, "offset": "log(years)"}).report
    theirs = smf.glm("y ~ risky + x", FRAME, family=sm.families.Tweedie(var_power=1.5), exposure=FRAME.years)
    assert figures(report)[:, 0] == pytest.approx(theirs.fit(tol=1e-12).params.to_numpy(), rel=1e-5)


@pytest.mark.parametrize("target", ["y", "claims", "min(claims, 1)"])
def test_an_exposure_alone_means_poissons_loss_with_its_dispersion_estimated(fit, target):
    report = fit(BOOK, target=target, features=["risky", "x"], exposure="years").report
    frame = FRAME.assign(y=np.minimum(FRAME.claims, 1) if "(" in target else FRAME[target])
    model = smf.glm("y ~ risky + x", frame, family=sm.families.Poisson(), exposure=FRAME.years)
    theirs = model.fit(tol=1e-12, scale="X2")
    assert figures(report) == pytest.approx(np.column_stack([theirs.params, theirs.bse]), rel=1e-5)
    assert fit(BOOK, **report.spec.model_dump(by_alias=True)).report.coefficients == report.coefficients


@pytest.mark.parametrize(
    "spec", [{}, {"penalty": "ridge"}, {"inference": {"covariance": "hc1"}}, {"model": "additive"}], ids=str
)
def test_the_stored_spec_of_the_default_loss_has_no_idle_field(fit, spec):
    stored = fit(BOOK, target="claims", features=["risky"], exposure="years", cv="none", **spec).report.spec
    assert "field_ignored" not in [each.code for each in fit(BOOK, **stored.model_dump(by_alias=True)).report.warnings]


def share_warned(draw, classes=None, times=300):
    """`draw` gives 1,500 rows' targets and groups. A constant is learned from the first 1,200."""
    spec = SettledSpec.of(TrainingSpec(target="y"))
    random = np.random.default_rng(0)
    warned = 0
    for _ in range(times):
        y, groups = draw(random)
        scores = Scores(np.arange(1500), y.astype(float), np.full(1500, y[:1200].mean()))
        train, test = scores.take(slice(1200)), scores.take(slice(1200, None))
        groups = None if groups is None else groups[1200:]
        warned += len(miscalibrated(test, spec, classes, rows="the test rows", groups=groups, train=train))
    return warned / times


GROUPS = np.arange(1500) // 30
LATE = np.arange(1500) >= 1200


def test_chance_alone_is_seldom_called_miscalibrated():
    assert share_warned(lambda r: (r.lognormal(0, 2, 1500) * (r.random(1500) < 0.1), None)) < 0.02
    assert share_warned(lambda r: (r.random(1500) < 0.01, None), [0, 1]) < 0.02
    assert share_warned(lambda r: (r.normal(size=50)[GROUPS] + r.normal(size=1500), GROUPS)) < 0.02


def test_a_real_shift_is_called_miscalibrated():
    assert share_warned(lambda r: (r.random(1500) < np.where(LATE, 0.03, 0.15), None), [0, 1]) > 0.95
    assert share_warned(lambda r: (r.gamma(2, np.where(LATE, 1.4, 1)), None)) > 0.95
    assert share_warned(lambda r: (r.gamma(2, np.where(LATE, 1.4, 1)), LATE * 1)) > 0.95


def test_imbalanced_names_positive_class_where_the_rare_class_is_the_other_one(fit):
    def message(**spec):
        warnings = fit(BOOK, target="x < 1.7", features=["risky"], cv="none", **spec).report.warnings
        return next(each.message for each in warnings if each.code == "imbalanced")

    assert "`positive_class` to false" in message()
    assert "positive_class" not in message(positive_class=False)


def test_the_baseline_is_the_overall_rate(fit):
    model = fit(BOOK, **TWEEDIE).model
    assert np.exp(model.null_intercept) == pytest.approx(FRAME.y.sum() / FRAME.years.sum())


def test_a_change_over_time_is_reported_though_the_model_is_refitted(fit):
    def codes(shift):
        table = {"t": np.arange(3000), "x": BOOK["x"], "y": BOOK["w"] + shift * (np.arange(3000) >= 2400)}
        report = fit(table, split={"test": 0.2, "time": "t", "refit": True}).report
        return [each.code for each in report.warnings]

    assert "miscalibrated" in codes(0.5)
    assert "miscalibrated" not in codes(0)
