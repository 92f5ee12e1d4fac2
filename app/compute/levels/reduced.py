"""An expansion with the levels eliminated, which leaves a quadratic in the ordinary coefficients alone.

With M the levels' Hessian and A = M⁻¹ Z'WX, moving b by d moves the best u by -A d. The Hessian that is left,
X'WX - X'WZ A, is that of the columns X - Z A, from which the levels have been taken out.
"""

from dataclasses import dataclass

import numpy as np

from app.compute.arrays import Floats
from app.compute.levels.counting import LevelTerms
from app.compute.levels.equations import LevelEquations
from app.compute.levels.expansion import Expansion
from app.compute.penalties import Penalty
from app.compute.solvers.quadratic import minimise_quadratic

SWALLOWED = 1e-10
"""A combination of columns that keeps less than this share of its curvature is lost in the rounding of the sums."""
_DAMPING = 1e-9
"""As a share of a fixed level's curvature, beside random terms, whose variances need M to have an inverse."""


@dataclass(frozen=True)
class Move:
    coefficients: Floats
    """(K P,)."""
    effects: Floats
    """(L K,)."""
    gain: float
    """By how much the loss and the levels' penalty fall, if the expansion holds."""
    inverse: Floats
    """Of the Hessian that is left, with the ridge part of the penalty, and on the columns that a lasso keeps."""


class Reduced:
    def __init__(
        self, expansion: Expansion, terms: LevelTerms, strengths: Floats, effects: Floats, tolerance: float
    ) -> None:
        """`effects` (L K,) are those at which the loss was expanded."""
        outputs = len(effects) // len(terms.of_level)
        self.shrinkage = np.repeat(strengths[terms.of_level], outputs)
        self.curvatures = expansion.gram.diagonal()
        self.equations = LevelEquations(expansion.gram, self._added(outputs, coupled=expansion.coupled))
        sides = np.column_stack([expansion.cross, expansion.level_gradient + self.shrinkage * effects])
        sizes = np.append(expansion.hessian.diagonal(), expansion.value)
        solutions, products = self.equations.solve(sides, tolerance**2 * sizes)
        self.loadings = solutions[:, :-1]
        """A."""
        self._level_move = -solutions[:, -1]
        self._level_gain = products[-1, -1] / 2
        self.gradient = expansion.gradient - products[:-1, -1]
        self.hessian = expansion.hessian - products[:-1, :-1]
        self.floor = SWALLOWED * expansion.hessian.diagonal().max()
        swallowed = self.hessian.diagonal() <= self.floor
        self.hessian[swallowed] = self.hessian[:, swallowed] = self.gradient[swallowed] = 0

    def move(self, coefficients: Floats, penalty: Penalty) -> Move:
        """To the minimum, from the `coefficients` at which the loss was expanded. The penalty's weights are (K P,)."""
        hessian = self.hessian + np.diag(penalty.l2)
        if penalty.l1.any():
            linear = self.hessian @ coefficients - self.gradient
            target = minimise_quadratic(self.hessian, linear, penalty.l1, penalty.l2, coefficients, 0)
            kept = (target != 0) | (penalty.l1 == 0)
            inverse = self.inverse(hessian * np.outer(kept, kept))
            change = target - coefficients
        else:
            inverse = self.inverse(hessian)
            change = -inverse @ (self.gradient + penalty.l2 * coefficients)
        gain = self._level_gain - change @ (self.gradient + self.hessian @ change / 2)
        return Move(change, self._level_move - self.loadings @ change, float(gain), inverse)

    def inverse(self, hessian: Floats) -> Floats:
        """The pseudo-inverse, which leaves at 0 what the levels swallow."""
        curved = hessian.diagonal() > 0
        used = np.ix_(curved, curved)
        values, vectors = np.linalg.eigh(hessian[used])
        kept = values > self.floor
        inverse = np.zeros_like(hessian)
        inverse[used] = vectors[:, kept] / values[kept] @ vectors[:, kept].T
        return inverse

    def _added(self, outputs: int, *, coupled: bool) -> Floats:
        """(L, K, K): the random levels' penalty. Where the loss leaves a fixed level free, any pivot will do."""
        fixed = self.shrinkage == 0
        damping = 0 if fixed.all() else _DAMPING
        of_fixed = np.where(self.curvatures > 0, damping * self.curvatures, 1)
        added = np.where(fixed, of_fixed, self.shrinkage).reshape(-1, outputs, 1) * np.eye(outputs)
        if coupled:
            added += (fixed * self.curvatures).reshape(-1, outputs, 1).mean(axis=1, keepdims=True) / outputs
        return added
