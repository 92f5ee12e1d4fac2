"""Fits what tuning chose, for the final model and for each fold, and collects every row's outputs in one pass."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from app.compute.arrays import Bools, Floats, Ints
from app.compute.design.matrix import DesignBlock
from app.compute.links import Link
from app.compute.metrics.scores import Scores, pool
from app.features.frame import Source
from app.training.cv.driver import fitters, leaves_out_by_identity, left_out_predictions, part_of
from app.training.cv.outputs import Calibration, Outputs
from app.training.cv.select import Pick, Tuning
from app.training.data.designs import SharedDesign
from app.training.data.folds import FINAL, FitId
from app.training.models.fitter import FinalFit, Fitter, FoldFit
from app.training.models.fold_model import Application, apply_to_block
from app.training.outcome import Tick
from app.training.plan.experiment import Experiment
from app.training.report.leakage import Sample, sample_block, sample_step
from app.training.wording import listed


class SeparatedError(Exception):
    """An unpenalised fit that `penalty: auto` was trying out has no finite optimum."""


@dataclass(frozen=True)
class Refit:
    final: FinalFit
    batch: SharedDesign
    """The final fit's."""
    calibration: Calibration | None
    train: Scores
    validation: Scores | None
    out_of_fold: list[Scores]
    """One for each repeat."""
    unconverged: list[int]
    """Folds, as is the key of `separated`."""
    separated: dict[int, list[str]]
    sample: list[Sample]


def refit(experiment: Experiment, tuning: Tuning, source: Source, tick: Tick) -> Refit:
    return _Refitting(experiment, tuning, source, tick).run()


class _Refitting:
    def __init__(self, experiment: Experiment, tuning: Tuning, source: Source, tick: Tick) -> None:
        self._experiment, self._tuning, self._source, self._tick = experiment, tuning, source, tick
        self._candidates, self._scheme = experiment.plan.candidates, experiment.scheme
        self._by_identity = leaves_out_by_identity(experiment, self._candidates[tuning.final.candidate])
        self._picks = {tuning.final, *tuning.of_fold.values()}
        self._outputs: dict[tuple[Pick, int], Floats] = {}
        """By slot and repeat, the final fit being repeat -1: (outputs, rows of the table)."""
        self._links: dict[int, Link | None] = {}
        self._unconverged: list[int] = []
        self._separated: dict[int, list[str]] = {}
        self._sample: list[Sample] = []

    def run(self) -> Refit:
        wanted = self._wanted()
        total, done = sum(map(len, wanted.values())), 0
        all_fitters = ((index, fitter) for index in wanted for fitter in self._fitters(index, wanted[index]))
        for index, fitter in all_fitters:
            count = len(wanted[index].keys() & fitter.batch.roles)
            fitted = self._fit(index, fitter, wanted[index], part_of(self._tick, done / total, count / total))
            if fitted is not None:
                final, final_fitter = fitted, fitter
            done += count
        if self._by_identity:
            left_out = left_out_predictions(self._experiment, final_fitter, final, self._source)
            self._outputs[self._slot(self._tuning.final), 0] = left_out
        return self._collect(final, final_fitter.batch)

    def _wanted(self) -> dict[int, dict[FitId, set[int]]]:
        """For each candidate, the points that each fit is needed at. The final model's candidate is first."""
        wanted: dict[int, dict[FitId, set[int]]] = defaultdict(lambda: defaultdict(set))
        wanted[self._tuning.final.candidate][FINAL].add(self._tuning.final.point)
        roles = [] if self._by_identity or not self._needs_folds() else self._scheme.outer_roles
        for role in roles:
            pick = self._pick(role.fold)
            wanted[pick.candidate][role].add(pick.point)
        for pick in self._picks:
            if self._candidates[pick.candidate].calibrated:
                # A sigmoid belongs to one strength, so it needs every fold's scores at that strength.
                for role in roles[: self._scheme.n_folds]:
                    wanted[pick.candidate][role].add(pick.point)
        return wanted

    def _needs_folds(self) -> bool:
        experiment, calibrated = self._experiment, self._candidates[self._tuning.final.candidate].calibrated
        return experiment.reports_cv or calibrated or isinstance(experiment.plan.spec.threshold, str)

    def _pick(self, fold: int) -> Pick:
        return self._tuning.of_fold.get(fold, self._tuning.final)

    def _slot(self, pick: Pick) -> Pick:
        """Folds share an array of outputs unless these need different treatment."""
        return pick if self._candidates[pick.candidate].calibrated else Pick(pick.candidate, 0)

    def _fitters(self, index: int, wanted: dict[FitId, set[int]]) -> Iterator[Fitter]:
        kept = self._tuning.kept
        left = wanted.keys() - (kept.batch.roles if kept else ())
        return chain([kept] if kept else [], fitters(self._experiment, self._candidates[index], left, self._source))

    def _fit(self, index: int, fitter: Fitter, wanted: dict[FitId, set[int]], tick: Tick) -> FinalFit | None:
        batch, trials = fitter.batch, self._tuning.trials
        strengths = trials[index].strengths if trials else fitter.strengths()
        pairs = [(fold, p) for fold, role in enumerate(batch.roles) if role != FINAL for p in wanted.get(role, ())]
        final, share, applications, sinks = None, 0.0, [], []
        if batch.final is not None:
            share = 1 / (1 + len(pairs))
            final = fitter.fit_final(strengths, self._tuning.final.point, part_of(tick, 0, share))
            self._check(index, final.outcome, "the training rows")
            cells = batch.folds[batch.final].train | batch.folds[batch.final].test
            applications.append(Application(final.outcome.predictor, cells))
            sinks.append(self._sink(self._tuning.final, -1, final.outcome))
        fits = fitter.fit_folds(strengths, pairs, part_of(tick, share, 1 - share)) if pairs else []
        for (fold, point), fit in zip(pairs, fits, strict=True):
            number, pick = batch.roles[fold].fold, Pick(index, point)
            self._check(index, fit, "a fold's training rows")
            applications.append(Application(fit.predictor, batch.folds[fold].test))
            sinks.append(self._sink(pick, number // self._scheme.n_folds, fit))
            if pick == self._pick(number) and fit.separated is not None:
                self._separated[number] = fit.separated
            elif pick == self._pick(number) and not fit.converged:
                self._unconverged.append(number)
        self._score(batch, applications, sinks)
        return final

    def _check(self, index: int, fit: FoldFit, rows: str) -> None:
        if fit.separated is not None and self._candidates[index].trying_without_penalty:
            by = f"{rows} are separated by {listed(fit.separated)}" if fit.separated else None
            raise SeparatedError(by or f"a class is absent from {rows}")

    def _sink(self, pick: Pick, repeat: int, fit: FoldFit) -> Floats:
        self._links[pick.candidate] = fit.predictor.link
        key = self._slot(pick), repeat
        if key not in self._outputs:
            self._outputs[key] = np.empty((fit.predictor.shape[1], self._experiment.plan.n_rows))
        return self._outputs[key]

    def _score(self, batch: SharedDesign, applications: list[Application], sinks: list[Floats]) -> None:
        sampled = None if batch.final is None else batch.folds[batch.final].train
        step = 0 if sampled is None else sample_step(int(batch.design.cell_rows[sampled].sum()), batch.design.width)
        for pieces, sample in batch.design.blocks.map(_score_and_sample, applications, sampled, step):
            for index, rows, z in pieces:
                sinks[index][:, rows] = z[0]
            if sample is not None:
                self._sample.append(sample)

    def _collect(self, final: FinalFit, batch: SharedDesign) -> Refit:
        experiment, response, pick = self._experiment, self._experiment.rows.response, self._tuning.final
        train = self._among(pick, -1, experiment.split.train)
        validation = self._among(pick, -1, experiment.split.validation) if experiment.has_validation else None
        out_of_fold, calibrations = [], {}
        if (self._slot(self._pick(0)), 0) in self._outputs:
            tested = self._scheme.fold_of_row(0) >= 0
            calibrated = (pick for pick in self._picks if self._candidates[pick.candidate].calibrated)
            calibrations = {pick: self._among(pick, 0, tested).calibration(response) for pick in calibrated}
            out_of_fold = [self._pooled(repeat, calibrations) for repeat in range(len(self._scheme.repeats))]
        calibration = calibrations.get(pick)
        if validation is not None and batch.candidate.calibrated:
            calibration = validation.calibration(response)
        return Refit(
            final,
            batch,
            calibration,
            train.scores(response, calibration),
            None if validation is None else validation.scores(response, calibration),
            out_of_fold,
            sorted(self._unconverged),
            self._separated,
            self._sample,
        )

    def _among(self, pick: Pick, repeat: int, rows: Bools) -> Outputs:
        return Outputs.among(self._links[pick.candidate], self._outputs[self._slot(pick), repeat], rows)

    def _pooled(self, repeat: int, calibrations: dict[Pick, Calibration]) -> Scores:
        fold_of_row, n_folds = self._scheme.fold_of_row(repeat), self._scheme.n_folds
        slots = [self._slot(self._pick(repeat * n_folds + fold)) for fold in range(n_folds * self._scheme.nested)]
        parts = []
        for slot in dict.fromkeys(slots or [self._slot(self._tuning.final)]):
            rows = np.array([*(own == slot for own in slots), False])[fold_of_row] if slots else fold_of_row >= 0
            parts.append(self._among(slot, repeat, rows).scores(self._experiment.rows.response, calibrations.get(slot)))
        return pool(parts)


def _score_and_sample(
    block: DesignBlock, applications: Sequence[Application], sampled: Bools | None, step: int
) -> tuple[list[tuple[int, Ints, Floats]], Sample | None]:
    """The check for leakage rides along, which saves a streamed job one reading of its rows."""
    return apply_to_block(block, applications), None if sampled is None else sample_block(block, sampled, step)
