"""A new reading that replaces the old one, alone or as the first step of training."""

from uuid import uuid4

import pytest

from tests.service import CHURN, ok, problem

AS_LABELS = {"types": {"support_calls": "categorical"}, "replace": True}


@pytest.fixture
def dataset(service):
    return service.upload(CHURN, name=uuid4().hex)


def readings(service, dataset):
    return [one["id"] for one in service.get("/datasets", limit=1000)["items"] if one["name"] == dataset["name"]]


def test_one_request_reads_again_and_trains_however_often_it_is_repeated(service, dataset):
    def train():
        body = {"dataset": dataset["id"], "target": "churned", "reading": AS_LABELS}
        return ok(service.http.post("/models?wait=0", json=body, headers={"Idempotency-Key": dataset["name"]}))["id"]

    model = service.get(f"/models/{train()}", wait=100)
    assert {one["name"]: one["type"] for one in model["inputs"]}["support_calls"] == "categorical"
    assert model["request"] == {"dataset": model["dataset"], "target": "churned"}
    assert train() == model["id"]
    assert readings(service, dataset) == [model["dataset"]] != [dataset["id"]]

    again = service.post("/datasets", **{"from": model["dataset"]}, replace=True)
    assert readings(service, dataset) == [again["id"], model["dataset"]]


def test_a_reading_replaces_only_when_asked_and_only_if_it_succeeds(service, dataset):
    again = service.post("/datasets", **{"from": dataset["id"]})
    body = {"dataset": dataset["id"], "target": "churned", "reading": AS_LABELS | {"types": {"plan": "numeric"}}}
    problem(service.http.post("/models?wait=100", json=body), 422, "wrong_type")
    assert readings(service, dataset)[1:] == [again["id"], dataset["id"]]
    assert len(service.get(f"/datasets/{dataset['id']}/rows")["items"]) == 50
    problem(service.http.post("/datasets", json={"sample": "iris", "replace": True}), 422, "invalid_request")
