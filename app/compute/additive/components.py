"""The parts of the model. Each is a group of coefficients that share one normal prior, that is, one ridge penalty.

A curve or a pair is the sum of a smooth part and of local parts on finer and finer grids.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from app.compute.additive.axes import InputAxis
from app.compute.additive.grids import Grid, count_nodes
from app.compute.arrays import Floats, Ints

Inputs = tuple[int, ...]
"""What a curve, a label or a pair is known by."""
Family = Literal["lines", "curves", "labels"]

CURVE_KNOTS = 33
PAIR_KNOTS = 17
PAIR_SHAPES = 40
MOST_LEVELS_IN_A_PAIR = 128
PAIR_LINE_VARIANCE = 0.3
"""Lets a pair hold a plain product of its inputs."""
_CURVE_DECAY = 1.4
"""A random walk would have 1, and a cubic smoothing spline 2."""
_CURVE_SHAPES = 10
_SHAPES_IN_ALL = 700


@dataclass(frozen=True, eq=False, kw_only=True)
class Component(ABC):
    grid: Grid
    variance: float = 1
    """Of the prior."""
    family: Family | None = None
    """The variances within a family are drawn towards one another."""
    coefficients: Floats = field(default_factory=lambda: np.zeros((1, 1)))
    """(outputs, width). Until it is fitted, a 0 that stands for all."""
    edf: float = 0

    @property
    def inputs(self) -> Inputs:
        return tuple(ruler.input for ruler in self.grid)

    @property
    @abstractmethod
    def width(self) -> int: ...

    @abstractmethod
    def to_nodes(self, coefficients: Floats) -> Floats:
        """From (k, width) to (k, nodes)."""

    @abstractmethod
    def from_nodes(self, totals: Floats) -> Floats:
        """The transpose of `to_nodes`."""


@dataclass(frozen=True, eq=False, kw_only=True)
class SmoothPart(Component):
    """A few functions that reach over all the rows. Their covariance with all other such parts is kept."""

    basis: Floats
    """(nodes, width)."""

    @property
    def width(self) -> int:
        return self.basis.shape[1]

    def to_nodes(self, coefficients: Floats) -> Floats:
        return coefficients @ self.basis.T

    def from_nodes(self, totals: Floats) -> Floats:
        return totals @ self.basis


@dataclass(frozen=True, eq=False, kw_only=True)
class LocalPart(Component):
    """A coefficient for each node that has rows. They overlap little, so only their own variances are kept."""

    nodes: Ints

    @property
    def width(self) -> int:
        return len(self.nodes)

    def to_nodes(self, coefficients: Floats) -> Floats:
        values = np.zeros((len(coefficients), count_nodes(self.grid)))
        values[:, self.nodes] = coefficients
        return values

    def from_nodes(self, totals: Floats) -> Floats:
        return totals[:, self.nodes]


def intercept(values: Floats) -> SmoothPart:
    return SmoothPart(grid=(), basis=np.ones((1, 1)), variance=np.inf, coefficients=values[:, None])


def shapes_a_curve(n_inputs: int) -> int:
    """Fewer in a wide table, since a fit costs the square of their number."""
    return max(1, min(_CURVE_SHAPES, _SHAPES_IN_ALL // n_inputs))


def main_effect(axis: InputAxis, n_shapes: int, variance: float) -> list[Component]:
    """A line and a smooth curve, or an effect for each level. `variance` is that of the whole score, roughly."""
    grid = (axis.ruler(CURVE_KNOTS),)
    if axis.n_values < 2:
        return []
    if axis.labelled and axis.n_values > 4 * n_shapes:
        return [LocalPart(grid=grid, nodes=np.arange(axis.n_values), variance=variance / 20)]
    shapes = axis.shapes(*grid)
    if not len(shapes.variances):
        return []
    if axis.labelled or axis.n_values == 2:
        basis = shapes.basis * np.sqrt(shapes.variances)
        return [SmoothPart(grid=grid, basis=basis, family="labels", variance=variance / 10)]
    basis = (shapes.basis * shapes.variances ** (_CURVE_DECAY / 2))[:, :n_shapes]
    return [
        SmoothPart(grid=grid, basis=axis.line(*grid)[:, None], family="lines", variance=variance / 100),
        SmoothPart(grid=grid, basis=basis, family="curves", variance=variance / 10),
    ]


def smooth_pair(axes: Sequence[InputAxis], variance: float) -> SmoothPart:
    """The smoothest products of the two inputs' shapes."""
    grid = tuple(axis.ruler(PAIR_KNOTS) for axis in axes)
    first, second = (axis.shapes(ruler, PAIR_LINE_VARIANCE) for axis, ruler in zip(axes, grid, strict=True))
    variances = np.outer(first.variances, second.variances)
    kept = np.unravel_index(np.argsort(-variances, axis=None, kind="stable")[:PAIR_SHAPES], variances.shape)
    products = first.basis[:, None, kept[0]] * second.basis[:, kept[1]]
    basis = products.reshape(count_nodes(grid), len(kept[0])) * np.sqrt(variances[kept])
    return SmoothPart(grid=grid, basis=basis, variance=variance)
