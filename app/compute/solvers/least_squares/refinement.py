"""Iterative refinement of unpenalised least squares, on the original scale.

Coefficients, residuals and the gradient are held to about 32 digits. The steps need few: they come from the fold's
whitened columns. The limit is the exact solution for the data as stored, however large the residuals.
"""

from dataclasses import dataclass

import numpy as np

from app.compute.arrays import EPSILON, Bools, Floats
from app.compute.collinearity import Dependence
from app.compute.design import exact, exact_products
from app.compute.design.matrix import DesignBlock
from app.compute.design.pieces import pieces, weights_of
from app.compute.problem import Problem

_MAX_PASSES = 20


@dataclass
class Refined:
    dependence: Dependence
    original: exact.Pair
    mean_square: float = np.inf
    """Of the residuals."""
    passes: int = 0
    last_move: float = np.inf


@dataclass(frozen=True)
class _Sums:
    gradient: exact.Pair
    """(F, q): the base columns times the weighted residuals."""
    squares: Floats
    weight: Floats

    def __add__(self, other: "_Sums") -> "_Sums":
        return _Sums(exact.add(self.gradient, other.gradient), self.squares + other.squares, self.weight + other.weight)


def refine(problem: Problem, fits: dict[int, Refined]) -> None:
    """Improves each fold's fit in place. A pass serves all the folds that still gain from it."""
    blocks = problem.design.exact_blocks()
    going = list(fits)
    while going:
        train = np.array([problem.folds[fold].train for fold in going])
        base = np.array([[_to_base(problem, fold, part) for part in fits[fold].original] for fold in going])
        sums = blocks.total(_residual_sums, train, base)
        gradients = sums.gradient[0] / sums.weight[:, None]
        squares = sums.squares / sums.weight
        going = [fold for i, fold in enumerate(going) if _step(problem, fold, fits[fold], gradients[i], squares[i])]


def _to_base(problem: Problem, fold: int, original: Floats) -> Floats:
    columns = problem.folds[fold].columns
    return columns @ original[: columns.shape[1]]


def _step(problem: Problem, fold: int, fit: Refined, base_gradient: Floats, mean_square: float) -> bool:
    """Improves `fit`, and says whether another pass would help."""
    scaling = problem.scalings[fold]
    columns = problem.folds[fold].columns
    found = fit.dependence
    gradient = np.zeros(problem.size)
    gradient[: columns.shape[1]] = base_gradient @ columns
    whitened = ((gradient - scaling.centre * gradient[0]) / scaling.scale) @ found.root
    move = float(np.linalg.norm(whitened))
    fit.passes += 1
    if not move < fit.last_move:
        fit.mean_square = min(mean_square, fit.mean_square)
        return False
    directions = scaling.to_original(found.root.T)
    fit.original = exact.add(fit.original, (whitened @ directions, np.zeros(problem.size)))
    fit.mean_square = max(mean_square - move**2, 0)
    fit.last_move = move

    # Centring loses digits of its own, in proportion to the size of the uncentred columns.
    remaining = move * (found.error + np.linalg.norm(found.rounding[:, None] * found.root))
    errors = remaining * np.linalg.norm(directions, axis=0)
    # A coefficient whose true value is 0 never reaches a small relative error.
    floor = EPSILON * np.abs(fit.original[0] * scaling.scale).max() / scaling.scale
    return fit.passes < _MAX_PASSES and bool((errors > EPSILON * np.maximum(np.abs(fit.original[0]), floor)).any())


def _residual_sums(block: DesignBlock, train: Bools, base: Floats) -> _Sums:
    """`base` is (F, 2, q): each fold's coefficients of the unshifted base columns, as a pair."""
    count, _, width = base.shape
    high, low = np.zeros((2, count, width))
    squares, weight = np.zeros((2, count))
    for fold, cells in enumerate(train):
        for piece in pieces(block, cells):
            weights = weights_of(piece)
            residuals = exact_products.residuals(piece, base[fold])
            weighted = residuals if piece.weights is None else exact.multiply(residuals, (weights, 0 * weights))
            high[fold], low[fold] = exact.add((high[fold], low[fold]), exact_products.column_sums(piece, weighted))
            squares[fold] += weights @ residuals[0] ** 2
            weight[fold] += weights.sum()
    return _Sums((high, low), squares, weight)
