"""The one driver of cross-validation: it hands the wanted fits to the fitter that suits the candidate."""

from collections.abc import Collection, Iterator

import numpy as np

from app.compute.arrays import Floats
from app.compute.inference.held_out import leave_one_out
from app.features.frame import Source
from app.training.candidate import Candidate
from app.training.data.designs import read_batches
from app.training.data.folds import FitId, Round
from app.training.data.observations import Observations
from app.training.models.fitter import FinalFit, Fitter
from app.training.models.fold_by_fold import EstimatorFitter
from app.training.models.fold_model import Application, apply_to_block
from app.training.models.linear.fitter import FinalLinear, LinearFitter
from app.training.outcome import Tick, no_tick
from app.training.plan.experiment import Experiment


def fitters(experiment: Experiment, candidate: Candidate, roles: Collection[FitId], source: Source) -> Iterator[Fitter]:
    """Each reads its rows when its turn comes. The one with the final fit is first."""
    for fits in experiment.scheme.rounds(roles):
        yield from fitters_of_round(candidate, fits, experiment.rows, source)


def fitters_of_round(candidate: Candidate, fits: Round, rows: Observations, source: Source) -> Iterator[Fitter]:
    kind = LinearFitter if candidate.linear else EstimatorFitter
    return (kind(batch, rows) for batch in read_batches(candidate, fits, rows, source))


def part_of(tick: Tick, done: float, share: float) -> Tick:
    """For a piece of the work that starts at `done` and takes `share` of it."""
    return lambda fraction: tick(done + share * fraction)


def leaves_out_by_identity(experiment: Experiment, candidate: Candidate) -> bool:
    """Whether the hat-matrix identity is exact: plain least squares, and nothing learned that one row could change."""
    spec, layout, profiles = candidate.spec, candidate.layout, experiment.plan.profiles
    imputed = spec.preprocess.missing in ("mean", "median")
    return (
        experiment.scheme.type == "loo"
        and not experiment.scheme.nested
        and (spec.model.loss, spec.solver.type, spec.preprocess.clip) == ("squared", "auto", None)
        and not candidate.penalised
        and not (imputed and any(profiles[name].n_missing for name in layout.columns))
        and all(
            ({"month": 12, "weekday": 7}.get(variable.part or "") or profiles[variable.column].n_unique)
            <= spec.preprocess.max_levels
            for variable in layout.labels
        )
    )


def left_out_predictions(experiment: Experiment, fitter: Fitter, final: FinalFit, source: Source) -> Floats:
    """(1, rows of the table). The few rows for which the identity does not hold are refitted."""
    assert isinstance(final, FinalLinear)
    left = leave_one_out(final.problem, 0, final.path)
    z = np.empty((1, experiment.plan.n_rows))
    z[0, left.rows] = left.predicted
    roles = [FitId(fold) for fold in np.flatnonzero(~left.holds).tolist()]
    for other in fitters(experiment, fitter.batch.candidate, roles, source):
        folds = other.batch.folds
        fits = other.fit_folds(other.strengths(), [(index, 0) for index in range(len(folds))], no_tick)
        applications = [Application(fit.predictor, fold.test) for fit, fold in zip(fits, folds, strict=True)]
        for pieces in other.batch.design.blocks.map(apply_to_block, applications):
            for _, rows, outputs in pieces:
                z[:, rows] = outputs[0]
    return z
