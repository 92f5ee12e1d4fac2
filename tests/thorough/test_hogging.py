"""No one request, within the limits, takes the server's memory or another request's workers."""

import json
import re
import socket
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.servers import wait_until
from tests.service import CHURN, CHURN_ROW, Service, ok
from tests.thorough.support import busiest_job, wait_for_death

RANDOM = np.random.default_rng(0)
MOST_GROWTH = 400 * 10**6


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("hogged")) as running:
        running.train(CHURN, target="churned", name="churn")
        yield running


@pytest.fixture(scope="module")
def wide_model(service):
    """100 inputs and all their products."""
    table = {f"x{index}": RANDOM.normal(size=60) for index in range(100)} | {"y": RANDOM.normal(size=60)}
    spec = {"preprocess": {"interactions": True}, "penalty": {"type": "ridge", "lambda": 1}, "cv": "none"}
    return service.train(table, target="y", **spec)["id"]


@pytest.fixture(scope="module")
def wide_dataset(service):
    values = np.where(RANDOM.random((10_000, 1000)) < 0.02, np.nan, RANDOM.normal(size=(10_000, 1000)))
    return service.upload(pd.DataFrame(values).add_prefix("x").to_parquet())["id"]


def growth_and_status(service, method, path, body=None):
    """By the kernel's high-water mark of the server's own process."""
    folder = Path(f"/proc/{service.process.pid}")
    (folder / "clear_refs").write_text("5")
    before = service.process.memory_info().rss
    content = body and json.dumps(body, separators=(",", ":"))
    with service.http.stream(method, path, content=content, headers={"Content-Type": "application/json"}) as reply:
        for _ in reply.iter_raw():
            pass
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", (folder / "status").read_text())[1]) - before, reply.status_code


@pytest.mark.parametrize(("n_rows", "explain"), [(100_000, False), (10_000, True), (4000, True)])
def test_many_rows_through_many_terms(service, wide_model, n_rows, explain):
    body = {"columns": [f"x{index}" for index in range(100)], "data": [[0] * 100] * n_rows, "explain": explain}
    growth, status = growth_and_status(service, "POST", f"/models/{wide_model}/predict", body)
    assert (status, growth < MOST_GROWTH) == (200, True), growth


@pytest.mark.parametrize("n_items", [500_000, 5_000_000])
@pytest.mark.parametrize(
    ("path", "field"),
    [("/datasets", "data"), ("/predict", "columns"), ("/models", "features"), ("/v2/models/churn/infer", "inputs")],
)
def test_a_long_list_of_wrong_items(service, path, field, n_items):
    growth, status = growth_and_status(service, "POST", path, {field: [1] * n_items})
    assert (status, growth < MOST_GROWTH / 4) == (422, True), growth


def test_a_page_of_many_cells(service, wide_dataset):
    growth, status = growth_and_status(service, "GET", f"/datasets/{wide_dataset}/rows?limit=10000")
    assert (status, growth < MOST_GROWTH / 4) == (200, True), growth


def ask_without_waiting(service, stack, path):
    connection = stack.enter_context(socket.create_connection(("127.0.0.1", service.http.base_url.port)))
    connection.sendall(f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
    connection.setblocking(False)
    return connection


def is_answered(connection):
    try:
        return bool(connection.recv(1, socket.MSG_PEEK))
    except BlockingIOError:
        return False


def test_predictions_pass_a_queue_of_plots(service):
    with ExitStack() as stack:
        plots = [ask_without_waiting(service, stack, "/models/churn/report") for _ in range(60)]
        wait_until(lambda: any(map(is_answered, plots)), "the first report")
        assert len(service.predict("churn", [CHURN_ROW] * 2000)["predictions"]) == 2000
        assert len(ok(service.http.post("/models/churn/predict", content=CHURN.read_bytes()))["predictions"]) == 1000
        assert sum(map(is_answered, plots)) < 15


def test_correlations_leave_the_scoring_workers_free_and_stop_when_their_callers_go(service, wide_dataset):
    with ExitStack() as stack:
        path = f"/datasets/{wide_dataset}/correlations?method=spearman"
        asked = [ask_without_waiting(service, stack, path) for _ in range(2)]
        worker = busiest_job(service)
        assert len(ok(service.http.post("/models/churn/predict", content=CHURN.read_bytes()))["predictions"]) == 1000
        assert not any(map(is_answered, asked))
    wait_for_death([worker])
