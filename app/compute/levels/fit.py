"""Newton's method on the coefficients and the levels together. Least squares needs one pass over the rows."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from app.compute.arrays import TINY, Bools, Floats
from app.compute.design.blocks import Blocks, MappedBlocks, MemoryBlocks
from app.compute.design.matrix import DesignBlock
from app.compute.design.moments import SampleSize
from app.compute.design.pieces import weights_of
from app.compute.levels.counting import LevelRows, LevelTerms, within_levels
from app.compute.levels.expansion import Expansion, LevelScores, Weighing, expand, summed_loss
from app.compute.levels.reduced import Move, Reduced
from app.compute.levels.variances import Variances
from app.compute.losses import Loss
from app.compute.penalties import Penalty
from app.compute.problem import Problem
from app.compute.solution import Options, Step
from app.errors import Invalid

FEW_ROWS = 5000
"""Up to so many, a pass costs little but its calls, so a fold's rows are copied into one run."""
_MOST_ITERATIONS = 300
_MOST_HALVINGS = 30
_HUGE_LAMBDA = 1e100
_REACH_FACTOR = 4
_MOST_REACH = 1e9
# Times the tolerance: the relative change at which a variance, and the loss's own parameter, have settled.
_OF_A_VARIANCE = 1000
_OF_A_PARAMETER = 100
_UNRESOLVED = 1e-13
"""A change in the objective below this share of it may be rounding error."""
_FINEST = 1e-8
"""Of a step's norm. It is the root of a difference, whose rounding error is about a tenth of this."""
_LEAST_PARAMETER = 1e-6
"""When most rows fit exactly, Huber's delta heads for 0. It stops at this share of its first value."""


@dataclass(frozen=True)
class LevelFit:
    coefficients: Floats
    """(K, P), standardised."""
    effects: Floats
    """(K, L). A fixed term's finite effects average 0 over the rows. A level without rows has 0."""
    converged: bool
    history: list[Step]
    """A step's norm is the root of its gain as a share of the loss."""


class _State(NamedTuple):
    coefficients: Floats
    """(K P,)."""
    effects: Floats
    """(L K,)."""

    def moved(self, move: Move, share: float) -> "_State":
        return _State(self.coefficients + share * move.coefficients, self.effects + share * move.effects)


class _Iteration(NamedTuple):
    state: _State
    step: Step
    rank: float
    """The coefficients' effective number."""
    settled: bool
    solved: bool
    """Whether the levels' equations were."""


class LevelSolver:
    """Fits one fold at one lambda after another. Its state is that of the last fit."""

    def __init__(
        self, problem: Problem, terms: LevelTerms, sample: SampleSize, options: Options, *, quasi: bool = False
    ) -> None:
        """`problem` holds that fold alone. `quasi` estimates a dispersion that the loss takes for known."""
        fold = problem.folds[0]
        self.problem = problem
        self.terms = terms
        self.sample = sample
        self.loss: Loss = problem.loss
        self.weighing = Weighing(fold.train, sample.unit * sample.precision, fold.class_weights)
        self.estimates_dispersion = quasi or problem.loss.dispersion == "estimated"
        self._from_base = problem.scalings[0].to_base.T
        self._options = options
        self._tolerance = options.tolerance or (1e-8 if options.final else 1e-5)

        every_row = LevelRows.read(problem.design.blocks, fold.train, terms, frequency=sample.frequency)
        self.rows = every_row.without_separated(problem.loss)
        if not len(self.rows.y):
            detail = "Within each level of a fixed() term the target is one class, or 0. Use random() in its place."
            if not options.final:
                detail = (
                    "With one fold held out, the target is one class, or 0, within each level of a fixed() term. "
                    'Use random() in its place, or give "cv": "none" and "penalty": "none".'
                )
            raise Invalid("too_few_rows", detail, field="features")
        self.separated_rows = np.empty(0, int)
        self.blocks = problem.design.blocks
        if self.rows is not every_row:
            self.separated_rows = np.setdiff1d(every_row.numbers, self.rows.numbers)
            self.blocks = self.blocks_of(self.rows)
        self._passed = self.blocks
        if problem.n_rows <= FEW_ROWS:
            self._passed = MemoryBlocks(list(self.blocks.map(_training_rows, fold.train)))
        self.lack_a_class = self.rows.lack_a_class(problem.loss)
        self.weight = self.weighing.unit * float(self.rows.weights.sum())

        coefficients = np.zeros((self.loss.outputs, problem.size))
        coefficients[:, 0] = self._first_intercepts()
        self._state = _State(coefficients.ravel(), np.zeros(len(terms.of_level) * self.loss.outputs))
        self._reach = 1.0
        self.parameter: float | None = None
        """The loss's `estimated_parameter`, if it has one."""
        self._least_parameter = 0.0
        self._estimate_parameter()
        self.expansion = self.expand(self.loss, self._reach)
        self._first_value = self.expansion.value
        # At first a level's prior counts for as much as one row.
        mean_curvature = terms.totals(self.expansion.gram.diagonal())[0] / self.rows.count
        self.variances = Variances(terms, mean_curvature, self._estimable_variances())
        self._reduced: Reduced | None = None

    def fit(self, lambda_: Floats) -> LevelFit:
        """`lambda_` is a pair (l1, l2), as for the other solvers."""
        penalty = self._summed_penalty(lambda_)
        self.variances.restart()
        iterations = [self._iterate(penalty)]
        while not iterations[-1].settled and len(iterations) < (self._options.max_iterations or _MOST_ITERATIONS):
            if not self.loss.least_squares:
                self.expansion = self.expand(self.loss, self._reach)
            self._reduced = None
            iterations.append(self._iterate(penalty))
        last = iterations[-1]
        # Without a penalty, a direction that has lost its curvature on the way leads to infinity.
        runs_away = not lambda_.any() and last.rank < iterations[0].rank - 0.5
        history = [each.step for each in iterations]
        return LevelFit(*self._centred(last.state), last.settled and last.solved and not runs_away, history)

    def summed_loss(self, fit: LevelFit) -> float:
        return summed_loss(self.blocks, self.weighing, self.loss, self.scores(fit.coefficients, fit.effects))

    def lasso_top(self) -> float:
        """The least lambda at which a lasso leaves every penalised coefficient at 0."""
        weights = self._summed_penalty(np.array([1.0, 0.0])).l1
        change = self.fit(np.array([_HUGE_LAMBDA, 0])).coefficients.ravel() - self._state.coefficients
        reduced = self.reduced()
        gradient = np.abs(reduced.gradient + reduced.hessian @ change)
        # Slightly above the exact value, where the fit's own error could let a coefficient in.
        return (1 + 1e-6) * float((gradient[weights > 0] / weights[weights > 0]).max(initial=0))

    def reduced(self) -> Reduced:
        if self._reduced is None:
            self._reduced = self.reduce(self.expansion)
        return self._reduced

    def reduce(self, expansion: Expansion) -> Reduced:
        return Reduced(expansion, self.terms, self.variances.strengths, self._state.effects, self._tolerance / 10)

    def expand(self, loss: Loss, reach: float | None) -> Expansion:
        return expand(
            self._passed,
            self.weighing,
            loss,
            self._scores_at(self._state),
            self._from_base,
            n_first=self.terms.sizes[0],
            reach=reach,
            count=self.rows.count,
        )

    def information(self) -> Expansion:
        """At the last fit, with the curvature that standard errors use."""
        return self.expansion if self.loss.least_squares else self.expand(self.loss, None)

    def scores(self, coefficients: Floats, effects: Floats) -> LevelScores:
        """`effects` are (K, L)."""
        return LevelScores(self.problem.to_base(0, coefficients), np.ascontiguousarray(effects))

    def blocks_of(self, rows: LevelRows) -> Blocks[DesignBlock]:
        return MappedBlocks(self.problem.design.blocks, partial(within_levels, kept=rows.level_weights > 0))

    def _first_intercepts(self) -> Floats:
        problem = self.problem
        if not problem.intercept:
            return np.zeros(1)
        if self.loss.link == "identity":
            return np.array([problem.design.y_shift])
        mean = np.average(self.loss.response(self.rows.y), axis=1, weights=self.rows.weights)
        link_of_mean = self.loss.guess_intercept(mean)
        return link_of_mean - self.blocks.total(_summed_offset, self.weighing) / self.weight

    def _estimable_variances(self) -> Bools:
        """A single level cannot be told from the intercept, nor levels of one row from noise of unknown size."""
        several = self.terms.totals(self.rows.level_weights > 0) > 1
        repeated = self.terms.totals(self.rows.cases_by_level() > 1) > 0
        return several & repeated if self.estimates_dispersion else several

    def _summed_penalty(self, lambda_: Floats) -> Penalty:
        """The other solvers penalise the mean loss."""
        penalty = self.problem.penalty(0).at(lambda_ * self.weight)
        return Penalty(np.tile(penalty.l1, self.loss.outputs), np.tile(penalty.l2, self.loss.outputs))

    def _scores_at(self, state: _State) -> LevelScores:
        outputs = self.loss.outputs
        return self.scores(state.coefficients.reshape(outputs, -1), state.effects.reshape(-1, outputs).T)

    def _iterate(self, penalty: Penalty) -> _Iteration:
        """One step in everything. The expansion of least squares is exact, so it stays where it was made."""
        reduced = self.reduced()
        move = reduced.move(self._state.coefficients, penalty)
        target = self._state.moved(move, 1)
        rank = float(np.vdot(move.inverse, reduced.hessian))
        objective = self._objective(self.expansion.value, self._state, penalty)
        gain = move.gain - float(penalty.change(self._state.coefficients[None], target.coefficients[None]))
        if self.loss.least_squares:
            reached, optimality, settled = target, 0.0, True
            pearson = self.expansion.pearson - 2 * move.gain
        else:
            # Where classes are separated the loss itself heads for 0, and such a fit must not pass for converged.
            scale = objective if self.loss.classifies else self._first_value
            optimality = float(np.sqrt(abs(gain) / max(scale, TINY)))
            reached = self._state = self._search_line(move, penalty, objective)
            self._reduced = None
            settled = self._estimate_parameter() and optimality <= max(self._tolerance, _FINEST)
            pearson = self.expansion.pearson + float(reduced.shrinkage @ target.effects**2)
        settled &= self.variances.advance(
            reduced,
            move,
            target.effects,
            pearson=pearson if self.estimates_dispersion or not self.loss.has_likelihood else None,
            df=self.rows.count - rank - self.rows.fixed_parameters(),
            tolerance=_OF_A_VARIANCE * self._tolerance,
        )
        step = Step(max(objective - gain, 0) / self.weight, optimality)
        return _Iteration(reached, step, rank, settled, reduced.equations.converged)

    def _objective(self, loss: float, state: _State, penalty: Penalty) -> float:
        of_levels = self.variances.strengths @ self.terms.totals(state.effects**2) / 2
        return loss + float(of_levels + penalty.value(state.coefficients[None]))

    def _search_line(self, move: Move, penalty: Penalty, objective: float) -> _State:
        """Halves the move until it does no harm. A whole one lets the next reach further."""
        self._reach = min(self._reach * _REACH_FACTOR, _MOST_REACH)
        for halvings in range(_MOST_HALVINGS):
            state = self._state.moved(move, 0.5**halvings)
            loss = summed_loss(self._passed, self.weighing, self.loss, self._scores_at(state))
            if self._objective(loss, state, penalty) <= objective + _UNRESOLVED * self._first_value:
                return state
            self._reach = max(self._reach / _REACH_FACTOR**2, 1)
        return self._state

    def _estimate_parameter(self) -> bool:
        """Gives the loss the delta or theta that suits the present fit, and says whether it had that already."""
        if not self.problem.loss.estimated_parameter:
            return True
        informative = self.rows.without_singletons()
        blocks = self.blocks_of(informative) if len(informative.y) else self.blocks
        scores = self._scores_at(self._state)
        y, z, weights = np.hstack([part for parts in blocks.map(_scored, self.weighing, scores) for part in parts])
        estimate = self.problem.loss.estimate(y, z, weights)
        if self.parameter is None:
            self._least_parameter = _LEAST_PARAMETER * (estimate or 1)
        earlier, self.parameter = self.parameter, max(estimate, self._least_parameter)
        self.loss = self.problem.loss.with_estimate(self.parameter)
        return earlier is not None and abs(np.log(self.parameter / earlier)) <= _OF_A_PARAMETER * self._tolerance

    def _centred(self, state: _State) -> tuple[Floats, Floats]:
        """A fixed term's average goes to the intercept. A random term's effects are about their prior mean already."""
        terms = self.terms
        by_output = state.effects.reshape(-1, self.loss.outputs).T
        weights = self.rows.level_weights
        # New levels get the average, so it leaves out the effects that head for infinity, unless all do.
        finite = weights * ~self.lack_a_class
        averaged = np.where(terms.totals(finite)[terms.of_level] > 0, finite, weights)
        averages = np.add.reduceat(by_output * averaged, terms.starts, axis=1) / terms.totals(averaged)
        averages *= ~terms.random
        coefficients = state.coefficients.reshape(self.loss.outputs, -1).copy()
        coefficients[:, 0] += averages.sum(axis=1)
        return coefficients, (by_output - averages[:, terms.of_level]) * (weights > 0)


def _training_rows(block: DesignBlock, train: Bools) -> DesignBlock:
    """As one run, in the first of the cells that are trained on."""
    kept = block.take(np.flatnonzero(np.repeat(train, np.diff(block.bounds)) & (weights_of(block) > 0)))
    return replace(kept, bounds=np.where(np.arange(len(block.bounds)) > train.argmax(), len(kept.y), 0))


def _summed_offset(block: DesignBlock, weighing: Weighing) -> Floats | float:
    return sum(run.offset @ weights for run, weights in weighing.runs(block) if run.offset is not None)


def _scored(block: DesignBlock, weighing: Weighing, scores: LevelScores) -> list[Floats]:
    return [np.array([run.y, scores(run)[0], weights]) for run, weights in weighing.runs(block)]
