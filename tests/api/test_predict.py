import csv
import json

import numpy as np
import pytest
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException

from tests.service import CHURN_ROW, as_csv, ok, problem
from tests.simulated import FEATURES, as_rows, messy, take

CSV = {"Accept": "text/csv"}


@pytest.fixture(scope="module")
def service(sqlite_service):
    return sqlite_service


@pytest.fixture(scope="module")
def regression(service):
    return service.train(messy(), target="y", features=[*FEATURES, "a:b", "log(b)"], penalty="none")["id"]


@pytest.fixture(scope="module")
def classifier(service):
    return service.train(
        messy(task="binary"), target="y", name="tensors", features=["b", "w", "colour"], penalty="none"
    )


def test_every_way_of_sending_rows_gives_the_same_answer(service, regression):
    table = take(messy(seed=1), slice(40))
    rows, path = as_rows(table), f"/models/{regression}/predict"
    expected = service.predict(regression, rows)
    replies = [
        service.http.post(path, json={"columns": list(table), "data": [list(row.values()) for row in rows]}),
        service.http.post(path, json=[{name.upper(): cell for name, cell in row.items()} for row in rows]),
        service.http.post(path, content=json.dumps({"rows": rows})),
        service.http.post(path, json={"dataset": service.upload(table)["id"]}),
        service.http.post(path, content=as_csv(table)),
        service.http.post("/predict", files={"file": as_csv(table)}, data={"model": regression}),
        service.http.post(
            "/predict", params={"model": regression}, content=as_csv(table).replace(",", ";").replace(".", ",")
        ),
    ]
    for reply in replies:
        assert ok(reply)["predictions"] == pytest.approx(expected["predictions"], rel=1e-12)
        assert reply.json()["warnings"] == expected["warnings"]


def test_odd_rows_are_warned_of_by_number(service, regression):
    usual = {"a": 5, "b": 2, "colour": "red"}
    reply = service.predict(regression, [usual, usual | {"colour": "pink"}, usual | {"a": None}, usual | {"b": 999}])
    found = [(warning["code"], warning["column"], warning["rows"]) for warning in reply["warnings"]]
    assert found == [("unseen_level", "colour", [1]), ("imputed", "a", [2]), ("extrapolation", "b", [3])]


@pytest.mark.parametrize(
    ("row", "code", "field"),
    [
        ({"a": 5, "colour": "red"}, "missing_input", "rows.1.b"),
        ({"a": "five", "b": 2, "colour": "red"}, "invalid_value", "rows.1.a"),
        ({"a": [5], "b": 2, "colour": "red"}, "invalid_value", "rows.1.a"),
        ({"a": 5, "b": -1, "colour": "red"}, "impossible_value", "rows.1.b"),
    ],
)
def test_a_bad_row_is_named_or_skipped(service, regression, row, code, field):
    body = {"model": regression, "rows": [{"a": 5, "b": 2, "colour": "red"}, row]}
    assert problem(service.http.post("/predict", json=body), 422, code)["errors"][0]["field"] == field
    skipped = service.post("/predict", **body, skip_bad_rows=True)
    assert [value is None for value in skipped["predictions"]] == [False, True]
    assert [(warning["code"], warning["rows"]) for warning in skipped["warnings"]] == [("bad_row", [1])]


def test_a_late_bad_row_fails_a_file_before_its_first_byte(service, regression):
    text = "a,b,colour\n" + "5,2,red\n" * 300_000 + "5,oops,red\n"
    reply = service.http.post(f"/models/{regression}/predict", content=text, headers=CSV)
    assert "Row 300000" in problem(reply, 422, "invalid_value")["detail"]
    lines = service.http.post(
        f"/models/{regression}/predict?skip_bad_rows=true", content=text, headers=CSV
    ).text.splitlines()
    assert (len(lines), lines[-1]) == (300_002, ",bad_row(b)")


def test_kept_fields_come_back_as_typed_and_never_as_formulas(service, regression):
    text = 'id,note,a,b,colour\n007,"=HYPERLINK(""x"")",5,2,red\n1.50,-3,5,2,red\n'
    path = f"/models/{regression}/predict?keep=id&keep=note"
    assert ok(service.http.post(path, content=text))["kept"][1] == {"id": "1.50", "note": "-3"}
    rows = list(csv.DictReader(service.http.post(path, content=text, headers=CSV).text.splitlines()))
    assert [(row["id"], row["note"]) for row in rows] == [("007", '\'=HYPERLINK("x")'), ("1.50", "-3")]


def test_explanations_add_up_and_intervals_hold_the_prediction(service, regression):
    reply = service.predict(regression, as_rows(take(messy(seed=2), slice(20))), explain=True, interval=0.9)
    for value, parts, (low, high) in zip(reply["predictions"], reply["explanations"], reply["intervals"], strict=True):
        assert list(parts["contributions"]) == FEATURES
        assert parts["base"] + sum(parts["contributions"].values()) == pytest.approx(value)
        assert low < value < high


def test_unlabelled_rows_of_the_training_dataset(service):
    model = service.train("x,y\n1,2\n2,4\n7,?\n3,6\n9,\n", target="y", penalty="none", cv="none")
    reply = service.post("/predict", model=model["id"], dataset=model["dataset"], only_unlabelled=True)
    assert (reply["rows"], reply["predictions"]) == ([2, 4], pytest.approx([14, 18]))


def test_the_training_spellings_settle_an_ambiguous_later_file(service):
    text = "amount;day;y\n1,5;31/01/2024;2,5\n2,25;28/02/2024;4,25\n4,5;15/01/2024;5,5\n3,5;20/02/2024;5,5\n"
    model = service.train(text, target="y", features=["amount", "month(day)"], penalty="none", cv="none")["id"]
    later = 'amount,day\n"1,234",01/02/2024\n'
    assert ok(service.http.post(f"/models/{model}/predict", content=later))["predictions"] == pytest.approx([3.234])
    assert service.post("/predict", model=model, dataset=service.upload(later)["id"])["predictions"] == pytest.approx(
        [3.234]
    )


def test_a_threshold_decides_the_class(service, classifier):
    row = {"b": 2, "w": 1, "colour": "red"}
    chance = service.predict("tensors", [row])["probabilities"][0][1]
    decided = [service.predict("tensors", [row], threshold=t)["predictions"] for t in (chance, np.nextafter(chance, 1))]
    assert decided == [["yes"], ["no"]]
    problem(service.http.post("/predict", json={"rows": [CHURN_ROW]}), 422, "no_model")
    problem(
        service.http.post("/predict", json={"model": "tensors", "rows": [row], "interval": 0.9}),
        422,
        "option_not_applicable",
    )


def tensor(name, values, datatype):
    return triton.InferInput(name, list(values.shape), datatype).set_data_from_numpy(values, binary_data=False)


def test_tritons_client_speaks_the_inference_protocol(service, classifier):
    client = triton.InferenceServerClient(service.url.removeprefix("http://"))
    assert client.is_server_live() and client.is_server_ready() and client.is_model_ready("tensors", "1")
    assert not client.is_model_ready("absent")
    assert client.get_server_metadata()["name"] == "betahat"
    metadata = client.get_model_metadata("tensors")
    assert [(i["name"], i["datatype"]) for i in metadata["inputs"]] == [
        ("b", "FP64"),
        ("w", "FP64"),
        ("colour", "BYTES"),
    ]
    inputs = [
        tensor("colour", np.array(["red", "blue"], object), "BYTES"),
        tensor("b", np.array([[0.5], [6.0]]), "FP64"),
        tensor("w", np.array([1, 2]), "INT64"),
    ]
    result = client.infer("tensors", inputs, model_version="1", request_id="r1")
    expected = service.predict("tensors", [{"b": 0.5, "w": 1, "colour": "red"}, {"b": 6, "w": 2, "colour": "blue"}])
    assert result.as_numpy("predict").tolist() == expected["predictions"]
    assert result.as_numpy("predict_proba").tolist() == expected["probabilities"]
    assert result.get_response()["id"] == "r1"
    with pytest.raises(InferenceServerException, match="no column 'w'"):
        client.infer("tensors", inputs[:2])


def test_one_tensor_may_hold_all_inputs(service):
    model = service.train("p,q,y\n1,0,1\n0,1,2\n1,1,3\n2,1,4\n", target="y", penalty="none", cv="none")["id"]
    body = {"inputs": [{"name": "x", "datatype": "FP64", "shape": [2, 2], "data": [3, 0, 1, 5]}]}
    assert ok(service.http.post(f"/v2/models/{model}/infer", json=body))["outputs"][0]["data"] == pytest.approx([3, 11])
    body["inputs"][0]["shape"] = [3, 2]
    refused = service.http.post(f"/v2/models/{model}/infer", json=body)
    assert (refused.status_code, list(refused.json())) == (422, ["error"])
