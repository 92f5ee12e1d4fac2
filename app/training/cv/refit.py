"""`split.refit`: the chosen model once more, on all rows. Nothing is tuned again."""

from dataclasses import replace

from app.features.frame import Source
from app.progress import Tick, no_tick
from app.spec.training import CvSpec
from app.training.cv.driver import FoldDriver
from app.training.cv.final import FinalFit, Fitted, fit_final, fit_folds
from app.training.cv.select import Pick, Tuning
from app.training.data.folds import make_scheme
from app.training.data.splits import Split


def refit_on_all_rows(final: FinalFit, source: Source, tick: Tick) -> FinalFit:
    experiment = final.tuning.experiment
    observed = experiment.observed
    candidate = final.tuning.winner.candidate
    split = Split.all_training(observed.usable)
    scheme = make_scheme(CvSpec(type="none"), experiment.plan.request.seed, observed, split, source, nested=False)
    whole = replace(experiment, plan=replace(experiment.plan, candidates=[candidate]), split=split, scheme=scheme)
    driver = FoldDriver(whole, candidate, source, final.fitter.lambdas)
    return fit_final(Tuning(whole, [driver], final=Pick(0, final.fit.point)), tick)


def with_refit(fitted: Fitted, refit: FinalFit, source: Source) -> Fitted:
    """What came from held-out scores stays."""
    again = fit_folds(refit, source, no_tick, fitted.calibration)
    return replace(
        fitted, tuning=again.tuning, fitter=again.fitter, final=again.final, train=again.train, sample=again.sample
    )
