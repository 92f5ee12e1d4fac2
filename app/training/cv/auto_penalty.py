"""`penalty: auto`: none where the rows can bear that, and otherwise a tuned ridge.

Too few rows show before any fit. Separation shows only in a fit, so candidates first try without a penalty. If the
final fit is separated, all of them get the ridge. If only a fold is, that fold alone does.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from app.errors import Notice
from app.features.frame import Source
from app.progress import no_tick
from app.spec.training import CvSpec, InferenceSpec, TuneSpec
from app.training.candidate import Candidate, changed
from app.training.cv.driver import FoldDriver
from app.training.cv.experiment import Experiment, Rows, set_up
from app.training.cv.select import tune
from app.training.data.folds import FitId
from app.training.data.splits import Split
from app.training.lambdas import at_ratio
from app.training.models.fitter import Fitter, FoldFit
from app.training.plan.metric import settle_metric
from app.training.plan.plan import Plan
from app.wording import listed

ROWS_A_COEFFICIENT = 10


def rule_on_penalty(plan: Plan, rows: Rows) -> Plan:
    candidates = [_without_penalty(each) if each.spec.penalty.type == "auto" else each for each in plan.candidates]
    plan = replace(plan, candidates=candidates)
    n_coefficients = max((each.n_coefficients for each in candidates if each.trying_without_penalty), default=0)
    weights = rows.observed.response.weights
    counted = rows.split.train if weights is None else weights[rows.split.train]
    n_rows = counted.sum() if plan.request.weight_type == "frequency" else np.count_nonzero(counted)
    if n_rows >= ROWS_A_COEFFICIENT * n_coefficients:
        return plan
    return _with_ridge(
        plan,
        f"{n_rows:,.0f} training rows are fewer than {ROWS_A_COEFFICIENT} for each of {n_coefficients:,} coefficients",
    )


def revise_penalty(plan: Plan, final_fits: Iterable[tuple[Candidate, FoldFit]]) -> Plan | None:
    """The plan to go on with, if a final fit of `plan` shows that it needs the ridge after all."""
    for candidate, fit in final_fits:
        if needs_ridge(candidate, fit):
            if fit.separated:
                return _with_ridge(plan, f"the training rows are separated by {listed(fit.separated)}")
            return _with_ridge(plan, "a class is absent from the training rows")
    return None


def needs_ridge(candidate: Candidate, fit: FoldFit) -> bool:
    return candidate.trying_without_penalty and fit.separated is not None


def fit_fold_with_ridge(
    experiment: Experiment, candidate: Candidate, fold: FitId, source: Source
) -> tuple[Fitter, FoldFit]:
    """Its lambda is tuned within the fold's own training rows, as if those had been the whole table."""
    # The coding of labels stays, so that posting the stored spec again gives the same folds.
    spec = replace(candidate.spec, preprocess=changed(candidate.spec.preprocess, one_hot=candidate.spec.one_hot))
    plan = experiment.plan
    alone = replace(
        plan,
        request=changed(plan.request, cv=CvSpec(type="none"), split=None, inference=InferenceSpec(), tune=TuneSpec()),
        metric=settle_metric(None, [spec], plan.target.n_classes),
        candidates=_ridged([replace(candidate, spec=spec)]),
    )
    [round_] = experiment.scheme.rounds([fold])
    split = Split.all_training(round_.cells.rows_in(round_.parts[0].train))
    tuning = tune(set_up(alone, Rows(experiment.observed, split, source)), source, no_tick)
    lambdas = at_ratio([tuning.winner.lambdas.values[tuning.final.point]], 0)
    [(fitter, [fit])] = FoldDriver(experiment, alone.candidates[0], source, lambdas).fit_folds({fold: [0]})
    return fitter, fit


def _without_penalty(candidate: Candidate) -> Candidate:
    spec = replace(candidate.spec, penalty=changed(candidate.spec.penalty, type="none"))
    return replace(candidate, spec=spec, trying_without_penalty=True)


def _with_ridge(plan: Plan, because: str) -> Plan:
    message = f"A ridge penalty was added and tuned, because {because}. Set `penalty` to 'none' to fit without one."
    notice = Notice(code="penalty_added", message=message)
    return replace(plan, candidates=_ridged(plan.candidates), rulings=[*plan.rulings, notice])


def _ridged(candidates: list[Candidate]) -> list[Candidate]:
    # Least squares gets its whole path for the price of one point.
    whole_path = all(each.spec.loss.least_squares for each in candidates if each.spec.loss)

    def ridged(candidate: Candidate) -> Candidate:
        given = candidate.spec.penalty
        penalty = changed(given, type="ridge", l1_ratio=0.0, search=given.search or (None if whole_path else "coarse"))
        return replace(candidate, spec=replace(candidate.spec, penalty=penalty), trying_without_penalty=False)

    return [ridged(each) if each.trying_without_penalty else each for each in candidates]
