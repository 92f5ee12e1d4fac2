import sqlite3
from contextlib import closing

import numpy as np
import psycopg
import pytest

from app.features.functions import DATE_PARTS, FUNCTIONS, TARGET_FUNCTION
from tests.service import ok, problem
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
    "function of the target": ("positive", {"target": f"{TARGET_FUNCTION.name}(y)"}),
    "poisson": ("positive", {"model": {"loss": "poisson"}, "offset": "w"}),
    "logistic": ("binary", {"threshold": 0.4}),
    "hinge": ("binary", {"model": {"loss": "hinge"}}),
    "multinomial": ("multiclass", {}),
    "one against the rest": ("multiclass", {"model": {"multiclass": "one_vs_rest"}}),
    "tree": ("multiclass", {"model": "tree", "penalty": "auto"}),
    **{name: ("regression", {"features": [f"{name}({B})"]}) for name in FUNCTIONS},
    **{name: ("regression", {"features": [f"{name}(day)"]}) for name in DATE_PARTS},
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


@pytest.fixture(params=["sqlite", "postgres"])
def database(request):
    if request.param == "sqlite":
        connection, mark = sqlite3.connect(":memory:"), "?"
    else:
        connection, mark = psycopg.connect(request.getfixturevalue("postgres").new_database()), "%s"
    with closing(connection):
        yield request.param, connection, mark


def test_sql_gives_what_predict_gives(sqlite_service, trained, database):
    (model, rows, expected), (dialect, connection, mark) = trained, database
    types = ["double precision", "double precision", "text", "integer", "date", "text"]
    columns = ", ".join(
        f"""\"{name.replace('"', '""')}" {kind}""" for name, kind in zip(NAMES.values(), types, strict=True)
    )
    connection.execute(f'CREATE TABLE "new rows" ({columns})')
    values = [[*list(row.values())[:-1], None] for row in rows]
    connection.cursor().executemany(f'INSERT INTO "new rows" VALUES ({", ".join([mark] * 6)})', values)
    query = {"format": "sql", "dialect": dialect, "table": "new rows"}
    result = connection.execute(sqlite_service.http.get(f"/models/{model['id']}/export", params=query).text).fetchall()
    if model["classes"]:
        assert [row[0] for row in result] == expected["predictions"]
        np.testing.assert_allclose([row[1:] for row in result], expected["probabilities"], rtol=0, atol=1e-9)
    else:
        both = zip(expected["predictions"], *filter(None, [expected.get("back_transformed")]), strict=True)
        np.testing.assert_allclose(result, list(both), rtol=0, atol=1e-9)


def test_an_imported_model_predicts_the_same(sqlite_service, trained):
    model, rows, expected = trained
    imported = ok(
        sqlite_service.http.post("/models/import", json=sqlite_service.get(f"/models/{model['id']}/export")), 201
    )
    assert sqlite_service.predict(imported["id"], rows) == expected | {"model": imported["id"]}
    assert imported["coefficients"] == model["coefficients"]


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


def test_sql_and_predict_agree_at_the_edge_of_a_functions_domain(sqlite_service, restricted, database):
    (function, _, model, edge), (dialect, connection, mark) = restricted, database
    expected = [None if function.domain.excludes(x) else pytest.approx(function.apply(x), abs=1e-9) for x in edge]
    assert sqlite_service.predict(model, as_rows({"x": edge}), skip_bad_rows=True)["predictions"] == expected
    connection.execute("CREATE TABLE input (x double precision)")
    connection.cursor().executemany(f"INSERT INTO input VALUES ({mark})", edge[:, None].tolist())
    sql = sqlite_service.http.get(f"/models/{model}/export", params={"format": "sql", "dialect": dialect}).text
    assert [value for (value,) in connection.execute(sql)] == expected


@pytest.mark.parametrize("kind", [{"type": "forest", "n_trees": 3}, {"type": "mlp", "hidden": [4]}])
def test_forests_and_networks_leave_as_json_only(service, kind):
    table = messy(task="binary")
    model = service.train(table, target="y", features=["b", "colour"], model=kind, cv="none")["id"]
    assert service.http.get(f"/models/{model}/export?format=sql").json()["code"] == "not_exportable"
    imported = ok(service.http.post("/models/import", json=service.get(f"/models/{model}/export")), 201)["id"]
    assert (
        service.predict(imported, as_rows(table))["probabilities"]
        == service.predict(model, as_rows(table))["probabilities"]
    )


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
