"""Our whole POST /models against a peer's bare fit, on the same rows, folds and lambdas."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from benchmarks.data import FASHION_MNIST, Shape, Table, chunks, fashion_mnist, synthetic, write_parquet
from benchmarks.harness import Row, Run, alternate, at_least, at_most, seconds, training_memory
from benchmarks.objective import objective, our_coefficients
from benchmarks.peer import Peer, hand_over, start_peer
from benchmarks.service import Json, Service, betahat


@dataclass(frozen=True)
class Fit:
    title: str
    shape: Shape
    peers: tuple[str, ...] = ()
    speedup: float = 1
    """The target, against the fastest peer."""
    penalty: float = 0
    path: tuple[int, float] | None = None
    """In place of `penalty`: the number of lambdas, and the last over the first."""
    l1_ratio: float = 0
    folds: int = 0
    nested: bool = False

    def resized(self, run: Run) -> "Fit":
        rows, columns = self.shape.rows, self.shape.columns
        size = {"columns": run.scaled(columns)} if columns > rows else {"rows": run.scaled(rows, 2000)}
        return self.but(**size)

    def but(self, title: str = "", /, **shape: Any) -> "Fit":
        return replace(self, title=self.title + title, shape=replace(self.shape, **shape))

    @property
    def work(self) -> str:
        return f"{self.title}, {self.shape.rows:,} × {self.shape.columns + len(self.shape.levels):,}"

    def lambdas(self, table: Table) -> list[float]:
        if not self.path:
            return [self.penalty]
        null_gradient = np.abs(table.x @ (table.y - table.y.mean())).max() / len(table.y)
        largest = null_gradient / self.l1_ratio if self.l1_ratio else 10
        return np.geomspace(largest, largest * self.path[1], self.path[0]).tolist()

    def spec(self, dataset: str, lambdas: list[float]) -> Json:
        spec: Json = {"dataset": dataset, "target": "y", "penalty": "none", "cv": "none"}
        if self.shape.loss == "multinomial":
            spec["task"] = "classification"
        else:
            spec["model"] = {"loss": self.shape.loss}
        if any(lambdas):
            kinds: dict[float, Json] = {0: {"type": "ridge"}, 1: {"type": "lasso"}}
            kind = kinds.get(self.l1_ratio, {"type": "elastic_net", "l1_ratio": self.l1_ratio})
            spec["penalty"] = kind | {"lambda": lambdas if self.path else self.penalty}
        if self.folds:
            spec["cv"] = {"type": "interleaved", "folds": self.folds, "nested": self.nested}
        if self.shape.levels:
            spec["preprocess"] = {"standardize": False, "max_levels": max(self.shape.levels)}
        return spec


def race(fit: Fit, run: Run) -> Iterator[Row]:
    fit = fit.resized(run)
    if fit.shape.loss == "multinomial" and not FASHION_MNIST.exists():
        yield Row(fit.work, "skipped: dataset-fashion-mnist is not installed")
        return
    table = fashion_mnist(fit.shape.rows) if fit.shape.loss == "multinomial" else synthetic(fit.shape)
    lambdas = fit.lambdas(table)
    with betahat(run.scratch) as service, ExitStack() as stack:
        spec = fit.spec(service.upload(write_parquet(run.scratch / "table.parquet", iter([table])))["id"], lambdas)
        row = Row(fit.work)
        peers = {}
        hand_over(run.scratch, table, lambdas)
        for name in () if run.ours_alone else fit.peers:
            if peer := stack.enter_context(start_peer(run, name, fit.shape.loss, fit.l1_ratio, fit.folds)):
                peers[name] = peer
            else:
                row.others.append(f"{name} skipped: not installed")

        # Sampling memory takes time, so it is done on a first fit that is not counted.
        first = service.watch(service.train, spec)
        row.memory = training_memory(first.peak_memory, table.x.size + table.y.size)
        sides = {"ours": partial(seconds, service.train, spec)} | {name: peer.fit for name, peer in peers.items()}
        times = alternate(sides, run.repeats, rivals=peers)
        row.ours = f"{times['ours']:.3f} s"
        if peers:
            row.others += [f"{name} {times[name]:.3f} s" for name in peers]
            row.target = at_least(min(times[name] for name in peers) / times["ours"], fit.speedup, "×")
            excess = max(_excess(fit, table, service, first.result, peer) for peer in peers.values())
            row.agreement = at_most(excess, 1e-7, "", "+.1e")
        yield row


def warmed(service: Service, run: Run, fit: Fit) -> Json:
    """Uploads the table and trains on it once. Returns the spec."""
    dataset = service.upload(write_parquet(run.scratch / "table.parquet", chunks(fit.shape)))
    spec = fit.spec(dataset["id"], fit.lambdas(next(chunks(fit.shape))))
    service.train(spec)
    return spec


def _excess(fit: Fit, table: Table, service: Service, model: Json, peer: Peer) -> float:
    """How far our objective lies above the peer's, as a share of it."""
    ours, theirs = (
        objective(table, fit.shape.loss, coefficients, peer.chosen_lambda, fit.l1_ratio)
        for coefficients in (our_coefficients(service, model, table, peer.chosen_lambda), peer.coefficients)
    )
    return ours / theirs - 1


LASSO = Fit("Lasso, 100 lambdas, 10 folds", Shape(200_000, 100), ("LassoCV",), path=(100, 1e-3), l1_ratio=1, folds=10)
LOGISTIC = Fit(
    "Logistic elastic net, 50 lambdas, 5 folds",
    Shape(100_000, 50, "logistic"),
    ("adelie", "cv.glmnet"),
    path=(50, 1e-3),
    l1_ratio=0.5,
    folds=5,
)
CATEGORICAL = Fit("Logistic ridge", Shape(500_000, 10, "logistic"), ("glum",), penalty=1e-4)
MEDIAN = Fit("Median regression", Shape(50_000, 20, "quantile"), ("rq",))

WORKLOADS = {
    "W1": Fit("Least squares with standard errors", Shape(1_000_000, 50), ("glum", "lm", "OLS"), 5),
    "W2": replace(LASSO, peers=("LassoCV", "cv.glmnet"), speedup=15),
    "W3": replace(LOGISTIC, speedup=10),
    "W4": Fit(
        "Ridge, 50 lambdas, nested 5 × 5", Shape(100_000, 50), ("RidgeCV",), 45, path=(50, 1e-7), folds=5, nested=True
    ),
    "W5": replace(CATEGORICAL.but(", ten columns of 50 levels", levels=(50,) * 10), speedup=3),
    "W6": replace(MEDIAN, peers=("rq", "QuantReg"), speedup=2),
    "W7": Fit(
        "Lasso, 100 lambdas, 5 folds",
        Shape(500, 10_000, nonzero=20),
        ("cv.glmnet", "LassoCV"),
        3,
        path=(100, 0.01),
        l1_ratio=1,
        folds=5,
    ),
    "W10": Fit(
        "Ten-class ridge, lambda 0.001, Fashion-MNIST",
        Shape(60_000, 784, "multinomial"),
        ("LogisticRegression",),
        5,
        penalty=1e-3,
    ),
}

# Harder data for the same fits. Falling behind the peer on any of them is a cliff.
SHAPES = {
    "correlated-lasso": LASSO.but(", correlation 0.95", correlation=0.95),
    "correlated-logistic": LOGISTIC.but(", correlation 0.95", correlation=0.95),
    "rare": LOGISTIC.but(", 1% positives", positives=0.01),
    "missing-lasso": LASSO.but(", 5% missing", missing=0.05),
    "missing-logistic": LOGISTIC.but(", 5% missing", missing=0.05),
    "levels": CATEGORICAL.but(", a column of 5,000 levels", levels=(5000,)),
    "columns-lasso": LASSO.but(rows=20_000, columns=1000),
    "columns-logistic": replace(LOGISTIC.but(rows=20_000, columns=1000), path=(50, 0.01)),
}
