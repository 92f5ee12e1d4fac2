"""One-row predictions: throughput against MLServer, and latency while every core trains."""

import json
import os
import re
import shutil
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from http.client import HTTPConnection
from pathlib import Path

import httpx
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.data import Shape, synthetic, write_parquet
from benchmarks.fits import LOGISTIC
from benchmarks.harness import Row, Run, alternate, at_least, at_most
from benchmarks.peer import SCRIPTS, versions
from benchmarks.service import Failure, Json, Service, betahat, free_port, server
from benchmarks.words import texts

_ROW = {f"x{j}": round(float(np.sin(j)), 6) for j in range(30)}
_PREDICT = {"model": "served", "rows": [_ROW]}
_EXPRESSIONS = ["x0 / (1 + abs(x1))", "x2 > 0 and x3 < 1", "cut(x4, -1, 1)"]
_INFER = {
    "inputs": [{"name": "x", "shape": [1, len(_ROW)], "datatype": "FP64", "data": list(_ROW.values())}],
    "outputs": [{"name": "predict_proba"}],
}
_INFER_PATH = "/v2/models/served/infer"


def throughput(run: Run) -> Iterator[Row]:
    row = Row("One-row /predict, 30 features, `wrk -t1 -c16`")
    if not shutil.which("wrk"):
        yield Row(row.work, "skipped: wrk is not installed")
        return
    with betahat(run.scratch) as service, ExitStack() as stack:
        model = _train_served(service, run.scratch)
        sides = {"ours": partial(_wrk, run, service.http, "/predict", _PREDICT)}
        if not run.ours_alone:
            if (run.mlserver / "bin/mlserver").exists():
                mlserver = stack.enter_context(_mlserver(run, model))
                sides["MLServer"] = partial(_wrk, run, mlserver, _INFER_PATH, _INFER)
                ours = service.http.post("/predict", json=_PREDICT).json()["probabilities"][0][1]
                theirs = mlserver.post(_INFER_PATH, json=_INFER).json()["outputs"][0]["data"][1]
                row.agreement = at_most(abs(ours - theirs), 1e-7, "", ".1e")
            else:
                row.others.append("MLServer skipped: not installed")
        rates = alternate(sides, run.repeats)
    row.ours = f"{rates['ours']:,.0f} a second"
    if "MLServer" in rates:
        row.others.append(f"MLServer {rates['MLServer']:,.0f}")
        row.target = at_least(rates["ours"] / rates["MLServer"], 2.7, "×")
    yield row


def with_a_log(run: Run) -> Iterator[Row]:
    work = "One-row /predict, 30 features, recorded in a log"
    if not shutil.which("wrk"):
        yield Row(work, "skipped: wrk is not installed")
        return
    with betahat(run.scratch) as service:
        service.train(_train_served(service, run.scratch)["spec"] | {"name": "logged"})
        service.http.put("/logs/logged", json={"key": "id"}).raise_for_status()
        bodies = {name: {"model": name, "rows": [_ROW | {"id": "c1"}]} for name in ("logged", "served")}
        sides = {name: partial(_wrk, run, service.http, "/predict", body) for name, body in bodies.items()}
        rates = alternate(sides, run.repeats)
        log = service.get("/logs/logged")
    if log["n_dropped"] or not log["n_rows"]:
        raise Failure(f"The log did not keep up: {log}")
    share = at_least(100 * rates["logged"] / rates["served"], 80, "%")
    yield Row(work, f"{rates['logged']:,.0f} a second", [f"without a log {rates['served']:,.0f}"], share)


def with_expressions(run: Run) -> Iterator[Row]:
    work = f"One-row /predict, 30 features and {len(_EXPRESSIONS)} expressions"
    yield _beside_the_linear_model(run, work, {"features": [*_ROW, *_EXPRESSIONS]}, least=75)


def of_an_additive_model(run: Run) -> Iterator[Row]:
    pairs = [[f"x{j}", f"x{j + 1}"] for j in range(20)]
    work = f"One-row /predict, an additive model of 30 features and {len(pairs)} pairs"
    yield _beside_the_linear_model(run, work, {"model": {"type": "additive", "pairs": pairs}}, least=50)


def with_a_short_text(run: Run) -> Iterator[Row]:
    work = "One-row /predict, 30 features and a text of 15 words"
    yield _beside_the_linear_model(run, work, {"features": [*_ROW, "words(text)"]}, least=50, more=texts(5000, 15))


def with_a_large_label(run: Run) -> Iterator[Row]:
    count = run.scaled(100_000)
    random = np.random.default_rng(0)
    codes = np.arange(2 * count) % count
    y = random.normal(size=count)[codes] + random.logistic(size=len(codes)) > 0
    more = pa.table({"customer": np.char.add("c", codes.astype(str)), "y": y})
    work = f"One-row /predict, 30 features and a label of {count:,} levels"
    yield _beside_the_linear_model(run, work, {"features": [*_ROW, "random(customer)"]}, least=50, more=more)


def _beside_the_linear_model(run: Run, work: str, changes: Json, least: float, more: pa.Table | None = None) -> Row:
    """`more` has further inputs for the changed model, and its target."""
    if not shutil.which("wrk"):
        return Row(work, "skipped: wrk is not installed")
    with betahat(run.scratch) as service:
        spec = _train_served(service, run.scratch)["spec"] | {"name": "changed"} | changes
        row: Json = dict(_ROW)
        if more:
            numbers = synthetic(Shape(len(more), len(_ROW), "logistic")).arrow()
            pq.write_table(pa.table(numbers.to_pydict() | more.to_pydict()), run.scratch / "more.parquet")
            spec |= {"dataset": service.upload(run.scratch / "more.parquet")["id"], "positive_class": None}
            row |= more.drop_columns("y")[:1].to_pylist()[0]
        service.train(spec)
        bodies = {"changed": {"model": "changed", "rows": [row]}, "served": _PREDICT}
        sides = {name: partial(_wrk, run, service.http, "/predict", body) for name, body in bodies.items()}
        rates = alternate(sides, run.repeats)
    share = at_least(100 * rates["changed"] / rates["served"], least, "%")
    return Row(work, f"{rates['changed']:,.0f} a second", [f"the plain linear model {rates['served']:,.0f}"], share)


def latency_under_training(run: Run) -> Iterator[Row]:
    fit = LOGISTIC.resized(run)
    cores = len(os.sched_getaffinity(0))
    table = synthetic(fit.shape)
    with betahat(run.scratch, training_workers=cores) as service:
        _train_served(service, run.scratch)
        dataset = service.upload(write_parquet(run.scratch / "load.parquet", iter([table])))
        spec = fit.spec(dataset["id"], fit.lambdas(table))
        # Twice as many as can run, so that a job is always waiting to take a core that comes free.
        yield _latency(run, service, "every core training", lambda: service.train(spec), callers=2 * cores)


def latency_under_plots(run: Run) -> Iterator[Row]:
    with betahat(run.scratch) as service:
        _train_served(service, run.scratch)
        path = "/models/served/plots/roc.png"
        yield _latency(run, service, "60 plots queued", lambda: service.http.get(path).raise_for_status(), callers=60)


def _latency(run: Run, service: Service, load: str, call: Callable[[], object], callers: int) -> Row:
    stop = threading.Event()

    def keep_calling() -> None:
        while not stop.is_set():
            call()

    with ThreadPoolExecutor(callers) as pool:
        calling = [pool.submit(keep_calling) for _ in range(callers)]
        try:
            time.sleep(1)
            waits = 1000 * np.array(list(_paced_requests(service.http.base_url.port, run.scaled(4000, 200), rate=200)))
        finally:
            stop.set()
        for caller in calling:
            caller.result()
    work = f"/predict's 99th percentile at 200 a second, with {load}"
    return Row(work, f"median {np.median(waits):.1f} ms", target=at_most(np.quantile(waits, 0.99), 25, " ms", ".1f"))


def _train_served(service: Service, scratch: Path) -> Json:
    table = synthetic(Shape(5000, len(_ROW), "logistic"))
    dataset = service.upload(write_parquet(scratch / "served.parquet", iter([table])))
    model = service.train({"dataset": dataset["id"], "target": "y", "name": "served", "cv": "none"})
    service.http.post("/predict", json=_PREDICT).raise_for_status()
    return model


def _paced_requests(port: int | None, count: int, rate: float) -> Iterator[float]:
    """Each wait counts from when the request was due, so a stall is charged to every request that it holds up."""
    body = json.dumps(_PREDICT).encode()
    start = time.perf_counter()
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        for due in start + np.arange(count) / rate:
            time.sleep(max(due - time.perf_counter(), 0))
            connection.request("POST", "/predict", body, {"Content-Type": "application/json"})
            reply = connection.getresponse()
            text = reply.read()
            if reply.status != 200:
                raise Failure(f"POST /predict: {text!r}")
            yield time.perf_counter() - due


def _wrk(run: Run, http: httpx.Client, path: str, body: Json) -> float:
    script = run.scratch / "post.lua"
    script.write_text(
        f'wrk.method = "POST"\nwrk.headers["Content-Type"] = "application/json"\nwrk.body = [=[{json.dumps(body)}]=]\n'
    )
    command = ["wrk", "-t1", "-c16", f"-d{run.scaled(5, 1)}s", "-s", str(script), str(http.base_url.join(path))]
    output = subprocess.run(command, capture_output=True, text=True).stdout
    rate = re.search(r"Requests/sec:\s*(\S+)", output)
    if not rate or "Non-2xx" in output or "Socket errors" in output:
        raise Failure(f"wrk: {output}")
    return float(rate[1])


@contextmanager
def _mlserver(run: Run, model: Json) -> Iterator[httpx.Client]:
    """Serves our coefficients, tuned: no worker pool, metrics or access log."""
    home = run.scratch / "mlserver"
    port = free_port()
    home.mkdir()
    estimates = [str(entry["estimate"]) for entry in model["coefficients"]]
    save: list[str | Path] = [
        run.mlserver / "bin/python",
        SCRIPTS / "mlserver_model.py",
        home / "model.joblib",
        *estimates,
    ]
    versions.add(subprocess.check_output(save, text=True).strip())
    settings = {
        "host": "127.0.0.1",
        "http_port": port,
        "grpc_port": free_port(),
        "parallel_workers": 0,
        "debug": False,
        "metrics_endpoint": None,
        "metrics_dir": str(home / "metrics"),
        "environments_dir": str(home / "environments"),
    }
    served = {"name": "served", "implementation": "mlserver_sklearn.SKLearnModel"}
    (home / "settings.json").write_text(json.dumps(settings))
    (home / "model-settings.json").write_text(json.dumps(served))
    with server([run.mlserver / "bin/mlserver", "start", home], port, "/v2/models/served/ready") as (http, _):
        yield http
