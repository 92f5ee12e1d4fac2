"""Huber's delta, as a fixed point: 1.345 robust standard deviations of the residuals of the fit that it gives."""

import numpy as np

from app.compute.arrays import Bools, Floats
from app.compute.quantiles import WeightedValues
from app.compute.solvers.smooth.objective import Objective

_PER_MEDIAN = 1.345 / 0.6745
# When most rows fit exactly, delta heads for 0. It stops at this share of its first value.
_FLOOR = 1e-6
_RESIDUALS_AT_ONCE = 2**21


class DeltaSearch:
    """Seeks each fold's fixed point by the secant method, and keeps the objective's loss at the present value."""

    def __init__(self, objective: Objective, b: Floats) -> None:
        assert objective.problem.loss.estimated_parameter == "delta"
        self._objective = objective
        first = self._from_residuals(b)
        self._floor = _FLOOR * np.where(first > 0, first, 1 + np.abs(b).max(axis=(1, 2)))
        self._slope = np.full(len(b), -1.0)
        self._set(first)
        self.restart()

    def restart(self) -> None:
        """For a new penalty, which has another fixed point."""
        self._last: tuple[Floats, Floats] | None = None
        self._low, self._high = np.full(len(self.delta), -np.inf), np.full(len(self.delta), np.inf)

    def advance(self, b: Floats, tolerance: float) -> Bools:
        """From the fit at the present delta. Returns which folds had settled, and moves the others."""
        proposed = np.maximum(self._from_residuals(b), self._floor)
        here = np.log(self.delta)
        miss = np.log(proposed / self.delta)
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
        self._set(np.where(settled, self.delta, np.exp(target)))
        return settled

    def _set(self, delta: Floats) -> None:
        self.delta = np.maximum(delta, self._floor)
        self._objective.loss = self._objective.problem.loss.with_estimate(self.delta[:, None, None])

    def _from_residuals(self, b: Floats) -> Floats:
        folds = self._objective.folds
        n_groups = 1 + len(folds) * self._objective.problem.n_rows // _RESIDUALS_AT_ONCE
        groups = np.array_split(folds, min(len(folds), n_groups))
        sizes = (self._objective.residual_sizes(group, b[group]) for group in groups)
        return _PER_MEDIAN * np.array([_median(*rows) for part in sizes for rows in part.swapaxes(0, 1)])


def _median(values: Floats, weights: Floats) -> float:
    """As if each value were repeated in proportion to its weight."""
    values, weights = values[weights > 0], weights[weights > 0]
    if weights.min() == weights.max():
        middle = [(len(values) - 1) // 2, len(values) // 2]
        values.partition(middle)
        return float(values[middle].sum() / 2)
    weighted = WeightedValues(values, weights)
    return float(weighted.at(weighted.total / 2 * np.array([1 - 1e-12, 1 + 1e-12])).mean())
