"""`split.refit`: the chosen model once more, on all rows, after the held-out ones have been scored."""

from dataclasses import replace

import numpy as np

from app.features.frame import Source
from app.progress import Tick
from app.spec.training import CvSpec
from app.training.cv.driver import FoldDriver
from app.training.cv.experiment import Experiment
from app.training.cv.final import Fitted, fit_chosen
from app.training.cv.select import Pick, Tuning
from app.training.data.folds import make_scheme
from app.training.data.splits import Split


def refit_on_all_rows(experiment: Experiment, fitted: Fitted, source: Source, tick: Tick) -> tuple[Experiment, Fitted]:
    """Nothing is tuned again, and what came from held-out scores stays."""
    observed = experiment.observed
    candidate = fitted.fitter.shared.candidate
    nothing = np.zeros_like(observed.usable)
    split = Split(observed.usable, nothing, nothing)
    scheme = make_scheme(CvSpec(type="none"), experiment.plan.request.seed, observed, split, source, nested=False)
    whole = replace(experiment, plan=replace(experiment.plan, candidates=[candidate]), split=split, scheme=scheme)
    tuning = Tuning([FoldDriver(whole, candidate, source, fitted.fitter.lambdas)], final=Pick(0, fitted.final.point))
    again = fit_chosen(whole, tuning, source, tick, fitted.calibration)
    return whole, replace(fitted, fitter=again.fitter, final=again.final, train=again.train, sample=again.sample)
