"""Chooses a candidate and a lambda from held-out scores: for the final model, and for each outer fold."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from app.errors import Invalid
from app.features.frame import Source
from app.progress import Tick, no_tick, part_of, ticking
from app.spec.results import Params
from app.training.cv.driver import FoldDriver
from app.training.cv.experiment import Experiment, Rows, set_up, with_coefficients_counted
from app.training.cv.options import by_option, held_out, preferred, without_fold
from app.training.cv.score import Curve, Trial, try_points
from app.training.cv.search import try_candidate
from app.training.cv.wild_rows import clearly_better, suspect, wild_rows
from app.training.data.splits import check_training_rows
from app.training.plan.grid import complexity
from app.training.plan.plan import Plan

# Scores this close, beside their size, differ only by rounding.
_TIE = 1e-12


class Pick(NamedTuple):
    candidate: int
    point: int


@dataclass(frozen=True)
class Tuning:
    experiment: Experiment
    drivers: list[FoldDriver]
    """One for each candidate."""
    trials: list[Trial] = field(default_factory=list)
    """Likewise, but none if there was nothing to choose."""
    final: Pick = Pick(0, 0)  # noqa: RUF009
    of_fold: dict[int, Pick] = field(default_factory=dict)
    """What each outer fold chose without its own rows' scores: when nested, and among options."""
    won: "Tuning | None" = None
    """Where candidates drop different rows: their comparison, after which the winner went on alone."""

    @property
    def contest(self) -> "Tuning":
        """The tuning in which all the plan's candidates took part."""
        return self.won or self

    @property
    def winner(self) -> FoldDriver:
        return self.drivers[self.final.candidate]

    @property
    def selected(self) -> Params | None:
        return self.params_of(self.final) or self.contest.params_of(self.contest.final)

    def pick_of(self, fold: int) -> Pick:
        return self.of_fold.get(fold, self.final)

    def params_of(self, pick: Pick) -> Params | None:
        if not self.trials:
            return None
        return self.drivers[pick.candidate].candidate.params | self.trials[pick.candidate].lambdas.params[pick.point]


def tune(experiment: Experiment, source: Source, tick: Tick) -> Tuning:
    if not experiment.plan.tuned:
        return Tuning(experiment, [FoldDriver(experiment, experiment.plan.candidates[0], source)])
    plain = _tune(experiment, source, tick)
    # Options are compared fold by fold, which no one row decides.
    groups = by_option(experiment.plan.candidates, range(len(plain.trials)))
    peers = next(group for group in groups if plain.final.candidate in group)
    curves = [plain.trials[index].curve for index in peers]
    spoiled = suspect(experiment, curves, (peers.index(plain.final.candidate), plain.final.point))
    if spoiled is None:
        return plain
    index, point = peers[spoiled[0]], spoiled[1]
    rows = wild_rows(
        FoldDriver(experiment, experiment.plan.candidates[index], source, plain.trials[index].lambdas), point
    )
    if not len(rows):
        return plain
    without = _tune(replace(experiment, unscored=tuple(rows.tolist())), source, no_tick, earlier=plain)
    chosen, other = (without.trials[pick.candidate].curve.folds[:, pick.point] for pick in (without.final, plain.final))
    return without if clearly_better(experiment, chosen, other) else plain


def tune_winner_alone(experiment: Experiment, source: Source, tick: Tick) -> Tuning:
    """For candidates that drop different rows. They are compared first, and the winner then goes on with its own."""
    # This cannot be nested: a fold that chose to drop rows could not score those that the winner keeps.
    unnested = replace(experiment, scheme=replace(experiment.scheme, nested=False))
    contest = tune(unnested, source, part_of(tick, 0, 0.7))
    winner = contest.winner.candidate
    observed = experiment.observed.narrowed_to(winner)
    rows = Rows(observed, experiment.split.among(observed.usable), source)
    check_training_rows(rows.split.train, observed)
    plan = with_coefficients_counted(replace(experiment.plan, candidates=[winner]), rows)
    alone = replace(set_up(plan, rows), tuning_options=experiment.tuning_options)
    return replace(tune(alone, source, part_of(tick, 0.7, 0.3)), won=contest)


def _tune(experiment: Experiment, source: Source, tick: Tick, earlier: Tuning | None = None) -> Tuning:
    """An `earlier` tuning is of the same fits, scored on other rows."""
    plan = experiment.plan
    count = len(plan.candidates)
    if plan.keeps_fits:
        drivers, trials = [], []
        for index, candidate in enumerate(plan.candidates):
            if earlier and len(earlier.trials[index].lambdas) == 1:
                drivers.append(earlier.drivers[index].scored_by(experiment))
                trials.append(try_points(drivers[-1], points=np.arange(1)))
            else:
                drivers.append(FoldDriver(experiment, candidate, source))
                trials.append(try_candidate(drivers[-1], part_of(tick, index / count, 1 / count)))
    else:
        trials = list(ticking(source.spread(partial(_try_by_index, experiment), range(count)), count, tick))
        drivers = [
            FoldDriver(experiment, candidate, source, trial.lambdas)
            for candidate, trial in zip(plan.candidates, trials, strict=True)
        ]
    rule = plan.request.tune.rule
    final = choose(plan, trials, {index: trial.curve for index, trial in enumerate(trials)}, rule)
    of_fold = {
        fold: choose(plan, trials, {index: trial.inner[fold] for index, trial in enumerate(trials)}, rule)
        for fold in trials[0].inner
    }
    if plan.n_options > 1 and not of_fold:
        of_fold = _chosen_by_other_folds(experiment, trials)
    return Tuning(experiment, drivers, trials, final, of_fold)


def _chosen_by_other_folds(experiment: Experiment, trials: Sequence[Trial]) -> dict[int, Pick]:
    """Allows for the choice without a fit more, where nesting would take five times as long."""
    plan = experiment.plan
    scheme = experiment.scheme
    count = len(scheme.outer_fits)
    has_every_fold = all(len(trial.curve.folds) == count for trial in trials)
    if not plan.reports_cv or experiment.has_validation or scheme.type == "loo" or count < 2 or not has_every_fold:
        return {}
    picks = {}
    for fold in range(count):
        curves = {index: without_fold(trial.curve, fold, scheme.n_folds) for index, trial in enumerate(trials)}
        if all(np.isnan(curve.mean).all() for curve in curves.values()):
            return {}
        picks[fold] = choose(plan, trials, curves, plan.request.tune.rule)
    return picks


def _try_by_index(experiment: Experiment, source: Source, index: int) -> Trial:
    return try_candidate(FoldDriver(experiment, experiment.plan.candidates[index], source))


def choose(plan: Plan, trials: Sequence[Trial], curves: dict[int, Curve], rule: str) -> Pick:
    """Among the candidates in `curves`."""
    picks = best_of_options(plan, trials, curves, rule)
    return picks[preferred(plan, [held_out(plan, index, curves[index], point) for index, point in picks])]


def best_of_options(plan: Plan, trials: Sequence[Trial], curves: dict[int, Curve], rule: str) -> list[Pick]:
    """One for each option that has a score. An ordinary plan has one."""
    scored = [index for index, curve in curves.items() if not np.isnan(curve.mean).all()]
    if not scored:
        raise Invalid(
            "unknown_metric",
            f"The metric {plan.metric!r} is undefined on every set of held-out rows, so it cannot choose a model. "
            "Tune by another metric, or use fewer and larger folds.",
            field="tune.metric",
        )
    groups = by_option(plan.candidates, scored)
    return [_best(plan, trials, {index: curves[index] for index in group}, rule) for group in groups]


def _best(plan: Plan, trials: Sequence[Trial], curves: dict[int, Curve], rule: str) -> Pick:
    """Ties go to the larger lambda, then to the earlier candidate."""
    picks = [Pick(index, point) for index, curve in curves.items() for point in range(len(curve.mean))]
    losses = np.concatenate([-curve.mean if plan.higher_is_better else curve.mean for curve in curves.values()])
    least = np.nanmin(losses)

    def within(margin: float) -> list[Pick]:
        # The first test is for a least loss that is infinite.
        close = (losses == least) | (losses <= least + margin + _TIE * abs(least))
        return [picks[index] for index in np.flatnonzero(close)]

    def lambda_of(pick: Pick) -> float:
        return float(trials[pick.candidate].lambdas.values[pick.point])

    best = max(within(0), key=lambda_of)
    if rule == "best":
        return best
    error = np.nan_to_num(curves[best.candidate].std_error[best.point])
    grid = plan.request.tune.grid
    return min(
        within(error), key=lambda pick: (complexity(plan.candidates[pick.candidate].params, grid), -lambda_of(pick))
    )
