"""What ten times the rows, classes, levels or columns cost."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from benchmarks.data import Shape, chunks, write_parquet
from benchmarks.fits import LASSO, LOGISTIC, warmed
from benchmarks.harness import Row, Run, alternate, at_most, seconds
from benchmarks.service import Json, Service, betahat

_MOST = 12


def rows(run: Run) -> Iterator[Row]:
    count = run.scaled(100_000, 2000)
    with betahat(run.scratch) as service:
        for fit in (LASSO, LOGISTIC):
            fits = fit.but(rows=count), fit.but(rows=10 * count)
            yield _compared(run, fits[1].work, *(partial(service.train, warmed(service, run, own)) for own in fits))


def classes(run: Run) -> Iterator[Row]:
    shape = Shape(run.scaled(20_000, 2000), 20, "multinomial")
    with betahat(run.scratch) as service:
        sides = (_default(service, run, replace(shape, classes=count), task="classification") for count in (5, 50))
        yield _compared(run, f"A default model of 50 classes, {shape.rows:,} × {shape.columns}", *sides)


def levels(run: Run) -> Iterator[Row]:
    shape = Shape(run.scaled(50_000, 2000), 10, "logistic")
    counts = run.scaled(100, 10), run.scaled(1000, 100)
    with betahat(run.scratch) as service:
        sides = (_default(service, run, replace(shape, levels=(n,)), preprocess={"max_levels": n}) for n in counts)
        yield _compared(run, f"A default logistic model with {counts[1]:,} levels, {shape.rows:,} rows", *sides)


def spearman(run: Run) -> Iterator[Row]:
    count = run.scaled(10_000)
    with betahat(run.scratch) as service:
        ids = (_upload(service, run, Shape(n, 49, missing=0.05)) for n in (count, 10 * count))
        sides = (partial(service.get, f"/datasets/{own}/correlations?method=spearman") for own in ids)
        yield _compared(run, f"Spearman's correlations with 5% gaps, {10 * count:,} × 50", *sides)


def _upload(service: Service, run: Run, shape: Shape) -> str:
    return service.upload(write_parquet(run.scratch / "table.parquet", chunks(shape)))["id"]


def _default(service: Service, run: Run, shape: Shape, **spec: object) -> Callable[[], Json]:
    return partial(service.train, {"dataset": _upload(service, run, shape), "target": "y", **spec})


def _compared(run: Run, work: str, small: Callable[[], object], large: Callable[[], object]) -> Row:
    times = alternate({"small": partial(seconds, small), "large": partial(seconds, large)}, run.repeats)
    ratio = at_most(times["large"] / times["small"], _MOST, "×")
    return Row(work, f"{times['large']:.3f} s", [f"a tenth as many {times['small']:.3f} s"], ratio)
