"""Uploads, start-up, small models and curves."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow.csv

from benchmarks.data import Shape, synthetic, write_csv, write_parquet
from benchmarks.fits import Fit, warmed
from benchmarks.harness import MB, Row, Run, alternate, at_most, memory_within, seconds, training_memory
from benchmarks.peer import hand_over, start_peer
from benchmarks.service import betahat


def upload(run: Run) -> Iterator[Row]:
    rows = run.scaled(1_000_000)
    path = write_csv(run.scratch / "table.csv", Shape(rows, 19))
    with betahat(run.scratch) as service:
        service.upload(path)
        sides = {"ours": partial(seconds, service.upload, path), "read": partial(seconds, pyarrow.csv.read_csv, path)}
        times = alternate(sides, run.repeats)
    yield Row(
        f"Upload, type, profile and store a CSV of {rows:,} × 20 ({path.stat().st_size / MB:,.0f} MB)",
        f"{times['ours']:.3f} s",
        [f"PyArrow's read alone {times['read']:.3f} s"],
        at_most(times["ours"] / times["read"], 3, "× its time"),
    )


def large_upload(run: Run) -> Iterator[Row]:
    path = write_csv(run.scratch / "table.csv", Shape(run.scaled(10_600_000), 19))
    with betahat(run.scratch) as service:
        usage = service.watch(service.upload, path)
    work = f"Upload a CSV of {path.stat().st_size / MB:,.0f} MB"
    yield Row(work, f"{usage.seconds:.1f} s", memory=memory_within(usage.peak_memory, 1000 * MB))


def start_up(run: Run) -> Iterator[Row]:
    def start() -> float:
        began = time.perf_counter()
        with betahat(run.scratch):
            return time.perf_counter() - began

    taken = alternate({"ours": start}, run.repeats)["ours"]
    yield Row("From `betahat serve` on an empty directory to ready", f"{taken:.2f} s", target=at_most(taken, 3, " s"))


def small_model(run: Run) -> Iterator[Row]:
    with betahat(run.scratch) as service:
        for loss in ("squared", "logistic"):
            file = write_csv(run.scratch / "table.csv", Shape(1000, 10, loss)).read_bytes()
            train = partial(service.create, "/models", files={"file": ("table.csv", file)}, data={"target": "y"})
            train()
            taken = alternate({"ours": partial(seconds, train)}, 3 * run.repeats)["ours"]
            work = f"A default model ({loss} loss), 1,000 × 10, from upload to ready"
            yield Row(work, f"{taken:.3f} s", target=at_most(taken, 0.3, " s"))


def real_tables(run: Run) -> Iterator[Row]:
    if not run.tables:
        yield Row("The default spec on real tables", "skipped: no --table is given")
        return
    with betahat(run.scratch) as service:
        for table in run.tables:
            file, _, target = table.rpartition("=")
            dataset = service.upload(Path(file))
            spec = {"dataset": dataset["id"], "target": target}
            first = service.watch(service.train, spec)
            taken = alternate({"ours": partial(seconds, service.train, spec)}, run.repeats)["ours"]
            rows = dataset["n_rows"]
            terms = len(first.result["coefficients"])
            work = f"The default spec on {Path(file).name}, {rows:,} rows, {terms:,} coefficients"
            yield Row(work, f"{taken:.3f} s", memory=training_memory(first.peak_memory, rows * len(dataset["columns"])))


def curve(run: Run) -> Iterator[Row]:
    fit = Fit("ROC curve", Shape(run.scaled(1_000_000), 10, "logistic"))
    with betahat(run.scratch) as service:
        spec = warmed(service, run, fit)
        # A new model each time, so that nothing is cached.
        sides = {"ours": lambda: seconds(service.get, f"/models/{service.train(spec)['id']}/roc")}
        taken = alternate(sides, run.repeats)["ours"]
    yield Row(f"ROC curve over {fit.shape.rows:,} rows", f"{taken:.3f} s", target=at_most(taken, 1, " s"))


def clustered_errors(run: Run) -> Iterator[Row]:
    fit = Fit("Least squares", Shape(run.scaled(1_000_000), 20, levels=(run.scaled(10_000, 50),)))
    table = synthetic(fit.shape)
    row = Row(f"Errors for {fit.shape.levels[0]:,} clusters, {fit.shape.rows:,} × {fit.shape.columns}")
    hand_over(run.scratch, table, [0])
    with betahat(run.scratch) as service, start_peer(run, "clustered OLS", "squared", 0, 0) as peer:
        dataset = service.upload(write_parquet(run.scratch / "table.parquet", iter([table])))
        classical = fit.spec(dataset["id"], [0]) | {"exclude": ["c0"]}
        clustered = classical | {"inference": {"cluster": "c0"}}
        errors = [each["std_error"] for each in service.train(clustered)["coefficients"]]
        sides: dict[str, Callable[[], float]] = {
            "ours": partial(seconds, service.train, clustered),
            "classical errors": partial(seconds, service.train, classical),
        }
        if peer and not run.ours_alone:
            sides["statsmodels"] = peer.fit
        times = alternate(sides, run.repeats)
        if peer and not run.ours_alone:
            row.agreement = at_most(np.abs(errors / peer.coefficients - 1).max(), 1e-7, "", ".1e")
    row.ours = f"{times['ours']:.3f} s"
    row.others = [f"{name} {taken:.3f} s" for name, taken in times.items() if name != "ours"]
    row.target = at_most(times["ours"] / times["classical errors"], 2, "× the classical time")
    yield row
