import csv

import pytest
from sklearn.metrics import roc_auc_score

from tests.service import CHURN, CHURN_ROW, ok, problem
from tests.simulated import FEATURES, messy, numeric


def test_one_call_uploads_trains_and_serves(service):
    form = {"files": {"file": CHURN.read_bytes()}, "data": {"target": "churned", "name": "first"}}
    model = ok(service.http.post("/models", **form), 201)
    assert (model["version"], model["classes"], model["warnings"]) == (1, ["no", "yes"], [])
    assert model["fit"]["optimality"] < 1e-10
    assert model["metrics"]["cv"]["log_loss"] < model["metrics"]["baseline"]["log_loss"]
    assert service.predict("first", [CHURN_ROW])["predictions"] == ["yes"]
    roc = service.get("/models/first/roc")
    matrix = service.get("/models/first/confusion-matrix", threshold=0.3)
    assert (roc["on"], roc["auc"], roc["thresholds"][0]) == ("cv", model["metrics"]["cv"]["auc"], None)
    assert matrix["matrix"] == [[matrix["tn"], matrix["fp"]], [matrix["fn"], matrix["tp"]]]
    assert matrix["metrics"]["recall"] > model["metrics"]["cv"]["recall"]


def test_stored_scores_are_those_of_predict(service, churn):
    scored = service.post("/predict", model=churn["id"], dataset=churn["dataset"], keep=["churned"])
    truth = [row["churned"] for row in scored["kept"]]
    scores = [pair[1] for pair in scored["probabilities"]]
    assert churn["metrics"]["train"]["auc"] == pytest.approx(roc_auc_score(truth, scores), abs=1e-12)
    assert service.post("/evaluate", y_true=truth, y_score=scores)["metrics"]["f1"] == churn["metrics"]["train"]["f1"]


@pytest.mark.parametrize("curve", ["precision-recall", "calibration", "lift", "thresholds"])
def test_curves_follow_on(service, churn, curve):
    held_out, train = (service.get(f"/models/churn/{curve}", **query) for query in ({}, {"on": "train"}))
    assert (held_out.pop("on"), train.pop("on")) == ("cv", "train")
    assert held_out != train
    problem(service.http.get(f"/models/churn/{curve}?on=test"), 422, "no_scores")


def test_a_tuned_model_shows_its_path_folds_and_coefficients(service):
    model = service.train(numeric(200, 8), target="y", penalty="lasso", tune={"rule": "1se"}, split={"test": 0.2})
    path, cv = (service.get(f"/models/{model['id']}/{part}") for part in ("path", "cv"))
    assert (path["n_nonzero"][0], path["n_nonzero"][-1], len(path["lambdas"])) == (0, 8, 100)
    assert model["fit"]["lambda"] == path["lambda_1se"] > path["lambda_best"]
    assert (cv["nested"], [fold["n_test"] for fold in cv["folds"]]) == (True, [32] * 5)
    assert service.get(f"/models/{model['id']}/residuals")["on"] == "test"
    text = service.http.get(f"/models/{model['id']}/coefficients", headers={"Accept": "text/csv"}).text
    assert [float(row["estimate"]) for row in csv.DictReader(text.splitlines())] == [
        c["estimate"] for c in model["coefficients"]
    ]
    again = service.post("/models", **model["spec"])
    assert "1 earlier model was" in next(w["message"] for w in again["warnings"] if w["code"] == "test_set_reused")


def test_versions_are_never_reused_and_models_outlive_their_dataset(service):
    dataset = service.upload(numeric(40, 2))["id"]
    first, second = (service.train(dataset, target="y", name="versioned") for _ in range(2))
    assert service.get("/models/versioned")["id"] == second["id"]
    assert service.http.delete("/models/versioned:2").status_code == 204
    assert service.predict("versioned", [{"x0": 0, "x1": 0}])["model"] == first["id"]
    assert service.train(dataset, target="y", name="versioned")["version"] == 3
    assert [model["version"] for model in service.get("/models", name="versioned")["items"]] == [3, 1]
    assert service.http.delete(f"/datasets/{dataset}").status_code == 204
    assert service.predict("versioned:1", [{"x0": 0, "x1": 0}])["predictions"] == [first["coefficients"][0]["estimate"]]


def test_aliases_promote_and_roll_back(service):
    dataset = service.upload(numeric(40, 2))["id"]
    ids = [service.train(dataset, target="y", name="aliased")["id"] for _ in range(2)]
    for version in (1, 2, 1):
        ok(service.http.put("/aliases/aliased/prod", json={"model": f"aliased:{version}"}))
        assert {service.predict(ref, [])["model"] for ref in ("aliased", "aliased@prod")} == {ids[version - 1]}
    problem(service.http.delete("/models/aliased:1"), 409, "in_use")
    assert service.http.delete("/aliases/aliased/prod").status_code == 204
    assert service.predict("aliased", [])["model"] == ids[1]
    problem(service.http.post("/predict", json={"model": "aliased@prod", "rows": []}), 404, "not_found")


def test_models_are_compared_on_the_same_rows_only(service):
    table = messy(300, task="binary")
    dataset = service.upload(table)["id"]
    good, poor = (service.train(dataset, target="y", features=features)["id"] for features in (FEATURES, ["w"]))
    compared = service.post("/compare", models=[good, poor], metric="auc")
    assert (compared["better"], compared["p_value"] < 0.001) == (good, True)
    fewer = service.train(dataset, target="y", features=FEATURES, preprocess={"missing": "drop"})["id"]
    assert service.http.post("/compare", json={"models": [good, fewer]}).status_code == 422


@pytest.mark.parametrize(
    ("request_", "code", "words"),
    [
        ({"files": {"target": (None, "y")}}, "no_file", "file="),
        ({"files": {"file": "x,y\n1,2\n"}, "data": {"target": "z"}}, "unknown_column", "are 'x' and 'y'"),
        ({"files": {"file": "x,y\n1,a\n2,a\n"}, "data": {"target": "y"}}, "invalid_target", "one class"),
        ({"content": '{"target": "y", "threshold": NaN}'}, "invalid_json", "NaN"),
        ({"json": {"target": "y", "penalty": {"lamda": 1}}}, "invalid_request", "'lambda'"),
        ({"json": {"target": "y"}}, "no_dataset", "dataset"),
    ],
)
def test_bad_input_names_its_cause_and_stores_nothing(service, request_, code, words):
    before = [service.get(path, limit=1)["items"] for path in ("/datasets", "/models")]
    assert words in problem(service.http.post("/models", **request_), 422, code)["detail"]
    assert [service.get(path, limit=1)["items"] for path in ("/datasets", "/models")] == before


def test_a_failure_in_the_job_is_the_reply_and_stays_on_the_model(service):
    spec = {
        "dataset": service.upload(numeric(40, 2))["id"],
        "target": "y",
        "solver": {"type": "gd", "learning_rate": 99},
    }
    failed = problem(service.http.post("/models", json=spec), 422, "diverged")
    assert service.get(f"/models/{failed['id']}")["error"]["code"] == "diverged"
    problem(service.http.post("/predict", json={"model": failed["id"], "rows": []}), 409, "not_ready")


def test_a_class_that_is_never_predicted_lowers_the_macro_precision(sqlite_service):
    assert sqlite_service.post("/evaluate", y_true=list("aabbcc"), y_pred=list("aabbbb"))["metrics"]["precision"] == 0.5
