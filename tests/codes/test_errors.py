"""The errors that a service with the default settings gives. Each is provoked as a user would meet it."""

import shutil
import socket

import numpy as np
import pytest

from app.errors import BetahatError
from app.scoring.requests.tensors import as_table
from app.spec.inference_protocol import Tensor
from app.training.failures import numerical_failures
from betahat import Client, ServiceError
from tests.codes.provoking import confirm, provokes, workbook
from tests.scoring.support import load
from tests.service import CHURN, ok

TABLE = "x,y\n1,2\n2,5\n3,5\n"
SHEET = {"A1": "x", "A2": 1, "A3": 2}

PROVOCATIONS = {
    # Requests
    "local_only": lambda caller: caller.get("/models", headers={"X-Forwarded-For": "192.0.2.1"}),
    "not_found": lambda caller: caller.get("/models/nothing"),
    "method_not_allowed": lambda caller: caller.get("/predict"),
    "invalid_request": lambda caller: caller.get("/models?limit=0"),
    "unknown_field": lambda caller: caller.service.http.post("/models?target=y&hedaer=true", files={"file": TABLE}),
    "invalid_json": lambda caller: caller.service.http.post("/evaluate", content='{"y_true": [1, 2'),
    "json_too_deep": lambda caller: caller.service.http.post("/evaluate", content="[" * 40 + "]" * 40),
    "no_file": lambda caller: caller.upload(""),
    "no_dataset": lambda caller: caller.post("/models", target="y"),
    "no_model": lambda caller: caller.post("/predict", rows=[caller.row]),
    # Files
    "unsupported_format": lambda caller: caller.upload(b"%PDF-1.7\n"),
    "unreadable_file": lambda caller: caller.upload(workbook(first=SHEET)[:-100]),
    "wrong_encoding": lambda caller: caller.upload("town,y\nKöln,1\nGenève,2\n".encode("cp1252")),
    "no_rows": lambda caller: caller.upload("x,y\n"),
    "too_many_fields": lambda caller: caller.upload(TABLE + "4,5,6\n5,6\n"),
    "unclosed_quote": lambda caller: caller.upload(TABLE + '4,"five\n5,6\n'),
    "wrong_column_count": lambda caller: caller.upload("1,2\n3,4\n", columns='["a", "b", "c"]'),
    "wrong_type": lambda caller: caller.upload("x,y\nred,1\nblue,2\n", types='{"x": "numeric"}'),
    "invalid_date_format": lambda caller: caller.upload("day,y\n2024-01-31,1\n", date_format="%Q"),
    "unknown_sheet": lambda caller: caller.upload(workbook(first=SHEET), sheet="second"),
    "unknown_sample": lambda caller: caller.post("/datasets", sample="irises"),
    "sheet_too_large": lambda caller: caller.upload(workbook(first=SHEET | {"ZZ1000000": "stray"})),
    # Training
    "unknown_column": lambda caller: caller.train(target="z"),
    "unknown_level": lambda caller: caller.train(preprocess={"reference": {"colour": "pink"}}),
    "unknown_metric": lambda caller: caller.train(tune={"metric": "goodness"}),
    "invalid_target": lambda caller: caller.train(target="colour", task="regression"),
    "invalid_term": lambda caller: caller.train(features=["log(colour)"]),
    "no_features": lambda caller: caller.train("same,y\n1,2.5\n1,3.5\n1,5.5\n"),
    "too_many_terms": lambda caller: caller.train(
        {f"x{number}": [number, 0.5, -1] for number in range(320)} | {"y": [0.5, 1.5, 4]},
        preprocess={"interactions": True},
    ),
    "invalid_split": lambda caller: caller.train(split={"column": "day", "test_values": ["yesterday"]}),
    "invalid_folds": lambda caller: caller.train(cv={"type": "group", "column": "shop", "folds": 20}),
    "invalid_grid": lambda caller: caller.train(tune={"grid": {"target": ["a", "b"]}}),
    "too_few_rows": lambda caller: caller.train(split={"column": "w", "test_values": [1, 2, 3]}),
    "unsupported_combination": lambda caller: caller.train(model="tree", penalty="lasso"),
    "missing_value": lambda caller: caller.train(preprocess={"missing": "error"}),
    "diverged": lambda caller: caller.train(features=["b"], solver={"type": "gd", "learning_rate": 1000}),
    "no_new_rows": lambda caller: caller.post(f"/models/{caller.regression}/retrain", dataset=caller.dataset),
    # Predicting
    "too_many_rows": lambda caller: caller.post("/predict", model=caller.classifier, rows=[{"a": 1}] * 100_001),
    "invalid_rows": lambda caller: caller.post("/predict", model=caller.classifier, columns=["a"], data=[[1, 2]]),
    "duplicate_column": lambda caller: caller.post(
        "/predict", model=caller.classifier, columns=["a", "a"], data=[[1, 2]]
    ),
    "missing_input": lambda caller: caller.post("/predict", model=caller.regression, rows=[{"a": 5}]),
    "invalid_value": lambda caller: caller.predict(a="five"),
    "unseen_level": lambda caller: caller.predict(caller.model(preprocess={"unseen": "error"}), colour="pink"),
    "impossible_value": lambda caller: caller.predict(b=0),
    "prediction_overflow": lambda caller: caller.predict(a=1e200),
    "option_not_applicable": lambda caller: caller.post(
        "/predict", model=caller.regression, rows=[caller.row], threshold=0.3
    ),
    # Reading a model
    "not_recorded": lambda caller: caller.get(f"/models/{caller.regression}/path"),
    "no_scores": lambda caller: caller.get(f"/models/{caller.regression}/residuals?on=test"),
    "wrong_task": lambda caller: caller.get(f"/models/{caller.regression}/roc"),
    "not_in_steps": lambda caller: caller.get(f"/models/{caller.regression}/rating-table"),
    "unknown_class": lambda caller: caller.get(f"/models/{caller.classifier}/roc?class=top"),
    "threshold_needs_class": lambda caller: caller.get(f"/models/{caller.classifier}/confusion-matrix?threshold=0.3"),
    "unknown_plot": lambda caller: caller.get(f"/models/{caller.regression}/plots/pie.svg"),
    "plot_unavailable": lambda caller: caller.get(f"/models/{caller.regression}/plots/roc.svg"),
    "rows_differ": lambda caller: caller.post("/compare", models=[caller.regression, caller.classifier], on="train"),
    "invalid_outputs": lambda caller: caller.post("/evaluate", y_true=[1.5, 2.5, 3.5], y_pred=[1.5, 2.5]),
    # Aliases, exports and imports
    "wrong_model_name": lambda caller: caller.service.http.put(
        "/aliases/other/prod", json={"model": caller.regression}
    ),
    "not_exportable": lambda caller: caller.get(
        f"/models/{caller.model(model={'type': 'forest', 'n_trees': 2})}/export?format=sql"
    ),
}


@pytest.mark.parametrize("code", PROVOCATIONS)
def test_one_request_provokes(caller, code):
    confirm(PROVOCATIONS[code](caller), code)


@provokes("idempotency_key_reused")
def test_a_key_sent_again_with_another_file(sqlite_service):
    headers = {"Idempotency-Key": "sent-with-two-files"}
    ok(sqlite_service.http.post("/datasets", content=TABLE, headers=headers))
    confirm(sqlite_service.http.post("/datasets", content=TABLE + "4,9\n", headers=headers), "idempotency_key_reused")


@provokes("invalid_model", "no_training_rows")
def test_an_import_that_is_damaged_or_is_asked_for_its_training_rows(caller):
    export = ok(caller.get(f"/models/{caller.regression}/export"))
    imported = ok(caller.post("/models/import", **export))["id"]
    confirm(caller.post(f"/models/{imported}/analyses", type="learning_curve"), "no_training_rows")
    export["model"]["inputs"].pop()
    confirm(caller.post("/models/import", **export), "invalid_model")


@provokes("file_missing", "internal_error")
def test_a_stored_table_that_is_damaged_or_gone(sqlite_service):
    dataset = sqlite_service.upload(TABLE)["id"]
    (stored,) = sqlite_service.data_dir.glob(f"files/*/{dataset}/*.parquet")
    stored.write_text("not Parquet")
    confirm(sqlite_service.http.get(f"/datasets/{dataset}/rows"), "internal_error")
    shutil.rmtree(stored.parent)
    confirm(sqlite_service.http.get(f"/datasets/{dataset}/rows"), "file_missing")
    assert sqlite_service.http.delete(f"/datasets/{dataset}").status_code == 204


@provokes("service_unreachable")
def test_the_client_without_a_service():
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        with pytest.raises(ServiceError) as raised:
            Client(f"http://127.0.0.1:{not_listening.getsockname()[1]}").train(CHURN, "churned")
    confirm(vars(raised.value) | {"detail": str(raised.value)}, "service_unreachable")


@provokes("unsupported_coding")
def test_a_coding_other_than_gzip(sqlite_service):
    reply = sqlite_service.http.post("/datasets", content="a,b\n1,2\n", headers={"Content-Encoding": "br"})
    confirm(reply, "unsupported_coding")
    assert reply.headers["Accept-Encoding"] == "gzip"


@provokes("invalid_tensor")
def test_a_tensor_with_too_few_values():
    """The inference protocol's errors have no field for a code, so this calls the function behind the route."""
    with pytest.raises(BetahatError) as raised:
        as_table(load().model, [Tensor(name="x", datatype="FP64", shape=[2], data=[1])])
    confirm(raised.value, "invalid_tensor")


@provokes("fit_failed")
def test_a_factorisation_that_fails_is_no_internal_error():
    with pytest.raises(BetahatError) as raised, numerical_failures():
        np.linalg.svd(np.full((2, 2), np.nan))
    confirm(raised.value, "fit_failed")
