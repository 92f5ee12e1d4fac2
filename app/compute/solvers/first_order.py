"""Minimises  mean loss + penalty  for one fold by a gradient method, with proximal steps for the penalty.

A given learning rate is used as given, from zero, on the scale that the penalty sees. Otherwise the rate comes from
the curvature of the standardised columns, and is halved whenever the objective has stopped falling.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from app.compute.arrays import TINY, Floats, Ints
from app.compute.optimisers import DEFAULT_MOMENTUM, OPTIMISERS, Gradient, Plain
from app.compute.penalties import Penalty
from app.compute.problem import Problem
from app.compute.solution import Options, Path, Solver, Step
from app.compute.solvers.nonsmooth import piecewise
from app.compute.solvers.smooth.null_model import null_gradient, null_model
from app.compute.solvers.smooth.objective import Objective
from app.errors import Invalid

_BATCH_SIZES = {"sgd": 1, "minibatch": 32}
_STEPS, _PASSES, _STOCHASTIC_PASSES = 30_000, 5000, 300
"""By default: as many passes as make up these steps, and no more than these passes."""
_BLOWN_UP = 1e6
_POWER_STEPS = 20
_FLAT = 1e-3
"""The least null gradient, beside a row's derivative. A model that has only an intercept would have none."""


def solve(exact: Solver, problem: Problem, lambdas: Floats, options: Options) -> Path:
    """`exact` supplies what a gradient cannot tell: a loss's parameter, and the optimum of a kinked loss."""
    loss = problem.loss
    path = Path.blank(options.method, problem, lambdas)
    if loss.estimated_parameter or not loss.smooth:
        known = exact(problem, lambdas, Options(final=options.final))
        path.estimate = known.estimate
    fit = _GradientFit(problem, options)
    b = None
    for index, lambda_ in enumerate(lambdas):
        if path.estimate is not None:
            fit.set_loss(problem.with_loss(loss.with_estimate(path.estimate[0, index])))
        optimum = None if loss.smooth else known.objective[0, index]
        penalty = problem.penalty(0).at(lambda_)
        last, path.history = fit.descend(penalty, b, optimum, options.for_one_of(index, len(lambdas)))
        path.coefficients[0, index] = b = last.b
        path.objective[0, index] = last.objective
        path.optimality[0, index] = last.optimality
        path.iterations[0, index] = len(path.history)
    path.converged = path.optimality <= options.tolerance_for(exact=False)
    return path


@dataclass(frozen=True)
class _Iterate:
    b: Floats
    """Standardised."""
    objective: float
    gradient_norm: float
    optimality: float


class _GradientFit:
    def __init__(self, problem: Problem, options: Options) -> None:
        self._options = options
        self._rows = problem.rows(0)
        self._scaling = problem.scalings[0]
        self._standardize = problem.standardize
        self._raw = not problem.standardize and options.learning_rate is not None
        """Whether steps are taken on the original scale."""
        self._n = len(self._rows.y)
        self._batch = min(options.batch_size or _BATCH_SIZES.get(options.method, self._n), self._n)
        self._random = np.random.default_rng(options.seed)
        x = self._rows.columns.T
        if self._raw:
            x = (x * self._scaling.scale + self._scaling.centre) * self._scaling.free
        self._x = np.ascontiguousarray(x)
        self.set_loss(problem)

    def set_loss(self, problem: Problem) -> None:
        """Also finds the null model, and the reference that optimality is relative to."""
        self._loss = problem.loss
        if problem.loss.smooth:
            null = null_model(Objective(problem))
            self._null = null.b[0]
            self._reference = float(max(null_gradient(null)[0], _FLAT * null.mean_square[0] ** 0.5))
        else:
            rows = piecewise.kinked_rows(problem, self._rows)
            b, self._reference = piecewise.null_fit(rows, intercept=problem.intercept)
            self._null = b[None]

    @np.errstate(all="ignore")
    def descend(
        self, penalty: Penalty, warm: Floats | None, optimum: float | None, options: Options
    ) -> tuple[_Iterate, list[Step]]:
        evaluate = partial(self._evaluate, penalty, optimum)
        best = evaluate(self._start() if warm is None else warm)
        first = max(best.objective, evaluate(self._null).objective)
        optimiser = self._optimiser(penalty, best.b)
        given = options.learning_rate
        rate = given or self._safe_rate()
        passes = options.max_iterations or self._default_passes(warm is not None)
        patience = 2 if self._batch < self._n else 10
        stalled = 0
        history = []
        for done in range(1, passes + 1):
            for gradient in self._one_pass():
                optimiser.step(gradient, rate)
            last = evaluate(self._scaling.to_standardised(optimiser.x) if self._raw else optimiser.x)
            stalled += 1
            if last.objective < best.objective:
                best = last
                stalled = 0
            blown_up = not last.objective <= _BLOWN_UP * first  # Or NaN.
            ended_worse = done == passes and passes >= 10 and last.objective > 10 * first
            if given and (blown_up or ended_worse):
                raise self._diverged(given, done)
            used = rate
            rate *= options.decay or 1
            if not given and (blown_up or stalled >= patience):
                optimiser = self._optimiser(penalty, best.b)
                rate /= 2
                last = best
                stalled = 0
            history.append(Step(last.objective, last.gradient_norm, used))
            options.progress(done / passes)
            if not last.optimality > options.tolerance_for(exact=False):
                break
        return last, history

    def _start(self) -> Floats:
        initial = self._options.initial
        if initial is None:
            return self._null if self._options.learning_rate is None else 0 * self._null
        b = np.broadcast_to(initial, self._null.shape) * self._scaling.free
        return b if self._standardize else self._scaling.to_standardised(b)

    def _optimiser(self, penalty: Penalty, b: Floats) -> Plain:
        if self._raw:
            b = self._scaling.to_original(b)
            penalty = Penalty(penalty.l1 * self._scaling.scale, penalty.l2 * self._scaling.scale**2)
        momentum = DEFAULT_MOMENTUM if self._options.momentum is None else self._options.momentum
        return OPTIMISERS[self._options.method](b, momentum, penalty.proximal_step)

    def _default_passes(self, warm: bool) -> int:
        batches = math.ceil(self._n / self._batch)
        passes = min(_STEPS // batches, _PASSES if batches == 1 else _STOCHASTIC_PASSES)
        return max(passes // 20, 1) if warm else max(passes, 5)

    def _one_pass(self) -> Iterator[Gradient]:
        if self._batch == self._n:
            yield partial(self._gradient, slice(None))
            return
        order = self._random.permutation(self._n)
        for start in range(0, self._n, self._batch):
            yield partial(self._gradient, order[start : start + self._batch])

    def _gradient(self, batch: slice | Ints, b: Floats) -> Floats:
        """Every batch is scaled alike, so that the rows of a short last one count no more than the others."""
        rows = self._rows
        x = self._x[batch]
        slopes = self._loss.gradient(rows.y[batch], b @ x.T + rows.offset[..., batch])
        return (slopes * (rows.weights[batch] * (self._n / self._batch))) @ x

    def _evaluate(self, penalty: Penalty, optimum: float | None, b: Floats) -> _Iterate:
        rows = self._rows
        terms, slopes = self._loss.evaluate(rows.y, b @ rows.columns + rows.offset)
        objective = float((terms @ rows.weights).sum() + penalty.value(b))
        subgradient = penalty.subgradient(b, (slopes * rows.weights) @ rows.columns.T)
        miss = float(np.abs(subgradient).max()) if optimum is None else max(objective - optimum, 0)
        return _Iterate(b, objective, float(np.linalg.norm(subgradient)), miss / self._reference)

    def _safe_rate(self) -> float:
        """One over the largest curvature that a batch is likely to show, at the intercept-only model."""
        y = self._rows.y
        weights = self._rows.weights
        z = self._null @ self._rows.columns + self._rows.offset
        terms, slopes = self._loss.evaluate(y, z)
        # The distance to a row's minimum, as the loss and its slope suggest it.
        distance = 2 * (terms @ weights).sum() / max(np.sqrt((slopes**2 @ weights).sum()), TINY) or 1.0
        if self._options.method == "adam":
            return float(0.1 * distance * np.sqrt(self._batch / self._n))
        curvature = float((np.abs(self._loss.curvature(y, z)) @ weights).max())
        if self._loss.classifies or self._loss.robust or not curvature:
            curvature = max(curvature * 2, float((np.abs(slopes) @ weights).max() / distance), TINY)
        return 1 / (curvature * self._largest_eigenvalue())

    def _largest_eigenvalue(self) -> float:
        """Of X'WX, by the power method. In a batch, the longest row may add to it."""
        x = self._x
        weights = self._rows.weights
        vector: Floats = self._random.standard_normal((x.shape[1],))
        for _ in range(_POWER_STEPS):
            vector = (x @ (vector / (np.linalg.norm(vector) or 1)) * weights) @ x
        largest = float(np.linalg.norm(vector)) or 1.0
        if self._batch < self._n:
            largest += float((np.vecdot(x, x) * weights).max()) * self._n / self._batch
        return largest

    def _diverged(self, rate: float, iteration: int) -> Invalid:
        advice = f"Try {min(self._safe_rate(), rate / 10):.2g}, or leave `learning_rate` out to have it derived"
        if self._raw:
            advice += ", or turn `preprocess.standardize` on"
        detail = f"At a learning rate of {rate:g} the objective had blown up by iteration {iteration}. {advice}."
        return Invalid("diverged", detail, field="solver.learning_rate")
