"""Every registered loss, kind of model, kind of term and term function is trained, stored, served and exported.

Nothing here names one of them, so registering one enrols it.
"""

from dataclasses import dataclass
from typing import get_args

import numpy as np
import pytest

from app.compute.losses import LOSSES, make_loss
from app.features.functions import DATE_PARTS, FUNCTIONS
from app.features.kinds.compact import CompactTerm
from app.features.kinds.registry import COMPACT_KINDS
from app.spec.training import ModelType
from app.training.models.kinds import KINDS
from tests.exported_sql import assert_equals_prediction
from tests.service import ok, problem
from tests.simulated import FEATURES, as_rows
from tests.term_kinds import compact_cases, messy

SQL_TYPES = {"a": "double precision", "b": "double precision", "colour": "text", "day": "date", "note": "text"}
NEW_ROWS = as_rows(messy(seed=1))
RIDGE = {"type": "ridge", "lambda": 0.01}
WITHOUT_SQL = {"forest", "boosting", "mlp"}
"""Any other kind of model must export SQL, unless it holds a kind of term that gives none."""
TERMS_WITHOUT_SQL = tuple(f"{name}(" for name, kind in COMPACT_KINDS.items() if kind.stored_form.sql is CompactTerm.sql)


def tasks_of(loss):
    if loss.classifies:
        return ["binary", "multiclass"]
    # A loss that accepts none of the simulated targets needs a new one.
    return [
        next(
            task
            for task in ("regression", "positive", "shares")
            if not loss.domain.excludes(messy(task=task)["y"]).any()
        )
    ]


def cases():
    """Each one's name, task, and what its spec asks for."""
    for name in LOSSES:
        for task in tasks_of(make_loss(name)):
            yield f"{name}, {task}", task, {"model": {"loss": name}, "penalty": RIDGE}
    for name in KINDS:
        for task in ("regression", "binary", "multiclass"):
            yield f"{name}, {task}", task, {"model": {"type": name, "n_trees": 5, "hidden": [4]}}
    for name, spec in compact_cases().items():
        for task in ("regression", "binary"):
            yield f"{name}, {task}", task, spec
    for name in FUNCTIONS:
        yield name, "regression", {"features": ["a", f"{name}(b)"]}
    for name in DATE_PARTS:
        yield name, "regression", {"features": ["a", f"{name}(day)"]}


@dataclass
class Trained:
    asked: dict
    model: dict
    prediction: dict


@pytest.fixture(scope="module", params=list(cases()), ids=lambda case: case[0])
def trained(request, sqlite_service):
    _, task, asked = request.param
    model = sqlite_service.train(messy(task=task), **{"target": "y", "features": FEATURES, "cv": {"folds": 2}} | asked)
    return Trained(asked, model, sqlite_service.predict(model["id"], NEW_ROWS))


def test_the_spec_offers_exactly_the_registered_kinds():
    assert set(get_args(ModelType)) == set(KINDS)


def test_what_is_stored_is_what_was_asked_for(sqlite_service, trained):
    stored = sqlite_service.get(f"/models/{trained.model['id']}")
    assert trained.asked.get("model", {}).items() <= stored["spec"]["model"].items()
    assert stored["spec"]["features"] == trained.asked.get("features", FEATURES)


def test_the_served_model_is_the_one_that_was_evaluated(sqlite_service, trained):
    model = trained.model
    served = sqlite_service.post("/predict", model=model["id"], dataset=model["dataset"], keep=["y"])
    actual = np.array([row["y"] for row in served["kept"]])
    predicted = np.array(served["predictions"])
    if model["classes"]:
        assert np.mean(predicted == actual) == pytest.approx(model["metrics"]["train"]["accuracy"])
        assert model["metrics"]["train"]["accuracy"] > np.unique(actual, return_counts=True)[1].max() / len(actual)
    else:
        assert np.mean((predicted - actual) ** 2) == pytest.approx(model["metrics"]["train"]["mse"])
        assert model["metrics"]["train"]["mse"] < actual.var()


def test_an_imported_export_predicts_the_same(sqlite_service, trained):
    export = sqlite_service.get(f"/models/{trained.model['id']}/export")
    imported = ok(sqlite_service.http.post("/models/import", json=export), 201)
    assert sqlite_service.predict(imported["id"], NEW_ROWS) == trained.prediction | {"model": imported["id"]}
    assert imported["coefficients"] == trained.model["coefficients"]


def test_exported_sql_predicts_the_same_or_is_refused(sqlite_service, trained, sql_database):
    model = trained.model["id"]
    spec = trained.model["spec"]
    if spec["model"]["type"] in WITHOUT_SQL or any(text.startswith(TERMS_WITHOUT_SQL) for text in spec["features"]):
        problem(sqlite_service.http.get(f"/models/{model}/export?format=sql"), 422, "not_exportable")
    else:
        result = sql_database.run_export(sqlite_service, model, SQL_TYPES, NEW_ROWS)
        assert_equals_prediction(result, trained.prediction)


@pytest.fixture(scope="module", params=[name for name, function in FUNCTIONS.items() if function.domain])
def restricted(request, sqlite_service):
    """A function's spec and model of y = f(x), with values of x below, at and above the edge of its domain."""
    function = FUNCTIONS[request.param]
    x = function.domain.low + np.arange(1.0, 31)
    spec = {"target": "y", "features": [f"{request.param}(x)"], "penalty": "none", "cv": "none"}
    model = sqlite_service.train({"x": x, "y": function.apply(x)}, **spec)
    return function, spec, model["id"], function.domain.low + np.array([-0.5, 0, 0.5])


def test_a_value_outside_a_functions_domain_is_refused(sqlite_service, restricted):
    function, spec, model, edge = restricted
    reply = sqlite_service.http.post("/predict", json={"model": model, "rows": [{"x": edge[0]}]})
    problem(reply, 422, "impossible_value")
    dataset = sqlite_service.upload({"x": np.tile(edge, 10), "y": np.arange(30) / 7})["id"]
    reply = sqlite_service.http.post("/models", json={"dataset": dataset, **spec}, params={"wait": 100})
    assert "in row 0" in problem(reply, 422, "invalid_value")["detail"]
    with np.errstate(all="ignore"):
        assert function.domain.excludes(edge).tolist() == (~np.isfinite(function.apply(edge))).tolist()


def test_sql_and_predict_agree_at_the_edge_of_a_functions_domain(sqlite_service, restricted, sql_database):
    function, _, model, edge = restricted
    rows = as_rows({"x": edge})
    expected = [None if function.domain.excludes(x) else pytest.approx(function.apply(x), abs=1e-9) for x in edge]
    assert sqlite_service.predict(model, rows, skip_bad_rows=True)["predictions"] == expected
    result = sql_database.run_export(sqlite_service, model, {"x": "double precision"}, rows)
    assert [value for (value,) in result] == expected
