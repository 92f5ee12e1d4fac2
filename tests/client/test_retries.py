"""The client behind a gateway that misbehaves as it is told to, in front of a real service."""

import threading
import time
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from betahat import Client, ServiceError, retries
from tests.service import CHURN

LOSE_REPLY = "lose reply"


class Gateway(BaseHTTPRequestHandler):
    """The server's `faults` has, for each method, what to do to its next requests: a status with headers, or a loss."""

    def answer(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.seen.append((self.command, self.headers.get("idempotency-key")))
        faults = self.server.faults.get(self.command)
        fault = faults.pop(0) if faults else None
        if isinstance(fault, tuple):
            status, headers, content = *fault, b"<html>"
        else:
            reply = self.server.service.http.request(
                self.command, self.path, content=body, headers=self.headers.items()
            )
            status, headers, content = reply.status_code, reply.headers, reply.content
        if fault == LOSE_REPLY:
            return
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = answer


@pytest.fixture
def gateway(sqlite_service):
    with ThreadingHTTPServer(("127.0.0.1", 0), Gateway) as server:
        server.service, server.faults, server.seen = sqlite_service, {}, []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def pauses(monkeypatch):
    """Each pause moves the client's clock on, and takes no time."""
    made = []

    class Clock:
        sleep = made.append
        monotonic = staticmethod(lambda: 1 + sum(made))

    monkeypatch.setattr("betahat.transport.time", Clock)
    monkeypatch.setattr(retries, "time", Clock)
    return made


def test_a_lost_reply_trains_no_second_model(gateway, sqlite_service, pauses):
    gateway.faults["POST"] = [LOSE_REPLY]
    client = Client(gateway.url)
    assert client.train(CHURN, "churned", name="once", cv="none").json["version"] == 1
    assert len(sqlite_service.get("/models", name="once")["items"]) == len(pauses) == 1
    assert client.train(CHURN, "churned", name="once", cv="none").json["version"] == 2


def test_retry_after_is_honoured_in_seconds_and_as_a_date(gateway, pauses):
    later = formatdate(time.time() + 40, usegmt=True)
    gateway.faults["GET"] = [*[(429, {"Retry-After": "7"})] * 4, (503, {"Retry-After": later})]
    assert Client(gateway.url).get("/health") == {"status": "ok"}
    assert [7 <= pause < 9 for pause in pauses[:4]] == [True] * 4
    assert 30 < pauses[4] < 50


@pytest.mark.parametrize(
    ("status", "headers", "n_tries"),
    [(413, {}, 1), (500, {}, 1), (504, {}, 3), (503, {"Retry-After": "soon"}, 3), (503, {"Retry-After": "3600"}, 1)],
)
def test_a_refusal_that_lasts_keeps_its_status(gateway, pauses, status, headers, n_tries):
    gateway.faults["POST"] = [(status, headers)] * 10
    with pytest.raises(ServiceError) as raised:
        Client(gateway.url).predict("churn", CHURN)
    assert (raised.value.status, len(gateway.seen), len(set(gateway.seen))) == (status, n_tries, 1)


def test_waiting_rides_out_an_outage_or_names_the_model(gateway, pauses):
    gateway.faults["GET"] = [(502, {}), LOSE_REPLY, (504, {})] * 4
    assert Client(gateway.url).train(CHURN, "churned").json["status"] == "ready"
    assert len(pauses) == 12

    pauses.clear()
    gateway.faults["GET"] = [(502, {})] * 100
    with pytest.raises(ServiceError, match="Gave up waiting for mdl_") as raised:
        Client(gateway.url, retry_seconds=30).train(CHURN, "churned")
    assert 24 <= sum(pauses) <= 30
    gateway.faults.clear()
    assert Client(gateway.url).model(raised.value.id).json["status"] == "ready"
