"""The coefficients of all components as one vector, and the Hessian of the penalised loss in them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack
from scipy.optimize import OptimizeResult, minimize

from app.compute.additive.components import Component, LocalPart, SmoothPart
from app.compute.additive.grids import Placement, count_nodes
from app.compute.arrays import Floats

LossFunction = Callable[[Floats], tuple[float, Floats]]
"""From the values at the nodes (outputs, nodes) to the summed loss, and its gradient in them."""

_JITTER = 1e-5
"""The Gram matrix only steers the descent, so single precision will do. This keeps it positive definite."""


class Parts:
    """Coefficients are (outputs, width), with those of the smooth parts first."""

    def __init__(self, components: Sequence[Component]) -> None:
        self.smooth = [each for each in components if isinstance(each, SmoothPart)]
        self.local = [each for each in components if isinstance(each, LocalPart)]
        self.components: list[Component] = [*self.smooth, *self.local]
        self.widths = [each.width for each in self.components]
        self.columns = _spans(self.widths)
        self.n_smooth = sum(each.width for each in self.smooth)
        self.grids = list(dict.fromkeys(each.grid for each in self.components))
        self._nodes = dict(zip(self.grids, _spans(list(map(count_nodes, self.grids))), strict=True))

    def __iter__(self) -> Iterator[tuple[Component, slice]]:
        return zip(self.components, self.columns, strict=True)

    def coefficients(self, outputs: int) -> Floats:
        return np.hstack([np.broadcast_to(each.coefficients, (outputs, each.width)) for each in self.components])

    def to_nodes(self, coefficients: Floats) -> Floats:
        values = np.zeros((len(coefficients), self._nodes[self.grids[-1]].stop))
        for each, columns in self:
            values[:, self._nodes[each.grid]] += each.to_nodes(coefficients[:, columns])
        return values

    def from_nodes(self, totals: Floats) -> Floats:
        return np.hstack([each.from_nodes(totals[:, self._nodes[each.grid]]) for each in self.components])

    def of_local(self, values: Floats) -> Iterator[tuple[LocalPart, Floats]]:
        """Deals out values that stand for the local parts' coefficients."""
        spans = _spans([each.width for each in self.local])
        return ((each, values[:, span]) for each, span in zip(self.local, spans, strict=True))

    def smooth_columns(self, placement: Placement) -> NDArray[np.float32]:
        """(n, n_smooth): the design matrix."""
        matrix = np.empty((placement.corners(())[0].size, self.n_smooth), np.float32)
        for each, columns in zip(self.smooth, self.columns, strict=False):
            matrix[:, columns] = placement.matrix([each.grid]) @ each.basis
        return matrix


def _spans(sizes: Sequence[int]) -> list[slice]:
    return [slice(start, stop) for start, stop in pairwise(np.cumsum([0, *sizes]).tolist())]


@dataclass(frozen=True)
class Gram:
    """The loss's Hessian for each output: whole among the smooth parts, and its diagonal among the local ones."""

    smooth: Floats
    local: Floats

    @classmethod
    def of(cls, parts: Parts, placement: Placement, columns: NDArray[np.float32], curvature: Floats) -> "Gram":
        smooth = np.zeros((len(curvature), parts.n_smooth, parts.n_smooth))
        for total, own in zip(smooth, curvature, strict=True):
            roots = np.sqrt(own / own.mean()).astype(np.float32)
            for rows in row_runs(len(own)):
                weighted = columns[rows] * roots[rows, None]
                total += weighted.T @ weighted
            total *= own.mean()
            total[np.diag_indices_from(total)] *= 1 + _JITTER
        local = [each.from_nodes(placement.totals(each.grid, curvature, squared=True)) for each in parts.local]
        return cls(smooth, np.hstack([curvature[:, :0], *local]))

    def times(self, factor: float) -> "Gram":
        return Gram(self.smooth * factor, self.local * factor)


def row_runs(n_rows: int) -> Iterator[slice]:
    """Short enough to stay in the processor's cache."""
    return (slice(start, start + 4096) for start in range(0, n_rows, 4096))


class Hessian:
    """Of the penalised loss. Its inverse, times the dispersion, is the coefficients' posterior covariance."""

    def __init__(self, gram: Gram, penalties: Floats) -> None:
        self.penalties = penalties
        self._split = gram.smooth.shape[1]
        self.roots: list[Floats] = []
        """For each output, a lower triangle R such that R'R is the inverse among the smooth parts."""
        for smooth in gram.smooth:
            factor, failed = lapack.dpotrf(smooth + np.diag(penalties[: self._split]), lower=True)
            if failed:
                raise np.linalg.LinAlgError("The Hessian is not positive definite.")
            self.roots.append(lapack.dtrtri(factor, lower=True, overwrite_c=True)[0])
        self.local_inverse = 1 / (gram.local + penalties[self._split :])

    def edf(self) -> Floats:
        """(outputs, width): how far each coefficient is set by the rows rather than by its prior."""
        smooth = [np.einsum("ij,ij->j", root, root) for root in self.roots]
        return np.maximum(1 - np.hstack([smooth, self.local_inverse]) * self.penalties, 0)

    def whiten(self, gradient: Floats) -> Floats:
        """Into coordinates in which the Hessian is near the identity."""
        smooth = [root @ own[: self._split] for root, own in zip(self.roots, gradient, strict=True)]
        return np.hstack([smooth, gradient[:, self._split :] * np.sqrt(self.local_inverse)])

    def unwhiten(self, step: Floats) -> Floats:
        smooth = [own[: self._split] @ root for root, own in zip(self.roots, step, strict=True)]
        return np.hstack([smooth, step[:, self._split :] * np.sqrt(self.local_inverse)])


def penalised(loss: LossFunction, parts: Parts, penalties: Floats, coefficients: Floats) -> tuple[float, Floats]:
    """The objective and its gradient."""
    value, at_nodes = loss(parts.to_nodes(coefficients))
    shrinkage = penalties * coefficients
    return value + (shrinkage * coefficients).sum() / 2, parts.from_nodes(at_nodes) + shrinkage


@dataclass(frozen=True)
class Descended:
    coefficients: Floats
    converged: bool
    passes: int


def descend(
    loss: LossFunction, parts: Parts, hessian: Hessian, start: Floats, *, tolerance: float, most_passes: int
) -> Descended:
    """L-BFGS in whitened coordinates, until a Newton step would gain less than `tolerance`."""

    def objective(coefficients: Floats) -> tuple[float, Floats]:
        value, gradient = penalised(loss, parts, hessian.penalties, coefficients)
        return value, hessian.whiten(gradient)

    first_value, first_gradient = objective(start)
    # The library's first step has length 1, so in these units it is Newton's.
    unit = float(np.linalg.norm(first_gradient))
    gain_left = unit**2 / 2
    if gain_left <= tolerance:
        return Descended(start, True, 1)

    def at(step: Floats) -> Floats:
        return start + hessian.unwhiten(unit * step.reshape(start.shape))

    def in_units(step: Floats) -> tuple[float, Floats]:
        nonlocal gain_left
        value, gradient = objective(at(step)) if step.any() else (first_value, first_gradient)
        gain_left = np.square(gradient).sum() / 2
        if not np.isfinite(value + gain_left):
            # A step that overflows is made to look as if it had gone a few times too far.
            return 10 * float(np.linalg.norm(step)), 20 * step / np.linalg.norm(step)
        return (value - first_value) / unit**2, gradient.ravel() / unit

    def stop_when_near(intermediate_result: OptimizeResult) -> None:
        if gain_left <= tolerance:
            raise StopIteration

    options = {"maxfun": most_passes, "ftol": 0, "gtol": 0}
    found = minimize(
        in_units, np.zeros(start.size), jac=True, method="L-BFGS-B", callback=stop_when_near, options=options
    )
    return Descended(at(found.x), bool(gain_left <= tolerance), found.nfev)
