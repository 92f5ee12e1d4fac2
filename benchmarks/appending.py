"""What appending costs: the same rows on a small table and on a large one, and training on the many parts."""

from collections.abc import Iterator
from functools import partial

from benchmarks.data import Shape, chunks, write_parquet
from benchmarks.harness import Row, Run, alternate, at_most, seconds
from benchmarks.service import Service, betahat

_COLUMNS = 50
_MONTHS = 12


def small_append(run: Run) -> Iterator[Row]:
    n_new, n_old = run.scaled(10_000, 100), run.scaled(1_000_000, 10_000)
    month = write_parquet(run.scratch / "month.parquet", chunks(Shape(n_new, _COLUMNS))).read_bytes()
    with betahat(run.scratch) as service:
        large = _upload(service, run, n_old)

        def add(append_to: str | None) -> str:
            return service.create("/datasets", files={"file": month}, data={"append_to": append_to or ""})["id"]

        times = alternate(
            {"upload": partial(seconds, partial(add, None)), "append": partial(seconds, partial(add, large))},
            run.repeats,
        )
        alone = [f"uploading them alone {times['upload']:.3f} s"]
        ratio = at_most(times["append"] / times["upload"], 3, "×")
        yield Row(f"Appending {n_new:,} rows to {n_old:,} × {_COLUMNS}", f"{times['append']:.3f} s", alone, ratio)

        grown = large
        for _ in range(_MONTHS):
            grown = add(grown)
        sides = {"parts": grown, "whole": _upload(service, run, n_old + _MONTHS * n_new)}
        fits = {side: partial(service.train, {"dataset": own, "target": "y"}) for side, own in sides.items()}
        times = alternate({side: partial(seconds, fit) for side, fit in fits.items()}, run.repeats)
        whole = [f"on one file of as many rows {times['whole']:.3f} s"]
        yield Row(f"A default model after {_MONTHS} such appends", f"{times['parts']:.3f} s", whole)


def _upload(service: Service, run: Run, n_rows: int) -> str:
    return service.upload(write_parquet(run.scratch / "table.parquet", chunks(Shape(n_rows, _COLUMNS))))["id"]
