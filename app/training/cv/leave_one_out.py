"""Leave-one-out for least squares without refitting, by the hat-matrix identity."""

import numpy as np

from app.compute.arrays import Floats
from app.features.variables import most_labels
from app.training.candidate import Candidate
from app.training.cv.driver import FoldDriver
from app.training.cv.experiment import Experiment
from app.training.cv.passes import Application, apply_to_block
from app.training.data.folds import FitId
from app.training.models.fitter import Fitter
from app.training.models.kinds import kind_of


def identity_holds(experiment: Experiment, candidate: Candidate) -> bool:
    """It is exact for plain least squares, where nothing is learned that one row could change."""
    spec = candidate.spec
    if experiment.scheme.type != "loo" or experiment.scheme.nested or not kind_of(spec).has_hat_matrix(spec):
        return False
    if experiment.observed.common is not None or candidate.layout.compact:
        return False
    profiles = experiment.plan.profiles
    layout = candidate.layout
    imputed = spec.preprocess.imputes and any(profiles[name].n_missing for name in layout.columns)
    most = spec.preprocess.max_levels
    pooled = most is not None and any(most_labels(variable, profiles) > most for variable in layout.labels)
    return not imputed and not pooled and spec.preprocess.clip is None


def left_out_predictions(driver: FoldDriver, fitter: Fitter) -> Floats:
    """(1, rows of the table), from the fitter that made the final fit. A row of very high leverage is refitted."""
    left_out = fitter.left_out()
    z = np.empty((1, driver.experiment.plan.n_rows))
    z[0, left_out.rows] = left_out.predicted
    refitted = {FitId(fold): [0] for fold in np.flatnonzero(~left_out.holds).tolist()}
    for other, fits in driver.fit_folds(refitted):
        applications = [Application(fit.model, other.shared.folds[fit.index].test) for fit in fits]
        for pieces in other.shared.design.blocks.map(apply_to_block, applications):
            for _, rows, outputs in pieces:
                z[:, rows] = outputs[0]
    return z
