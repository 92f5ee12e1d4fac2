"""Every loss on awkward small tables. None of these fits should be slow."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from app.compute.arrays import Floats
from app.compute.losses import LOSSES
from benchmarks.harness import Row, Run, at_most, seconds
from benchmarks.service import Failure, Json, betahat

_MOST_SECONDS = 2
_GROUPS = 15


@dataclass(frozen=True)
class Awkward:
    rows: int
    columns: int
    noise: float = 1
    """At 0, the columns separate the classes or fit the target exactly."""
    classes: int = 2
    """Only a classifier tells tables apart by this."""
    wild_target: float = 0
    """The first row's, unless 0."""
    wild_input: float = 0
    copies: bool = False
    """Of both columns and rows."""

    def table(self, loss: str, seed: int = 0) -> pa.Table:
        random = np.random.default_rng(seed)
        x = random.normal(size=(self.columns, self.rows))
        noise = self.noise * random.normal(size=self.rows)
        if self.copies:
            x[1::2] = x[::2]
            x[:, 1::2], noise[1::2] = x[:, ::2], noise[::2]
        y = self._target(loss, (random.normal(size=self.columns) @ x + noise) / np.sqrt(self.columns))
        if self.wild_input:
            x[0, 0] = self.wild_input
        groups = [f"g{row % _GROUPS}" for row in range(self.rows)]
        return pa.table({f"x{j}": column for j, column in enumerate(x)} | {"g": groups, "y": y})

    def _target(self, loss: str, score: Floats) -> Floats | list[str]:
        if LOSSES[loss].task == "classification":
            return [f"class{rank * self.classes // self.rows}" for rank in score.argsort().argsort()]
        if LOSSES[loss].link == "logit":
            return np.round(1 / (1 + np.exp(-3 * score)), 1)
        y = score if LOSSES[loss].link == "identity" else np.exp(score)
        if loss in ("poisson", "negative_binomial"):
            y = y.round()
        if self.wild_target:
            y[0] = self.wild_target
        return y


TABLES = {
    "4 rows": Awkward(4, 1),
    "4 rows, a target of 1e15": Awkward(4, 1, wild_target=1e15),
    "8 rows of 10 columns": Awkward(8, 10),
    "30 rows, a target of 1e15": Awkward(30, 3, wild_target=1e15),
    "30 rows, six classes": Awkward(30, 3, classes=6),
    "30 rows, no noise": Awkward(30, 10, noise=0),
    "150 rows, no noise": Awkward(150, 3, noise=0),
    "150 rows, copies": Awkward(150, 10, copies=True),
    "150 rows, an input of 1e12": Awkward(150, 3, wild_input=1e12),
    "150 rows, no noise, six classes": Awkward(150, 10, noise=0, classes=6),
    "1,000 rows": Awkward(1000, 10),
    "1,000 rows, a target of 1e9": Awkward(1000, 10, wild_target=1e9),
    "1,000 rows, no noise": Awkward(1000, 10, noise=0),
    "1,000 rows, 20 classes": Awkward(1000, 10, classes=20),
}


def cases() -> Iterator[tuple[str, str, pa.Table, Json]]:
    """A loss, the case's name, its table and its spec."""
    for loss, declared in LOSSES.items():
        classifies = declared.task == "classification"
        for name, awkward in TABLES.items():
            if (awkward.wild_target and declared.link == "logit") or (awkward.classes > 2 and not classifies):
                continue
            table = awkward.table(loss)
            numbers = table.column_names[:-2]
            spec = {"target": "y", "task": declared.task, "model": {"loss": loss}, "features": numbers}
            yield loss, name, table, spec
            if loss in ("squared", "logistic", "poisson") and awkward.rows >= 150 and awkward.classes == 2:
                for term in ("fixed(g)", "random(g)"):
                    yield loss, f"{name}, {term}", table, spec | {"features": [*numbers, term]}
                    tuned = spec | {"features": [*numbers, term], "penalty": "ridge"}
                    yield loss, f"{name}, {term}, tuned ridge", table, tuned


def sweep(run: Run) -> Iterator[Row]:
    """The slowest case of each loss."""
    times: dict[str, dict[str, float]] = {loss: {} for loss in LOSSES}
    refused: dict[str, list[str]] = {loss: [] for loss in LOSSES}
    with betahat(run.scratch) as service:
        for loss, name, table, spec in cases():
            pq.write_table(table, run.scratch / "table.parquet")
            dataset = service.upload(run.scratch / "table.parquet")["id"]
            if not any(times.values()):
                service.train(spec | {"dataset": dataset})  # The first job also waits for its process to start.
            try:
                times[loss][name] = seconds(service.train, spec | {"dataset": dataset})
            except Failure:
                refused[loss].append(f"refused: {name}")
    for loss, of_loss in times.items():
        slowest = max(of_loss, key=of_loss.__getitem__)
        work = f"The slowest of {len(of_loss)} small fits under the {loss} loss: {slowest}"
        slow = [f"{name} {taken:.1f} s" for name, taken in of_loss.items() if taken > _MOST_SECONDS]
        target = at_most(of_loss[slowest], _MOST_SECONDS, " s")
        yield Row(work, f"{of_loss[slowest]:.2f} s", slow + refused[loss], target)
