import json
import socket

import httpx
import pytest

from tests.servers import wait_until
from tests.service import CHURN, CHURN_ROW, problem


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "example.com"},
        {"Origin": "http://example.com"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Forwarded": "for=192.0.2.1"},
        {"X-Forwarded-For": "192.0.2.1"},
    ],
)
def test_without_a_key_only_plain_local_callers_are_answered(sqlite_service, headers):
    problem(sqlite_service.http.get("/models", headers=headers), 403, "local_only")
    assert sqlite_service.http.get("/models", headers={"Origin": sqlite_service.url}).status_code == 200


def test_keys_have_roles_are_stored_hashed_and_end_the_keyless_mode(start_service):
    service = start_service()
    model = service.train(CHURN, target="churned", name="churn")
    keys = {role: service.run("keys", "create", "--role", role) for role in ("predict", "read", "write")}
    calls = [
        ("POST", "/predict", {"model": "churn", "rows": [CHURN_ROW]}),
        ("GET", "/v2/models/churn", None),
        ("POST", "/predict", {"model": "churn", "dataset": model["dataset"]}),
        ("GET", "/models/churn", None),
        ("GET", "/metrics", None),
        ("PUT", "/aliases/churn/prod", {"model": "churn"}),
    ]

    def statuses(key):
        headers = {"Authorization": f"Bearer {key}"}
        return [
            service.http.request(method, path, json=body, headers=headers).status_code for method, path, body in calls
        ]

    wait_until(lambda: service.http.get("/models").status_code == 401, "the keyless mode to end")
    assert statuses("wrong") == [401] * 6
    assert statuses(keys["predict"]) == [200, 200, 403, 403, 403, 403]
    assert statuses(keys["read"]) == [200, 200, 200, 200, 200, 403]
    assert statuses(keys["write"]) == [200] * 6
    assert {service.http.get(path).status_code for path in ("/health", "/ready", "/docs", "/openapi.json")} == {200}
    stored = b"".join(path.read_bytes() for path in [*service.data_dir.glob("betahat.sqlite*"), service.log])
    assert not any(key.encode() in stored for key in keys.values())

    for line in service.run("keys", "list").splitlines():
        service.run("keys", "revoke", line.split()[0])
    wait_until(lambda: statuses(keys["write"]) == [401] * 6, "the revocation")
    problem(service.http.get("/models"), 401, "key_required")


def test_a_key_is_checked_before_the_body_and_cors_follows_its_setting(start_service):
    service = start_service(api_key="secret", cors_origins="http://app.test")
    with socket.create_connection(("127.0.0.1", httpx.URL(service.url).port), timeout=30) as connection:
        connection.sendall(b"POST /datasets HTTP/1.1\r\nHost: anywhere\r\nContent-Length: 1000000\r\n\r\n")
        assert connection.recv(100).startswith(b"HTTP/1.1 401")
    for origin, allowed in (("http://app.test", "http://app.test"), ("http://other.test", None)):
        assert (
            service.http.get("/models", headers={"Origin": origin}).headers.get("access-control-allow-origin")
            == allowed
        )


def test_logs_carry_request_ids_and_no_row_data(service, churn):
    body = {"model": "churn", "rows": [CHURN_ROW | {"tenure": "a private value"}]}
    assert (
        service.http.post("/predict", json=body, headers={"X-Request-ID": "mine-1"}).headers["x-request-id"] == "mine-1"
    )
    wait_until(lambda: "mine-1" in service.log.read_text(), "the log")
    entries = [json.loads(line) for line in service.log.read_text().splitlines()]
    assert [(entry["path"], entry["status"]) for entry in entries if entry["request_id"] == "mine-1"] == [
        ("/predict", 422)
    ]
    assert "private" not in service.log.read_text()
