"""Training from end to end: rows → rulings → tuning → the final fit → the folds → the model and its report."""

import time

from app.features.frame import Source
from app.progress import Progress, Tick, no_tick
from app.training.cv.auto_penalty import revise_penalty
from app.training.cv.experiment import Rows, read_and_split, set_up
from app.training.cv.final import FinalFit, fit_final, fit_folds, refit_on_all_rows, with_refit
from app.training.cv.rulings import rule
from app.training.cv.select import tune, tune_winner_alone
from app.training.failures import numerical_failures
from app.training.plan.plan import Plan
from app.training.report import offsets
from app.training.report.model import build
from app.training.report.trained import Trained, finish


class _Stages:
    """Each takes a share of what is left of the fitting, since how many there will be is not known."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._done = 0.05

    def begin(self, name: str, share: float) -> Tick:
        start = self._done
        end = self._done = start + share * (0.9 - start)
        self._progress(start, name)
        return lambda fraction: self._progress(start + (end - start) * min(fraction, 1), name)


def train(plan: Plan, source: Source, progress: Progress) -> Trained:
    started = time.perf_counter()
    stages = _Stages(progress)
    progress(0, "reading")
    rows = read_and_split(plan, source)
    offsets.refuse_beyond(offsets.OVERFLOWS, plan, rows.observed)

    with offsets.blamed_for_failure(plan, rows.observed), numerical_failures():
        plan = rule(plan, rows)
        finals = _choose_and_fit(plan, rows, stages)
        if revised := revise_penalty(plan, [(final.tuning.winner.candidate, final.fit) for final in finals]):
            finals = _choose_and_fit(revised, rows, stages)

        final, *refits = finals
        fitted = fit_folds(final, source, stages.begin("fitting", 1))
        judged = build(fitted, source)
        served = build(with_refit(fitted, refits[0], source), source) if refits else judged
        progress(0.9, "evaluating")
        trained = finish(judged, served, source)

    if not trained.report.fit.converged:
        offsets.refuse_beyond(offsets.SUSPECT, plan, rows.observed)
    trained.report.fit.seconds = time.perf_counter() - started
    return trained


def _choose_and_fit(plan: Plan, rows: Rows, stages: _Stages) -> list[FinalFit]:
    """The best candidate's fit on the training rows and, with `split.refit`, its fit on all rows."""
    source = rows.source
    experiment = set_up(plan, rows)
    if rows.observed.common is not None:
        tuning = tune_winner_alone(experiment, source, stages.begin("tuning", 0.8))
    else:
        tuning = tune(experiment, source, stages.begin("tuning", 0.8) if plan.tuned else no_tick)
    final = fit_final(tuning, stages.begin("fitting", 0.2))
    if plan.request.split and plan.request.split.refit:
        return [final, refit_on_all_rows(final, source, stages.begin("fitting", 0.25))]
    return [final]
