"""Minimises  mean loss + penalty  for a smooth loss and all folds at once, each lambda starting from the last."""

import math
from collections import deque
from dataclasses import replace

import numpy as np

from app.compute.arrays import Bools, Floats
from app.compute.penalties import Penalty
from app.compute.problem import Problem
from app.compute.solution import Options, Path, Step
from app.compute.solvers.smooth.curvature import Curvature
from app.compute.solvers.smooth.descent import Descent
from app.compute.solvers.smooth.null_model import null_gradient, null_model
from app.compute.solvers.smooth.objective import Iterate, Objective
from app.compute.solvers.smooth.parameter_search import ParameterSearch

_MAX_ROUNDS = 100
_NEARLY_A_KINK = 1e4
_STAGE = 4


def follow_path(method: type[Curvature], problem: Problem, lambdas: Floats, options: Options) -> Path:
    # Scores near 1e9 are rounded to 1e-7, which a line search could not tell from progress.
    level = problem.design.y_shift if problem.intercept and problem.loss.link == "identity" else 0.0
    as_intercept = level * np.eye(1, problem.size)
    if options.start is not None:
        options = replace(options, start=options.start - as_intercept)
    state = _PathState(Objective(problem, level), options, method)
    iterate = state.iterate
    path = Path.blank(method.name, problem, lambdas)
    units = [problem.penalty(fold) for fold in range(len(problem.folds))]
    unit = Penalty(np.array([[each.l1] for each in units]), np.array([[each.l2] for each in units]))
    recent = _Extrapolation()
    estimates = []
    for index, lambda_ in enumerate(lambdas):
        penalty = unit.at(lambda_)
        share = options.for_one_of(index, len(lambdas))
        settled = state.fit(penalty, recent.at(lambda_), share)
        recent.add(lambda_, iterate)
        path.coefficients[:, index] = iterate.b + as_intercept
        path.objective[:, index] = iterate.value + penalty.value(iterate.b)
        path.optimality[:, index] = state.optimality
        path.iterations[:, index] = state.iterations
        path.converged[:, index] = settled & (state.optimality <= state.tolerance)
        if state.search:
            estimates.append(state.search.value)
        share.progress(1)
    path.estimate = np.column_stack(estimates) if estimates else None
    path.history = state.history
    return path


class _PathState:
    """What carries over from one lambda to the next."""

    def __init__(self, objective: Objective, options: Options, method: type[Curvature]) -> None:
        self._objective = objective
        self._curvature = method(objective)
        self.tolerance = options.tolerance_for(exact=self._curvature.exact)
        start = None if options.start is None else options.start * objective.free
        self.search = None
        if objective.loss.estimated_parameter:
            self.search = ParameterSearch(objective, objective.first_guess() if start is None else start)
        self.iterate = self._fit_null()
        if start is not None:
            warm = objective.evaluate(objective.folds, start)
            usable = np.flatnonzero(warm.value <= self.iterate.value)
            self.iterate.put(usable, warm.select(usable))
        self.history: list[Step] = []

    def fit(self, penalty: Penalty, guess: tuple[Floats, Floats] | None, options: Options) -> Bools:
        """Returns the folds whose loss has settled: all of them, unless it has a parameter to estimate."""
        self.history = []
        self._done = 0.0
        self.iterations = np.zeros(len(self.iterate.b), int)
        self._centre_classes(penalty)
        self._narrow_by_stages(penalty)
        self._descend_in_either_precision(penalty, guess, options)
        if not self.search:
            return np.ones(len(self.iterate.b), bool)
        self.search.restart()
        for _ in range(_MAX_ROUNDS):
            settled = self.search.advance(self.iterate.b, 100 * self.tolerance)
            if settled.all():
                break
            moved = np.flatnonzero(~settled)
            self.iterate.put(moved, self._objective.evaluate(moved, self.iterate.b[moved]))
            if options.final:
                self._fit_null()
            elif np.abs(np.log(self.search.value / self._null_estimate)).max() > 0.1:
                # A fold needs only the size of the gradient there, for which the old intercepts will do.
                self._measure_against(self._objective.evaluate(self._objective.folds, self._objective.first_guess()))
            self._descend(penalty, None, options)
        return settled

    def _narrow_by_stages(self, penalty: Penalty) -> None:
        """On large residuals log-cosh is nearly a kink, where Newton's steps jam. Fits with wider bends lead there."""
        objective = self._objective
        loss = objective.loss
        residual = float(self.iterate.value.max())
        if not loss.fixed_bend or residual < _NEARLY_A_KINK:
            return
        last: list[Floats] = []
        for width in _STAGE ** np.arange(int(math.log(residual, _STAGE)), -1, -1.0):
            objective.loss = loss.widened(width)
            # Once the same rows stay in the bend, the solution is linear in its width.
            b = self.iterate.b if len(last) < 2 else last[-1] + (last[-1] - last[-2]) / _STAGE
            self.iterate.put(objective.folds, objective.evaluate(objective.folds, b))
            self._curvature.charge(objective.folds, np.inf)
            descent = Descent(self._curvature, self.iterate, penalty, goal=1e-5 * self._null_gradient)
            descent.run(self._curvature.max_iterations)
            self.iterations += descent.iterations
            last.append(self.iterate.b.copy())
        objective.loss = loss

    def _descend_in_either_precision(
        self, penalty: Penalty, guess: tuple[Floats, Floats] | None, options: Options
    ) -> None:
        """Single precision serves a penalised fit that is not final, if its error is small at both ends."""
        objective = self._objective
        goal = self.tolerance * self._null_gradient
        penalised = penalty.l1.any() or penalty.l2.any()
        if penalised and not options.final and objective.single_resolves(self.iterate, goal):
            objective.single = True
            self._descend(penalty, guess, options)
            objective.single = False
            if (self.optimality <= self.tolerance).all() and objective.single_resolves(self.iterate, goal):
                return
            self.iterate.put(objective.folds, objective.evaluate(objective.folds, self.iterate.b))
            guess = None
        self._descend(penalty, guess, options)

    def _descend(self, penalty: Penalty, guess: tuple[Floats, Floats] | None, options: Options) -> None:
        def report(descent: Descent) -> None:
            if options.final:
                b = self.iterate.b[-1]
                of_final = penalty.select(-1)
                norm = np.linalg.norm(of_final.subgradient(b, self.iterate.gradient[-1]))
                self.history.append(Step(float(self.iterate.value[-1] + of_final.value(b)), float(norm)))
            left = max((descent.violation / self._null_gradient).max(), self.tolerance)
            self._done = max(self._done, np.log(left) / np.log(self.tolerance))
            options.progress(float(self._done))

        descent = Descent(self._curvature, self.iterate, penalty, goal=self.tolerance * self._null_gradient)
        if guess:
            descent.try_from(*guess)
        descent.run(options.max_iterations or self._curvature.max_iterations, report)
        if options.final and not self.history:
            report(descent)
        self.optimality = descent.violation / self._null_gradient
        self.iterations += descent.iterations

    def _fit_null(self) -> Iterate:
        null = null_model(self._objective)
        self._measure_against(null)
        return null

    def _measure_against(self, null: Iterate) -> None:
        self._null_gradient = null_gradient(null)
        self._null_estimate = self.search.value if self.search else 1.0

    def _centre_classes(self, penalty: Penalty) -> None:
        """Without an L1 term, the optimum adds up to 0 over the classes, and steps keep whatever sum they find."""
        if self._objective.loss.link == "softmax":
            self.iterate.b -= self.iterate.b.mean(axis=1, keepdims=True) * (penalty.l1 == 0)


class _Extrapolation:
    """Of the last few coefficients and gradients, in log lambda. It gives a start without a pass, and saves a tenth."""

    def __init__(self) -> None:
        self._recent: deque[tuple[float, Floats]] = deque(maxlen=3)

    def add(self, lambda_: Floats, iterate: Iterate) -> None:
        if not self._continues(lambda_):
            self._recent.clear()
        if lambda_.any():
            self._recent.append((np.log(lambda_.sum()), np.array([iterate.b, iterate.gradient])))

    def at(self, lambda_: Floats) -> tuple[Floats, Floats] | None:
        """By Lagrange's formula, unless its weights would magnify errors."""
        if len(self._recent) < 2 or not self._continues(lambda_):
            return None
        places, values = zip(*self._recent, strict=True)
        place = np.log(lambda_.sum())
        weights = [
            math.prod((place - other) / (known - other) for other in places if other != known) for known in places
        ]
        if max(map(abs, weights)) > 6:
            return None
        b, gradient = np.tensordot(weights, values, 1)
        return b, gradient

    def _continues(self, lambda_: Floats) -> bool:
        return bool(self._recent and lambda_.any() and 0 < self._recent[-1][0] - np.log(lambda_.sum()) < 1)
