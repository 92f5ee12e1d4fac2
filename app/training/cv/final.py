"""Fits what tuning chose, for the final model and for each fold, and collects every row's outputs in one pass."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from app.compute.arrays import Bools, Floats, Ints
from app.compute.design.matrix import DesignBlock
from app.compute.links import Link
from app.compute.metrics.scores import Scores, pool
from app.features.frame import Source
from app.progress import Tick, no_tick, part_of
from app.spec.training import CvSpec
from app.training.cv.auto_penalty import fit_fold_with_ridge, needs_ridge
from app.training.cv.driver import FoldDriver
from app.training.cv.experiment import Experiment
from app.training.cv.leave_one_out import identity_holds, left_out_predictions
from app.training.cv.outputs import Outputs
from app.training.cv.passes import Application, apply_to_block
from app.training.cv.select import Pick, Tuning
from app.training.data.folds import FINAL, FitId, make_scheme
from app.training.data.sample import Sample, join_samples, sample_block, sample_step
from app.training.data.splits import Split
from app.training.models.fitter import Fitter, FoldFit
from app.training.models.fold_model import Sigmoids

_OF_FINAL = -1
"""Stands for a repeat, among the outputs of the final fit."""


@dataclass(frozen=True)
class FinalFit:
    """It is made before the folds, so that no time is spent on those if it overturns a ruling."""

    tuning: Tuning
    fitter: Fitter
    fit: FoldFit
    later_fitters: Iterator[Fitter]
    """For the winner's folds that do not share its design. Each reads its rows when it is reached."""


@dataclass(frozen=True)
class Fitted:
    """The final fit and the folds, with their scores and the tuning that chose them."""

    tuning: Tuning
    fitter: Fitter
    """The one that made the final fit."""
    final: FoldFit
    calibration: Sigmoids | None
    train: Scores
    validation: Scores | None
    out_of_fold: list[Scores]
    """One for each repeat."""
    unconverged_folds: list[int]
    separated_folds: dict[int, list[str]]
    ridged_folds: list[int]
    """Those of the separated folds to which `penalty: auto` gave a ridge."""
    sample: Sample

    @property
    def experiment(self) -> Experiment:
        return self.tuning.experiment


def fit_final(tuning: Tuning, tick: Tick) -> FinalFit:
    wanted = _wanted(tuning)[tuning.final.candidate]
    fitters = tuning.winner.fitters_for(wanted)
    fitter = next(fitters)
    return FinalFit(tuning, fitter, fitter.fit_final(tuning.final.point, tick), fitters)


def fit_folds(final: FinalFit, source: Source, tick: Tick, calibration: Sigmoids | None = None) -> Fitted:
    """`calibration` is for an experiment that holds out no rows to fit its own."""
    tuning = final.tuning
    experiment = tuning.experiment
    collector = _Collector(tuning)
    wanted = _wanted(tuning)
    total = sum(map(len, wanted.values()))
    done = 0
    for candidate, points in wanted.items():
        begun = chain([final.fitter], final.later_fitters) if candidate == tuning.final.candidate else None
        of_candidate = part_of(tick, done / total, len(points) / total)
        for fitter, fits in tuning.drivers[candidate].fit_folds(points, of_candidate, begun):
            collector.add(candidate, fitter, [final.fit, *fits] if fitter is final.fitter else fits)
        done += len(points)
    for candidate, fold in collector.to_ridge:
        fitter, fit = fit_fold_with_ridge(experiment, experiment.plan.candidates[candidate], fold, source)
        collector.add(candidate, fitter, [fit])
    by_identity = identity_holds(experiment, tuning.winner.candidate)
    if by_identity:
        collector.outputs[collector.key(tuning.final), 0] = left_out_predictions(tuning.winner, final.fitter)
    return collector.result(final, calibration, has_folds=by_identity or bool(_folds_to_fit(tuning)))


def refit_on_all_rows(final: FinalFit, source: Source, tick: Tick) -> FinalFit:
    """`split.refit`: the chosen model once more. Nothing is tuned again."""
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


def _folds_to_fit(tuning: Tuning) -> list[FitId]:
    experiment = tuning.experiment
    winner = tuning.winner.candidate
    needs_folds = experiment.plan.reports_cv or experiment.plan.chooses_threshold or winner.spec.calibrated
    return experiment.scheme.outer_fits if needs_folds and not identity_holds(experiment, winner) else []


def _calibrated_picks(tuning: Tuning) -> list[Pick]:
    picks = {tuning.final, *tuning.of_fold.values()}
    return [pick for pick in picks if tuning.drivers[pick.candidate].candidate.spec.calibrated]


def _wanted(tuning: Tuning) -> dict[int, dict[FitId, set[int]]]:
    """For each candidate, the points that each fit is needed at. The final model's candidate is first."""
    folds = _folds_to_fit(tuning)
    needed = [(FINAL, tuning.final), *((fit, tuning.pick_of(fit.fold)) for fit in folds)]
    # A sigmoid belongs to one lambda, so it needs the scores of a whole repeat at that lambda.
    first_repeat = folds[: tuning.experiment.scheme.n_folds]
    needed += [(fit, pick) for pick in _calibrated_picks(tuning) for fit in first_repeat]
    wanted: dict[int, dict[FitId, set[int]]] = defaultdict(dict)
    for fit, pick in needed:
        wanted[pick.candidate].setdefault(fit, set()).add(pick.point)
    return wanted


class _Collector:
    def __init__(self, tuning: Tuning) -> None:
        self._experiment = tuning.experiment
        self._tuning = tuning
        self._scheme = tuning.experiment.scheme
        self._calibrated = _calibrated_picks(tuning)
        self.outputs: dict[tuple[Pick, int], Floats] = {}
        """By `key` and repeat: (outputs, rows of the table)."""
        self._links: dict[int, Link | None] = {}
        self._unconverged: list[int] = []
        self._separated: dict[int, list[str]] = {}
        self.to_ridge: list[tuple[int, FitId]] = []
        """Separated fits of candidates under `penalty: auto`, whose outputs are to be replaced."""
        self._sample: list[DesignBlock] = []

    def key(self, pick: Pick) -> Pick:
        """A candidate's folds write to one array of outputs, unless each lambda has a sigmoid of its own."""
        return pick if pick in self._calibrated else Pick(pick.candidate, 0)

    def add(self, candidate: int, fitter: Fitter, fits: list[FoldFit]) -> None:
        shared = fitter.shared
        applications = []
        targets = []
        for fit in fits:
            fold = shared.folds[fit.index]
            pick = Pick(candidate, fit.point)
            if fit.index == shared.final:
                applications.append(Application(fit.model, fold.train | fold.test))
                targets.append(self._array_for(pick, _OF_FINAL, fit))
                continue
            number = shared.fits[fit.index].fold
            applications.append(Application(fit.model, fold.test))
            targets.append(self._array_for(pick, number // self._scheme.n_folds, fit))
            if needs_ridge(shared.candidate, fit):
                self.to_ridge.append((candidate, shared.fits[fit.index]))
            if pick == self._tuning.pick_of(number):
                if fit.separated is not None:
                    self._separated[number] = fit.separated
                elif not fit.converged:
                    self._unconverged.append(number)

        sampled = None
        if shared.final is not None:
            sampled = shared.folds[shared.final].train, sample_step(shared.n_train(shared.final), shared.design.width)
        for pieces, sample in shared.design.blocks.map(_apply_and_sample, applications, sampled):
            for index, rows, z in pieces:
                targets[index][:, rows] = z[0]
            if sample is not None:
                self._sample.append(sample)

    def _array_for(self, pick: Pick, repeat: int, fit: FoldFit) -> Floats:
        self._links[pick.candidate] = fit.model.link
        key = self.key(pick), repeat
        if key not in self.outputs:
            self.outputs[key] = np.empty((fit.model.shape[1], self._experiment.plan.n_rows))
        return self.outputs[key]

    def result(self, final: FinalFit, calibration: Sigmoids | None, *, has_folds: bool) -> Fitted:
        observed = self._experiment.observed
        split = self._experiment.split
        winner = self._tuning.final
        out_of_fold = []
        validation = None
        if has_folds:
            tested = self._scheme.fold_of_row(0) >= 0
            calibrations = {pick: self._among(pick, 0, tested).calibration(observed) for pick in self._calibrated}
            out_of_fold = [self._pooled(repeat, calibrations) for repeat in range(len(self._scheme.repeats))]
            calibration = calibrations.get(winner)
        if self._experiment.has_validation:
            outputs = self._among(winner, _OF_FINAL, split.validation)
            if final.fitter.spec.calibrated:
                calibration = outputs.calibration(observed)
            validation = outputs.scores(observed, calibration)
        ridged = sorted(fit.fold for index, fit in self.to_ridge if index == self._tuning.pick_of(fit.fold).candidate)
        return Fitted(
            tuning=self._tuning,
            fitter=final.fitter,
            final=final.fit,
            calibration=calibration,
            train=self._among(winner, _OF_FINAL, split.train).scores(observed, calibration),
            validation=validation,
            out_of_fold=out_of_fold,
            unconverged_folds=sorted(self._unconverged),
            separated_folds=self._separated,
            ridged_folds=ridged,
            sample=join_samples(self._sample, final.fitter.shared.encoder),
        )

    def _among(self, pick: Pick, repeat: int, rows: Bools) -> Outputs:
        return Outputs.among(self._links[pick.candidate], self.outputs[self.key(pick), repeat], rows)

    def _pooled(self, repeat: int, calibrations: dict[Pick, Sigmoids]) -> Scores:
        """Each row's score from the fold that held it out, at what that fold chose."""
        fold_of_row = self._scheme.fold_of_row(repeat)
        n_folds = self._scheme.n_folds
        if self._tuning.of_fold:
            keys = [self.key(self._tuning.pick_of(repeat * n_folds + fold)) for fold in range(n_folds)]
            folds_of = {key: [fold for fold in range(n_folds) if keys[fold] == key] for key in dict.fromkeys(keys)}
            rows_of = {key: np.isin(fold_of_row, folds) for key, folds in folds_of.items()}
        else:
            rows_of = {self.key(self._tuning.final): fold_of_row >= 0}
        observed = self._experiment.observed
        return pool(
            [self._among(key, repeat, rows).scores(observed, calibrations.get(key)) for key, rows in rows_of.items()]
        )


def _apply_and_sample(
    block: DesignBlock, applications: Sequence[Application], sampled: tuple[Bools, int] | None
) -> tuple[list[tuple[int, Ints, Floats]], DesignBlock | None]:
    """The sample for the leakage check is taken in the same pass, which saves a streamed job one reading."""
    return apply_to_block(block, applications), None if sampled is None else sample_block(block, *sampled)
