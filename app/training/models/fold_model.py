"""Fitted models as pure functions of a design's rows, and the passes that apply them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from scipy.sparse import csc_array

from app.compute.arrays import Bools, Floats, Ints
from app.compute.design import products
from app.compute.design.matrix import Design, DesignBlock
from app.compute.links import Link, respond
from app.compute.metrics.summary import MetricOptions, row_losses
from app.features.encoder import Encoded
from app.scoring.predictors.base import MatrixPredictor, count_outputs

# Scores are turned into losses this many at a time, which stay in the processor's cache.
_PIECE_NUMBERS = 1 << 16


class FoldModel(Protocol):
    """One fold's model, at one or more points of a path."""

    @property
    def link(self) -> Link | None:
        """None when the outputs are probabilities already."""
        ...

    @property
    def shape(self) -> tuple[int, int]:
        """Points and outputs."""
        ...

    def at(self, points: slice) -> "FoldModel": ...

    def __call__(self, block: DesignBlock) -> Floats:
        """(points, outputs, n)."""
        ...


@dataclass(frozen=True)
class LinearPredictor:
    link: Link
    base: Floats
    """(points, outputs, q): coefficients of the base columns."""

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.base), self.base.shape[1]

    def at(self, points: slice) -> "LinearPredictor":
        return replace(self, base=self.base[points])

    def __call__(self, block: DesignBlock) -> Floats:
        # A whole path is scored only to choose among its points, where speed matters and the last bit does not.
        multiply = products.scores_keeping_ties if len(self.base) == 1 else products.scores
        z = multiply(block, self.base.reshape(-1, block.width))
        if block.offset is not None:
            z += block.offset
        return z.reshape(*self.shape, -1)


@dataclass(frozen=True)
class EstimatorPredictor:
    estimator: MatrixPredictor
    n_classes: int | None
    columns: csc_array
    shift: Floats

    @property
    def link(self) -> Link | None:
        return self.estimator.output_link(self.n_classes)

    @property
    def shape(self) -> tuple[int, int]:
        return 1, count_outputs(self.n_classes)

    def at(self, points: slice) -> "EstimatorPredictor":
        return self

    def __call__(self, block: DesignBlock) -> Floats:
        x = model_columns(block, self.columns, self.shift)
        return self.estimator.outputs(x).reshape(*self.shape, -1)


def model_columns(block: DesignBlock, columns: csc_array, shift: Floats) -> Floats:
    """(n, p), on the original scale."""
    return Encoded(block.dense + shift[: len(block.dense), None], block.codes, block.values).matrix(columns)


def predictions(link: Link | None, z: Floats) -> tuple[Floats, Floats | None]:
    """Outputs (outputs, n) as `Scores.predicted` and `Scores.log_odds`."""
    if link is None:
        return z[0] if len(z) == 1 else z.T, None
    return respond(link, z), z[0] if link == "logit" else None


@dataclass(frozen=True)
class Application:
    """A predictor and the cells to apply it to."""

    predictor: FoldModel
    cells: Bools


def runs(block: DesignBlock, cells: Bools) -> Iterator[DesignBlock]:
    """The block's rows in `cells`, a run of neighbouring cells at a time."""
    edges = block.bounds[np.flatnonzero(np.diff(cells, prepend=False, append=False))]
    return (products.part(block, slice(start, stop)) for start, stop in edges.reshape(-1, 2).tolist() if start < stop)


def apply_to_block(block: DesignBlock, applications: Sequence[Application]) -> list[tuple[int, Ints, Floats]]:
    """Pieces of output: the application's index, the rows' numbers and their scores."""
    return [
        (index, run.rows, application.predictor(run))
        for index, application in enumerate(applications)
        for run in runs(block, application.cells)
    ]


def gather(design: Design, application: Application) -> tuple[Ints, Floats]:
    """The rows' numbers, ascending, and their outputs (points, outputs, n)."""
    pieces = [piece for pieces in design.blocks.map(apply_to_block, [application]) for piece in pieces]
    rows = np.concatenate([rows for _, rows, _ in pieces])
    order = np.argsort(rows, kind="stable")
    return rows[order], np.concatenate([z for _, _, z in pieces], axis=-1)[..., order]


@np.errstate(all="ignore")
def summed_losses(
    block: DesignBlock, applications: Sequence[Application], metric: str, options: MetricOptions
) -> Floats:
    """(applications, points): the weighted sums of a metric that is a mean over rows."""
    n_points, n_outputs = applications[0].predictor.shape
    sums = np.zeros((len(applications), n_points))
    step = max(_PIECE_NUMBERS // (n_points * n_outputs), 256)
    for total, application in zip(sums, applications, strict=True):
        for run in runs(block, application.cells):
            for start in range(0, len(run.y), step):
                piece = products.part(run, slice(start, start + step))
                losses = row_losses(metric, piece.y, *_at_each_point(application.predictor, piece), options)
                assert losses is not None
                if piece.weights is not None:
                    losses = np.where(piece.weights > 0, losses * piece.weights, 0)
                total += losses.sum(axis=1)
    return sums


def _at_each_point(predictor: FoldModel, block: DesignBlock) -> tuple[Floats | None, Floats | None]:
    z = predictor(block)
    if predictor.link == "logit":
        return None, z[:, 0]
    predicted, _ = predictions(predictor.link, z.transpose(1, 0, 2).reshape(z.shape[1], -1))
    return predicted.reshape(len(z), -1, *predicted.shape[1:]), None
