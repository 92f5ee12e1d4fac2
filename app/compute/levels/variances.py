"""The random terms' variances, by REML on the loss's quadratic expansion.

For least squares that is REML itself, and for other losses Breslow and Clayton's penalised quasi-likelihood. With
s a term's strength, u its effects, φ the dispersion and C the inverse Hessian of everything, the term has

    edf = sum over its levels of 1 - s C[l, l]

degrees of freedom, and its variance φ / s is at its best where s |u|² / φ = edf. Steps towards that are Newton's, with
the average information for a Hessian (Gilmour, Thompson and Cullis, 1995).
"""

import numpy as np

from app.compute.arrays import TINY, Bools, Floats
from app.compute.levels.counting import LevelTerms
from app.compute.levels.reduced import Move, Reduced

_MOST_FACTOR = 10
"""By which one step may change a variance."""
_INFORMATION_ERROR = 1e-6
_NO_EFFECT = 1e-8
"""Degrees of freedom at which a falling variance counts as 0."""
_STRONGEST = 1e15
_WEAKEST = 1e-9
"""Of a strength, beside its first value. Less, and the intercept could not be told from the levels."""


class Variances:
    def __init__(self, terms: LevelTerms, first_strength: float, estimable: Bools) -> None:
        """A random term that is not `estimable` gets no variance."""
        self._terms = terms
        self._weakest = _WEAKEST * first_strength
        self._estimated = terms.random & estimable
        self.strengths = terms.random * first_strength * np.where(estimable, 1, _STRONGEST)
        self.dispersion = 1.0
        self.edf = np.zeros(len(terms.sizes))
        """Of each random term, and 0 for a fixed one."""
        self.restart()

    def restart(self) -> None:
        self._rates = np.ones(len(self.strengths))
        self._last_steps = np.zeros(len(self.strengths))

    def advance(
        self, reduced: Reduced, move: Move, effects: Floats, *, pearson: float | None, df: float, tolerance: float
    ) -> bool:
        """Whether the strengths had settled, and otherwise moves them.

        `effects` are those after the `move`. `pearson` includes the levels' penalty, and is None where the dispersion
        is known. `df` is the rows less the parameters that are not random.
        """
        terms = self._terms
        if pearson is not None:
            self.dispersion = max(pearson / max(df, 1), TINY)
        if not terms.random.any():
            return True
        loadings = reduced.loadings
        inverse_diagonal = reduced.equations.inverse_diagonal() + np.vecdot(loadings @ move.inverse, loadings)
        self.edf = self._estimated * terms.totals(1 - reduced.shrinkage * inverse_diagonal).clip(0)
        pulls = reduced.shrinkage * effects
        sizes = terms.totals(pulls * effects) / self.dispersion
        scores = sizes - self.edf
        at_zero = (scores <= 0) & (self.edf < _NO_EFFECT)
        unbounded = (scores >= 0) & (self.strengths <= self._weakest)
        free = np.flatnonzero(self._estimated & ~at_zero & ~unbounded)
        if not len(free):
            return True

        term_of_unknown = np.repeat(terms.of_level, len(effects) // len(terms.of_level))
        sides = pulls[:, None] * (term_of_unknown[:, None] == free)
        through_columns = loadings.T @ sides
        _, explained = reduced.equations.solve(sides, _INFORMATION_ERROR * self.dispersion * sizes[free])
        explained += through_columns.T @ move.inverse @ through_columns
        information = np.diag(sizes[free]) - explained / self.dispersion
        if pearson is not None:
            information -= np.outer(sizes[free], sizes[free]) / max(df, 1)
        steps = np.zeros(len(scores))
        steps[free] = _bounded_steps(information, scores[free])
        # A step that undoes the last one has overshot, or met a jump in a robust loss's curvature.
        self._rates[steps * self._last_steps < -(self._last_steps**2) / 2] /= 2
        self._last_steps = steps
        steps = steps * self._rates
        if np.abs(steps).max() <= tolerance:
            return True
        self.strengths = terms.random * np.maximum(self.strengths * np.exp(-steps), self._weakest)
        return False

    @property
    def stds(self) -> Floats:
        """Of each random term's effects, and 0 for a fixed one."""
        return np.where(self.edf >= _NO_EFFECT, np.sqrt(self.dispersion / np.maximum(self.strengths, TINY)), 0)


def _bounded_steps(information: Floats, scores: Floats) -> Floats:
    """In the log of each variance. A term whose step is cut short is taken out, and the others are solved again."""
    least, most = 1 / _MOST_FACTOR - 1, _MOST_FACTOR - 1
    shares = (scores / np.maximum(information.diagonal(), TINY)).clip(least, most)
    inside = (least < shares) & (shares < most)
    shares[inside] = np.linalg.lstsq(information[np.ix_(inside, inside)], scores[inside], rcond=1e-10)[0]
    return np.log1p(shares.clip(least, most))
