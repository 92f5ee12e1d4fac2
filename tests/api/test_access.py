import json
import socket

import httpx
import pytest

from tests.servers import wait_until
from tests.service import CHURN_ROW, problem


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "example.com"},
        {"Origin": "http://example.com"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Forwarded": "for=192.0.2.1"},
        {"X-Forwarded-For": "192.0.2.1"},
        {"X-Real-IP": "192.0.2.1"},
    ],
)
def test_without_a_key_only_plain_local_callers_are_answered(sqlite_service, headers):
    problem(sqlite_service.http.get("/models", headers=headers), 403, "local_only")
    assert sqlite_service.http.get("/models", headers={"Origin": sqlite_service.url}).status_code == 200


def test_a_key_is_checked_before_the_body_and_cors_follows_its_setting(start_service):
    service = start_service(api_key="secret", cors_origins="http://app.test")
    with socket.create_connection(("127.0.0.1", httpx.URL(service.url).port), timeout=30) as connection:
        connection.sendall(b"POST /datasets HTTP/1.1\r\nHost: anywhere\r\nContent-Length: 1000000\r\n\r\n")
        assert connection.recv(100).startswith(b"HTTP/1.1 401")
    for origin, allowed in (("http://app.test", "http://app.test"), ("http://other.test", None)):
        reply = service.http.get("/models", headers={"Origin": origin})
        assert reply.headers.get("access-control-allow-origin") == allowed


def test_logs_carry_request_ids_and_no_row_data(service, churn):
    body = {"model": "churn", "rows": [CHURN_ROW | {"tenure": "a private value"}]}
    reply = service.http.post("/predict", json=body, headers={"X-Request-ID": "mine-1"})
    assert reply.headers["x-request-id"] == "mine-1"
    wait_until(lambda: "mine-1" in service.log.read_text(), "the log")
    entries = [json.loads(line) for line in service.log.read_text().splitlines()]
    (entry,) = [entry for entry in entries if entry["request_id"] == "mine-1"]
    assert (entry["path"], entry["status"]) == ("/predict", 422)
    assert "private" not in service.log.read_text()
