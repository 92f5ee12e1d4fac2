"""Fitted models as pure functions of a design's rows, so that they can be sent to wherever the blocks are."""

from dataclasses import dataclass
from typing import Protocol

from scipy.sparse import csc_array

from app.compute.arrays import Floats
from app.compute.design.matrix import DesignBlock
from app.compute.links import Link
from app.features.encoder import model_matrix
from app.features.kinds.numbers import unshifted
from app.scoring.predictors.base import MatrixPredictor, count_outputs

Sigmoids = list[tuple[float, float]]
"""For each output, the slope and intercept that turn it into log-odds."""


class FoldModel(Protocol):
    """One fit, at one or more points of a path."""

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
class MatrixFoldModel:
    predictor: MatrixPredictor
    n_classes: int | None
    column_map: csc_array
    shift: Floats

    @property
    def link(self) -> Link | None:
        return self.predictor.output_link(self.n_classes)

    @property
    def shape(self) -> tuple[int, int]:
        return 1, count_outputs(self.n_classes)

    def at(self, points: slice) -> FoldModel:
        return self

    def __call__(self, block: DesignBlock) -> Floats:
        x = model_columns(block, self.column_map, self.shift)
        return self.predictor.outputs(x).reshape(*self.shape, -1)


def model_columns(block: DesignBlock, column_map: csc_array, shift: Floats) -> Floats:
    """(n, p), on the original scale."""
    return model_matrix(unshifted(block.groups, shift), column_map)
