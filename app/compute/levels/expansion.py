"""The summed loss near a point, to second order, from one pass over the blocks."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import sparse

from app.compute.arrays import TINY, Bools, Floats, Ints
from app.compute.design import products
from app.compute.design.blocks import Blocks, add_up
from app.compute.design.matrix import DesignBlock
from app.compute.design.pieces import runs, weights_of
from app.compute.levels.equations import LevelGram, block_diagonal
from app.compute.links import softmax
from app.compute.losses import Loss


@dataclass(frozen=True)
class LevelScores:
    """A fit's scores as a function of a block."""

    base: Floats
    """(K, q): of the base columns."""
    effects: Floats
    """(K, L)."""

    def __call__(self, block: DesignBlock) -> Floats:
        assert block.levels is not None
        return products.scores_with_offset(block, self.base) + block.levels.scores(self.effects)


@dataclass(frozen=True)
class Weighing:
    """Which rows a fit trains on, and what each counts for."""

    train: Bools
    unit: float
    class_weights: Floats | None

    def runs(self, block: DesignBlock) -> Iterator[tuple[DesignBlock, Floats]]:
        """Some rows and their weights. Runs are long, since each costs an array of all the levels."""
        for run in runs(block, self.train):
            if run.weights is not None and not run.weights.all():
                run = run.take(np.flatnonzero(run.weights))
            weights = self.unit * weights_of(run)
            if self.class_weights is not None:
                weights *= self.class_weights[run.y.astype(np.intp)]
            yield run, weights


@dataclass(frozen=True)
class Expansion:
    value: float
    pearson: float
    """The dispersion times the number of rows, were nothing fitted."""
    gradient: Floats
    """(K P,)."""
    hessian: Floats
    """(K P, K P)."""
    level_gradient: Floats
    """(L K,)."""
    cross: Floats
    """(L K, K P)."""
    gram: LevelGram
    coupled: bool
    """Whether only differences between a row's scores matter, as under a softmax."""


@dataclass(frozen=True)
class _Sums:
    """As `Expansion`, on the base columns, with one entry of `hessians` and `crosses` for each pair of scores."""

    totals: Floats
    gradient: Floats
    hessians: Floats
    level_gradient: Floats
    crosses: Floats
    gram: LevelGram

    def __add__(self, other: "_Sums") -> "_Sums":
        return _Sums(*(mine + theirs for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True)))


def summed_loss(blocks: Blocks[DesignBlock], weighing: Weighing, loss: Loss, scores: LevelScores) -> float:
    return blocks.total(_loss, weighing, loss, scores)


def expand(
    blocks: Blocks[DesignBlock],
    weighing: Weighing,
    loss: Loss,
    scores: LevelScores,
    from_base: sparse.csr_array,
    *,
    n_first: int,
    reach: float | None,
    count: float,
) -> Expansion:
    """`n_first` counts the levels of the largest term, and `count` the rows. `reach` is as for `derivatives`."""
    sums = blocks.total(_block_sums, weighing, loss, scores, n_first, reach)
    outputs, n_levels = scores.effects.shape
    size = from_base.shape[0]
    hessian = np.empty((outputs, size, outputs, size))
    cross = np.empty((n_levels, outputs, outputs, size))
    for pair, (first, second) in enumerate(_pairs(outputs)):
        hessian[first, :, second] = hessian[second, :, first] = from_base @ (from_base @ sums.hessians[pair]).T
        cross[:, first, second] = cross[:, second, first] = (from_base @ sums.crosses[pair].T).T
    value, pearson, curvatures = sums.totals
    if not loss.has_likelihood:
        # An M-estimate of a mean has the variance E[slope²] / (n E[curvature]²).
        pearson *= count / max(curvatures, TINY)
    return Expansion(
        value,
        pearson,
        (from_base @ sums.gradient.T).T.ravel(),
        hessian.reshape(outputs * size, -1),
        sums.level_gradient.T.ravel(),
        cross.reshape(n_levels * outputs, -1),
        sums.gram,
        loss.link == "softmax",
    )


def derivatives(loss: Loss, y: Floats, z: Floats, reach: float | None) -> tuple[Floats, Floats]:
    """Each row's slopes (K, n) and curvatures (K, K, n). Without `reach` the curvatures are the information.

    With it they are raised until no row alone would move its score by more than `reach`, or by so many residuals.
    One line search serves all the levels, and a level whose loss is nearly flat would otherwise hold the rest back.
    """
    slopes = loss.gradient(y, z)
    if reach is None or loss.least_squares:
        diagonal = loss.information(y, z)
    else:
        distance = np.maximum(np.abs(y - z), TINY) if loss.link == "identity" else 1
        diagonal = np.maximum(loss.curvature(y, z), np.abs(slopes) / (reach * distance))
    if len(z) == 1:
        return slopes, diagonal[None]
    curvatures = np.zeros((len(z), *z.shape))
    if loss.link == "softmax":
        # Scaled as a whole, it stays flat along the direction in which all the scores move together.
        shares = softmax(z)
        raised = diagonal.sum(axis=0) / np.maximum(loss.curvature(y, z).sum(axis=0), TINY)
        curvatures -= shares[:, None] * shares * raised
        diagonal = loss.curvature(y, z) * raised
    curvatures[np.diag_indices(len(z))] = diagonal
    return slopes, curvatures


@np.errstate(over="ignore", invalid="ignore")
def _loss(block: DesignBlock, weighing: Weighing, loss: Loss, scores: LevelScores) -> float:
    return sum(float(loss.value(run.y, scores(run)) @ weights) for run, weights in weighing.runs(block))


def _block_sums(
    block: DesignBlock, weighing: Weighing, loss: Loss, scores: LevelScores, n_first: int, reach: float | None
) -> _Sums:
    # A block with no training rows must still give sums of the right shapes.
    weighed = list(weighing.runs(block)) or [(block.take(slice(0)), np.empty(0))]
    return add_up(_sums(run, weights, loss, scores, n_first, reach) for run, weights in weighed)


def _sums(
    run: DesignBlock, weights: Floats, loss: Loss, scores: LevelScores, n_first: int, reach: float | None
) -> _Sums:
    levels = run.levels
    assert levels is not None
    z = scores(run)
    slopes, curvatures = derivatives(loss, run.y, z, reach)
    squares = slopes**2
    pearson = squares / np.maximum(loss.information(run.y, z), TINY) if loss.has_likelihood else squares
    by_row = loss.value(run.y, z), pearson.sum(axis=0), np.trace(curvatures)
    slopes = slopes * weights
    curvatures = curvatures * weights
    by_pair = np.array([curvatures[pair] for pair in _pairs(len(z))])
    return _Sums(
        np.array([values @ weights for values in by_row]),
        products.column_sums(run, slopes),
        products.grams(run, by_pair),
        levels.column_sums(slopes),
        np.array([np.hstack([levels.cross(group, pair) for group in run.groups]) for pair in by_pair]),
        _level_gram(levels.codes, levels.width, n_first, curvatures),
    )


def _pairs(outputs: int) -> Iterator[tuple[int, int]]:
    return itertools.combinations_with_replacement(range(outputs), 2)


@lru_cache(maxsize=8)
def _zeros(height: int, width: int) -> sparse.csr_array:
    """Making one takes as long as a small table's sums."""
    return sparse.csr_array((height, width))


def _level_gram(codes: Ints, n_levels: int, n_first: int, curvatures: Floats) -> LevelGram:
    outputs = len(curvatures)
    n_rest = n_levels - n_first
    rest = codes[1:] - n_first

    def own_blocks(own_codes: Ints, count: int) -> Floats:
        sums = [np.bincount(own_codes, values, count) for values in curvatures.reshape(outputs**2, -1)]
        return np.transpose(sums).astype(float).reshape(count, outputs, outputs)

    def paired(rows: Ints, columns: Ints, values: Floats, height: int) -> sparse.csr_array:
        """Adds up (K, K, n) blocks, each at its row's and its column's level."""
        first, second = np.indices((outputs, outputs, 1), np.int32)[:2]
        places = (rows * outputs + first).ravel(), (columns * outputs + second).ravel()
        return sparse.csr_array((values.ravel(), places), (height * outputs, n_rest * outputs))

    cross = _zeros(n_first * outputs, n_rest * outputs)
    among_rest = _zeros(n_rest * outputs, n_rest * outputs)
    for term in rest:
        cross = cross + paired(codes[0], term, curvatures, n_first)
        among_rest = among_rest + block_diagonal(own_blocks(term, n_rest))
    for one, other in itertools.combinations(rest, 2):
        one_side = paired(one, other, curvatures, n_rest)
        among_rest = among_rest + one_side + one_side.T
    return LevelGram(own_blocks(codes[0], n_first), cross, among_rest)
