"""What the smooth solvers ask of one block, for F folds at once. Every result is a sum over rows."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from app.compute.arrays import TINY, Floats, Ints
from app.compute.design import products
from app.compute.design.logistic_pass import Precision, logistic_sums
from app.compute.design.matrix import DesignBlock
from app.compute.design.pieces import split
from app.compute.kernels import kernel
from app.compute.links import softmax
from app.compute.losses import Loss
from app.compute.losses.classification import Logistic

# Scores worked on at a time: few enough for the processor's cache, and enough to hide Python's overhead.
_SCORES = 1 << 16


@dataclass(frozen=True)
class Fits:
    """How each fold weighs and scores a row."""

    loss: Loss
    shares: Floats
    """(F, C): multiplies the weights in each cell; 0 where the fold does not train."""
    class_weights: Floats | None
    """(F, classes)."""
    positive: int | None
    level: float
    """Is taken from the target."""

    @property
    def plain_logistic(self) -> bool:
        return type(self.loss) is Logistic and self.class_weights is None

    def select(self, folds: Ints) -> "Fits":
        class_weights = None if self.class_weights is None else self.class_weights[folds]
        return Fits(self.loss.select(folds), self.shares[folds], class_weights, self.positive, self.level)

    def weights(self, block: DesignBlock) -> Floats:
        """(F, 1, n)."""
        weights = _by_row(self.shares, block.bounds)
        if block.weights is not None:
            weights *= block.weights
        if self.class_weights is not None:
            weights *= self.class_weights[:, block.y.astype(int)]
        return weights[:, None]

    def target(self, block: DesignBlock) -> Floats:
        if self.positive is not None:
            return (block.y == self.positive).astype(float)
        return block.y - self.level if self.level else block.y


@dataclass(frozen=True)
class HessianPlan:
    coupled: bool
    """Whether to include the terms between classes."""
    shared: bool
    """Whether one mean Hessian serves all the folds."""
    sampled: float
    """The share of the rows to use."""
    pooled: bool = False
    """Whether one mean Hessian serves all the classes."""

    def count_matrices(self, outputs: int) -> int:
        """For each fold."""
        return outputs * (outputs - 1) // 2 if self.coupled else 1 if self.pooled else outputs


def survey(block: DesignBlock, fits: Fits) -> tuple[Floats, Floats, Floats]:
    """Each fold's weight (F,), and its weighted sums of the response (F, K) and of the offset and its size (F, 2)."""
    count = len(fits.shares)
    weight = np.zeros(count)
    response = np.zeros((count, fits.loss.outputs))
    offset = np.zeros((count, 2))
    for piece in _pieces(block, count):
        weights = fits.weights(piece)[:, 0]
        weight += weights.sum(axis=1)
        response += weights @ fits.loss.response(fits.target(piece)).T
        if piece.offset is not None:
            offsets = np.atleast_2d(piece.offset)
            offset += weights @ np.stack([offsets.mean(axis=0), np.abs(offsets).max(axis=0)], axis=1)
    return weight, response, offset


def evaluate(
    block: DesignBlock, fits: Fits, base: Floats, precision: Precision = "double"
) -> tuple[Floats, Floats, Floats]:
    """At (F, K, q) coefficients: the loss (F,), its gradient (F, K, q) and its squared derivative in z (F,).

    Only the logistic kernel has another `precision` than double.
    """
    count, outputs, width = base.shape
    block = _narrow(block, width)
    if fits.plain_logistic and (sums := logistic_sums(block, fits.target(block), fits.shares, base[:, 0], precision)):
        value, gradient, square = sums
        return value, gradient[:, None], square
    value = np.zeros(count)
    gradient = np.zeros(base.shape)
    square = np.zeros(count)
    # A step that is too long may overflow; the line search then shortens it.
    with np.errstate(over="ignore", invalid="ignore"):
        for piece in _pieces(block, count * outputs):
            terms, slopes = fits.loss.evaluate(fits.target(piece), _scores(piece, base))
            _weigh(terms, slopes, fits.weights(piece)[:, 0], value, square)
            gradient += products.column_sums(piece, slopes.reshape(count * outputs, -1)).reshape(base.shape)
    return value, gradient, square


def hessians(
    block: DesignBlock, fits: Fits, base: Floats, radius: Floats, plan: HessianPlan, squares: Floats
) -> Floats:
    """(F, m, q, q) Gram matrices, or their mean over the folds (1, m, q, q) if they are shared.

    There is one for each output, weighted by its curvature; or, if coupled, one for each pair of classes in the
    order of `np.triu_indices`, weighted by the product of their probabilities.
    `squares` are the base columns' mean squares.
    """
    count, outputs, width = base.shape
    n_grams = plan.count_matrices(outputs)
    result = np.zeros((1 if plan.shared else count, n_grams, width, width))
    grams = result.reshape(-1, width, width)
    for piece in _pieces(_narrow(block, width), count * max(n_grams, outputs), at_least=int(4 * width / plan.sampled)):
        y, z, weights = _rows_at(piece, fits, base)
        if plan.coupled:
            shares = softmax(z)
            curvature = _between_classes(shares * (weights * len(result) / count), shares, len(result))
        else:
            curvature = fits.loss.curvature_near(y, z, radius) * weights
            curvature = curvature.mean(axis=1, keepdims=True) if plan.pooled else curvature
            curvature = curvature.mean(axis=0) if plan.shared else curvature
        curvature = curvature.reshape(len(grams), -1)
        if plan.sampled == 1:
            grams += products.grams(piece, curvature)
            continue
        norms = products.row_norms(piece, squares)
        for gram, row_weights in zip(grams, curvature, strict=True):
            rows, chances = _sample(row_weights * norms, plan.sampled)
            gram += products.gram(piece.take(rows), row_weights[rows] / chances)
    return result


@kernel("f8[:, :, ::1](f8[:, :, ::1], f8[:, :, ::1], i8)")
def _between_classes(weighted: Floats, shares: Floats, n_sums: int) -> Floats:
    """(n_sums, pairs, n): the products for each pair of classes, fold by fold or summed over the folds."""
    count, classes, n_rows = shares.shape
    result = np.zeros((n_sums, classes * (classes - 1) // 2, n_rows))
    pair = 0
    for first in range(classes):
        for second in range(first + 1, classes):
            for fold in range(count):
                target, left, right = result[fold % n_sums, pair], weighted[fold, first], shares[fold, second]
                for row in range(n_rows):
                    target[row] += left[row] * right[row]
            pair += 1
    return result


def _sample(importance: Floats, share: float) -> tuple[Ints, Floats]:
    """A systematic sample of rows by importance, and their chances. A uniform one would miss rare values."""
    chances = np.minimum(importance * (share / max(importance.mean(), TINY)), 1)
    rows = np.flatnonzero(np.diff(np.floor(chances.cumsum() + 0.5), prepend=0))
    return rows, chances[rows]


def curvature_sums(block: DesignBlock, fits: Fits, base: Floats, radius: Floats) -> Floats:
    """(2, F, K, q): sums of the base columns and of their squares, weighted by curvature."""
    count, outputs, width = base.shape
    result = np.zeros((2, count * outputs, width))
    for piece in _pieces(block, count * outputs):
        y, z, weights = _rows_at(piece, fits, base)
        curvature = (fits.loss.curvature_near(y, z, radius) * weights).reshape(count * outputs, -1)
        result[0] += products.column_sums(piece, curvature)
        result[1] += products.diagonal(piece, curvature)
    return result.reshape(2, *base.shape)


def scored_rows(block: DesignBlock, fits: Fits, base: Floats) -> Floats:
    """(3, F, n): each row's target, score and weight. The one result that is not a sum: a median needs it."""
    return np.stack(np.broadcast_arrays(*_rows_at(_narrow(block, base.shape[-1]), fits, base)))[:, :, 0]


def _scores(block: DesignBlock, base: Floats) -> Floats:
    return products.scores_with_offset(block, base.reshape(-1, block.width)).reshape(*base.shape[:2], len(block.y))


def _rows_at(block: DesignBlock, fits: Fits, base: Floats) -> tuple[Floats, Floats, Floats]:
    """Targets, scores and weights."""
    weights = fits.weights(block)
    z = _scores(block, base)
    # A held-out row's loss may be infinite, which a weight of 0 would not cancel.
    np.copyto(z, 0, where=weights == 0)
    return fits.target(block), z, weights


# NumPy's forms of the next two hold the GIL, which stalls the threads that work on other blocks.
@kernel("f8[:, ::1](f8[:, :], i8[:])")
def _by_row(by_cell: Floats, bounds: Ints) -> Floats:
    result = np.empty((len(by_cell), bounds[-1]))
    for fold in range(len(by_cell)):
        for cell in range(len(bounds) - 1):
            result[fold, bounds[cell] : bounds[cell + 1]] = by_cell[fold, cell]
    return result


@kernel("void(f8[:, :, ::1], f8[:, :, ::1], f8[:, ::1], f8[::1], f8[::1])", reordered=True)
def _weigh(terms: Floats, slopes: Floats, weights: Floats, value: Floats, square: Floats) -> None:
    """Weights `slopes` in place, and adds to each fold's sums. A row without weight counts 0, even if infinite."""
    for fold, weight in enumerate(weights):
        for output in range(terms.shape[1]):
            term = terms[fold, output]
            total = 0.0
            for row in range(len(weight)):
                total += weight[row] * term[row] if weight[row] else 0.0
            value[fold] += total
        for output in range(slopes.shape[1]):
            slope = slopes[fold, output]
            total = 0.0
            for row in range(len(weight)):
                plain = slope[row] if weight[row] else 0.0
                slope[row] = weight[row] * plain
                total += weight[row] * plain * plain
            square[fold] += total


def _narrow(block: DesignBlock, width: int) -> DesignBlock:
    """The constant column alone, when the coefficients are those of an intercept-only model."""
    return block if width == block.width else block.constant_only()


def _pieces(block: DesignBlock, scores_per_row: int, at_least: int = 256) -> Iterator[DesignBlock]:
    return split(block, max(_SCORES // scores_per_row, at_least))
