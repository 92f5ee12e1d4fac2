"""Whether shrinking a term's effects moves another coefficient well away from its value with the term absorbed.

The absorbed value is one Newton step from the shrunk fit. For least squares that is exact. For a logit it avoids the
bias that absorbed effects have in small levels, which would pass for a difference.
"""

from dataclasses import replace

import numpy as np
from scipy.special import ndtr

from app.compute.levels.fit import LevelFit, LevelSolver
from app.compute.penalties import Penalty

_BY_CHANCE = 0.001
_ESTIMABLE = 1 - 1e-6


@np.errstate(divide="ignore", invalid="ignore")
def shrinking_misleads(solver: LevelSolver, fit: LevelFit, term: int) -> bool:
    """`fit` is the solver's last, and unpenalised. The move must be beyond chance, and over a standard error."""
    absorbing = replace(solver.terms, random=solver.terms.random & (np.arange(len(solver.terms.sizes)) != term))
    # With a rare outcome most levels would separate, and the few that are left would make a poor model.
    if replace(solver.rows, terms=absorbing).without_separated(solver.loss).count < solver.rows.count / 2:
        return False
    nothing = np.zeros(fit.coefficients.size)
    unpenalised = Penalty(nothing, nothing)
    expansion = solver.information()
    strengths = solver.variances.strengths.copy()
    shrunk = solver.reduce(expansion, strengths).move(nothing, unpenalised)
    strengths[term] = 0
    reduced = solver.reduce(expansion, strengths)
    absorbed = reduced.move(nothing, unpenalised)

    compared = (absorbed.inverse @ reduced.hessian).diagonal() > _ESTIMABLE
    differences = np.abs(absorbed.coefficients - shrunk.coefficients)[compared]
    variances = solver.variances.dispersion * absorbed.inverse.diagonal()[compared]
    # Hausman's: the shrunk estimate is efficient if it is right, so the variances subtract.
    of_differences = variances - solver.variances.dispersion * shrunk.inverse.diagonal()[compared]
    p_values = 2 * ndtr(-differences / np.sqrt(of_differences))
    return bool(((p_values * len(p_values) < _BY_CHANCE) & (differences**2 > variances)).any())
