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
from scipy.optimize import minimize_scalar
from scipy.sparse import csr_array

from app.compute.arrays import Floats, Ints
from app.compute.design.threads import Threads, blas_threads
from app.compute.losses import Loss

N_FOLDS = 5
_CONSTANT_VARIANCE = 1.0
_PATH_STEP = 4
_LEAST_PENALTY = 0.01
"""In units of a row's mean curvature, for rows of length 1."""
_MOST_FACTOR = 3.0
_WORTHWHILE = 0.03
"""The path ends at a step that improves on neither the loss nor the gain so far by this share."""
_EXPLAINED = 0.995
"""The share of the loss beyond which a weaker penalty only makes certain scores more so."""
_TOLERANCE = 0.01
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


class _Step(NamedTuple):
    """Both are (2, K, n), as every vector of coefficients is here: its `a`, and its scores."""

    step: Floats
    change: Floats
    """In the gradient."""


def fit_ridge(rows: RidgeRows, loss: Loss) -> RidgeFit | None:
    """None unless the columns lower the held-out loss by more than chance would."""
    without = rows.weights * loss.value(rows.y, rows.offset)
    best = None
    least = np.inf
    for mean_a, held_out in _path(rows, loss):
        factor, total = _best_factor(rows, loss, held_out)
        improvement = least - total
        if improvement > 0:
            best, least = (factor * mean_a, factor * held_out), total
        gain = without.sum() - least
        if improvement <= _WORTHWHILE * min(gain, least) or gain > _EXPLAINED * without.sum():
            break
    if best is None:
        return None
    a, held_out = best
    gains = without - rows.weights * loss.value(rows.y, rows.offset + held_out)
    # A gain of one standard error is a slope of two, since fitting the factor takes back half.
    if gains.sum() <= gains.std() * np.sqrt(len(gains)):
        return None
    constant = rows.constant(a)
    return RidgeFit(rows.coefficients(a), constant, held_out - constant[:, None])


def _path(rows: RidgeRows, loss: Loss) -> Iterator[tuple[Floats, Floats]]:
    """For ever weaker penalties: the folds' mean `a`, and the held-out scores."""
    held = [rows.fold == fold for fold in np.unique(rows.fold)]
    curvature = float(np.mean(rows.weights * np.abs(loss.curvature(rows.y, rows.offset))))
    if len(held) < 2 or not curvature > 0:
        return
    fits = [np.zeros((2, *rows.offset.shape)) for _ in held]
    # No direction has more curvature than all the rows together.
    strength = len(rows.y) / _PATH_STEP**2
    with closing(Threads(blas_threads())) as threads:
        while strength > _LEAST_PENALTY:
            descend = partial(_descend, rows, loss, strength * curvature)
            starts = [(fit, rows.weights * ~own) for fit, own in zip(fits, held, strict=True)]
            fits = list(threads.map(descend, starts))
            held_out = sum(scores * own for (_, scores), own in zip(fits, held, strict=True))
            yield sum(a for a, _ in fits) / len(fits), held_out
            strength /= _PATH_STEP


def _best_factor(rows: RidgeRows, loss: Loss, scores: Floats) -> tuple[float, float]:
    def total(factor: float) -> float:
        return float(rows.weights @ loss.value(rows.y, rows.offset + factor * scores))

    # A number can be overshot, as it would be for any text that is like a training row's.
    most = _MOST_FACTOR if loss.classifies else 1
    found = minimize_scalar(total, bounds=(0, most), method="bounded", options={"xatol": 0.01})
    return found.x, found.fun


@np.errstate(over="ignore", invalid="ignore")
def _descend(rows: RidgeRows, loss: Loss, penalty: float, start: tuple[Floats, Floats]) -> Floats:
    """From a fit, and the weights that leave out its fold, to the optimum."""
    fit, weights = start

    def evaluate(at: Floats) -> tuple[float, Floats]:
        """The objective, and the `a` of its gradient."""
        terms, slopes = loss.evaluate(rows.y, rows.offset + at[1])
        return terms.sum(axis=0) @ weights + penalty * _dot(at, at) / 2, slopes * weights + penalty * at[0]

    value, slopes = evaluate(fit)
    gradient = np.stack([slopes, rows.kernel(slopes)])
    memory: deque[_Step] = deque(maxlen=_MEMORY)
    for _ in range(_MAX_STEPS):
        # The penalty makes the objective strongly convex, so this bounds what is left to gain.
        if _dot(gradient, gradient) / (2 * penalty) <= _TOLERANCE * value:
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
        if _dot(step, change := new_gradient - gradient) > 0:
            memory.append(_Step(step, change))
        fit, value, gradient = fit + step, new_value, new_gradient
    return fit


def _quasi_newton(gradient: Floats, memory: deque[_Step]) -> Floats:
    """The two-loop recursion."""
    result = gradient.copy()
    shares = []
    for step, change in reversed(memory):
        shares.append(_dot(step, result) / _dot(step, change))
        result -= shares[-1] * change
    step, change = memory[-1]
    result *= _dot(step, change) / _dot(change, change)
    for (step, change), share in zip(memory, reversed(shares), strict=True):
        result += (share - _dot(change, result) / _dot(step, change)) * step
    return result


def _dot(first: Floats, second: Floats) -> float:
    """Of the coefficients that they stand for."""
    return float(np.vdot(first[0], second[1]))
