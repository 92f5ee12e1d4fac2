"""Cross-validation gives what plain refitting would, and held-out rows never reach a fit."""

import numpy as np
import pytest

from app.scoring.requests.prediction import LoadedModel, Prediction
from app.spec.prediction import PredictOptions
from tests.simulated import FEATURES, as_rows, numeric, take
from tests.term_kinds import compact_cases, messy

EXACT = {"solver": {"tolerance": 1e-11}}
RIDGE = {"penalty": {"type": "ridge", "lambda": 0.05}}
LASSO = {"penalty": {"type": "lasso", "lambda": 0.02}}
CASES = {
    "least squares": ("regression", {"penalty": "none"}),
    "no intercept": ("regression", {"penalty": "none", "model": {"intercept": False}}),
    "lasso": ("regression", LASSO),
    "not standardised": ("regression", {**RIDGE, "preprocess": {"standardize": False}}),
    "median and flags": ("regression", {**RIDGE, "preprocess": {"missing": "median", "missing_indicators": True}}),
    "powers": ("regression", {**RIDGE, "preprocess": {"degree": 3}}),
    "products and clipping": ("regression", {**RIDGE, "preprocess": {"interactions": True, "clip": 0.05}}),
    "pooled levels": ("regression", {**LASSO, "preprocess": {"max_levels": 2}}),
    "huber": ("regression", {**RIDGE, "model": {"loss": "huber"}}),
    "quantile": ("regression", {**RIDGE, "model": {"loss": "quantile", "quantile": 0.83}}),
    "poisson": ("positive", {**LASSO, "model": {"loss": "poisson"}, "offset": "b"}),
    "logistic": ("binary", LASSO),
    "balanced": ("binary", {**RIDGE, "class_weight": "balanced"}),
    "multinomial": ("multiclass", RIDGE),
    "one against the rest": ("multiclass", {**RIDGE, "model": {"multiclass": "one_vs_rest"}}),
}
# These choose their own penalties. Registering a kind of term adds it here.
SELF_TUNED = {"additive": {"model": "additive"}, **compact_cases()}
# The rare colours separate the classes, and the ridge that `auto` would then add is tuned on all folds.
SELF_TUNED |= {name: spec | RIDGE for name, spec in SELF_TUNED.items() if name.endswith(", linear")}
CASES |= {f"{name}, {task}": (task, spec) for name, spec in SELF_TUNED.items() for task in ("regression", "binary")}


def predict(trained, table):
    predictor = LoadedModel("", trained.model)
    batch = predictor.binder.bind_objects(as_rows(table), ())
    return Prediction(predictor, PredictOptions(), "rows").screened(batch)[0].predicted


def refitted(fit, table, folds, spec):
    predicted = [None] * len(folds)
    for fold in np.unique(folds):
        held = folds == fold
        values = predict(fit(take(table, ~held), **spec, cv="none"), take(table, held))
        for row, value in zip(np.flatnonzero(held), values, strict=True):
            predicted[row] = value
    return np.array(predicted)


@pytest.mark.parametrize(("task", "spec"), CASES.values(), ids=CASES)
def test_shared_folds_equal_plain_refitting(fit, task, spec):
    table, spec = messy(task=task), {"features": FEATURES, "weight": "w", **EXACT, **spec}
    fast = fit(table, **spec, cv={"type": "interleaved", "folds": 4}).scores["cv"].predicted
    np.testing.assert_allclose(fast, refitted(fit, table, np.arange(150) % 4, spec), atol=1e-7)


@pytest.mark.parametrize(
    ("task", "spec"),
    [
        ("regression", {"features": ["b", "shop"], "penalty": "none"}),
        ("regression", {"features": FEATURES, "penalty": "none"}),
        ("binary", {"features": FEATURES, **RIDGE}),
    ],
    ids=["identity", "imputed", "logistic"],
)
def test_leave_one_out_equals_plain_refitting(fit, task, spec):
    table, spec = messy(30, task=task), {"weight": "w", **EXACT, **spec}
    fast = fit(table, **spec, cv="loo").scores["cv"].predicted
    np.testing.assert_allclose(fast, refitted(fit, table, np.arange(30), spec), atol=1e-7)


@pytest.mark.parametrize("task", ["regression", "binary"])
def test_nested_folds_equal_tuning_each_training_set_alone(fit, task):
    table = messy(task=task)
    spec = {"features": FEATURES, "penalty": {"type": "lasso", "lambda": [0.2, 0.05, 0.01, 0.001]}, **EXACT}
    nested = fit(table, **spec, cv={"type": "interleaved", "folds": 3, "inner_folds": 4, "nested": True})
    for fold, report in enumerate(nested.cv.folds):
        held = np.arange(150) % 3 == fold
        alone = fit(take(table, ~held), **spec, cv={"type": "interleaved", "folds": 4, "nested": False})
        assert report.selected == alone.report.selected
        np.testing.assert_allclose(nested.scores["cv"].predicted[held], predict(alone, take(table, held)), atol=1e-7)


def spoiled(table, rows):
    """Other values, gaps, levels and targets in those rows."""
    other = {name: np.array(column, object) for name, column in table.items()}
    other["a"][rows], other["b"][rows], other["colour"][rows] = None, 1e4, "black"
    other["note"][rows] = "closed for repairs"
    other["y"][rows] = other["y"][rows][::-1]
    return other


@pytest.mark.parametrize("task", ["regression", "binary"])
@pytest.mark.parametrize("kind", [LASSO, *SELF_TUNED.values()], ids=["lasso", *SELF_TUNED])
def test_held_out_rows_never_change_their_folds_fit(fit, task, kind):
    table = messy(task=task)
    spec = {"features": FEATURES, **kind, **EXACT, "cv": {"type": "interleaved", "folds": 3}}
    watched, changed = np.arange(0, 60, 3), np.arange(60, 150, 3)
    before, after = (fit(each, **spec).scores["cv"].predicted for each in (table, spoiled(table, changed)))
    np.testing.assert_allclose(after[watched], before[watched], atol=1e-8)
    assert np.abs(after[watched + 1] - before[watched + 1]).max() > 0.01


@pytest.mark.parametrize("task", ["regression", "binary"])
@pytest.mark.parametrize("kind", [{"penalty": "elastic_net"}, *SELF_TUNED.values()], ids=["elastic net", *SELF_TUNED])
def test_test_rows_change_nothing_but_test_results(fit, task, kind):
    table = messy(task=task) | {"part": np.where(np.arange(150) % 4, "train", "test")}
    spec = {"features": FEATURES, **kind, "split": {"column": "part", "test_values": ["test"]}}
    spec |= {"threshold": "f1"} if task == "binary" else {}
    before, after = (fit(each, **spec) for each in (table, spoiled(table, np.arange(0, 150, 4))))
    # Intervals are made of held-out errors, the test rows' among them.
    assert after.model.model_dump(exclude={"conformal"}) == before.model.model_dump(exclude={"conformal"})
    assert (after.cv, after.path, after.report.metrics.cv) == (before.cv, before.path, before.report.metrics.cv)
    assert after.report.metrics.test != before.report.metrics.test


def test_on_noise_nested_folds_report_chance_and_tuned_ones_do_not(fit):
    grid = {"features": [[f"x{index}"] for index in range(40)]}
    accuracies = []
    for seed in range(6):
        table = numeric(60, 40, seed=seed, signal=0, binary=True)
        spec = {"penalty": {"type": "ridge", "lambda": 0.01}, "tune": {"grid": grid, "metric": "accuracy"}}
        trained = fit(table, **spec, cv={"nested": True, "inner_folds": 3})
        accuracies.append((trained.report.metrics.cv["accuracy"], max(c.mean for c in trained.cv.candidates)))
    nested, tuned = np.mean(accuracies, axis=0)
    assert 0.42 < nested < 0.57
    assert tuned > 0.62


def test_time_folds_never_train_on_the_future_and_groups_stay_whole(fit):
    table = messy()
    timed = fit(table, features=FEATURES, split={"test": 0.2, "time": "day"}, cv={"gap": 3})
    days = {on: table["day"][scores.rows] for on, scores in timed.scores.items()}
    assert timed.cv.type == "time_series"
    assert days["train"].max() < days["test"].min()
    assert days["train"].min() < days["cv"].min()
    assert [fold.n_train for fold in timed.cv.folds] == sorted({fold.n_train for fold in timed.cv.folds})
    grouped = fit(table, features=FEATURES, split={"test": 0.25, "validation": 0.2, "group": "shop"})
    train, validation, test = (set(table["shop"][grouped.scores[on].rows]) for on in ("train", "validation", "test"))
    assert len(train | validation | test) == len(train) + len(validation) + len(test) == 12


@pytest.mark.parametrize(
    ("task", "spec"),
    [
        ("regression", {}),
        ("regression", {"penalty": "lasso", "tune": {"rule": "1se"}, "cv": {"repeats": 2}}),
        ("regression", {"tune": {"grid": {"model": ["linear", "tree"], "preprocess.degree": [1, 2]}}}),
        ("regression", {"penalty": {"l1": [0, 0.1], "l2": 0.1}, "split": {"validation": 0.2}, "cv": "none"}),
        ("regression", {"model": "additive", "cv": "none"}),
        ("binary", {"threshold": "youden", "split": {"test": 0.2}, "seed": 7}),
        ("binary", {"model": {"loss": "hinge"}, "penalty": {"type": "ridge", "n_lambdas": 5}}),
        ("multiclass", {"model": {"type": "forest", "n_trees": 5}}),
    ],
)
def test_the_stored_spec_reproduces_the_model(fit, task, spec):
    table = messy(task=task)
    first = fit(table, features=FEATURES, **spec)
    again = fit(table, **first.report.spec.model_dump(mode="json"))
    np.testing.assert_allclose(predict(again, table), predict(first, table), atol=1e-9)
    assert again.report.spec == first.report.spec
