"""Seeded tables. Features are held column by column, as Parquet, R and coordinate descent all want them."""

import gzip
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from app.compute.arrays import Floats, Ints

Loss = Literal["squared", "logistic", "quantile", "multinomial"]
FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")
_CHUNK_ROWS = 250_000


@dataclass(frozen=True)
class Shape:
    rows: int
    columns: int
    loss: Loss = "squared"
    correlation: float = 0.5
    nonzero: int | None = None
    """A tenth of the columns by default."""
    positives: float = 0.5
    missing: float = 0
    levels: tuple[int, ...] = ()
    """For each categorical column."""
    classes: int = 10
    """Under the multinomial loss."""


@dataclass(frozen=True)
class Table:
    x: Floats
    """(columns, rows), standardised, so that peers that do not standardise have the same objective."""
    codes: Ints
    y: Floats
    gaps: bool = False
    """Whether zeros in `x` stand for missing values. Peers thus get them filled with the mean, at no cost."""

    def arrow(self) -> pa.Table:
        numbers = {f"x{j}": pa.array(x, mask=x == 0 if self.gaps else None) for j, x in enumerate(self.x)}
        labels = {
            f"c{j}": pa.DictionaryArray.from_arrays(codes, [f"level{code}" for code in range(codes.max() + 1)])
            for j, codes in enumerate(self.codes)
        }
        return pa.table(numbers | labels | {"y": self.y})


def synthetic(shape: Shape, seed: int = 0) -> Table:
    """Normal features with AR(1) correlation. The true coefficients do not depend on the seed."""
    random = np.random.default_rng([1, seed])
    truth = np.random.default_rng(0)
    x = random.standard_normal((shape.columns, shape.rows))
    for j in range(1, shape.columns):
        x[j] = shape.correlation * x[j - 1] + np.sqrt(1 - shape.correlation**2) * x[j]
    active = truth.choice(shape.columns, shape.nonzero or max(shape.columns // 10, 1), replace=False)
    z = (truth.choice([-1, 1], len(active)) * truth.uniform(0.5, 1.5, len(active))) @ x[active]
    codes = np.empty((len(shape.levels), shape.rows), np.int32)
    for column, levels in zip(codes, shape.levels, strict=True):
        column[:] = np.unique(random.integers(levels, size=shape.rows), return_inverse=True)[1]
        z += (truth.normal(size=levels) * (truth.random(levels) < 0.1))[column]
    y = _classes(shape, x, truth, random) if shape.loss == "multinomial" else _target(shape, z, random)
    if shape.missing:
        x[random.random(x.shape) < shape.missing] = np.nan
    return Table(_standardise(x), codes, y, gaps=shape.missing > 0)


def fashion_mnist(rows: int) -> Table:
    def read(name: str, header: int) -> Ints:
        return np.frombuffer(gzip.decompress((FASHION_MNIST / name).read_bytes()), np.uint8, offset=header)

    pixels = read("train-images-idx3-ubyte.gz", 16).reshape(-1, 784)[:rows]
    labels = read("train-labels-idx1-ubyte.gz", 8)[:rows]
    x = _standardise(pixels.T.astype(float, order="C"))
    return Table(x, np.empty((0, len(labels)), np.int32), labels.astype(float))


def write_parquet(path: Path, tables: Iterator[Table]) -> Path:
    first = next(tables).arrow()
    with pq.ParquetWriter(path, first.schema, compression="none", use_dictionary=False) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table.arrow())
    return path


def write_csv(path: Path, shape: Shape) -> Path:
    with path.open("wb") as file:
        for table in chunks(shape):
            rounded = replace(table, x=table.x.round(6), y=table.y.round(6)).arrow()
            pyarrow.csv.write_csv(rounded, file, pyarrow.csv.WriteOptions(include_header=file.tell() == 0))
    return path


def chunks(shape: Shape) -> Iterator[Table]:
    """A table too large to hold."""
    for start in range(0, shape.rows, _CHUNK_ROWS):
        yield synthetic(replace(shape, rows=min(_CHUNK_ROWS, shape.rows - start)), seed=start)


def _target(shape: Shape, z: Floats, random: np.random.Generator) -> Floats:
    if shape.loss == "logistic":
        latent = z + random.logistic(size=shape.rows)
        return (latent > np.quantile(latent, 1 - shape.positives)).astype(float)
    return z + (random.standard_t(3, shape.rows) if shape.loss == "quantile" else random.standard_normal(shape.rows))


def _classes(shape: Shape, x: Floats, truth: np.random.Generator, random: np.random.Generator) -> Floats:
    scores = truth.normal(scale=2 / np.sqrt(len(x)), size=(shape.classes, len(x))) @ x
    return (scores + random.gumbel(size=scores.shape)).argmax(axis=0).astype(float)


def _standardise(x: Floats) -> Floats:
    for column in x:
        column -= np.nanmean(column)
        column[np.isnan(column)] = 0
        column /= column.std() or 1
    return x
