"""A loss's own parameter, Huber's delta or the negative binomial's theta: the value that suits the fit it gives."""

import numpy as np

from app.compute.arrays import Bools, Floats
from app.compute.solvers.smooth.objective import Objective

# When most rows fit exactly, delta heads for 0. It stops at this share of its first value.
_FLOOR = 1e-6
_NO_NEARER = 0.9
"""A step that leaves more than this share of the miss has brought the fixed point no nearer."""
_LONGEST_STEP = 3.0
"""In the logarithm, unless the plain step is longer."""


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
        self._last_width = self._width_before = np.full(len(self.value), np.inf)
        self._stride = np.ones(len(self.value))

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
        bracketed = np.isfinite(self._high - self._low)
        target = np.where(bracketed, self._within(here, miss), self._onwards(here, miss))
        self._last = here, miss
        self._set(np.where(settled, self.value, np.exp(target)))
        return settled

    def _onwards(self, here: Floats, miss: Floats) -> Floats:
        """Far from the fixed point the secant may point anywhere, while the plain step is always safe.

        Steps that bring it no nearer grow, since it may be many powers of ten away.
        """
        no_nearer = self._last is not None and np.abs(miss) > _NO_NEARER * np.abs(self._last[1])
        self._stride = np.where(no_nearer, 2 * self._stride, 1)
        by_secant = np.where(np.abs(miss) < 0.1, -1 / np.clip(self._slope, -10, -0.1), 1)
        stride = np.where(no_nearer, np.maximum(by_secant, self._stride), by_secant)
        longest = np.maximum(np.abs(miss), _LONGEST_STEP)
        return here + np.clip(stride * miss, -longest, longest)

    @np.errstate(divide="ignore", invalid="ignore")
    def _within(self, here: Floats, miss: Floats) -> Floats:
        """The secant's root, or the middle of the bracket if that lies outside, or two steps have not halved it."""
        width = self._high - self._low
        target = here - miss / self._slope
        sound = (self._low < target) & (target < self._high) & (width <= self._width_before / 2)
        self._width_before, self._last_width = self._last_width, width
        return np.where(sound, target, (self._low + self._high) / 2)

    def _set(self, value: Floats) -> None:
        self.value = np.maximum(value, self._floor)
        self._objective.loss = self._objective.problem.loss.with_estimate(self.value[:, None, None])

    def _estimates(self, b: Floats) -> Floats:
        return self._objective.of_rows(b, self._objective.problem.loss.estimate)
