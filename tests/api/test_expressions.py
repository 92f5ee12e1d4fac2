"""Expressions from end to end: callers and SQL send raw columns, and get what a column made beforehand would give."""

import random

import numpy as np
import pytest

from app.features.expressions.evaluation import evaluate
from app.features.expressions.parser import parse
from app.features.frame import Labels
from app.spec.columns import ColumnSchema
from tests.service import as_csv, ok, problem
from tests.simulated import as_rows, messy, take

TABLE = messy(300)
ROWS = as_rows(TABLE)


def estimates(model):
    return [each["estimate"] for each in model["coefficients"]]


def test_expressions_in_every_role_equal_columns_made_beforehand(sqlite_service):
    service = sqlite_service
    a = np.array(TABLE["a"], float)
    b, w, y = (TABLE[name] for name in "bwy")
    made = {"ratio": np.where(np.isnan(a), None, a / b), "big": b > 2, "t": y * b, "v": w / b, "o": b / 10}
    plain = service.train(take(made, w < 3), target="t", weight="v", offset="o", features=["ratio", "big"])
    model = service.train(
        TABLE, target="y * b", weight="w / b", offset="b / 10", features=["a / b", "b > 2"], where="w < 3"
    )

    assert estimates(model) == pytest.approx(estimates(plain))
    assert model["metrics"]["cv"] == pytest.approx(plain["metrics"]["cv"])
    assert [each["name"] for each in model["inputs"]] == ["a", "b"]
    expected = service.predict(plain["id"], as_rows(made))["predictions"]
    assert service.predict(model["id"], [{"a": row["a"], "b": row["b"]} for row in ROWS])[
        "predictions"
    ] == pytest.approx(expected)
    from_a_file = ok(service.http.post(f"/models/{model['id']}/predict", content=as_csv(TABLE)))
    assert from_a_file["predictions"] == pytest.approx(expected)

    imported = service.post("/models/import", **service.get(f"/models/{model['id']}/export"))
    kept = service.upload(take(TABLE, w < 3))["id"]
    evaluation = service.post(f"/models/{imported['id']}/analyses", type="evaluation", dataset=kept)["result"]
    assert evaluation["metrics"] == pytest.approx(model["metrics"]["train"])
    assert estimates(service.post("/models", **model["spec"])) == estimates(model)


def test_every_analysis_and_plot_works_on_expressions(sqlite_service):
    service = sqlite_service
    model = service.train(TABLE, target="y > 0", features=["a / b", "cut(b, 2)", "hour(day) + day(day)"], where="w < 3")
    path = f"/models/{model['id']}"
    for kind in ("learning_curve", "complexity_curve", "marginal_effects"):
        assert service.post(f"{path}/analyses", type=kind)["status"] == "ready"
    drift = service.post(f"{path}/analyses", type="drift", dataset=model["dataset"])["result"]
    importance = service.post(f"{path}/analyses", type="permutation_importance")["result"]
    assert [each["name"] for each in drift["inputs"]] == ["a", "b", "day"]
    assert [each["name"] for each in importance["inputs"]] == ["a", "b", "day"]
    for plot in ("fitted-curve.svg?feature=a", "marginal-effects.svg"):
        assert service.http.get(f"{path}/plots/{plot}").status_code == 200
    explained = service.predict(model["id"], ROWS[:1], explain=True)
    [explanation], [[_, p]] = explained["explanations"], explained["probabilities"]
    assert explanation["base"] + sum(explanation["contributions"].values()) == pytest.approx(np.log(p / (1 - p)))


def test_only_rows_without_a_computed_target_are_unlabelled(sqlite_service):
    model = sqlite_service.train(TABLE, target="a / b", features=["y"])
    reply = sqlite_service.post("/predict", model=model["id"], dataset=model["dataset"], only_unlabelled=True)
    assert reply["rows"] == [number for number, row in enumerate(ROWS) if row["a"] is None]


def test_a_row_without_a_finite_value_is_named(sqlite_service):
    service = sqlite_service
    dataset = service.upload(TABLE)["id"]
    spec = {"dataset": dataset, "target": "y", "features": ["b / (w - 1)"]}
    refused = problem(service.http.post("/models?wait=100", json=spec), 422, "invalid_value")
    assert f"row {np.argmax(TABLE['w'] == 1)} " in refused["detail"]

    model = service.post("/models", **spec, where="w > 1")["id"]
    rows = [{"b": 1, "w": 2}, {"b": 1, "w": 1}]
    assert (
        "Row 1"
        in problem(service.http.post("/predict", json={"model": model, "rows": rows}), 422, "impossible_value")[
            "detail"
        ]
    )
    assert service.predict(model, rows, skip_bad_rows=True)["predictions"][1] is None


SQL_TYPES = {"x": "double precision", "n": "integer", "g": "text", "d": "timestamp"}
COLUMNS = {
    name: ColumnSchema(name=name, type=kind)
    for name, kind in zip(SQL_TYPES, ("numeric", "numeric", "categorical", "datetime"), strict=True)
}
NUMBERS = [
    "x",
    "n",
    "2",
    "0.5",
    "(d - '2024-06-01') / 99",
    *(f"{part}(d)" for part in ("hour", "weekday", "quarter", "day")),
]
OF_NUMBERS = [
    *(f"({{n}} {sign} {{n}})" for sign in "+-*/"),
    *(f"{name}({{n}})" for name in ("log", "log1p", "sqrt", "abs", "sin", "cos", "-")),
    *["exp(min({n}, 5))", "({n}) ^ n", "max({n}, {n})", "if({c}, {n}, {n})", "({c}) * {n}"],
]
CONDITIONS = [
    "g == 'a'",
    "g not in ('b', 'c')",
    "missing(x)",
    "d < '2024-06-01 12:00'",
    "n in (0, 2)",
    "cut(n, 0) == '(0, inf)'",
]
OF_CONDITIONS = ["({n} > {n} + 0.013)", "(not {c})", "({c} and {c})", "({c} or {c})", "missing({n})"]


def random_expression(draw, kind="n", depth=3):
    leaves, branches = (NUMBERS, OF_NUMBERS) if kind == "n" else (CONDITIONS, OF_CONDITIONS)
    if not depth:
        return f"({draw.choice(leaves)})"
    first, *rest = draw.choice(branches).split("{")
    return first + "".join(random_expression(draw, part[0], draw.randrange(depth)) + part[2:] for part in rest)


def random_table(n, seed):
    draw = np.random.default_rng(seed)
    columns = {
        "x": draw.normal(1, 2, n).round(2),
        "n": draw.integers(-2, 4, n),
        "g": draw.choice(["a", "b", "c", "d"], n),
        "d": np.datetime_as_string(np.datetime64("2024-01-01T00:00:00") + draw.integers(0, 3 * 10**7, n)),
    }
    return {name: np.where(draw.random(n) < 0.1, None, column) for name, column in columns.items()}


def impossible_rows(text, table):
    frame = {
        "x": np.array(table["x"], float),
        "n": np.array(table["n"], float),
        "g": Labels(np.array([-1 if g is None else "abcd".index(g) for g in table["g"]]), "abcd"),
        "d": (np.array(table["d"], "M8[s]") - np.datetime64("1970-01-01")) / np.timedelta64(1, "D"),
    }
    impossible = evaluate(parse(text, COLUMNS, "features"), frame).impossible
    return np.zeros(len(frame["x"]), bool) if impossible is None else impossible


@pytest.mark.parametrize("seed", range(8))
def test_sql_computes_random_expressions_as_numpy_does(sqlite_service, sql_database, seed):
    """Rows with no finite value are left out of training, and must then be null in both."""
    draw = random.Random(seed)
    table = random_table(200, seed)
    features = []
    while len(features) < 10:
        text = f"{random_expression(draw)} + x / 9"
        if impossible_rows(text, table).mean() < 0.12 and text not in features:
            features.append(text)
    sound = ~np.any([impossible_rows(text, table) for text in features], axis=0)
    training = take(table | {"y": np.random.default_rng(seed).normal(size=200)}, sound)
    model = sqlite_service.train(training, target="y", features=features, penalty={"l2": 0.1}, cv="none")["id"]

    rows = as_rows(table)
    expected = sqlite_service.predict(model, rows, skip_bad_rows=True)["predictions"]
    found = sql_database.run_export(sqlite_service, model, SQL_TYPES, rows)
    assert [value is not None for value in expected] == sound.tolist()
    np.testing.assert_allclose(np.array(found, float)[:, 0], np.array(expected, float), rtol=1e-7, atol=1e-8)


def test_extra_features_join_the_default_ones_and_a_dataset_goes_by_its_name(sqlite_service):
    table = {"day": [f"2024-{1 + n % 3:02}-11" for n in range(90)], "x": [n % 7 for n in range(90)]}
    sqlite_service.upload("an,older\n1,2\n", name="by-name")
    dataset = sqlite_service.upload(table | {"y": [n % 3 + n % 7 + n % 5 for n in range(90)]}, name="by-name")
    model = sqlite_service.post("/models", dataset="by-name", target="y", extra_features=["month(day)", "x"])
    assert (model["dataset"], model["spec"]["features"]) == (dataset["id"], ["x", "month(day)"])
    assert "column_skipped" not in [warning["code"] for warning in model["warnings"]]
    assert sqlite_service.post("/models", **model["spec"])["coefficients"] == model["coefficients"]
