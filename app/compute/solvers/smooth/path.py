"""Follows a path of penalties for a smooth loss, with all folds in step."""

import math
from collections import deque

import numpy as np

from app.compute.arrays import Bools, Floats
from app.compute.penalties import Penalty
from app.compute.problem import Problem
from app.compute.solution import Options, Path, Step
from app.compute.solvers.smooth.descent import Descent
from app.compute.solvers.smooth.huber_delta import DeltaSearch, is_estimated
from app.compute.solvers.smooth.lbfgs import LimitedMemory
from app.compute.solvers.smooth.newton import Newton
from app.compute.solvers.smooth.null_model import null_model, yardstick
from app.compute.solvers.smooth.objective import Objective, Point

_MAX_DELTA_ROUNDS = 100


def solve(method: type[Newton | LimitedMemory], problem: Problem, strengths: Floats, options: Options) -> Path:
    walk = _Walk(problem, options, method)
    count, outputs, size = walk.point.b.shape
    path = Path.blank(method.name, (count, len(strengths), outputs, size))
    path.delta = np.zeros(path.objective.shape) if walk.search else None
    unit, trail = problem.unit_penalty(), _Trail()
    for index, strength in enumerate(strengths):
        penalty = unit.at(strength)
        share = options.for_share(index / len(strengths), 1 / len(strengths))
        settled = walk.fit(penalty, trail.foresee(strength), share)
        trail.add(strength, walk.point.b, walk.point.gradient)
        path.coefficients[:, index] = walk.point.b
        path.objective[:, index] = walk.point.value + penalty.value(walk.point.b)
        path.optimality[:, index], path.iterations[:, index] = walk.optimality, walk.iterations
        path.converged[:, index] = settled & (walk.optimality <= walk.tolerance)
        if walk.search and path.delta is not None:
            path.delta[:, index] = walk.search.delta
        share.progress(1)
    path.history = walk.history
    return path


class _Walk:
    """What carries over from one penalty to the next."""

    def __init__(self, problem: Problem, options: Options, method: type[Newton | LimitedMemory]) -> None:
        self._objective = objective = Objective(problem)
        self._curvature = method(objective)
        self.tolerance = options.tolerance_for(exact=method.exact)
        start = None if options.start is None else options.start * objective.free
        self.search = None
        if is_estimated(problem.loss):
            self.search = DeltaSearch(objective, objective.first_guess() if start is None else start)
        self.point = self._set_yardstick()
        if start is not None:
            warm = objective.evaluate(objective.folds, start)
            usable = np.flatnonzero(warm.value <= self.point.value)
            self.point.put(usable, warm.select(usable))
        self.history: list[Step] = []

    def fit(self, penalty: Penalty, foreseen: tuple[Floats, Floats] | None, options: Options) -> Bools:
        """Returns the folds whose loss has settled: all of them, unless Huber's delta is estimated."""
        self.history, self._done, self.iterations = [], 0.0, np.zeros(len(self.point.b), int)
        self._centre_classes(penalty)
        self._descend(penalty, foreseen, options)
        if not self.search:
            return np.ones(len(self.point.b), bool)
        self.search.restart()
        for _ in range(_MAX_DELTA_ROUNDS):
            settled = self.search.advance(self.point.b, 100 * self.tolerance)
            if settled.all():
                break
            moved = np.flatnonzero(~settled)
            self.point.put(moved, self._objective.evaluate(moved, self.point.b[moved]))
            if options.final or np.abs(np.log(self.search.delta / self._yardstick_delta)).max() > 0.1:
                self._set_yardstick()
            self._descend(penalty, None, options)
        return settled

    def _descend(self, penalty: Penalty, foreseen: tuple[Floats, Floats] | None, options: Options) -> None:
        def report(descent: Descent) -> None:
            if options.final:
                last, own = self.point.select(np.array([-1])), penalty.select(-1)
                slope = np.linalg.norm(own.slope(last.b, last.gradient))
                self.history.append(Step(float(last.value[0] + own.value(last.b[0])), float(slope)))
            left = max((descent.violation / self._yardstick).max(), self.tolerance)
            self._done = max(self._done, np.log(left) / np.log(self.tolerance))
            options.progress(float(self._done))

        descent = Descent(self._curvature, self.point, penalty, self.tolerance * self._yardstick)
        if foreseen:
            descent.leap(*foreseen)
        descent.run(options.max_iterations or self._curvature.max_iterations, report)
        if options.final and not self.history:
            report(descent)
        self.optimality = descent.violation / self._yardstick
        self.iterations += descent.iterations

    def _set_yardstick(self) -> Point:
        null = null_model(self._objective)
        self._yardstick = yardstick(null)
        self._yardstick_delta = self.search.delta if self.search else 1.0
        return null

    def _centre_classes(self, penalty: Penalty) -> None:
        """Without an L1 term, the optimum adds up to 0 over the classes, and steps keep whatever sum they find."""
        if self._objective.loss.link == "softmax":
            self.point.b -= self.point.b.mean(axis=1, keepdims=True) * (penalty.l1 == 0)


class _Trail:
    """The last few solutions. Extending both coefficients and gradient gives a point to step from without a pass."""

    def __init__(self) -> None:
        self._points: deque[tuple[float, Floats]] = deque(maxlen=3)

    def add(self, strength: Floats, b: Floats, gradient: Floats) -> None:
        if not self._continues(strength):
            self._points.clear()
        if strength.any():
            self._points.append((np.log(strength.sum()), np.array([b, gradient])))

    def foresee(self, strength: Floats) -> tuple[Floats, Floats] | None:
        if len(self._points) < 2 or not self._continues(strength):
            return None
        place, places = np.log(strength.sum()), [known for known, _ in self._points]
        weights = [math.prod((place - other) / (own - other) for other in places if other != own) for own in places]
        if max(map(abs, weights)) > 6:
            return None
        b, gradient = np.tensordot(weights, np.array([values for _, values in self._points]), 1)
        return b, gradient

    def _continues(self, strength: Floats) -> bool:
        return bool(self._points and strength.any() and 0 < self._points[-1][0] - np.log(strength.sum()) < 1)
