"""A ridge on very many sparse columns X = LR, with a strength that held-out rows choose.

    sum(weights × loss(y, offset + c + X b)) + penalty × (|b|² + |c|² / _CONSTANT_VARIANCE) / 2

The optimum is b = Xᵀa, with one number in `a` for each row. There are fewer rows than columns, so the steps of L-BFGS
are kept in that form. Each then costs one product with XXᵀ, and X itself is never formed.

Where classes are all but separable, the ridge that ranks the rows best is too timid in its probabilities. So held-out
rows also choose a factor for the scores, as in the relaxed lasso. The result is the mean of the folds' fits.
"""

from collections import deque
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array

from app.compute.arrays import Floats, Ints
from app.compute.design.threads import Threads, blas_threads
from app.compute.losses import Loss
from app.compute.solvers.two_loop import inverse_hessian_times

N_FOLDS = 5
_CONSTANT_VARIANCE = 1.0
_PATH_STEP = 4
"""Each strength is this many times the next."""
_LEAST_STRENGTH = 0.01
"""A strength is a penalty over a row's mean curvature. Rows have a length of about 1."""
_ALWAYS_TRIED = 8
"""Above this strength, rare columns are shrunk too far to show what they are worth."""
_MOST_FACTOR = {"classification": 3.0, "regression": 1.25}
"""A number can be overshot, as it would be for any row that is like a training row."""
_ENOUGH_FACTOR = 1.2
"""A smaller one means that the penalty is weak enough."""
_WORTHWHILE = 0.01
"""The share of the held-out loss that a strength must save for a lower one to be tried."""
_TOLERANCE = 0.03
"""A descent ends when it has at most this share left to gain: of the objective, and of what it has gained."""
_MAX_STEPS = 200
_MAX_HALVINGS = 40
_MEMORY = 5


@dataclass(frozen=True)
class RidgeRows:
    left: csr_array
    right: csr_array
    y: Floats
    weights: Floats
    offset: Floats
    """(K, n)."""
    fold: Ints
    """The fold that holds each row out."""
    has_constant: bool

    def kernel(self, a: Floats) -> Floats:
        """The scores (K, n) of b = Xᵀa and of its constant."""
        scores = (self.left @ (self.right @ self.coefficients(a).T)).T
        return np.add(scores, self.constant(a)[:, None], order="C")

    def coefficients(self, a: Floats) -> Floats:
        return (self.right.T @ (self.left.T @ a.T)).T

    def constant(self, a: Floats) -> Floats:
        return a.sum(axis=1) * (_CONSTANT_VARIANCE if self.has_constant else 0)


@dataclass(frozen=True)
class RidgeFit:
    coefficients: Floats
    """(K, columns)."""
    constant: Floats
    """(K,)."""
    held_out: Floats
    """(K, n): each row's score from the fold that did not see it, less `constant`."""


class _Relaxation(NamedTuple):
    """The held-out scores do best times `factor`, plus `shift`."""

    loss: float
    """As a share of the loss without them."""
    factor: float
    shift: Floats


class _Step(NamedTuple):
    """Both are (2, K, n), as every vector of coefficients is here: its `a`, and its scores."""

    step: Floats
    change: Floats
    """In the gradient."""


def fit_ridge(rows: RidgeRows, loss: Loss) -> RidgeFit | None:
    """None unless the columns lower the held-out loss by more than chance would."""
    best = None
    least = np.inf
    for strength, mean_a, held_out in _path(rows, loss):
        relaxed = _relax(rows, loss, held_out)
        is_too_timid = relaxed.factor > _ENOUGH_FACTOR and relaxed.loss < (1 - _WORTHWHILE) * least
        if relaxed.loss < least:
            least = relaxed.loss
            best = relaxed.factor * mean_a, relaxed.factor * held_out, relaxed.shift
        if strength < _ALWAYS_TRIED and not is_too_timid:
            break
    if best is None:
        return None
    a, held_out, shift = best
    if not _beats_chance(rows, loss, held_out + shift[:, None]):
        return None
    constant = rows.constant(a)
    return RidgeFit(rows.coefficients(a), constant + shift, held_out - constant[:, None])


def _beats_chance(rows: RidgeRows, loss: Loss, held_out: Floats) -> bool:
    """Whether these scores lower the loss by over a standard error.

    Since their factor was fitted, that is about the same as the factor being two of its own standard errors above 0.
    """
    gains = rows.weights * (loss.value(rows.y, rows.offset) - loss.value(rows.y, rows.offset + held_out))
    return bool(gains.sum() > gains.std() * np.sqrt(len(gains)))


def _path(rows: RidgeRows, loss: Loss) -> Iterator[tuple[float, Floats, Floats]]:
    """Ever lower strengths, each with the folds' mean `a`, and the held-out scores."""
    held = [rows.fold == fold for fold in np.unique(rows.fold)]
    curvature = float(np.mean(rows.weights * np.abs(loss.curvature(rows.y, rows.offset))))
    if len(held) < 2 or not curvature > 0 or not loss.value(rows.y, rows.offset).any():
        return
    fits: list[Floats] = [np.zeros((2, *rows.offset.shape)) for _ in held]
    # No direction has more curvature than all the rows together.
    strength = len(rows.y) / _PATH_STEP**2
    with closing(Threads(blas_threads())) as threads:
        while strength > _LEAST_STRENGTH:
            descend = partial(_descend, rows, loss, strength * curvature)
            starts = [(fit, rows.weights * ~own) for fit, own in zip(fits, held, strict=True)]
            fits = list(threads.map(descend, starts))
            held_out = np.sum([scores * own for (_, scores), own in zip(fits, held, strict=True)], axis=0)
            yield strength, np.mean([a for a, _ in fits], axis=0), held_out
            strength /= _PATH_STEP


def _relax(rows: RidgeRows, loss: Loss, held_out: Floats) -> _Relaxation:
    """As in Laplace's rule, one more row is counted that goes the other way, so that no score is certain."""
    mean = held_out.mean(axis=1, keepdims=True) * rows.has_constant
    centred = held_out - mean
    # The search is given numbers near 1, whatever the target's unit.
    unit = centred.std() * rows.has_constant
    start = float(rows.weights @ loss.value(rows.y, rows.offset))

    def evaluate(point: Floats) -> tuple[float, Floats]:
        factor, shift = point[0], unit * point[1:, None]
        total, gradient = 0.0, np.zeros_like(point)
        for scores, weights in (centred, rows.weights), (-centred, rows.weights / len(rows.y)):
            terms, slopes = loss.evaluate(rows.y, rows.offset + mean + shift + factor * scores)
            total += float(terms.sum(axis=0) @ weights)
            gradient += np.append((slopes * scores).sum(axis=0) @ weights, unit * slopes @ weights)
        return total / start, gradient / start

    bounds = [(0, _MOST_FACTOR[loss.task]), *[(None, None)] * len(mean)]
    found = minimize(evaluate, np.append(1, np.zeros(len(mean))), jac=True, bounds=bounds, tol=1e-5)
    factor = found.x[0]
    return _Relaxation(found.fun, factor, (1 - factor) * mean[:, 0] + unit * found.x[1:])


@np.errstate(over="ignore", invalid="ignore")
def _descend(rows: RidgeRows, loss: Loss, penalty: float, start: tuple[Floats, Floats]) -> Floats:
    """From a fit, and the weights that leave out its fold, to the optimum."""
    fit, weights = start

    def evaluate(at: Floats) -> tuple[float, Floats]:
        """The objective, and the `a` of its gradient."""
        terms, slopes = loss.evaluate(rows.y, rows.offset + at[1])
        return float(terms.sum(axis=0) @ weights) + penalty * _dot(at, at) / 2, slopes * weights + penalty * at[0]

    at_zero = float(loss.value(rows.y, rows.offset) @ weights)
    value, slopes = evaluate(fit)
    gradient = np.stack([slopes, rows.kernel(slopes)])
    memory: deque[_Step] = deque(maxlen=_MEMORY)
    for _ in range(_MAX_STEPS):
        # The penalty makes the objective strongly convex, so the left side bounds what is left to gain.
        if _dot(gradient, gradient) / (2 * penalty) <= _TOLERANCE * min(value, at_zero - value):
            break
        if memory:
            step = -_quasi_newton(gradient, memory)
        else:
            bend = np.abs(loss.curvature(rows.y, rows.offset + fit[1])) * weights
            step = -gradient / (penalty + np.vdot(bend, gradient[1] ** 2) / _dot(gradient, gradient))
        for _ in range(_MAX_HALVINGS):
            new_value, slopes = evaluate(fit + step)
            if new_value <= value + 1e-4 * _dot(gradient, step):
                break
            step /= 2
        else:
            break
        new_gradient = np.stack([slopes, rows.kernel(slopes)])
        change = new_gradient - gradient
        if _dot(step, change) > 0:
            memory.append(_Step(step, change))
        fit, value, gradient = fit + step, new_value, new_gradient
    return fit


def _quasi_newton(gradient: Floats, memory: deque[_Step]) -> Floats:
    step, change = memory[-1]
    scale = _dot(step, change) / _dot(change, change)
    return inverse_hessian_times(gradient, memory, lambda values: values * scale, _dot)


def _dot(first: Floats, second: Floats) -> float:
    """Of the coefficients that they stand for: (Xᵀa)ᵀ(Xᵀa′) is the first's `a` times the second's scores."""
    return float(np.vdot(first[0], second[1]))
