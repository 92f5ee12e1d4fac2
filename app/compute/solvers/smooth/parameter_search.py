"""A loss's own parameter, Huber's delta or the negative binomial's theta: the value that suits the fit it gives."""

import numpy as np

from app.compute.arrays import Bools, Floats
from app.compute.solvers.smooth.objective import Objective

# When most rows fit exactly, delta heads for 0. It stops at this share of its first value.
_FLOOR = 1e-6
_SCORES_AT_ONCE = 2**21


class ParameterSearch:
    """Seeks each fold's fixed point by the secant method, and keeps the objective's loss at the present value."""

    def __init__(self, objective: Objective, b: Floats) -> None:
        self._objective = objective
        first = self._estimates(b)
        self._floor = _FLOOR * np.where(first > 0, first, 1 + np.abs(b).max(axis=(1, 2)))
        self._slope = np.full(len(b), -1.0)
        self._set(first)
        self.restart()

    def restart(self) -> None:
        """For a new penalty, which has another fixed point."""
        self._last: tuple[Floats, Floats] | None = None
        self._low, self._high = np.full(len(self.value), -np.inf), np.full(len(self.value), np.inf)

    def advance(self, b: Floats, tolerance: float) -> Bools:
        """From the fit at the present value. Returns which folds had settled, and moves the others."""
        proposed = np.maximum(self._estimates(b), self._floor)
        here = np.log(self.value)
        miss = np.log(proposed / self.value)
        self._low = np.where(miss > 0, here, self._low)
        self._high = np.where(miss < 0, here, self._high)
        # A weighted median can jump, and then the fixed point is where it does.
        settled = np.minimum(np.abs(miss), self._high - self._low) <= tolerance
        if self._last is not None:
            moved = here - self._last[0]
            np.divide(miss - self._last[1], moved, out=self._slope, where=moved != 0)
        self._last = here, miss
        # Far from the fixed point the secant may point anywhere, while the plain step is always safe.
        stride = np.where(np.abs(miss) < 0.1, -1 / np.clip(self._slope, -10, -0.1), 1)
        target = here + stride * miss
        overshoots = (target <= self._low) | (target >= self._high)
        target[overshoots] = (self._low[overshoots] + self._high[overshoots]) / 2
        self._set(np.where(settled, self.value, np.exp(target)))
        return settled

    def _set(self, value: Floats) -> None:
        self.value = np.maximum(value, self._floor)
        self._objective.loss = self._objective.problem.loss.with_estimate(self.value[:, None, None])

    def _estimates(self, b: Floats) -> Floats:
        problem = self._objective.problem
        folds = self._objective.folds
        groups = np.array_split(folds, min(len(folds), 1 + len(folds) * problem.n_rows // _SCORES_AT_ONCE))
        parts = (self._objective.scored_rows(group, b[group]).swapaxes(0, 1) for group in groups)
        return np.array([problem.loss.estimate(*rows.compress(rows[2] > 0, axis=1)) for part in parts for rows in part])
