"""Marginal effects against statsmodels and by hand; segments, lift and the Gini against pandas."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from tests.service import problem
from tests.simulated import as_rows
from tests.training.test_counts_and_clusters import claims

TABLE = claims()
TABLE["up"] = (TABLE["y"] > 0) * 1
TABLE["grade"] = np.digitize(TABLE["y"], [-1, 1])
TABLE["dose"] = np.where(TABLE["years"] > 1, 20, 10)
TABLE["twice"] = 2 * TABLE["years"]
TABLE["rank"] = np.digitize(TABLE["x"], [-0.5, 0.5])
TABLE["made"] = 3 * TABLE["rank"] + TABLE["dose"] / 2 + TABLE["y"] / 100
FRAME = pd.DataFrame(TABLE)


@pytest.fixture(scope="module")
def dataset(sqlite_service):
    return sqlite_service.upload(TABLE)["id"]


@pytest.fixture
def analyse(sqlite_service, dataset):
    def run(request, **spec):
        model = sqlite_service.train(dataset, **{"target": "y", "penalty": "none", "cv": "none"} | spec)
        return sqlite_service.post(f"/models/{model['id']}/analyses", **request)["result"]

    return run


@pytest.fixture
def effects(analyse):
    """By term, and class if there is one."""

    def run(**spec):
        items = analyse({"type": "marginal_effects"}, **spec)["items"]
        return {(each["term"], each["class"]): (each["estimate"], each["std_error"]) for each in items}

    return run


@pytest.mark.parametrize(
    ("target", "loss", "theirs"), [("up", "logistic", smf.logit), ("count", "poisson", smf.poisson)]
)
def test_effects_through_a_link(effects, target, loss, theirs):
    ours = effects(target=target, features=["x", "years > 1"], model={"loss": loss})
    margins = (
        theirs(f"{target} ~ x + long", FRAME.assign(long=(FRAME.years > 1) * 1.0)).fit(disp=0).get_margeff(dummy=True)
    )
    np.testing.assert_allclose(list(ours.values()), np.transpose([margins.margeff, margins.margeff_se]), rtol=1e-6)


def test_effects_on_each_of_three_classes(effects):
    ours = effects(target="grade", task="classification", features=["x"])
    margins = smf.mnlogit("grade ~ x", FRAME).fit(disp=0).get_margeff()
    np.testing.assert_allclose(
        [ours["x", each] for each in range(3)], np.vstack([margins.margeff, margins.margeff_se]).T, rtol=1e-6
    )


def test_an_effect_passes_through_every_term_of_its_input(effects):
    ours = effects(features=["g", "x", "x^2", "x / years", "g:x"])
    theirs = smf.ols("y ~ g * x + I(x**2) + I(x / years)", FRAME).fit()

    def along(parts):
        test = theirs.t_test(pd.Series(parts).reindex(theirs.params.index, fill_value=0).to_numpy())
        return pytest.approx((test.effect.item(), test.sd.item()), rel=1e-6)

    x, years, g = FRAME.x, FRAME.years, FRAME.g
    levels = {f"g[T.{level}]:x": (g == level).mean() for level in "bc"}
    assert ours["x", None] == along({"x": 1, "I(x ** 2)": 2 * x.mean(), "I(x / years)": (1 / years).mean(), **levels})
    assert ours["years", None] == along({"I(x / years)": (-x / years**2).mean()})
    assert ours["g=b", None] == along({"g[T.b]": 1, "g[T.b]:x": x.mean()})


def test_a_jump_is_not_taken_for_a_slope(effects):
    ours = effects(features=["if(trials > 10, trials, 0)"])
    slope = smf.ols("y ~ I((trials > 10) * trials)", FRAME).fit().params.iloc[1]
    assert ours["trials", None][0] == pytest.approx(slope * (FRAME.trials > 10).mean())
    assert ours["trials > 10", None][0] == pytest.approx(slope * FRAME.trials.mean())


def test_a_condition_inside_a_term_gets_the_contrast(effects):
    ours = effects(features=["if(trials > 10 and g in ('a', 'b'), 2, 0)"])
    theirs = smf.ols("y ~ I(((trials > 10) & (g != 'c')) * 1)", FRAME).fit()
    expected = pytest.approx((theirs.params.iloc[1], theirs.bse.iloc[1]))
    assert ours == {("(trials > 10) and g in ('a', 'b')", None): expected}


def test_an_additive_model_has_its_whole_effects_at_the_ends_of_its_curves(analyse):
    spec = {"target": "made", "features": ["rank", "dose"], "model": "additive", "penalty": "auto"}
    rank, dose = analyse({"type": "marginal_effects"}, **spec)["items"]
    assert (rank["estimate"], dose["estimate"]) == pytest.approx((3, 5), rel=0.02)
    assert (rank["between"], dose["between"]) == (None, [10, 20])


def test_an_input_keeps_its_error_when_others_are_collinear(effects):
    ours = effects(target="up", features=["x", "years", "twice"])
    assert ours["x", None] == pytest.approx(effects(target="up", features=["x", "years"])["x", None], rel=1e-5)
    assert ours["years", None][1] is None


def test_a_segment_is_not_marked_down_for_classes_that_it_lacks(analyse):
    items = analyse({"type": "segments", "by": "grade"}, target="grade", task="classification", features=["x"])["items"]
    for item in items:
        assert item["metrics"]["f1"] == item["metrics"]["per_class"][item["segment"]]["f1"]


def test_segments_under_an_exposure_give_rates(analyse):
    spec = {"target": "count", "features": ["g"], "exposure": "years", "model": {"loss": "poisson"}}
    items = analyse({"type": "segments", "by": "g"}, **spec)["items"]
    totals = FRAME.groupby("g")[["count", "years"]].sum()
    for mean in ("mean_actual", "mean_predicted"):
        assert [item[mean] for item in items] == pytest.approx(list(totals["count"] / totals.years))


def test_effects_under_a_penalty_have_no_errors_and_trees_have_none(effects, sqlite_service, dataset):
    [(estimate, std_error)] = effects(features=["x"], penalty={"l2": 0.01}).values()
    assert estimate > 0.1
    assert std_error is None
    tree = sqlite_service.train(dataset, target="y", features=["x"], model="tree")["id"]
    problem(
        sqlite_service.http.post(f"/models/{tree}/analyses", json={"type": "marginal_effects"}),
        422,
        "option_not_applicable",
    )


@pytest.mark.parametrize(
    ("by", "groups"),
    [
        ("g", FRAME.g),
        ("grade", FRAME.grade),
        ("years > 1", FRAME.years > 1),
        ("years", pd.qcut(FRAME.years, 10, labels=False)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_segments_break_down_the_stored_scores(analyse, by, groups):
    items = analyse({"type": "segments", "by": by}, features=["x"])["items"]
    fitted = smf.ols("y ~ x", FRAME).fit()
    expected = FRAME.assign(p=fitted.fittedvalues, e=fitted.resid**2).groupby(groups)[["y", "p", "e"]].mean()
    found = [(each["mean_actual"], each["mean_predicted"], each["metrics"]["mse"]) for each in items]
    np.testing.assert_allclose(found, expected)
    if by != "years":
        assert repr([each["segment"] for each in items]) == repr(expected.index.tolist())


def test_segments_of_an_evaluation_come_from_its_own_dataset(sqlite_service, dataset):
    service = sqlite_service
    analyses = f"/models/{service.train(dataset, target='count', features=['x'])['id']}/analyses"
    later = service.upload(claims(90, seed=1) | {"office": ["north", "", "east"] * 30})["id"]
    evaluation = service.post(analyses, type="evaluation", dataset=later)["id"]
    items = service.post(analyses, type="segments", by="office", on=evaluation)["result"]["items"]
    assert [(each["segment"], each["metrics"]["n"]) for each in items] == [("east", 30), ("north", 30), (None, 30)]
    problem(service.http.post(analyses, json={"type": "segments", "by": "office"}), 422, "unknown_column")


def test_lift_calibration_and_gini_go_by_the_rate(sqlite_service, dataset):
    service = sqlite_service
    spec = {"target": "count", "exposure": "years", "model": {"loss": "poisson"}, "cv": "none"}
    model = service.train(dataset, features=["g"], **spec)
    path = f"/models/{model['id']}"
    totals = FRAME.groupby("g")[["count", "years"]].sum()
    totals = totals.assign(rate=totals["count"] / totals.years).sort_values("rate")
    shares = np.vstack([[0, 0], totals[["count", "years"]].cumsum() / totals[["count", "years"]].sum()])
    assert model["metrics"]["train"]["gini"] == pytest.approx(1 - 2 * np.trapezoid(*shares.T))
    evaluation = service.post(f"{path}/analyses", type="evaluation", dataset=dataset)["id"]
    for on in ("train", evaluation):
        assert service.get(f"{path}/calibration", on=on)["observed"] == pytest.approx(list(totals.rate))
        assert service.get(f"{path}/lift", on=on)["predicted"] == pytest.approx(list(totals.rate[::-1]))

    path = f"/models/{service.train(dataset, features=['x'], **spec)['id']}"
    assert service.get(f"{path}/lift", bins=4)["exposure"] == pytest.approx([FRAME.years.sum() / 4] * 4, abs=2)
    once, twice = (service.post(f"{path}/predict", rows=[as_rows(TABLE)[0] | {"years": years}]) for years in (1, 2))
    assert twice["predictions"] == pytest.approx([2 * once["predictions"][0]])
    assert service.http.post(f"{path}/predict", json={"rows": [{"x": 1, "years": 0}]}).status_code == 422


def test_an_effect_has_its_coefficients_interval_where_few_clusters_inform_it(sqlite_service, dataset):
    spec = {"target": "y", "features": ["x", "firm < 3"], "inference": {"cluster": "firm"}, "cv": "none"}
    model = sqlite_service.train(dataset, **spec)
    items = sqlite_service.post(f"/models/{model['id']}/analyses", type="marginal_effects")["result"]["items"]
    np.testing.assert_allclose([each["ci"] for each in items], [each["ci"] for each in model["coefficients"][1:]], 1e-6)
    assert items[1]["ci"][1] - items[1]["estimate"] > 3 * items[1]["std_error"]
