"""Absorbed effects against pyfixest, and crossed random effects against lme4."""

import json
import shutil
import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.harness import Row, Run, alternate, at_least, at_most, seconds, training_memory
from benchmarks.peer import SCRIPTS, versions
from benchmarks.service import Failure, Json, betahat

_YEARS = 10
_MOVED_SHARE = 0.2
_NOT_INSTALLED = 3


def absorbed(run: Run) -> Iterator[Row]:
    table = workers_and_firms(run.scaled(100_000), run.scaled(5_000, 25))
    path = run.scratch / "panel.parquet"
    pq.write_table(table, path)
    formula = "y ~ x0 + x1 + x2 + x3 + x4 | worker + firm + year"
    spec = {"formula": formula, "inference": {"cluster": "worker"}}
    work = f"Effects for workers, firms and years, clustered, {table.num_rows:,} rows"
    command: list[str | Path] = [run.peers / "bin/python", SCRIPTS / "absorbed.py", path, formula, "worker"]
    yield _race(run, Row(work), path, spec, "pyfixest", command, least=2, n_values=table.num_rows * table.num_columns)


def crossed(run: Run) -> Iterator[Row]:
    row = Row("Crossed random intercepts of 2,972 students and 1,128 lecturers, on lme4's InstEval")
    path = run.scratch / "ratings.csv"
    script: list[str | Path] = ["Rscript", SCRIPTS / "crossed.R", path]
    if _ask(script) is None:
        yield Row(row.work, "skipped: lme4, which has the table, is not installed")
        return
    formula = "y ~ service + (1 | s) + (1 | d)"
    spec = {"formula": formula, "task": "regression"}
    yield _race(run, row, path, spec, "lme4", [*script, formula], least=10, n_values=4 * 73_421)


def workers_and_firms(n_workers: int, n_firms: int) -> pa.Table:
    """Each worker has a firm, and a fifth of the rows are at a random one."""
    random = np.random.default_rng(0)
    worker = np.repeat(np.arange(n_workers), _YEARS)
    year = np.tile(np.arange(_YEARS), n_workers)
    moved = random.random(len(worker)) < _MOVED_SHARE
    firm = np.where(moved, random.integers(n_firms, size=len(worker)), random.integers(n_firms, size=n_workers)[worker])
    effects = random.normal(size=n_workers)[worker] + random.normal(size=n_firms)[firm] + year / _YEARS
    x = random.normal(size=(5, len(worker))) + effects / 2
    y = np.arange(1, 6) @ x / 5 + effects + random.normal(size=len(worker))
    return pa.table(
        {f"x{j}": each for j, each in enumerate(x)} | {"worker": worker, "firm": firm, "year": year, "y": y}
    )


def _race(
    run: Run, row: Row, path: Path, spec: Json, peer: str, command: list[str | Path], *, least: float, n_values: int
) -> Row:
    theirs: list[Json] = []

    def time_peer() -> float:
        theirs.append(_ask(command) or {})
        return theirs[-1]["seconds"]

    with betahat(run.scratch) as service:
        spec = spec | {"dataset": service.upload(path)["id"], "cv": "none"}
        usage = service.watch(service.train, spec)
        sides = {"ours": partial(seconds, service.train, spec), peer: time_peer}
        if run.ours_alone or _ask(command) is None:
            row.others.append(f"{peer} skipped")
            del sides[peer]
        times = alternate(sides, run.repeats)
    row.ours = f"{times['ours']:.2f} s"
    row.memory = training_memory(usage.peak_memory, n_values)
    if theirs:
        versions.add(theirs[0]["version"])
        row.others.append(f"{peer} {times[peer]:.2f} s")
        row.target = at_least(times[peer] / times["ours"], least, "×")
        ours = [[each["estimate"], each["std_error"]] for each in usage.result["coefficients"]]
        expected = np.column_stack([theirs[0]["estimates"], theirs[0]["errors"]])
        row.agreement = at_most((np.abs(ours - expected) / expected[:, 1:]).max(), 0.01, " standard errors", ".1e")
    return row


def _ask(command: list[str | Path]) -> Json | None:
    """None if the peer is not installed."""
    if not shutil.which(command[0]):
        return None
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode == _NOT_INSTALLED:
        return None
    if done.returncode:
        raise Failure(f"{command[1]}: {done.stderr[-500:]}")
    return json.loads(done.stdout)
