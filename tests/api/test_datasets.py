import hashlib
import json

import pytest

from tests.service import CHURN, ok, problem

TEXT = "size,kind,price\n50,flat,110.5\n80,house,175\n65,flat,\n"
ROWS = [
    {"size": 50, "kind": "flat", "price": 110.5},
    {"size": 80, "kind": "house", "price": 175},
    {"size": 65, "kind": "flat", "price": None},
]
BODIES = {
    "multipart": {"files": {"file": ("houses.csv", TEXT)}},
    "raw": {"content": TEXT},
    "raw, labelled as a form": {"content": TEXT, "headers": {"Content-Type": "application/x-www-form-urlencoded"}},
    "options in the form": {"files": {"file": TEXT.replace(",", "|")}, "data": {"delimiter": "|"}},
    "rows": {"json": {"rows": ROWS}},
    "columns and data": {"json": {"columns": list(ROWS[0]), "data": [list(row.values()) for row in ROWS]}},
    "JSON lines": {"content": "\n".join(map(json.dumps, ROWS))},
}


@pytest.mark.parametrize("body", BODIES.values(), ids=BODIES)
def test_every_way_of_sending_a_table_gives_its_rows(service, body):
    reply = service.http.post("/datasets", **body)
    assert ok(reply, 201)["n_rows"] == 3
    assert service.get(f"{reply.headers['location']}/rows")["items"] == ROWS


def test_a_dataset_is_listed_paged_read_again_and_deleted(service):
    first = service.upload(TEXT, name="houses")
    assert (first["name"], first["sha256"]) == ("houses", hashlib.sha256(TEXT.encode()).hexdigest())
    again = service.post("/datasets", **{"from": first["id"], "types": {"size": "categorical"}})
    assert [column["type"] for column in again["columns"]] == ["categorical", "categorical", "numeric"]
    page = service.get("/datasets", limit=1)
    assert page["items"][0]["id"] == again["id"]
    assert service.get("/datasets", limit=1, cursor=page["next_cursor"])["items"][0]["id"] == first["id"]
    rows = service.get(f"/datasets/{first['id']}/rows", limit=2)
    assert service.get(f"/datasets/{first['id']}/rows", cursor=rows["next_cursor"]) == {
        "items": ROWS[2:],
        "next_cursor": None,
    }
    assert service.http.delete(f"/datasets/{first['id']}").status_code == 204
    problem(service.http.get(f"/datasets/{first['id']}"), 404, "not_found")
    assert not list(service.data_dir.glob(f"files/*/{first['id']}"))
    assert service.get(f"/datasets/{again['id']}/rows")["items"][0]["size"] == "50"


def test_a_sample_and_its_correlations(service):
    dataset = service.post("/datasets", sample="diabetes")
    ranking = service.get(f"/datasets/{dataset['id']}/correlations", target=dataset["columns"][-1]["name"])["ranking"]
    assert ranking[0] == {"column": "bmi", "r": pytest.approx(0.58645, abs=1e-5), "strength": "moderate"}
    assert "'iris'" in problem(service.http.post("/datasets", json={"sample": "irsi"}), 422, "unknown_sample")["detail"]


def test_a_repeated_idempotency_key_returns_the_first_resource(service):
    def send(text):
        return service.http.post("/datasets", content=text, headers={"Idempotency-Key": "once"})

    assert ok(send(TEXT))["id"] == ok(send(TEXT))["id"]
    problem(send(TEXT + "1,flat,2\n"), 422, "idempotency_key_reused")


def test_limits_are_listed_and_enforced(start_service):
    service = start_service(
        max_upload_bytes=10_000, max_columns=3, max_json_depth=4, max_terms=5, max_prediction_rows=2
    )
    assert service.get("/limits")["max_columns"] == 3
    problem(service.http.post("/datasets", content=CHURN.read_bytes()), 413, "body_too_large")
    problem(service.http.post("/datasets", content=iter([CHURN.read_bytes()])), 413, "body_too_large")
    problem(service.http.post("/datasets", content="a,b,c,d\n1,2,3,4\n"), 413, "too_many_columns")
    problem(service.http.post("/evaluate", content="[" * 9 + "]" * 9), 422, "json_too_deep")
    spec = {"dataset": service.upload("x,y\n1,1\n2,3\n3,2.5\n4,5\n")["id"], "target": "y"}
    problem(service.http.post("/models", json=spec | {"preprocess": {"degree": 6}}), 422, "too_many_terms")
    model = service.post("/models", **spec)["id"]
    problem(service.http.post("/predict", json={"model": model, "rows": [{"x": 1}] * 3}), 413, "too_many_rows")


def test_a_target_of_two_labels_can_be_correlated(service, churn):
    ranking = service.get(f"/datasets/{churn['dataset']}/correlations", target="churned", method="spearman")["ranking"]
    assert {item["column"]: item["r"] > 0 for item in ranking[:2]} == {"tenure": False, "support_calls": True}


def test_a_number_may_stand_for_a_missing_value(sqlite_service):
    dataset = sqlite_service.post("/datasets", rows=[{"x": -999}, {"x": 1}], na_values=[-999])
    assert dataset["columns"][0]["n_missing"] == 1
