"""Fits one fold by a gradient method, with proximal steps for the penalty.

A given learning rate is used as given, from zero, on the scale that the penalty sees. Otherwise the rate comes from
the curvature of the standardised columns, and is halved whenever the objective has stopped falling.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from app.compute.arrays import Floats, Ints
from app.compute.losses import Huber
from app.compute.optimisers import DEFAULT_MOMENTUM, OPTIMISERS, Gradient
from app.compute.penalties import Penalty
from app.compute.problem import Problem
from app.compute.solution import Options, Path, Step
from app.compute.solvers.nonsmooth import piecewise
from app.compute.solvers.smooth.huber_delta import is_estimated
from app.compute.solvers.smooth.null_model import null_model, yardstick
from app.compute.solvers.smooth.objective import Objective
from app.errors import Invalid

_BATCH_SIZES = {"sgd": 1, "minibatch": 32}
_STEPS, _PASSES, _STOCHASTIC_PASSES = 30_000, 5000, 300
"""By default: as many passes as make up these steps, and no more than these passes."""
_BLOWN_UP = 1e6
_POWER_STEPS = 20
_FLAT = 1e-3
"""The least yardstick, beside a row's slope. A model that has only an intercept would have none."""


def solve(
    exact: Callable[[Problem, Floats, Options], Path], problem: Problem, strengths: Floats, options: Options
) -> Path:
    """`exact` supplies what a gradient cannot tell: Huber's delta, and the optimum that a kinked loss is judged by."""
    path = Path.blank(options.method, (1, len(strengths), problem.loss.outputs, problem.size))
    known = None
    if is_estimated(problem.loss) or not problem.loss.smooth:
        known = exact(problem, strengths, Options(final=options.final))
        path.delta = known.delta
    fold, b = _Fold(problem, options), None
    for index, strength in enumerate(strengths):
        if path.delta is not None:
            fold.set_loss(problem.with_loss(Huber(float(path.delta[0, index]))))
        optimum = None if known is None or problem.loss.smooth else known.objective[0, index]
        share = options.for_share(index / len(strengths), 1 / len(strengths))
        last, path.history = fold.descend(problem.unit_penalty().select(0).at(strength), b, optimum, share)
        path.coefficients[0, index] = b = last.b
        path.objective[0, index], path.optimality[0, index] = last.objective, last.optimality
        path.iterations[0, index] = len(path.history)
    path.converged = path.optimality <= options.tolerance_for(exact=False)
    return path


@dataclass(frozen=True)
class _Visit:
    b: Floats
    """Standardised."""
    objective: float
    gradient_norm: float
    optimality: float


class _Fold:
    def __init__(self, problem: Problem, options: Options) -> None:
        self._options, self._rows, self._scaling = options, problem.rows(0), problem.scalings[0]
        self._unscaled = not problem.standardize
        self._raw = self._unscaled and options.learning_rate is not None
        self._batch = min(options.batch_size or _BATCH_SIZES.get(options.method, len(self._rows.y)), len(self._rows.y))
        self._random = np.random.default_rng(options.seed)
        x = self._rows.columns.T
        if self._raw:
            x = (x * self._scaling.scale + self._scaling.centre) * self._scaling.free
        self._x = np.ascontiguousarray(x)
        self.set_loss(problem)

    def set_loss(self, problem: Problem) -> None:
        self._loss = problem.loss
        if problem.loss.smooth:
            null = null_model(Objective(problem))
            self._null, self._yardstick = null.b[0], float(max(yardstick(null)[0], _FLAT * null.square[0] ** 0.5))
        else:
            rows = piecewise.kinked_rows(problem, self._rows)
            self._null = piecewise.null_model(rows, intercept=problem.intercept)[None]
            self._yardstick = piecewise.yardstick_of(rows, self._null[0])

    @np.errstate(all="ignore")
    def descend(
        self, penalty: Penalty, warm: Floats | None, optimum: float | None, options: Options
    ) -> tuple[_Visit, list[Step]]:
        given, tolerance = options.learning_rate, options.tolerance_for(exact=False)
        visit = partial(self._visit, penalty, optimum)
        best = last = visit(self._start() if warm is None else warm)
        first = max(best.objective, visit(self._null).objective)
        scale = self._scaling.scale if self._raw else 1.0
        momentum = DEFAULT_MOMENTUM if options.momentum is None else options.momentum
        proximal = Penalty(penalty.l1 * scale, penalty.l2 * scale**2).proximal_step
        restart = partial(OPTIMISERS[options.method], momentum=momentum, proximal=proximal)
        optimiser, rate = restart(self._from_standardised(best.b)), given or self._safe_rate()
        passes, idle, history = options.max_iterations or self._default_passes(warm is not None), 0, list[Step]()
        while len(history) < passes and (last.optimality > tolerance or not history):
            for gradient in self._one_pass():
                optimiser.step(gradient, rate)
            last = visit(self._to_standardised(optimiser.x))
            best, idle = (last, 0) if last.objective < best.objective else (best, idle + 1)
            blown_up = not last.objective <= _BLOWN_UP * first
            if given and (blown_up or (len(history) + 1 == passes >= 10 and last.objective > 10 * first)):
                raise self._diverged(given, len(history) + 1)
            used, rate = rate, rate * (options.decay or 1)
            if not given and (blown_up or idle >= (2 if self._batch < len(self._x) else 10)):
                optimiser, rate, last, idle = restart(best.b), rate / 2, best, 0
            history.append(Step(last.objective, last.gradient_norm, used))
            options.progress(len(history) / passes)
        return last, history

    def _start(self) -> Floats:
        initial = self._options.initial
        if initial is None:
            return self._null * (self._options.learning_rate is None)
        b = np.broadcast_to(initial, self._null.shape) * self._scaling.free
        return self._scaling.to_standardised(b) if self._unscaled else b

    def _default_passes(self, warm: bool) -> int:
        steps_a_pass = -(-len(self._x) // self._batch)
        passes = min(_STEPS // steps_a_pass, _PASSES if steps_a_pass == 1 else _STOCHASTIC_PASSES)
        return max(passes // 20, 1) if warm else max(passes, 5)

    def _one_pass(self) -> Iterator[Gradient]:
        count = len(self._x)
        if self._batch == count:
            yield partial(self._gradient, slice(None))
            return
        order = self._random.permutation(count)
        for start in range(0, count, self._batch):
            yield partial(self._gradient, order[start : start + self._batch])

    def _gradient(self, batch: slice | Ints, b: Floats) -> Floats:
        """Every batch is scaled alike, so that the rows of a short last one count no more than the others."""
        rows, x = self._rows, self._x[batch]
        slopes = self._loss.gradient(rows.y[batch], b @ x.T + rows.offset[batch])
        return (slopes * (rows.weights[batch] * (len(self._x) / self._batch))) @ x

    def _visit(self, penalty: Penalty, optimum: float | None, b: Floats) -> _Visit:
        rows = self._rows
        terms, slopes = self._loss.evaluate(rows.y, b @ rows.columns + rows.offset)
        objective = float((terms @ rows.weights).sum() + penalty.value(b))
        slope = penalty.slope(b, (slopes * rows.weights) @ rows.columns.T)
        miss = float(np.abs(slope).max()) if optimum is None else max(objective - optimum, 0)
        return _Visit(b, objective, float(np.linalg.norm(slope)), miss / self._yardstick)

    def _safe_rate(self) -> float:
        """One over the largest curvature that a batch is likely to show, at the intercept-only model."""
        rows, z = self._rows, self._null @ self._rows.columns + self._rows.offset
        terms, slopes = self._loss.evaluate(rows.y, z)
        # The distance to a row's minimum, as the loss and its slope suggest it.
        distance = 2 * (terms @ rows.weights).sum() / max(np.sqrt((slopes**2 @ rows.weights).sum()), 1e-300) or 1.0
        bend = float((np.abs(self._loss.curvature(rows.y, z)) @ rows.weights).max())
        if self._loss.classifies or self._loss.robust or not bend:
            bend = max(bend * 2, float((np.abs(slopes) @ rows.weights).max() / distance), 1e-300)
        if self._options.method == "adam":
            return float(0.1 * distance * np.sqrt(self._batch / len(self._x)))
        vector: Floats = self._random.standard_normal((self._x.shape[1],))
        for _ in range(_POWER_STEPS):
            vector = (self._x @ (vector / (np.linalg.norm(vector) or 1)) * rows.weights) @ self._x
        largest = float(np.linalg.norm(vector)) or 1.0
        if self._batch < len(self._x):
            largest += float((np.vecdot(self._x, self._x) * rows.weights).max()) * len(self._x) / self._batch
        return 1 / (bend * largest)

    def _diverged(self, rate: float, iteration: int) -> Invalid:
        advice = f"Try {min(self._safe_rate(), rate / 10):.2g}, or leave `learning_rate` out to have it derived"
        scaling = ", or turn `preprocess.standardize` on" if self._raw else ""
        detail = (
            f"At a learning rate of {rate:g} the objective had blown up by iteration {iteration}. {advice}{scaling}."
        )
        return Invalid("diverged", detail, field="solver.learning_rate")

    def _from_standardised(self, b: Floats) -> Floats:
        return self._scaling.to_original(b) if self._raw else b

    def _to_standardised(self, b: Floats) -> Floats:
        return self._scaling.to_standardised(b) if self._raw else b
