"""The passes over a design's blocks that apply fitted models to its rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from app.compute.arrays import Bools, Floats, Ints
from app.compute.design.matrix import Design, DesignBlock
from app.compute.design.pieces import runs, split
from app.compute.metrics.summary import MetricOptions, row_losses
from app.scoring.scorer import Predicted
from app.training.models.fold_model import FoldModel

# Scores are turned into losses this many at a time, which stay in the processor's cache.
_PIECE_NUMBERS = 1 << 16


@dataclass(frozen=True)
class Application:
    """A model and the cells to apply it to."""

    model: FoldModel
    cells: Bools


def apply_to_block(block: DesignBlock, applications: Sequence[Application]) -> list[tuple[int, Ints, Floats]]:
    """Pieces of output: the application's index, the rows' numbers and their scores."""
    return [
        (index, run.rows, application.model(run))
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
    n_points, n_outputs = applications[0].model.shape
    sums = np.zeros((len(applications), n_points))
    step = max(_PIECE_NUMBERS // (n_points * n_outputs), 256)
    for total, application in zip(sums, applications, strict=True):
        for run in runs(block, application.cells):
            for piece in split(run, step):
                losses = row_losses(metric, piece.y, *_at_each_point(application.model, piece), options)
                assert losses is not None
                if piece.weights is not None:
                    losses = np.where(piece.weights > 0, losses * piece.weights, 0)
                total += losses.sum(axis=1)
    return sums


def _at_each_point(model: FoldModel, block: DesignBlock) -> tuple[Floats | None, Floats | None]:
    """Either the predictions or the log-odds, with the points along the first axis."""
    z = model(block)
    if model.link == "logit":
        return None, z[:, 0]
    predicted = Predicted.of(model.link, z.transpose(1, 0, 2).reshape(z.shape[1], -1)).predicted
    return predicted.reshape(len(z), -1, *predicted.shape[1:]), None
