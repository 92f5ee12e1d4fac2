"""Past one job's memory: streamed fits, and Dask."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np

from benchmarks.data import chunks, write_parquet
from benchmarks.fits import LOGISTIC, Fit
from benchmarks.harness import MB, Row, Run, alternate, at_least, at_most, memory_within, seconds
from benchmarks.service import Json, betahat

_JOB_MEMORY = 1500 * MB


def streamed(fit: Fit, most_reads: int | None, run: Run) -> Iterator[Row]:
    fit = fit.resized(run)
    path = write_parquet(run.scratch / "table.parquet", chunks(fit.shape))
    size = path.stat().st_size
    with betahat(run.scratch, job_memory=_JOB_MEMORY) as service:
        spec = fit.spec(service.register(path), fit.lambdas(next(chunks(fit.shape))))
        path.unlink()
        usage = service.watch(service.train, spec)
    reads = usage.bytes_read / size
    yield Row(
        f"{fit.work}, in a job of 1.5 GB",
        f"{usage.seconds:.1f} s, reading the table {reads:.1f} times",
        # The allowance is for the target column and the samples that are read apart from whole passes.
        target=at_most(reads, most_reads + 0.1, " reads") if most_reads else None,
        memory=memory_within(usage.peak_memory, _JOB_MEMORY),
    )


def dask_workers(run: Run) -> Iterator[Row]:
    fit = LOGISTIC.but(rows=1_000_000).resized(run)
    if not find_spec("distributed"):
        yield Row(fit.work, "skipped: Dask distributed is not installed")
        return
    path = write_parquet(run.scratch / "table.parquet", chunks(fit.shape))
    lambdas = fit.lambdas(next(chunks(fit.shape)))
    with ExitStack() as stack:
        modes = {
            "in memory": {},
            "streamed": {"job_memory": 650 * MB},
            "one worker": {"dask_scheduler": stack.enter_context(_cluster(run, 1)).scheduler_address},
            "two workers": {"dask_scheduler": stack.enter_context(_cluster(run, 2)).scheduler_address},
        }
        sides, estimates = {}, []
        for mode, settings in modes.items():
            service = stack.enter_context(betahat(run.scratch, **settings))
            spec = fit.spec(service.register(path), lambdas)
            estimates.append(_estimates(service.train(spec)))
            sides[mode] = partial(seconds, service.train, spec)
        times = alternate(sides, run.repeats)
    two = times.pop("two workers")
    yield Row(
        f"{fit.work}, on two one-thread Dask workers",
        f"{two:.1f} s",
        [f"{mode} {taken:.1f} s" for mode, taken in times.items()],
        at_least(times["one worker"] / two, 1.5, "×"),
        at_most(np.ptp(estimates, axis=0).max(), 1e-8, "", ".1e"),
    )


def _cluster(run: Run, workers: int) -> Any:
    from distributed import LocalCluster

    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        memory_limit=0,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        local_directory=run.scratch,
        silence_logs=logging.ERROR,
    )


def _estimates(model: Json) -> list[float]:
    return [entry["estimate"] for entry in model["coefficients"]]
