"""Several servers, and many callers at once."""

import json
import re
import socket
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx

from tests.servers import wait_until
from tests.service import CHURN, CHURN_ROW, ok
from tests.thorough.support import ENDLESS, QUICK, submit


def test_two_servers_share_a_new_database_its_jobs_and_its_aliases(start):
    servers = [start(wait=False, lease_seconds=30) for _ in range(2)]
    for server in servers:
        server.wait_until_up()
    dataset = servers[0].upload(CHURN)["id"]

    def client(number):
        post = servers[number % 2].http.post
        return [
            ok(post("/models?wait=0", json={"dataset": dataset, "name": "crowd", **QUICK}))["id"] for _ in range(20)
        ]

    with ThreadPoolExecutor(8) as pool:
        ids = [model for own in pool.map(client, range(8)) for model in own]
    models = [servers[1].get(f"/models/{model}", wait=100) for model in ids]
    assert {model["status"] for model in models} == {"ready"}
    assert sorted(model["version"] for model in models) == list(range(1, 161))

    def runs():
        entries = [json.loads(line) for server in servers for line in server.log.read_text().splitlines()]
        return Counter(entry["resource"] for entry in entries if entry["message"] == "job")

    wait_until(lambda: runs().keys() >= set(ids), "every job's log line")
    assert set(runs().values()) == {1}
    promote_under_load(servers, {model["version"]: model["id"] for model in models})


def promote_under_load(servers, versions):
    def served(server):
        return server.predict("crowd", [CHURN_ROW])["model"]

    def call_until_stopped(server):
        while not stopped.is_set():
            served(server)

    stopped = threading.Event()
    with ThreadPoolExecutor(2) as pool:
        callers = [pool.submit(call_until_stopped, server) for server in servers]
        try:
            for version in (1, 2, 1):
                ok(servers[0].http.put("/aliases/crowd/prod", json={"model": f"crowd:{version}"}))
                assert served(servers[0]) == versions[version]
                wait_until(lambda version=version: served(servers[1]) == versions[version], "the other server")
        finally:
            stopped.set()
    assert [caller.exception() for caller in callers] == [None, None]


def test_two_hundred_waiting_callers_starve_nothing(service, churn):
    model = submit(service, churn["dataset"], ENDLESS)
    with ExitStack() as stack:
        address = ("127.0.0.1", httpx.URL(service.url).port)
        waiting = [stack.enter_context(socket.create_connection(address, timeout=60)) for _ in range(200)]
        for connection in waiting:
            connection.sendall(f"GET /models/{model}?wait=600 HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        assert service.predict(service.train(CHURN, **QUICK)["id"], [CHURN_ROW])["predictions"] == ["no"]
        service.post(f"/models/{model}/cancel")
        assert {connection.recv(12) for connection in waiting} == {b"HTTP/1.1 200"}


def test_metrics_add_up_over_processes(start_service):
    service = start_service(processes=2, training_workers=0, upload_workers=0)
    for _ in range(30):
        httpx.get(f"{service.url}/limits", trust_env=False)

    def counted():
        return re.findall(
            r'betahat_http_requests_total\{.*route="/limits".*\} (\S+)', service.http.get("/metrics").text
        )

    wait_until(lambda: counted() == ["30.0"], "the counts of both processes")
