"""A component is a group of coefficients that share one normal prior, that is, one ridge penalty.

A curve or a pair is the sum of a smooth component and of local ones on finer and finer grids.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from app.compute.additive.grids import Grid, count_nodes
from app.compute.arrays import Floats, Ints

Inputs = tuple[int, ...]
"""What a curve, a label or a pair is known by."""
Family = Literal["lines", "curves", "labels"]
Key = tuple[type, Grid, Family | None]


@dataclass(frozen=True, eq=False, kw_only=True)
class Component(ABC):
    grid: Grid
    variance: float = 1
    """Of the prior."""
    family: Family | None = None
    """The variances within a family are drawn towards one another. Pairs and local components have none."""
    coefficients: Floats = field(default_factory=lambda: np.zeros((1, 1)))
    """(outputs, width). Until it is fitted, a 0 that stands for all."""
    design_effect: float = 1
    """By which declared groups multiply the variance of its estimates, and so its penalty."""
    edf: float = 0
    """Effective degrees of freedom: how many of its coefficients the rows have set, in place of the prior."""

    @cached_property
    def inputs(self) -> Inputs:
        return tuple(ruler.input for ruler in self.grid)

    @property
    def key(self) -> Key:
        """The same from one fit to the next."""
        return type(self), self.grid, self.family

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
class SmoothComponent(Component):
    """A few functions that reach over all the rows. Their covariance with all other such components is kept."""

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
class LocalComponent(Component):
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


class Components:
    """Of one model, whose coefficients are (outputs, width): the intercept, the other smooth ones, then the local."""

    def __init__(self, components: Sequence[Component]) -> None:
        self.smooth = [each for each in components if isinstance(each, SmoothComponent)]
        self.local = [each for each in components if isinstance(each, LocalComponent)]
        self.all: list[Component] = [*self.smooth, *self.local]
        self.pairs: list[Inputs] = [each.inputs for each in self.smooth if len(each.inputs) == 2]
        self._widths = [each.width for each in self.all]
        self._columns = _spans(self._widths)
        self.n_smooth = sum(each.width for each in self.smooth)
        self.grids = list(dict.fromkeys(each.grid for each in self.all))
        self._nodes = dict(zip(self.grids, _spans(list(map(count_nodes, self.grids))), strict=True))

    def __iter__(self) -> Iterator[tuple[Component, slice]]:
        return zip(self.all, self._columns, strict=True)

    def coefficients(self, outputs: int) -> Floats:
        return np.hstack([np.broadcast_to(each.coefficients, (outputs, each.width)) for each in self.all])

    def by_column(self, values: ArrayLike) -> NDArray[Any]:
        """Repeats each component's value for all its columns."""
        return np.repeat(values, self._widths)

    def totals(self, values: Floats) -> Floats:
        """Of (outputs, width) values, for each component."""
        return np.add.reduceat(values.sum(axis=0), [columns.start for columns in self._columns])

    def to_nodes(self, coefficients: Floats) -> Floats:
        """(outputs, the nodes of each of `grids` in turn)."""
        values = np.zeros((len(coefficients), self._nodes[self.grids[-1]].stop))
        for each, columns in self:
            values[:, self._nodes[each.grid]] += each.to_nodes(coefficients[:, columns])
        return values

    def from_nodes(self, totals: Floats) -> Floats:
        return np.hstack([each.from_nodes(totals[:, self._nodes[each.grid]]) for each in self.all])

    def of_local(self, values: Floats) -> Iterator[tuple[LocalComponent, Floats]]:
        """Deals out values that stand for the local components' coefficients."""
        spans = _spans([each.width for each in self.local])
        return ((each, values[:, span]) for each, span in zip(self.local, spans, strict=True))


def _spans(sizes: Sequence[int]) -> list[slice]:
    return [slice(start, stop) for start, stop in pairwise(np.cumsum([0, *sizes]).tolist())]
