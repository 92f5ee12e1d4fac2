"""Past one job's memory: streamed fits, and Dask."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.data import chunks, write_parquet
from benchmarks.fits import LOGISTIC, Fit
from benchmarks.harness import MB, Row, Run, alternate, at_least, at_most, memory_within, seconds
from benchmarks.service import Json, Service, Usage, betahat

_JOB_MEMORY = 1500 * MB
_MILLION_ROWS = LOGISTIC.but(rows=1_000_000)
# Too little to hold that table's 400 MB.
_SMALL_MEMORY = 650 * MB
# As the manual's scaling page advises.
_WORKER_HEAP = {"MALLOC_MMAP_THRESHOLD_": 32 * 2**20, "MALLOC_TRIM_THRESHOLD_": 256 * 2**20}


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
        f"{usage.seconds:.1f} s, {_traffic(usage, size)}",
        # The allowance is for the target column and the samples that are read apart from whole passes.
        target=at_most(reads, most_reads + 0.1, " reads") if most_reads else None,
        memory=memory_within(usage.peak_memory, _JOB_MEMORY),
    )


def streamed_against_memory(run: Run) -> Iterator[Row]:
    """A job keeps nothing for the next, so each streamed fit writes its own blocks."""
    fit = _MILLION_ROWS.resized(run)
    path = write_parquet(run.scratch / "table.parquet", chunks(fit.shape))
    lambdas = fit.lambdas(next(chunks(fit.shape)))
    with betahat(run.scratch) as roomy, betahat(run.scratch, job_memory=_SMALL_MEMORY) as small:
        in_memory, streaming = (partial(each.train, _warmed(each, fit, path, lambdas)) for each in (roomy, small))
        usage = small.watch(streaming)
        estimates = _estimates(usage.result), _estimates(in_memory())
        times = alternate({"memory": partial(seconds, in_memory), "streamed": partial(seconds, streaming)}, run.repeats)
    yield Row(
        f"{fit.work}, streamed in a job of {_SMALL_MEMORY // MB} MB",
        f"{times['streamed']:.1f} s, {_traffic(usage, path.stat().st_size)}",
        [f"in memory {times['memory']:.1f} s"],
        at_most(times["streamed"] / times["memory"], 1.5, " times as long"),
        at_most(np.ptp(estimates, axis=0).max(), 1e-8, "", ".1e"),
        memory_within(usage.peak_memory, _SMALL_MEMORY),
    )


def dask_workers(run: Run) -> Iterator[Row]:
    fit = _MILLION_ROWS.resized(run)
    if not find_spec("distributed"):
        yield Row(fit.work, "skipped: Dask distributed is not installed")
        return
    path = write_parquet(run.scratch / "table.parquet", chunks(fit.shape))
    lambdas = fit.lambdas(next(chunks(fit.shape)))
    estimates = []

    def timed(workers: int = 0, worker_memory: int = 0) -> float:
        """Each mode runs alone, since even an idle cluster takes a share of the cores."""
        with ExitStack() as stack:
            settings = {}
            if workers:
                cluster = stack.enter_context(_cluster(run, workers, worker_memory))
                settings["dask_scheduler"] = cluster.scheduler_address
            service = stack.enter_context(betahat(run.scratch, **settings))
            spec = _warmed(service, fit, path, lambdas)
            return seconds(lambda: estimates.append(_estimates(service.train(spec))))

    modes = {
        "in memory": partial(timed),
        "one worker": partial(timed, 1),
        "two workers": partial(timed, 2),
        f"two workers of {_SMALL_MEMORY // MB} MB, which stream": partial(timed, 2, _SMALL_MEMORY),
    }
    times = alternate(modes, run.repeats)
    two = times.pop("two workers")
    yield Row(
        f"{fit.work}, on two one-thread Dask workers",
        f"{two:.1f} s",
        [f"{mode} {taken:.1f} s" for mode, taken in times.items()],
        at_least(times["one worker"] / two, 1.5, "×"),
        at_most(np.ptp(estimates, axis=0).max(), 1e-8, "", ".1e"),
    )


def _warmed(service: Service, fit: Fit, path: Path, lambdas: list[float]) -> Json:
    """Registers the table and makes one short fit on it. Returns the spec."""
    spec = fit.spec(service.register(path), lambdas)
    service.train(spec | {"penalty": {"type": "lasso", "lambda": lambdas[0]}, "cv": "none"})
    return spec


def _traffic(usage: Usage, table_bytes: int) -> str:
    reads = usage.bytes_read / table_bytes
    return f"reading the table {reads:.1f} times and writing {usage.bytes_written / MB:,.0f} MB"


def _cluster(run: Run, workers: int, memory_limit: int) -> Any:
    import dask
    from distributed import LocalCluster

    dask.config.set({f"distributed.nanny.pre-spawn-environ.{name}": value for name, value in _WORKER_HEAP.items()})
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        memory_limit=memory_limit,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        local_directory=run.scratch,
        silence_logs=logging.ERROR,
    )


def _estimates(model: Json) -> list[float]:
    return [entry["estimate"] for entry in model["coefficients"]]
