"""Chooses a candidate and a strength from held-out scores: for the final model, and for each outer fold."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from app.compute.metrics.summary import plain, tunable
from app.errors import Invalid, Notice
from app.features.frame import Source
from app.spec.results import CandidateReport, Params
from app.training.cv.score import Curve, Trial, try_and_keep, try_candidate
from app.training.models.fitter import Fitter
from app.training.outcome import Tick
from app.training.plan.experiment import Experiment
from app.training.plan.grid import complexity

# Scores this close, beside their size, differ only by rounding.
_TIE = 1e-12
_STRENGTH_PATHS = ("penalty.lambda", "penalty.l1", "penalty.l2")


class Pick(NamedTuple):
    candidate: int
    point: int


_ONLY = Pick(0, 0)


@dataclass
class Tuning:
    trials: list[Trial] = field(default_factory=list)
    """One for each candidate; none if there was nothing to choose."""
    final: Pick = _ONLY
    of_fold: dict[int, Pick] = field(default_factory=dict)
    """What each outer fold chose for itself, when nested."""
    kept: Fitter | None = None
    """The only candidate's fitter, with its fits made."""


def tune(experiment: Experiment, source: Source, tick: Tick) -> Tuning:
    count, kept, trials = len(experiment.plan.candidates), None, []
    if count == 1:
        trial, kept = try_and_keep(experiment, source, 0, tick)
        trials.append(trial)
    else:
        for trial in source.spread(partial(try_candidate, experiment), range(count)):
            trials.append(trial)
            tick(len(trials) / count)
    rule = experiment.plan.spec.tune.rule
    final = choose(experiment, trials, {index: trial.curve for index, trial in enumerate(trials)}, rule)
    of_fold = {
        fold: choose(experiment, trials, {index: trial.inner[fold] for index, trial in enumerate(trials)}, rule)
        for fold in trials[0].inner
    }
    return Tuning(trials, final, of_fold, kept)


def choose(experiment: Experiment, trials: Sequence[Trial], curves: dict[int, Curve], rule: str) -> Pick:
    """Among the candidates in `curves`. Ties go to the larger lambda, then to the earlier candidate."""
    plan = experiment.plan
    picks = [Pick(index, point) for index, curve in curves.items() for point in range(len(curve.mean))]
    sign = -1 if tunable(experiment.rows.n_classes)[plan.metric] else 1
    losses = sign * np.concatenate([curve.mean for curve in curves.values()])
    if np.isnan(losses).all():
        raise Invalid(
            "unknown_metric",
            f"The metric {plan.metric!r} is undefined on every set of held-out rows, so it cannot choose a model. "
            "Tune by another metric, or use fewer and larger folds.",
            field="tune.metric",
        )

    def strength(pick: Pick) -> float:
        return float(trials[pick.candidate].strengths.lambdas[pick.point])

    def within(margin: float) -> list[int]:
        return np.flatnonzero((losses == least) | (losses <= least + margin + _TIE * abs(least))).tolist()

    least = np.nanmin(losses)
    best = max(within(0), key=lambda index: strength(picks[index]))
    if rule == "best":
        return picks[best]
    error = np.nan_to_num(curves[picks[best].candidate].std_error[picks[best].point])
    return min(
        (picks[index] for index in within(error)),
        key=lambda pick: (complexity(plan.candidates[pick.candidate].params, plan.spec.tune.grid), -strength(pick)),
    )


def params_of(experiment: Experiment, tuning: Tuning, pick: Pick) -> Params | None:
    if not tuning.trials:
        return None
    return (
        experiment.plan.candidates[pick.candidate].params | tuning.trials[pick.candidate].strengths.params[pick.point]
    )


def candidate_reports(experiment: Experiment, tuning: Tuning) -> list[CandidateReport]:
    """One for each point of the grid, at its own best strength; without a grid, one for each strength."""
    trials, rule = tuning.trials, experiment.plan.spec.tune.rule
    if len(trials) == 1:
        picks = [Pick(0, point) for point in trials[0].strengths.listed.tolist()]
    else:
        picks = [
            Pick(index, 0)
            if np.isnan(trial.curve.mean).all()
            else choose(experiment, trials, {index: trial.curve}, rule)
            for index, trial in enumerate(trials)
        ]
    return [
        CandidateReport(
            params=params_of(experiment, tuning, pick) or {},
            mean=plain(trials[pick.candidate].curve.mean[pick.point]),
            std_error=plain(trials[pick.candidate].curve.std_error[pick.point]),
        )
        for pick in picks
    ]


def edge_notices(experiment: Experiment, tuning: Tuning) -> list[Notice]:
    """A strength chosen at the end of its range might be bettered beyond it."""
    selected = params_of(experiment, tuning, tuning.final) or {}
    for path in _STRENGTH_PATHS:
        if not isinstance(value := selected.get(path), int | float):
            continue
        on_path = [params[path] for params in tuning.trials[tuning.final.candidate].strengths.params if path in params]
        tried = on_path or [item for item in experiment.plan.spec.tune.grid[path] if isinstance(item, int | float)]
        if min(tried) < max(tried) and value in (min(tried), max(tried)) and value > 0:
            meaning = (
                "largest tried. The features may carry little signal; else try larger values"
                if value == max(tried)
                else "smallest tried. The data may need little or no penalty; else try smaller values"
            )
            message = f"Tuning chose {path} = {value:.3g}, the {meaning} in `{path}`."
            return [Notice(code="lambda_at_edge", message=message)]
    return []
