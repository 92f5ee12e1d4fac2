"""What follows training: appending rows, and reporting on a log."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.data import Shape, chunks, synthetic, write_parquet
from benchmarks.harness import Row, Run, alternate, at_most, seconds
from benchmarks.service import Service, betahat

_COLUMNS = 50
_MONTHS = 12


def small_append(run: Run) -> Iterator[Row]:
    n_new, n_old = run.scaled(10_000, 100), run.scaled(1_000_000, 10_000)
    # Rows that repeat would make training look into the copies.
    tables = (synthetic(Shape(n_new, _COLUMNS), seed=1000 + number) for number in range(_MONTHS))
    months = [write_parquet(run.scratch / "month.parquet", iter([table])).read_bytes() for table in tables]
    with betahat(run.scratch) as service:
        large = _upload(service, run, n_old)

        def add(append_to: str | None, month: bytes = months[0]) -> str:
            return service.create("/datasets", files={"file": month}, data={"append_to": append_to or ""})["id"]

        times = alternate(
            {"upload": partial(seconds, partial(add, None)), "append": partial(seconds, partial(add, large))},
            run.repeats,
        )
        alone = [f"uploading them alone {times['upload']:.3f} s"]
        ratio = at_most(times["append"] / times["upload"], 3, "×")
        yield Row(f"Appending {n_new:,} rows to {n_old:,} × {_COLUMNS}", f"{times['append']:.3f} s", alone, ratio)

        grown = large
        for month in months:
            grown = add(grown, month)
        sides = {"parts": grown, "whole": _upload(service, run, n_old + _MONTHS * n_new)}
        fits = {side: partial(service.train, {"dataset": own, "target": "y"}) for side, own in sides.items()}
        times = alternate({side: partial(seconds, fit) for side, fit in fits.items()}, run.repeats)
        whole = [f"on one file of as many rows {times['whole']:.3f} s"]
        yield Row(f"A default model after {_MONTHS} such appends", f"{times['parts']:.3f} s", whole)


def _upload(service: Service, run: Run, n_rows: int) -> str:
    return service.upload(write_parquet(run.scratch / "table.parquet", chunks(Shape(n_rows, _COLUMNS))))["id"]


def yearly_report(run: Run) -> Iterator[Row]:
    rows = run.scaled(1_000_000)
    shape = Shape(20_000, 15, "logistic", levels=(5, 5, 10, 20, 50))
    with betahat(run.scratch) as service:
        dataset = service.upload(write_parquet(run.scratch / "training.parquet", iter([synthetic(shape)])))
        for kind in ("linear", "additive"):
            service.train({"dataset": dataset["id"], "target": "y", "name": kind, "model": kind})
            service.http.put(f"/logs/{kind}", json={"key": "id", "time": "day"}).raise_for_status()
            for month in range(1, 13):
                table = synthetic(replace(shape, rows=rows // 12), seed=month).arrow()
                places = np.arange(len(table))
                table = table.append_column("id", pa.array([f"{month}-{place}" for place in places]))
                table = table.append_column("day", pa.array(np.datetime64(f"2026-{month:02}-01") + places % 28))
                pq.write_table(table, run.scratch / "month.parquet")
                for path in (f"/models/{kind}/predict", f"/logs/{kind}/outcomes"):
                    service.http.post(path, content=(run.scratch / "month.parquet").read_bytes()).raise_for_status()
            sides = {by: partial(seconds, service.get, f"/logs/{kind}/performance?by={by}") for by in ("month", "day")}
            for by, taken in alternate(sides, run.repeats).items():
                work = f"A year's performance by {by}: {kind}, {rows:,} labelled rows of 20 inputs"
                yield Row(work, f"{taken:.2f} s", target=at_most(taken, 5, " s"))
