"""Replies that were wrong without a word, through the routes where users met them."""

import io
import json

import numpy as np
import pandas as pd
import pytest

from tests.service import ok, problem
from tests.simulated import numeric

EXACT = {"target": "y", "task": "regression", "penalty": "none", "cv": "none"}
TABLE = numeric(80, 2)


def codes(reply):
    return [warning["code"] for warning in reply["warnings"]]


@pytest.fixture(scope="module")
def plane(sqlite_service):
    return sqlite_service.train(TABLE, **EXACT)["id"]


@pytest.mark.parametrize("orient", ["columns", "index", "split", "records", "table"])
def test_every_json_form_of_pandas_is_uploaded_and_scored(sqlite_service, plane, orient):
    frame = pd.DataFrame(TABLE).iloc[[4, 2, 9]].round(6)
    body = {"content": frame.to_json(orient=orient), "headers": {"Content-Type": "application/json"}}
    expected = sqlite_service.predict(plane, frame.to_dict("records"))
    assert ok(sqlite_service.http.post(f"/models/{plane}/predict", **body)) == expected
    dataset = ok(sqlite_service.http.post("/datasets", **body))["id"]
    assert sqlite_service.post("/predict", model=plane, dataset=dataset) == expected


def test_an_input_is_not_filled_from_its_namesake(sqlite_service):
    model = sqlite_service.train({"t": TABLE["x0"], "T": TABLE["x1"], "y": TABLE["y"]}, features=["T"], **EXACT)["id"]
    for body in ({"json": {"rows": [{"t": 1}]}}, {"json": {"columns": ["t"], "data": [[1]]}}, {"content": "t\n1\n"}):
        problem(sqlite_service.http.post(f"/models/{model}/predict", **body), 422, "missing_input")


def test_a_csv_reply_has_its_warnings_and_counts_in_headers(sqlite_service, plane):
    text = "Überblick\n\nx0,x1\n0,0\n0,0\n0,many\n"
    path = f"/models/{plane}/predict?skip_bad_rows=true"
    reply = sqlite_service.http.post(path, content=text, headers={"Accept": "text/csv"})
    messages = {warning["code"]: warning["message"] for warning in json.loads(reply.headers["Betahat-Warnings"])}
    assert "Überblick" in messages["title_skipped"]
    assert messages["bad_row"].startswith("Row 2 (row 6 in a spreadsheet): ")
    assert json.loads(reply.headers["Betahat-Rows"]) == {"n_rows": 3, "n_predicted": 2}


def test_a_stored_dataset_is_scored_row_for_row_and_its_units_are_known(sqlite_service):
    rows = "".join(f"{n}%,{2 * n}\n" for n in range(9))
    model = sqlite_service.train("x,y\n" + rows, **EXACT)
    assert codes(sqlite_service.post("/predict", model=model["id"], dataset=model["dataset"])) == []
    plain = sqlite_service.upload("x,y\n1,2\n,\n3,6\n")["id"]
    reply = sqlite_service.post("/predict", model=model["id"], dataset=plain)
    assert (reply["predictions"], codes(reply)) == (pytest.approx([2, 6]), ["unit_differs"])


def test_a_32_bit_level_is_found_by_the_number_that_it_prints_as(sqlite_service):
    frame = pd.DataFrame({"dose": np.float32([0.1, 0.2, 0.3] * 4), "y": [10.0, 20, 30] * 4})
    model = sqlite_service.train(frame.to_parquet(), preprocess={"categorical": ["dose"]}, **EXACT)["id"]
    assert sqlite_service.predict(model, [{"dose": 0.1}, {"dose": 0.3}])["predictions"] == pytest.approx([10, 30])


def test_only_a_row_that_breaks_a_dependence_is_not_estimable(sqlite_service):
    garage = np.tile(["none", "brick", "wood", "brick"], 20)
    kind = np.where(garage == "none", "none", np.repeat(["apart", "attached"], 40))
    table = TABLE | {"sum": TABLE["x0"] + TABLE["x1"], "garage": garage, "kind": kind}
    model = sqlite_service.train(table, **EXACT)
    assert codes(sqlite_service.post("/predict", model=model["id"], dataset=model["dataset"])) == []
    row = {"x0": 0.25, "x1": 0.5, "sum": 0.75, "garage": "wood", "kind": "apart"}
    warnings = sqlite_service.predict(model["id"], [row, row | {"kind": "none"}, row | {"sum": 1}])["warnings"]
    found = [(each["code"], each["columns"], each["rows"]) for each in warnings]
    assert found == [("not_estimable", ["garage", "kind"], [1]), ("not_estimable", ["x0", "x1", "sum"], [2])]


def test_a_filled_in_row_does_not_hide_a_dependence(sqlite_service):
    garage = np.array(["none"] * 10 + ["brick", "wood"] * 195, object)
    kind = np.where(garage == "none", "none", np.repeat(["apart", "attached"], 200)).astype(object)
    kind[-1] = None
    table = {"garage": garage, "kind": kind, "y": numeric(400, 2)["y"]}
    model = sqlite_service.train(table, **EXACT)
    assert "collinear" not in codes(model)
    assert "not_estimable" not in codes(sqlite_service.post("/predict", model=model["id"], dataset=model["dataset"]))
    assert codes(sqlite_service.predict(model["id"], [{"garage": "wood", "kind": "none"}])) == ["not_estimable"]


def test_a_cell_that_no_training_row_fell_in_is_not_estimable(sqlite_service):
    table = {"a": list("ppq") * 4, "b": list("sts") * 4, "y": TABLE["y"][:12]}
    model = sqlite_service.train(table, features=["a", "b", "a:b"], **EXACT)["id"]
    [warning] = sqlite_service.predict(model, [{"a": "q", "b": "s"}, {"a": "q", "b": "t"}])["warnings"]
    assert (warning["code"], warning["rows"]) == ("not_estimable", [1])


def test_date_parts_are_taken_in_the_time_zone(sqlite_service):
    times = pd.date_range("2024-02-01 20:00", periods=70, tz="America/Los_Angeles")
    table = {"t": [time.isoformat() for time in times], "y": 10 + 90 * (times.day_of_week == 5)}
    spec = EXACT | {"features": ["weekday(t)"]}
    assert "utc_calendar" in codes(sqlite_service.train(table, **spec))
    model = sqlite_service.train(table, timezone="America/Los_Angeles", **spec)
    assert "utc_calendar" not in codes(model)
    saturdays = [{"t": t} for t in ("2024-07-06T23:30:00-07:00", "2024-07-07T06:30:00Z", "2024-07-06 00:30")]
    assert sqlite_service.predict(model["id"], saturdays)["predictions"] == pytest.approx([100] * 3)
    stored = sqlite_service.post("/predict", model=model["id"], dataset=model["dataset"])
    assert stored["predictions"] == pytest.approx(table["y"])


def test_a_comparison_does_not_depend_on_the_order_of_its_models(sqlite_service):
    dataset = sqlite_service.upload(TABLE)["id"]
    specs = [{}, {"loss": "quantile", "quantile": 0.9}, {"loss": "quantile", "quantile": 0.7}]
    mean, high, lower = (sqlite_service.train(dataset, target="y", model=spec) for spec in specs)
    for other, warned in ((mean, []), (lower, ["parameters_differ"])):
        pair = [high["id"], other["id"]]
        forward, backward = (
            sqlite_service.post("/compare", models=each, metric="quantile") for each in (pair, pair[::-1])
        )
        assert (forward["values"], codes(forward)) == (backward["values"][::-1], warned)
        assert (forward["values"][0] == pytest.approx(high["metrics"]["cv"]["quantile"])) == (not warned)


def test_a_tree_that_won_a_grid_is_called_a_tree(sqlite_service, tmp_path):
    table = pd.DataFrame(TABLE | {"y": np.abs(TABLE["x0"]) > 0.7})
    table.to_csv(tmp_path / "table.csv", index=False)
    spec = tmp_path / "spec.json"
    spec.write_text(json.dumps({"tune": {"grid": {"model": ["linear", "tree"]}}}))
    printed = sqlite_service.run(
        "train", tmp_path / "table.csv", "--target", "y", "--name", "won", "--spec", spec, "--url", sqlite_service.url
    )
    assert "rows: tree." in printed
    assert "This is a decision tree" in sqlite_service.http.get("/models/won/report").text


def test_an_evaluation_has_the_baseline_with_the_offset(sqlite_service):
    model = sqlite_service.train(TABLE, offset="x0", **EXACT)
    analysis = sqlite_service.post(f"/models/{model['id']}/analyses", type="evaluation", dataset=model["dataset"])
    assert analysis["result"]["baseline"] == pytest.approx(model["metrics"]["baseline"])


def test_the_digits_sample_has_classes(sqlite_service):
    assert sqlite_service.post("/datasets", sample="digits")["columns"][-1]["type"] == "categorical"


@pytest.mark.parametrize("field", ["target", "weight", "dataset", "timezone", "x" * 500_000], ids=lambda name: name[:9])
def test_an_error_does_not_echo_a_long_name_whole(sqlite_service, field):
    dataset = sqlite_service.upload(TABLE)["id"]
    reply = sqlite_service.http.post("/models", json={"dataset": dataset, "target": "y", field: "long " * 100_000})
    assert (reply.is_client_error, len(reply.content) < 5000) == (True, True)


@pytest.mark.parametrize("as_csv", [False, True])
def test_a_large_request_gets_the_same_reply_as_its_parts(sqlite_service, plane, as_csv):
    rows = [{"x0": n / 7, "x1": None if n == 39_000 else 1, "id": n} for n in range(40_000)]
    body = {"model": plane, "explain": True, "keep": "id"}
    headers = {"Accept": "text/csv"} if as_csv else {}
    whole, part = (
        sqlite_service.http.post("/predict", json=body | {"rows": some}, headers=headers)
        for some in (rows, rows[38_999:39_002])
    )
    assert len(whole.request.content) > 2**20
    if as_csv:
        assert pd.read_csv(io.StringIO(whole.text))[38_999:39_002].to_csv(index=False) == pd.read_csv(
            io.StringIO(part.text)
        ).to_csv(index=False)
    else:
        assert all(ok(whole)[name][38_999:39_002] == ok(part)[name] for name in ("predictions", "explanations", "kept"))
        assert ok(whole)["warnings"][-1]["rows"] == [39_000]
    rows[39_500]["x0"] = "soon"
    detail = problem(sqlite_service.http.post("/predict", json=body | {"rows": rows}), 422, "invalid_value")["detail"]
    assert detail.startswith("Row 39500:")
