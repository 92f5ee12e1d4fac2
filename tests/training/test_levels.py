"""`fixed()` against dummies, and `random()` against the mixed model's own matrices."""

import numpy as np
import pytest
from scipy.optimize import minimize

from app.compute.levels import equations
from app.compute.losses import LOSSES
from app.errors import Invalid

SMOOTH = [name for name, loss in LOSSES.items() if loss.smooth]
UNPENALISED = {"penalty": "none", "cv": "none"}
ABSORBED = ["x", "kind", "fixed(firm)", "fixed(year)"]
DUMMIES = ["x", "kind", "C(firm)", "C(year)"]


def panel(loss="squared", n=600, seed=0):
    random = np.random.default_rng(seed)
    firm, year = random.integers(12, size=n), random.integers(5, size=n)
    luck = random.normal(scale=0.5, size=12)[firm]
    x = luck + random.normal(size=n)
    kind = random.choice(["a", "b", "c"], n)
    z = 0.5 * x + 0.3 * (kind == "b") + luck + 0.1 * year
    if loss == "classes":
        y = np.array(list("pqr"))[(np.outer([0, 0.5, -0.5], z) + random.gumbel(size=(3, n))).argmax(axis=0)]
    elif LOSSES[loss].task == "classification":
        y = z + random.logistic(size=n) > 0
    elif LOSSES[loss].link == "logit":
        y = random.binomial(8, 1 / (1 + np.exp(-z))) / 8
    elif LOSSES[loss].link == "log":
        y = random.gamma(3, np.exp(z))
        y = y if loss == "gamma" else random.poisson(y)
    else:
        y = z + random.standard_t(4, n)
    return {"firm": firm, "year": year, "x": x, "kind": kind, "y": y, "w": random.integers(1, 4, n)}


def figures(trained, name, terms=("x", "kind=b", "kind=c")):
    return np.array([getattr(each, name) for each in trained.report.coefficients if each.term in terms], float)


def notices(trained, code):
    return [each for each in trained.report.warnings if each.code == code]


def assert_same_fit(absorbed, dummies, on="train", tolerance=1e-5):
    assert absorbed.report.fit.converged
    np.testing.assert_allclose(figures(absorbed, "estimate"), figures(dummies, "estimate"), atol=tolerance)
    np.testing.assert_allclose(absorbed.scores[on].predicted, dummies.scores[on].predicted, tolerance, 10 * tolerance)


@pytest.mark.parametrize("loss", SMOOTH)
def test_absorbed_effects_equal_dummies(store, loss):
    table = store(panel(loss))
    spec = {"target": "y", "model": {"loss": loss}, "weight": "w", "task": LOSSES[loss].task, "penalty": "none"}
    spec |= {"cv": {"type": "interleaved", "folds": 2}, "inference": {"covariance": "hc1"}}
    absorbed, dummies = (table.train(spec | {"features": features}) for features in (ABSORBED, DUMMIES))
    assert_same_fit(absorbed, dummies)
    assert_same_fit(absorbed, dummies, "cv", 1e-2)
    np.testing.assert_allclose(figures(absorbed, "std_error"), figures(dummies, "std_error"), rtol=1e-4)
    for name in absorbed.report.statistics.keys() - {"breusch_pagan_p", "f_statistic", "f_p_value"}:
        assert absorbed.report.statistics[name] == pytest.approx(dummies.report.statistics[name], rel=1e-5), name


@pytest.mark.parametrize(
    ("loss", "spec"),
    [
        ("squared", {"weight": "w"}),
        ("squared", {"weight": "w", "weight_type": "frequency", "inference": {"covariance": "hc1"}}),
        ("squared", {"weight": "w", "weight_type": "precision", "inference": {"cluster": "kind"}}),
        ("poisson", {"exposure": "w"}),
        ("poisson", {"exposure": "w", "model": {"loss": "tweedie"}}),
        ("gamma", {"model": {"loss": "gamma"}}),
        ("binomial", {"weight": "w", "model": {"loss": "binomial"}}),
        ("classes", {}),
        ("classes", {"model": {"multiclass": "one_vs_rest"}}),
    ],
)
def test_errors_equal_those_of_dummies(fit, loss, spec):
    absorbed, dummies = (fit(panel(loss), features=each, **UNPENALISED, **spec) for each in (ABSORBED, DUMMIES))
    assert_same_fit(absorbed, dummies)
    for name in ("std_error", "p_value"):
        np.testing.assert_allclose(figures(absorbed, name, ["x"]), figures(dummies, name, ["x"]), 1e-4, 1e-8)


def test_hc3_allows_for_the_leverage_of_the_levels(fit):
    spec = UNPENALISED | {"inference": {"covariance": "hc3"}, "weight": "w"}
    absorbed, dummies = (fit(panel(n=80), features=each[:3], **spec) for each in (ABSORBED, DUMMIES))
    np.testing.assert_allclose(figures(absorbed, "std_error"), figures(dummies, "std_error"), rtol=1e-6)


@pytest.mark.parametrize("loss", ["squared", "logistic"])
@pytest.mark.parametrize("penalty", ["ridge", "lasso"])
def test_a_penalty_leaves_fixed_effects_alone(fit, loss, penalty):
    given = {"type": penalty, "lambda": 0.03}
    absorbed = fit(panel(loss), features=ABSORBED, penalty=given, cv="none")
    factors = {"factors": {"firm": 0, "year": 0}}
    labels = {"categorical": ["firm", "year"]}
    dummies = fit(panel(loss), features=["x", "kind", "firm", "year"], preprocess=labels, penalty=given | factors)
    assert_same_fit(absorbed, dummies, tolerance=1e-4)


def test_a_lasso_path_starts_where_the_first_coefficient_enters(fit):
    path = fit(panel(), features=ABSORBED, penalty={"type": "lasso", "n_lambdas": 40}, cv={"nested": False}).path
    assert path.n_nonzero[:2] == [0, 1]


def test_singletons_and_nested_effects_are_not_counted(fit):
    table = panel()
    table["firm"] = np.append(table["firm"][:-30], np.arange(100, 130))
    trained = fit(table, features=["x", "fixed(firm)"], inference={"cluster": "firm"}, **UNPENALISED)

    firm = table["firm"][:-30]
    x, y = (each[:-30] - (np.bincount(firm, each[:-30]) / np.bincount(firm))[firm] for each in (table["x"], table["y"]))
    scores = np.bincount(firm, x * (y - x * (x @ y) / (x @ x)))
    variance = scores @ scores / (x @ x) ** 2 * 12 / 11 * 569 / 568
    assert figures(trained, "std_error") == pytest.approx(np.sqrt(variance))


def test_an_input_that_the_effects_swallow_is_collinear(fit):
    table = panel()
    trained = fit(table | {"size": table["firm"] ** 0.5}, features=["size", *ABSORBED], **UNPENALISED)
    assert [each.column for each in notices(trained, "collinear")] == ["size"]
    assert figures(trained, "estimate", ["size"]) == 0
    assert np.isnan(figures(trained, "std_error", ["size"]))
    without = fit(table, features=ABSORBED, **UNPENALISED)
    np.testing.assert_allclose(figures(trained, "std_error"), figures(without, "std_error"))
    assert not trained.model.predictor.relations


def test_levels_that_separate_are_left_out(fit):
    table = panel("poisson")
    table["y"][table["firm"] == 3] = 0
    spec = {"features": ABSORBED, "model": {"loss": "poisson"}, **UNPENALISED}
    trained, without = fit(table, **spec), fit(table, where="firm != 3", **spec)
    [notice] = notices(trained, "rows_left_out")
    assert notice.rows == np.flatnonzero(table["firm"] == 3)[:20].tolist()
    assert trained.report.fit.n_rows == without.report.fit.n_rows
    for name in ("estimate", "std_error"):
        np.testing.assert_allclose(figures(trained, name), figures(without, name))
    assert trained.report.statistics == pytest.approx(without.report.statistics)


@pytest.mark.parametrize("multiclass", ["multinomial", "one_vs_rest"])
def test_levels_that_lack_a_class_are_reported_and_do_not_sway_the_average(fit, multiclass):
    table = panel("classes")
    spec = {"features": ["x", "fixed(firm)"], "model": {"multiclass": multiclass}, **UNPENALISED}
    assert not notices(fit(table, **spec), "separation")

    table["y"][(table["firm"] < 4) & (table["y"] == "q")] = "p"
    table["y"][table["firm"] == 4] = "q"
    trained = fit(table, **spec)
    assert "4 of the levels of fixed(firm)" in notices(trained, "separation")[0].message
    # Firm 4 is left out, and so is predicted as a new firm is.
    of_new_firm = trained.scores["train"].predicted[table["firm"] == 4]
    np.testing.assert_allclose(of_new_firm.mean(axis=0), 1 / 3, atol=0.12)


def test_two_treated_clusters_give_no_error(fit):
    firm, year = np.divmod(np.arange(400), 10)
    table = {
        "firm": firm,
        "year": year,
        "x": 2 * (firm < 2) * (year > 4),
        "y": np.random.default_rng(0).normal(size=400),
    }
    trained = fit(table, features=["x", "fixed(firm)", "fixed(year)"], inference={"cluster": "firm"}, cv="none")
    assert np.isnan(figures(trained, "std_error"))
    assert "'x'" in notices(trained, "few_clusters")[0].message


def chain(n_firms=400):
    """Each worker moves to the next firm, so the two ends are as far apart as they can be."""
    worker, step = np.divmod(np.arange(4 * n_firms), 4)
    random = np.random.default_rng(0)
    x = random.normal(size=len(worker))
    firm = worker + step // 2
    return {"worker": worker, "firm": firm, "x": x, "y": x + firm / 10 + random.normal(size=len(x))}


def test_poorly_connected_effects_converge(fit):
    table = chain()
    trained = fit(table, features=["x", "fixed(worker)", "fixed(firm)"], **UNPENALISED)
    # A chain has no loops, so each spell is fitted as if it had an effect of its own.
    x, y = (np.diff(table[name].reshape(-1, 2)).ravel() for name in "xy")
    assert trained.report.fit.converged
    assert figures(trained, "estimate") == pytest.approx(x @ y / (x @ x), rel=1e-9)


def test_effects_that_do_not_converge_say_so(fit, monkeypatch):
    monkeypatch.setattr(equations, "_MOST_STEPS", 20)
    trained = fit(chain(), features=["x", "fixed(worker)", "fixed(firm)"], **UNPENALISED)
    assert "connect the levels" in notices(trained, "not_converged")[0].message


@pytest.mark.parametrize("terms", [["firm"], ["firm", "year"], ["firm", "firm:year"]])
def test_random_effects_maximise_the_restricted_likelihood(fit, terms):
    table = panel(n=150)
    table["firm:year"] = 5 * table["firm"] + table["year"]
    table["y"] += np.random.default_rng(1).normal(size=60)[table["firm:year"]] + 0.4 * table["year"]
    x = np.column_stack([np.ones(150), table["x"]])
    same_level = np.array([np.equal.outer(table[name], table[name]) for name in terms])

    def solved(log_stds):
        covariance = np.tensordot(np.exp(2 * log_stds), [*same_level, np.diag(1 / table["w"])], 1)
        inverse = np.linalg.inv(covariance)
        information = x.T @ inverse @ x
        residuals = table["y"] - x @ np.linalg.solve(information, x.T @ inverse @ table["y"])
        determinants = np.linalg.slogdet(covariance)[1] + np.linalg.slogdet(information)[1]
        return determinants + residuals @ inverse @ residuals, information, inverse @ residuals

    best = minimize(lambda log_stds: solved(log_stds)[0], np.zeros(len(terms) + 1), method="Powell", tol=1e-9).x
    _, information, pulls = solved(best)
    features = ["x", *(f"random({name})" for name in terms)]
    given = {name: values for name, values in table.items() if ":" not in name}
    trained = fit(given, features=features, weight="w", weight_type="precision", **UNPENALISED)
    stds = [*(each.std for each in trained.report.variances), trained.report.statistics["residual_std_error"]]
    np.testing.assert_allclose(stds, np.exp(best), rtol=1e-3)
    errors = figures(trained, "std_error", ["(intercept)", "x"])
    np.testing.assert_allclose(errors, np.sqrt(np.linalg.inv(information).diagonal()), rtol=1e-3)
    residuals = table["y"] - trained.scores["train"].predicted
    np.testing.assert_allclose(residuals, np.exp(2 * best[-1]) * pulls / table["w"], atol=1e-3)


def test_a_label_without_effects_gets_no_variance(fit):
    table = {"firm": np.arange(200) // 4, "year": np.arange(200) % 4, "y": np.tile([1.5, -1, 2, 0], 50)}
    table["y"] += np.tile([1, -1, 0, 0], 50) * np.random.default_rng(0).normal(size=50)[table["firm"]]
    trained = fit(table, features=["random(firm)", "random(year)"], **UNPENALISED)
    assert trained.report.fit.converged
    assert [each.std > 0 for each in trained.report.variances] == [False, True]


def test_a_coefficient_between_few_levels_has_their_degrees_of_freedom(fit):
    random = np.random.default_rng(0)
    firm = np.arange(120) // 20
    x, y = random.normal(size=6), random.normal(size=6)[firm] + random.normal(size=120)
    mixed = fit({"firm": firm, "x": x[firm], "y": y}, features=["x", "random(firm)"], **UNPENALISED)
    of_means = fit({"x": x, "y": y.reshape(6, -1).mean(axis=1)}, **UNPENALISED)
    assert figures(mixed, "p_value") == pytest.approx(figures(of_means, "p_value"), rel=1e-3)


@pytest.mark.parametrize("loss", [*SMOOTH, "classes"])
def test_every_smooth_loss_finds_the_spread_of_the_levels(fit, loss):
    model = {} if loss == "classes" else {"loss": loss}
    task = "classification" if loss == "classes" else LOSSES[loss].task
    spec = {"model": model, "task": task, "cv": {"folds": 2}}
    trained = fit(panel(loss, n=2000), features=["x", "random(firm)", "fixed(year)"], **spec)
    assert not notices(trained, "not_converged")
    assert 0.1 < trained.report.variances[0].std < 0.8


def workers(joins_if_able, n_workers=300):
    random = np.random.default_rng(0)
    worker = np.repeat(np.arange(n_workers), 4)
    ability = random.normal(size=n_workers)[worker]
    x = (joins_if_able * ability + random.normal(size=len(worker)) > 0) * 1
    return {"worker": np.char.add("w", worker.astype(str)), "x": x, "y": x + ability + random.normal(size=len(x))}


@pytest.mark.parametrize(
    ("joins_if_able", "spec", "written"),
    [
        (0, {}, "random(worker)"),
        (1, {}, "fixed(worker)"),
        (0, {"penalty": "none"}, "fixed(worker)"),
        (0, {"inference": {"cluster": "worker"}, "features": ["worker", "x"]}, "fixed(worker)"),
        (1, {"model": "additive"}, "random(worker)"),
        (0, {"penalty": {"type": "ridge", "lambda": 0.1}}, "worker"),
        (0, {"preprocess": {"max_levels": 200}, "penalty": "none"}, "worker"),
        (0, {"model": "tree"}, "worker"),
    ],
)
def test_the_default_for_a_large_label(store, joins_if_able, spec, written):
    table = store(workers(joins_if_able))
    trained = table.train({"target": "y"} | spec)
    assert trained.report.spec.features == [written, "x"]
    assert bool(notices(trained, "levels_pooled")) == ("preprocess" in spec or spec.get("model") == "tree")
    assert [written in each.message for each in notices(trained, "many_levels")] == [True] * (written != "worker")
    again = table.train(trained.report.spec.model_dump(exclude_none=True))
    assert again.model.model_dump() == trained.model.model_dump()
    assert again.report.metrics == trained.report.metrics


def test_default_folds_score_known_levels_even_of_a_cluster(fit):
    trained = fit(workers(0), features=["x", "fixed(worker)"], inference={"cluster": "worker"})
    # The noise, and a third as much again from the worker's other three rows.
    assert trained.report.metrics.cv["mse"] == pytest.approx(4 / 3, rel=0.08)
    assert notices(trained, "known_levels")


def test_an_additive_model_shrinks_levels_beside_its_curves(fit):
    random = np.random.default_rng(0)
    code, x = random.integers(500, size=2000), random.normal(size=2000)
    y = 2 * np.sin(2 * x) + random.normal(size=500)[code] + random.normal(size=2000)
    trained = fit({"code": code, "x": x, "y": y}, features=["x", "random(code)"], model="additive", cv={"folds": 4})
    assert trained.report.variances[0].std == pytest.approx(1, abs=0.1)
    assert trained.report.metrics.cv["mse"] < 1.4


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"model": {"loss": "quantile"}}, "smooth loss"),
        ({"solver": "adam"}, "solver"),
        ({"features": ["fixed(firm)", "random(firm)"]}, "same levels"),
        ({"features": ["fixed(firm:year:kind:w)"]}, "3 labels"),
    ],
)
def test_what_cannot_be_fitted_is_refused(fit, spec, words):
    with pytest.raises(Invalid, match=words):
        fit(panel(), **{"features": ABSORBED} | spec)


@pytest.mark.parametrize(("joins_if_able", "written"), [(0, "random(worker)"), (2, "fixed(worker)")])
def test_a_logits_bias_in_small_levels_does_not_pass_for_confounding(fit, joins_if_able, written):
    table = workers(joins_if_able, n_workers=1500)
    trained = fit(table | {"y": table["y"] > 0.5}, cv="none")
    assert trained.report.spec.features[0] == written


@pytest.mark.parametrize("label", [np.arange(600), np.zeros(600, int)], ids=["one row each", "one level"])
def test_levels_that_cannot_show_a_variance_change_no_error(fit, label):
    trained = fit(panel() | {"label": label}, features=["x", "random(label)"], **UNPENALISED)
    assert trained.report.variances[0].std == 0
    mixed, plain = (
        figures(each, "std_error", ["(intercept)", "x"]) for each in (trained, fit(panel(), features=["x"]))
    )
    assert mixed == pytest.approx(plain)


def test_a_rare_outcome_keeps_its_levels_shrunk_and_warns_of_the_bias(fit):
    table = workers(2, n_workers=4000)
    trained = fit(table | {"y": table["y"] - table["x"] > 2.5}, cv="none")
    assert trained.report.spec.features[0] == "random(worker)"
    assert notices(trained, "many_levels")[0].severity == "warning"


@pytest.mark.parametrize(
    ("formula", "features"),
    [
        ("y ~ 0 + kind | firm + year", ["kind", "fixed(firm)", "fixed(year)"]),
        ("y ~ . | firm^year + kind", ["firm", "year", "x", "w", "fixed(firm:year)", "fixed(kind)"]),
        ("y ~ (1 | firm / year) + x", ["random(firm)", "random(firm:year)", "x"]),
        ("y ~ x + random(firm) | year", ["x", "random(firm)", "fixed(year)"]),
    ],
)
def test_the_formulas_of_fixest_and_lme4(store, formula, features):
    plan = store(panel()).plan({"formula": formula})
    assert (plan.request.features, plan.request.model.intercept, plan.notices) == (features, True, [])


def test_levels_that_all_separate_in_one_fold_alone_blame_the_fold(fit):
    table = {"g": list("aabbccdd"), "x": [1, 2, 4, 3, 5, 9, 2, 2.5], "y": [0, 1, 0, 0, 1, 1, 0, 0]}
    spec = {"target": "y", "features": ["x", "fixed(g)"]}
    with pytest.raises(Invalid, match="With one fold held out"):
        fit(table, **spec)
    assert notices(fit(table, **spec, **UNPENALISED), "rows_left_out")
