"""HTTP as other clients speak it."""

import gzip
import json
import socket
import subprocess

import numpy as np
import pytest
import tritonclient.http as triton

from tests.service import CHURN, CHURN_ROW, ok, problem, require

GZIP = {"Content-Encoding": "gzip"}


@pytest.fixture(scope="module")
def http(sqlite_service):
    return sqlite_service.http


@pytest.fixture(scope="module")
def model(sqlite_service):
    return sqlite_service.train(CHURN, target="churned")["id"]


@pytest.mark.parametrize("framing", [[], ["-H", "Transfer-Encoding: chunked"]])
def test_an_offer_of_http2_keeps_its_body_and_its_connection(sqlite_service, model, framing):
    require("curl")
    rows = [CHURN_ROW] * 3000
    command = ["curl", "-s", "--noproxy", "*", "--http2", "-w", "\n%{num_connects}\n", "--json", "@-", *framing]
    body = json.dumps({"model": model, "rows": rows})
    urls = [f"{sqlite_service.url}/predict"] * (1 if framing else 2)
    lines = subprocess.check_output(command + urls, input=body, text=True).splitlines()
    assert list(map(json.loads, lines[::2])) == [sqlite_service.predict(model, rows)] * len(urls)
    assert sum(map(int, lines[1::2])) == 1


def test_connect_is_refused(http):
    with socket.create_connection((http.base_url.host, http.base_url.port), 10) as connection:
        connection.sendall(b"CONNECT localhost:1 HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert connection.recv(100).startswith(b"HTTP/1.1 400")


@pytest.mark.parametrize(
    "path", ["/health", "/", "/docs", "/v2/health/ready", "/models/{}/coefficients", "/models/none"]
)
def test_head_is_get_without_the_body(http, model, path):
    head, get = (http.request(method, path.format(model)) for method in ("HEAD", "GET"))
    assert (head.status_code, head.headers["content-length"], head.content) == (
        get.status_code,
        str(len(get.content)),
        b"",
    )


@pytest.mark.parametrize(
    ("accept", "kind"),
    [
        ("Text/CSV; charset=utf-8", "text/csv"),
        ("*/*, text/csv", "text/csv"),
        ("application/json;q=0.5, text/*", "text/csv"),
        ("application/json, text/csv;q=0.1", "application/json"),
        ("application/json, text/csv", "application/json"),
        ("text/csv;q=0", "application/json"),
        ("text/csv-schema, */*", "application/json"),
    ],
)
def test_accept_is_weighed(http, model, accept, kind):
    headers = {"Accept": accept}
    predicted = http.post("/predict", json={"model": model, "rows": [CHURN_ROW]}, headers=headers)
    for reply in (predicted, http.get(f"/models/{model}/coefficients", headers=headers)):
        assert reply.headers["content-type"].startswith(kind)


@pytest.mark.parametrize("kind", ["application/json", "application/octet-stream"])
def test_a_gzip_body_keeps_its_options(http, model, kind):
    body = json.dumps({"model": model, "rows": [CHURN_ROW] * 20_000, "threshold": 0.99}).encode()
    members = gzip.compress(body[:100]) + gzip.compress(body[100:])
    reply = ok(http.post("/predict", content=members, headers=GZIP | {"Content-Type": kind}))
    assert (reply["threshold"], reply["predictions"]) == (0.99, ["no"] * 20_000)


def test_gzip_that_is_damaged_or_unpacks_too_far_is_refused(http):
    headers = GZIP | {"Content-Type": "application/json"}
    for body in (b"{}", gzip.compress(b"{}")[:-3], gzip.compress(b"{}") + b"more"):
        assert "gzip" in problem(http.post("/predict", content=body, headers=headers), 422, "invalid_request")["detail"]
    problem(http.post("/predict", content=gzip.compress(b" " * 2**27, 1), headers=headers), 413, "body_too_large")


def test_a_form_may_say_how_long_to_wait(http):
    file = {"file": CHURN.read_bytes()}
    slow = {"target": "churned", "model": "forest", "wait": "0"}
    started = ok(http.post("/models", files=file, data=slow), 202)
    ok(http.post(f"/models/{started['id']}/cancel"))
    assert (
        problem(http.post("/datasets", files=file, data={"wait": "-1"}), 422, "invalid_request")["errors"][0]["field"]
        == "wait"
    )


def test_an_import_is_made_once_for_a_key(service, churn):
    export = service.get(f"/models/{churn['id']}/export")

    def post(name):
        return service.http.post(f"/models/import?name={name}", json=export, headers={"Idempotency-Key": "one import"})

    first, again = (ok(post("imported-once"), 201) for _ in range(2))
    assert (again["id"], again["version"]) == (first["id"], 1)
    problem(post("another"), 422, "idempotency_key_reused")


@pytest.mark.parametrize("copies", [1, 30_000], ids=["here", "in a worker"])
def test_tritons_client_with_its_defaults(sqlite_service, model, copies):
    rows = [CHURN_ROW, CHURN_ROW | {"plan": "pro", "monthly_fee": None}]
    kinds = {
        "plan": ("BYTES", object),
        "tenure": ("INT32", "i4"),
        "monthly_fee": ("FP32", "f4"),
        "support_calls": ("FP64", "f8"),
    }
    inputs = [
        triton.InferInput(name, [2 * copies], kind).set_data_from_numpy(
            np.array([row[name] for row in rows] * copies, dtype)
        )
        for name, (kind, dtype) in kinds.items()
    ]
    expected = sqlite_service.predict(model, rows)
    with triton.InferenceServerClient(sqlite_service.url.removeprefix("http://")) as client:
        reply = client.infer(model, inputs, request_compression_algorithm="gzip")
        mixed = [
            triton.InferRequestedOutput("predict", binary_data=False),
            triton.InferRequestedOutput("predict_proba"),
        ]
        both = client.infer(model, inputs, outputs=mixed)
    assert [label.decode() for label in reply.as_numpy("predict")] == expected["predictions"] * copies
    assert both.get_output("predict")["data"] == expected["predictions"] * copies
    for each in (reply, both):
        assert "data" not in each.get_output("predict_proba")
        assert each.as_numpy("predict_proba").tolist() == expected["probabilities"] * copies


@pytest.mark.parametrize(
    ("kind", "size", "raw", "cause"),
    [
        ("FP64", 32, bytes(31), "31 bytes follow"),
        ("FP64", 31, bytes(31), "not FP64"),
        ("FP64", 24, bytes(24), "3 value(s)"),
        ("BYTES", 5, b"\x09\0\0\0a", "not BYTES"),
        ("BYTES", 5, b"\x01\0\0\0\xff", "UTF-8"),
    ],
)
def test_binary_tensors_that_do_not_add_up_are_refused(http, model, kind, size, raw, cause):
    tensor = {"name": "rows", "datatype": kind, "shape": [1, 4], "parameters": {"binary_data_size": size}}
    head = json.dumps({"inputs": [tensor]}).encode()
    headers = {"Inference-Header-Content-Length": str(len(head))}
    reply = http.post(f"/v2/models/{model}/infer", content=head + raw, headers=headers)
    assert (reply.status_code, cause in reply.json()["error"]) == (422, True), reply.text
