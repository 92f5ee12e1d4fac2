"""Minimises  mean loss + penalty  by a backtracking line search towards the minimum of a quadratic model.

Each pass over the rows tries one step for every fold.
"""

from collections.abc import Callable

import numpy as np

from app.compute.arrays import Bools, Floats, Ints
from app.compute.penalties import Penalty
from app.compute.solvers.smooth.curvature import Curvature, dots, lengths
from app.compute.solvers.smooth.objective import Iterate

_SUFFICIENT_DECREASE = 1e-4
# A change in the objective below this share of it may be rounding error.
_UNRESOLVED = 1e-9
_UNRESOLVED_IN_SINGLE = 1e-6
_PATIENCE = 30
"""Passes without progress after which a fold gives up."""
_LONGEST_STEP = 10.0
"""On a log scale, and beyond the length of the coefficients themselves."""


class Descent:
    """One run at one penalty. It moves `iterate`, which holds every fold."""

    def __init__(self, curvature: Curvature, iterate: Iterate, penalty: Penalty, goal: Floats) -> None:
        """`goal` is the violation of the optimality conditions at which each fold stops."""
        self._curvature = curvature
        self._objective = curvature.objective
        self._iterate = iterate
        self._penalty = penalty
        self._goal = goal
        count = len(goal)
        self.violation = self._objective.violation(self._objective.folds, iterate, penalty)
        self.iterations = np.zeros(count, int)
        self._target = iterate.b.copy()
        self._share = np.ones(count)
        """How much of the way to the target to try next."""
        self._searching = np.zeros(count, bool)
        self._rate = np.ones(count)
        """What the last step multiplied the violation by."""
        self._least = np.full(count, np.inf)
        self._stalled = np.zeros(count, int)

    def try_from(self, b: Floats, gradient: Floats) -> None:
        """Tries a step from an extrapolated iterate, and keeps it where it is better."""
        folds = np.flatnonzero(self.violation > self._goal)
        if not len(folds):
            return
        here = self._iterate.select(folds)
        penalty = self._penalty.select(folds)
        self._curvature.refresh(folds, here, nearly_done=np.zeros(len(folds), bool))
        target = self._curvature.target(folds, b[folds], gradient[folds], penalty, self._goal[folds] / 4)
        trial = self._objective.evaluate(folds, target)
        self.iterations[folds] += 1
        better = self._change(here, trial, penalty) < 0
        self._move(folds[better], here.select(better), trial.select(better))

    def run(self, max_iterations: int, on_step: Callable[["Descent"], None] | None = None) -> None:
        while True:
            going = (self.violation > self._goal) & (self.iterations < max_iterations) & (self._stalled < _PATIENCE)
            if not going.any():
                return
            self._propose(np.flatnonzero(going & ~self._searching))
            self._search(np.flatnonzero(going))
            if on_step:
                on_step(self)

    def _propose(self, folds: Ints) -> None:
        if not len(folds):
            return
        here = self._iterate.select(folds)
        violation = self.violation[folds]
        goal = self._goal[folds]
        self._curvature.refresh(folds, here, nearly_done=violation * self._rate[folds] <= goal)
        tolerance = np.maximum(goal / 4, violation * (1e-3 if self._curvature.exact else 0.03))
        target = self._curvature.target(folds, here.b, here.gradient, self._penalty.select(folds), tolerance)
        self._target[folds] = target
        self._share[folds] = 1
        if self._objective.loss.link != "identity":
            longest = _LONGEST_STEP + lengths(here.b)
            self._share[folds] = longest / np.maximum(lengths(target - here.b), longest)

    def _search(self, folds: Ints) -> None:
        """One trial of the line search, accepted by Armijo's rule."""
        here = self._iterate.select(folds)
        penalty = self._penalty.select(folds)
        share = self._share[folds]
        target = self._target[folds]
        trial = self._objective.evaluate(folds, target + (1 - share)[:, None, None] * (here.b - target))
        predicted = dots(here.gradient, trial.b - here.b) + penalty.change(here.b, trial.b)
        change = self._change(here, trial, penalty)
        accepted: Bools = change <= _SUFFICIENT_DECREASE * np.minimum(predicted, 0)
        # Even an exact Hessian needs one step at each lambda, so the first is not wasted.
        self._curvature.charge(folds[self.iterations[folds] > 0])
        self.iterations[folds] += 1
        self._stalled[folds] = np.where(change < -1e-13 * here.value, 0, self._stalled[folds] + 1)

        # A step that predicts no decrease comes from a broken model, and no shorter one would do better.
        broken = ~(predicted < 0)
        self._curvature.charge(folds[broken], np.inf)
        self._searching[folds] = ~accepted & ~broken
        if not accepted.all():
            with np.errstate(all="ignore"):
                parabola_minimum = np.nan_to_num(predicted / (2 * (predicted - change)))
            self._share[folds] = share * np.clip(parabola_minimum, 0.1, 0.5)
            folds, share = folds[accepted], share[accepted]
            here, trial = here.select(accepted), trial.select(accepted)
        if self._objective.loss.robust and len(folds):
            self._curvature.adapt_radius(folds, trial.b - here.b, shortened=share < 1)
        self._move(folds, here, trial)

    def _move(self, folds: Ints, here: Iterate, there: Iterate) -> None:
        if not len(folds):
            return
        self._curvature.learn(folds, here, there)
        self._iterate.put(folds, there)
        violation = self._objective.violation(folds, there, self._penalty.select(folds))
        self._rate[folds] = violation / self.violation[folds]
        self.violation[folds] = violation
        record = violation < 0.9 * self._least[folds]
        self._least[folds[record]] = violation[record]
        self._stalled[folds[record]] = 0

    @np.errstate(over="ignore", invalid="ignore")
    def _change(self, here: Iterate, there: Iterate, penalty: Penalty) -> Floats:
        """In the objective. Near the optimum the values differ by rounding alone, but the gradients still tell."""
        unresolved = _UNRESOLVED_IN_SINGLE if self._objective.single else _UNRESOLVED
        of_penalty = penalty.change(here.b, there.b)
        measured = there.value - here.value + of_penalty
        from_gradients = dots(here.gradient + there.gradient, there.b - here.b) / 2 + of_penalty
        change = np.where(np.abs(measured) <= unresolved * here.value, from_gradients, measured)
        return np.where(np.isfinite(change + there.mean_square), change, np.inf)
