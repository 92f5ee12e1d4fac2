"""`penalty: auto` for one fold whose training rows are separated, when those of the whole model are not."""

from dataclasses import replace

import numpy as np

from app.features.frame import Source
from app.progress import no_tick
from app.spec.training import CvSpec, InferenceSpec, TuneSpec
from app.training.candidate import Candidate, changed
from app.training.cv.driver import FoldDriver
from app.training.cv.experiment import Experiment, set_up
from app.training.cv.select import tune
from app.training.data.folds import FitId
from app.training.data.splits import Split
from app.training.lambdas import at_ratio
from app.training.models.fitter import Fitter, FoldFit
from app.training.plan.metric import settle_metric


def fit_with_ridge(experiment: Experiment, candidate: Candidate, fit: FitId, source: Source) -> tuple[Fitter, FoldFit]:
    """Its lambda is tuned within the fold's own training rows, as if those had been the whole table."""
    spec = candidate.spec
    # The coding of labels stays, so that posting the stored spec again gives the same folds.
    spec = replace(
        spec, preprocess=changed(spec.preprocess, one_hot=spec.one_hot), penalty=changed(spec.penalty, type="auto")
    )
    [round_] = experiment.scheme.rounds([fit])
    rows = round_.cells.rows_in(round_.parts[0].train)
    plan = experiment.plan
    request = changed(plan.request, cv=CvSpec(type="none"), split=None, inference=InferenceSpec(), tune=TuneSpec())
    metric = settle_metric(None, [spec], plan.target.n_classes)
    alone = replace(plan, request=request, metric=metric, candidates=[replace(candidate, spec=spec)])
    nothing = np.zeros_like(rows)
    inner = set_up(alone, experiment.observed, Split(rows, nothing, nothing), source, separated="it is separated")
    tuning = tune(inner, source, no_tick)
    lambdas = at_ratio([tuning.trials[0].lambdas.values[tuning.final.point]], 0)
    [(fitter, [made])] = FoldDriver(experiment, inner.plan.candidates[0], source, lambdas).fit_points({fit: [0]})
    return fitter, made
