"""The penalised loss: its Hessian, and the descent to its least value."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import OptimizeResult, minimize

from app.compute.additive.components import Components
from app.compute.additive.gram import Gram
from app.compute.arrays import Floats

LossFunction = Callable[[Floats], tuple[float, Floats]]
"""From the values at the nodes (outputs, nodes) to the summed loss, and its gradient in them."""
NEGLIGIBLE_GAIN = 0.05
"""In units of the dispersion, so of log likelihood."""
_SMALL_MATRIX = 96
"""LAPACK is done with one of this side in well under a millisecond."""


class Hessian:
    """Of the penalised loss. Its inverse, times the dispersion, is the coefficients' posterior covariance."""

    def __init__(self, gram: Gram, penalties: Floats, growth: float = 1) -> None:
        """`growth` is how many times as many rows there are as the Gram matrix has."""
        self.penalties = penalties
        self.growth = growth
        self._n_smooth = gram.smooth.shape[1]
        self.roots: list[Floats] = []
        """For each output, a lower triangle R such that R'R is the inverse among the smooth components."""
        for smooth in gram.smooth:
            penalised = smooth * growth
            penalised[np.diag_indices(self._n_smooth)] += penalties[: self._n_smooth]
            self.roots.append(inverse_root(penalised))
        self.local_inverse = 1 / (gram.local * growth + penalties[self._n_smooth :])

    def edf(self) -> Floats:
        """(outputs, width): how far each coefficient is set by the rows rather than by its prior, 1 - penalty × H⁻¹."""
        smooth = [np.einsum("ij,ij->j", root, root) for root in self.roots]
        return np.maximum(1 - np.hstack([smooth, self.local_inverse]) * self.penalties, 0)

    def whiten(self, gradient: Floats) -> Floats:
        """Into coordinates in which the Hessian is near the identity."""
        smooth = [root @ row[: self._n_smooth] for root, row in zip(self.roots, gradient, strict=True)]
        return np.hstack([smooth, gradient[:, self._n_smooth :] * np.sqrt(self.local_inverse)])

    def unwhiten(self, step: Floats) -> Floats:
        smooth = [row[: self._n_smooth] @ root for root, row in zip(self.roots, step, strict=True)]
        return np.hstack([smooth, step[:, self._n_smooth :] * np.sqrt(self.local_inverse)])


def inverse_root(matrix: Floats) -> Floats:
    """The inverse of a positive definite matrix's lower Cholesky factor, by halves.

    SciPy's LAPACK holds the interpreter's lock, which would stall the fold beside this one. NumPy's products do not.
    """
    if len(matrix) <= _SMALL_MATRIX:
        return lapack.dtrtri(np.linalg.cholesky(matrix), lower=True)[0]
    top, bottom = slice(len(matrix) // 2), slice(len(matrix) // 2, None)
    first = inverse_root(matrix[top, top])
    below = matrix[bottom, top] @ first.T
    second = inverse_root(matrix[bottom, bottom] - below @ below.T)
    root = np.zeros(matrix.shape)
    root[top, top], root[bottom, bottom] = first, second
    root[bottom, top] = -second @ (below @ first)
    return root


def penalised(
    loss: LossFunction, components: Components, penalties: Floats, coefficients: Floats
) -> tuple[float, Floats]:
    """The objective and its gradient."""
    value, at_nodes = loss(components.to_nodes(coefficients))
    shrinkage = penalties * coefficients
    return value + (shrinkage * coefficients).sum() / 2, components.from_nodes(at_nodes) + shrinkage


@dataclass(frozen=True)
class Descended:
    coefficients: Floats
    converged: bool
    passes: int
    step_left: Floats
    """Newton's, which was not worth another pass."""


def descend(
    loss: LossFunction, components: Components, hessian: Hessian, start: Floats, tolerance: float, most_passes: int
) -> Descended:
    """L-BFGS in whitened coordinates, until a Newton step would gain less than `tolerance`."""

    def objective(coefficients: Floats) -> tuple[float, Floats]:
        value, gradient = penalised(loss, components, hessian.penalties, coefficients)
        return value, hessian.whiten(gradient)

    first_value, first_gradient = objective(start)
    # The library's first step has length 1, so in these units it is Newton's.
    unit = float(np.linalg.norm(first_gradient))
    gain_left, gradient = unit**2 / 2, first_gradient
    if gain_left <= tolerance:
        return Descended(start, True, 1, -hessian.unwhiten(gradient))

    def coefficients_at(step: Floats) -> Floats:
        return start + hessian.unwhiten(unit * step.reshape(start.shape))

    def scaled_objective(step: Floats) -> tuple[float, Floats]:
        nonlocal gain_left, gradient
        value, gradient = objective(coefficients_at(step)) if step.any() else (first_value, first_gradient)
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
        scaled_objective, np.zeros(start.size), jac=True, method="L-BFGS-B", callback=stop_when_near, options=options
    )
    converged = bool(gain_left <= tolerance)
    step_left = -hessian.unwhiten(gradient) if converged else np.zeros_like(start)
    return Descended(coefficients_at(found.x), converged, found.nfev, step_left)
