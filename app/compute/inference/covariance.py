"""The covariance of an unpenalised fit, in terms of its whitened columns u.

With s the derivative of a row's loss in its m scores and I the information that the row holds about them, the bread
is the sum of w I ⊗ uu' and the meat the sum of w² ss' ⊗ uu'. A likelihood needs only the bread.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np
from scipy.linalg import lapack
from scipy.special import ndtri

from app.compute.arrays import TINY, Bools, Floats, Ints
from app.compute.design import products
from app.compute.design.blocks import Blocks
from app.compute.design.matrix import DesignBlock
from app.compute.design.moments import SampleSize
from app.compute.design.pieces import pieces, weights_of
from app.compute.design.whitening import GramSum, Whitening
from app.compute.inference.clusters import clustered_meat
from app.compute.inference.precisions import Precisions
from app.compute.links import softmax
from app.compute.losses import Loss, PiecewiseLinear
from app.compute.quantiles import WeightedValues

# A leverage this close to 1 is 1: the row decides a coefficient alone.
_LONE = 1e-8

# A robust loss counts as a kink when its curved part is this many times narrower than the kernel.
_SHARP = 4

# An average over many rows leans a little on every direction, and keeps its error.
_MATTERS = 0.01


@dataclass(frozen=True)
class Method:
    """How the covariance is estimated."""

    kind: Literal["classical", "hc1", "hc3"] = "classical"
    clusters: Sequence[Ints] = ()
    """As for `clustered_meat`. They take the place of `kind`."""
    quasi: bool = False
    """Whether to estimate a dispersion that the loss takes for fixed."""

    @property
    def classical(self) -> bool:
        return self.kind == "classical" and not self.clusters

    @property
    def ways(self) -> Sequence[Ints | None]:
        """Of clustering. None stands for single rows."""
        return self.clusters or [None]

    @property
    def n_clusters(self) -> int | None:
        """The fewer, of two ways."""
        return min((int(way.max()) + 1 for way in self.clusters), default=None)


@dataclass(frozen=True)
class Estimate:
    """One fit, as its blocks need to know it."""

    loss: Loss
    train: Bools
    base: Floats
    """(m, q). For a multinomial model, each later class less the first."""
    positive: int | None
    """In one-vs-rest, the class that the loss sees as 1."""
    whitening: Whitening
    unit: float
    """Multiplies the weights."""
    frequency: bool
    precisions: Precisions | None = None
    bandwidth: float = 0.0
    """Of the kernel that estimates the residuals' density, for a loss that counts as a kink."""

    def derivatives(self, piece: DesignBlock) -> tuple[Floats, Floats]:
        """Each row's s (m, n) and I (m, m, n)."""
        loss = self.loss
        if loss.link == "softmax":
            shares = class_shares(piece, self.base)
            return (shares - loss.response(piece.y))[1:], class_information(shares)
        y = piece.y if self.positive is None else (piece.y == self.positive).astype(float)
        z = products.scores_with_offset(piece, self.base)
        if isinstance(loss, PiecewiseLinear):
            kink, lower, upper = loss.pieces(y)
            return np.sqrt(-lower * upper)[None], ((upper - lower) * self._density(kink - z))[None]
        if self.bandwidth:
            return loss.gradient(y, z), (2 * _tail_slope(loss) * self._density(y - z))[None]
        return loss.gradient(y, z), loss.information(y, z)[None]

    def slopes(self, piece: DesignBlock) -> Floats:
        """Each row's s with its sign. At a kink, `derivatives` gives only the root mean square."""
        if self.loss.smooth:
            return self.derivatives(piece)[0]
        return self.loss.gradient(piece.y, products.scores_with_offset(piece, self.base))

    def row_scores(self, block: DesignBlock) -> Iterator[tuple[Ints, Floats]]:
        """Rows' numbers and their w s ⊗ u, a piece at a time."""
        for piece in pieces(block, self.train, len(self.base) * len(self.whitening.base)):
            weighted = self.slopes(piece) * (self.unit * weights_of(piece))
            yield (
                piece.rows,
                (weighted[:, None] * products.scores(piece, self.whitening.base)).reshape(-1, len(piece.y)),
            )

    def case_weights(self, piece: DesignBlock) -> Floats:
        """The weight of each case that a row stands for: under frequency weights, a row stands for several."""
        if not self.frequency:
            return self.unit * weights_of(piece)
        return np.ones(len(piece.y)) if self.precisions is None else self.precisions.factors[piece.rows]

    def _density(self, residuals: Floats) -> Floats:
        return np.exp(-((residuals / self.bandwidth) ** 2) / 2) / (self.bandwidth * np.sqrt(2 * np.pi))


def _tail_slope(loss: Loss) -> float:
    """A robust loss's slope in its tails, which is also about the width of its curved part."""
    return float(loss.gradient(np.zeros(1), np.full((1, 1), 1e300)).item())


@dataclass(frozen=True)
class Covariance:
    matrix: Floats
    """(m r, m r); NaN if the data do not determine it."""
    unknown: Floats | None = None
    """Directions with no estimate: where the loss is flat, or under HC3 where a row has leverage 1."""
    confined: Floats | None = None
    """(r, t): orthonormal directions that only one or two clusters inform, or one row, in any of the outputs."""

    def of(self, combinations: Floats) -> Floats:
        """The covariance of (m r, k) combinations of the whitened coefficients; NaN if they have none."""
        matrix = combinations.T @ self.matrix @ combinations
        if self.unknown is not None and np.vdot(combinations, self.unknown @ combinations) > 1e-9 * np.trace(matrix):
            return np.full_like(matrix, np.nan)
        if self.confined is not None:
            by_output = combinations.reshape(-1, len(self.confined), combinations.shape[1])
            if leans_on(self.confined, np.hstack(list(by_output))).any():
                return np.full_like(matrix, np.nan)
        return matrix


def leans_on(directions: Floats, combinations: Floats) -> Bools:
    """For each of (r, k) combinations, whether a part of its variance that matters lies in the (r, t) directions."""
    return np.square(directions.T @ combinations).sum(axis=0) > _MATTERS * np.square(combinations).sum(axis=0)


def class_shares(piece: DesignBlock, against_first: Floats) -> Floats:
    """(m + 1, n) probabilities, from the (m, q) coefficients of the later classes."""
    z = np.vstack([np.zeros(len(piece.y)), products.scores(piece, against_first)])
    if piece.offset is not None:
        # Of two classes, the offset is the second's.
        z[1 if len(z) == 2 else 0 :] += piece.offset
    return softmax(z)


def class_information(shares: Floats) -> Floats:
    """diag(p) - pp' for the later classes. Summing the other shares, unlike 1 - p, is accurate when p is near 1."""
    later = np.arange(len(shares) - 1)
    information = -shares[1:, None] * shares[1:]
    information[later, later] = shares[1:] * ((1 - np.eye(len(shares))[1:]) @ shares)
    return information


def covariance(blocks: Blocks[DesignBlock], estimate: Estimate, sample: SampleSize, method: Method) -> Covariance:
    """Classical least squares needs none of this."""
    size = sample.count
    loss = estimate.loss
    whitening = estimate.whitening
    outputs = len(estimate.base)
    rank = len(whitening.base)
    undetermined = Covariance(np.full((outputs * rank, outputs * rank), np.nan))
    if loss.robust or not loss.smooth:
        bandwidth = _bandwidth(blocks, estimate, size)
        # A narrow curved part holds only the few rows that the fit passes through, which overstate the curvature.
        kink_width = _SHARP * _tail_slope(loss) if loss.smooth else 0
        if bandwidth > kink_width:
            estimate = replace(estimate, bandwidth=bandwidth)
        elif not loss.smooth:
            return undetermined
    estimates_dispersion = loss.has_likelihood and method.classical and (method.quasi or loss.dispersion == "estimated")
    inverse, flat, pearson = inverse_bread(blocks, estimate, size, with_pearson=estimates_dispersion)
    if inverse is None:
        return undetermined
    if loss.has_likelihood and method.classical:
        return Covariance(inverse * (pearson / (size - rank) if estimates_dispersion else 1 / sample.precision))
    unknown = flat
    if method.clusters:
        meat = clustered_meat(blocks, estimate.row_scores, outputs * rank, method.clusters)
        meat *= (size - 1) / (size - rank) if loss.least_squares else 1
    else:
        sums, lone_bread = blocks.total(_meat, estimate, inverse if method.kind == "hc3" else None)
        meat = whitening.gram(sums, outputs)
        if method.kind == "hc1":
            meat *= size / (size - outputs * rank) if size > outputs * rank else np.nan
        if np.ndim(lone_bread.base) or np.ndim(lone_bread.inner):
            lone = inverse @ whitening.gram(lone_bread, outputs) @ inverse / np.trace(inverse)
            unknown = lone if flat is None else lone + flat
    matrix = inverse @ meat @ inverse
    return Covariance(matrix, None if unknown is None else unknown * np.trace(matrix))


def inverse_bread(
    blocks: Blocks[DesignBlock], estimate: Estimate, size: float, *, with_pearson: bool
) -> tuple[Floats | None, Floats | None, float]:
    """The inverse, a projection onto the directions in which the loss is flat, and Pearson's statistic.

    A robust loss is flat along a level whose rows all lie in its tails. For any other, there is then no inverse.
    """
    if estimate.loss.least_squares:
        return np.eye(len(estimate.whitening.base)) / size, None, 0.0
    sums, pearson = blocks.total(partial(_bread, with_pearson=with_pearson), estimate)
    bread = estimate.whitening.gram(sums, len(estimate.base))
    upper, failed = lapack.dpotrf(bread)
    if not failed and upper.diagonal().min() >= 1e-7 * upper.diagonal().max():
        root = lapack.dtrtri(upper)[0]
        return root @ root.T, None, pearson
    values, vectors = np.linalg.eigh(bread)
    curved = values > 1e-12 * values[-1]
    if not estimate.loss.robust or not curved.any():
        return None, None, pearson
    kept, flat = vectors[:, curved], vectors[:, ~curved]
    return kept / values[curved] @ kept.T, flat @ flat.T, pearson


def _bread(block: DesignBlock, estimate: Estimate, *, with_pearson: bool) -> tuple[GramSum, float]:
    outputs = len(estimate.base)
    sums = GramSum()
    pearson = 0.0
    for piece in pieces(block, estimate.train, outputs**2):
        weights = estimate.unit * weights_of(piece)
        slope, information = estimate.derivatives(piece)
        sums += estimate.whitening.block_grams(piece, information * weights)
        if with_pearson:
            pearson += float(weights @ (slope[0] ** 2 / np.maximum(information[0, 0], TINY)))
    return sums, pearson


def _meat(block: DesignBlock, estimate: Estimate, inverse: Floats | None) -> tuple[GramSum, GramSum]:
    """The meat, and the bread of the rows with leverage 1. Given the inverse bread, the meat is HC3's."""
    outputs = len(estimate.base)
    whitening = estimate.whitening
    meat = lone_bread = GramSum()
    whitened_columns = 0 if inverse is None else len(whitening.base)
    for piece in pieces(block, estimate.train, outputs**2 + whitened_columns):
        weights = estimate.unit * weights_of(piece)
        row_weights = estimate.case_weights(piece)
        slope, information = estimate.derivatives(piece)
        if inverse is not None:
            slope, lone = _left_out(products.scores(piece, whitening.base), slope, information * row_weights, inverse)
            if lone.any():
                lone_bread += whitening.block_grams(piece, information * (weights * lone))
        meat += whitening.block_grams(piece, slope[:, None] * slope * (weights * row_weights))
    return meat, lone_bread


def _left_out(columns: Floats, slope: Floats, information: Floats, inverse: Floats) -> tuple[Floats, Bools]:
    """Each row's s had it been left out of the fit, s / (1 - leverage), and where the leverage is 1."""
    outputs = len(slope)
    rank = len(columns)
    parts = inverse.reshape(outputs, rank, outputs, rank).swapaxes(1, 2)
    spread = np.array([[np.einsum("rn,rn->n", part @ columns, columns) for part in row] for row in parts])
    complement = np.eye(outputs) - np.einsum("abn,bcn->nac", information, spread)
    lone = np.linalg.det(complement) < _LONE
    complement[lone] = np.eye(outputs)
    return np.linalg.solve(complement, slope.T[..., None])[..., 0].T * ~lone, lone


def _bandwidth(blocks: Blocks[DesignBlock], estimate: Estimate, size: float) -> float:
    """Hall and Sheather's width in probability, on the scale of the residuals, for Powell's kernel estimate."""
    level = 0.5
    if isinstance(estimate.loss, PiecewiseLinear):
        _, lower, upper = estimate.loss.pieces(np.zeros(1))
        level = float(upper[0] / (upper[0] - lower[0]))
    normal = ndtri(level)
    width = (ndtri(0.975) ** 2 * 1.5 * np.exp(-(normal**2)) / (2 * np.pi) / (2 * normal**2 + 1) / size) ** (1 / 3)
    while width >= min(level, 1 - level):
        width /= 2

    residuals, weights = np.hstack(list(blocks.map(_residuals, estimate)))
    variance = weights @ (residuals - weights @ residuals / size) ** 2 / (size - 1)
    places = (size - 1) * np.array([0.25, 0.75])
    below, above = WeightedValues(residuals, weights).at(np.array([places // 1, places // 1 + 1]), "right")
    first, third = below + (places % 1) * (above - below)
    # With most residuals tied, the quartiles differ by the solver's error alone and there is no density to estimate.
    spread = min(np.sqrt(variance), (third - first) / 1.34) if third - first > 1e-7 * np.sqrt(variance) else 0.0
    return float((ndtri(level + width) - ndtri(level - width)) * spread)


def _residuals(block: DesignBlock, estimate: Estimate) -> Floats:
    parts = [
        np.array([piece.y - products.scores_with_offset(piece, estimate.base)[0], estimate.unit * weights_of(piece)])
        for piece in pieces(block, estimate.train)
    ]
    return np.hstack([np.empty((2, 0)), *parts])
