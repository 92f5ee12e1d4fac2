"""Whether shrinking a term's effects moves another coefficient well away from its value with the term absorbed.

This is Hausman's test in Mundlak's form. Each column's level means are added as columns of their own, which frees the
coefficients from whatever differs between levels, and one Newton step from the shrunk fit shows how far they move.
For least squares that gives the absorbed fit. For a logit it avoids the bias that absorbed effects have in small
levels, which would pass for a difference.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import pinvh
from scipy.special import ndtr

from app.compute.arrays import TINY, Bools, Floats
from app.compute.levels.fit import LevelFit, LevelSolver
from app.compute.levels.reduced import SWALLOWED
from app.compute.losses import make_loss

_BY_CHANCE = 0.001
_TOLERANCE = 1e-7
_LEAST_SHARE_KEPT = 0.25


@np.errstate(divide="ignore", invalid="ignore")
def shrinking_misleads(solver: LevelSolver, fit: LevelFit, term: int) -> bool:
    """`fit` is the solver's last, unpenalised and of one score. The move must exceed chance and a standard error."""
    reduced = solver.reduce(solver.information())
    inverse = reduced.inverse(reduced.hessian)
    means, varies = _level_means(solver, term)

    # The new columns are Z @ means, so their sums follow from the levels' own equations.
    pulls = reduced.shrinkage[:, None] * means
    own = means.T @ pulls
    _, through_levels = reduced.equations.solve(pulls, _TOLERANCE**2 * own.diagonal())
    cross = reduced.loadings.T @ pulls
    hessian = own - through_levels - cross.T @ inverse @ cross
    of_means = pinvh(hessian, atol=_TOLERANCE * own.diagonal().max())
    following = inverse @ cross
    moves = -following @ of_means @ pulls.T @ fit.effects[0]

    dispersion = solver.variances.dispersion
    move_variances = dispersion * np.vecdot(following @ of_means, following)
    p_values = 2 * ndtr(-np.abs(moves) / np.sqrt(move_variances))
    least = np.sqrt(dispersion * inverse.diagonal() + move_variances)
    if solver.loss.link == "logit":
        # With m cases in a level, absorbing would itself inflate a logit's coefficients by about 1 / (m - 1).
        n_levels = solver.terms.totals(solver.rows.level_weights > 0)[term]
        least = np.maximum(least, np.abs(fit.coefficients[0] + moves) / (solver.weight / n_levels - 1))
    return bool((varies & (p_values * varies.sum() < _BY_CHANCE) & (np.abs(moves) > least)).any())


def can_absorb(solver: LevelSolver, term: int) -> bool:
    """With a rare outcome nearly all levels would separate, and the few that are left would make a poor model."""
    absorbing = replace(solver.terms, random=solver.terms.random & (np.arange(len(solver.terms.sizes)) != term))
    kept = replace(solver.rows, terms=absorbing).without_separated(solver.loss)
    return kept.count >= _LEAST_SHARE_KEPT * solver.rows.count


def _level_means(solver: LevelSolver, term: int) -> tuple[Floats, Bools]:
    """(L, P), and 0 for other terms' levels and for the columns that do not vary within levels. Also those that do."""
    sums = solver.expand(make_loss("squared"), None)
    own = solver.terms.of_level == term
    means = sums.cross * (own / np.maximum(sums.gram.diagonal(), TINY))[:, None]
    squares = sums.hessian.diagonal()
    varies = squares - np.vecdot(means.T, sums.cross.T) > SWALLOWED * squares
    return means * varies, varies
