"""Exports of models with awkward names and labels. `test_seams.py` exports every loss, kind and function."""

import pytest

from tests.exported_sql import assert_equals_prediction
from tests.service import ok
from tests.simulated import as_rows, messy

NAMES = {"a": 'size "m²" %s', "b": "select", "colour": "it's; -- colour", "w": "w", "day": "day", "y": "y"}
A, B, COLOUR = NAMES["a"], NAMES["b"], NAMES["colour"]
RIDGE = {"type": "ridge", "lambda": 0.01}
SPECS = {
    "terms": (
        "regression",
        {"features": [A, f"log({B})", COLOUR, f"{B}:{COLOUR}", "month(day)", "weekday(day)", "year(day)"]},
    ),
    "preprocessing": (
        "regression",
        {"preprocess": {"degree": 2, "clip": 0.05, "missing_indicators": True, "max_levels": 2}},
    ),
    "log target": ("positive", {"target": "log(y)"}),
    "poisson": ("positive", {"model": {"loss": "poisson"}, "offset": "w"}),
    "logistic": ("binary", {"threshold": 0.4}),
    "multinomial": ("multiclass", {}),
    "one against the rest": ("multiclass", {"model": {"multiclass": "one_vs_rest"}}),
    "tree": ("multiclass", {"model": "tree", "penalty": "auto"}),
}


def awkward(task, seed):
    table = messy(task=task, seed=seed)
    table["colour"][table["colour"] == "green"] = "o'green \\"
    if seed:
        table["colour"][:3] = "never seen"
    return {new: table[old] for old, new in NAMES.items()}


@pytest.fixture(scope="module", params=SPECS.values(), ids=SPECS)
def trained(request, sqlite_service):
    task, spec = request.param
    defaults = {"target": "y", "features": [A, B, COLOUR], "penalty": RIDGE}
    model = sqlite_service.train(awkward(task, 0), **defaults | spec)
    rows = as_rows(awkward(task, 1))
    return model, rows, sqlite_service.predict(model["id"], rows)


def test_sql_gives_what_predict_gives(sqlite_service, trained, sql_database):
    model, rows, expected = trained
    types = {A: "double precision", B: "double precision", COLOUR: "text", "w": "integer", "day": "date"}
    result = sql_database.run_export(sqlite_service, model["id"], types, rows, table="new rows")
    assert_equals_prediction(result, expected)


def test_an_imported_model_predicts_the_same(sqlite_service, trained):
    model, rows, expected = trained
    imported = ok(
        sqlite_service.http.post("/models/import", json=sqlite_service.get(f"/models/{model['id']}/export")), 201
    )
    assert sqlite_service.predict(imported["id"], rows) == expected | {"model": imported["id"]}
    assert imported["coefficients"] == model["coefficients"]


@pytest.mark.parametrize(
    "spoil",
    [
        lambda model: model["predictor"]["coefficients"][0].pop(),
        lambda model: model["encoding"]["terms"][1]["factors"][0].update(variable=99),
        lambda model: model["inputs"].pop(),
        lambda model: model.update(format_version=2),
        lambda model: model.update(classes=["only"]),
    ],
)
def test_a_damaged_export_is_refused(service, churn, spoil):
    export = service.get(f"/models/{churn['id']}/export")
    spoil(export["model"])
    assert service.http.post("/models/import", json=export).status_code == 422
