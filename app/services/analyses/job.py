"""What an analysis does in its child process. The solvers are imported there only: they are slow to load."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from app.analyses.drift import drift_of, tallies
from app.analyses.importance import importances, overfits
from app.analyses.marginal_effects import marginal_effects
from app.analyses.segments import overall, segments
from app.analyses.specs import axis_of, holdout_spec, variant_spec
from app.compute.arrays import Bools, Ints
from app.compute.metrics.scores import Scores
from app.compute.metrics.summary import evaluate, plain
from app.errors import Invalid, Notice
from app.features.expressions.parser import parse
from app.features.expressions.tree import Expression
from app.features.frame import from_arrow
from app.jobs.kinds import Attempt, RowValues
from app.scoring.model import Model
from app.scoring.requests.prediction import LoadedModel
from app.scoring.requests.screening import Warnings
from app.scoring.what_if import WhatIf
from app.services.context import table_limits
from app.services.datasets.datasets import ReadyDataset
from app.services.evaluation.dataset_scores import score_dataset
from app.services.evaluation.labelled_rows import LabelledRows
from app.services.evaluation.spec_rows import declared_groups, rows_kept
from app.services.evaluation.stored_model import Storage, StoredModel
from app.services.models.scores import read_scores, save_scores
from app.services.training.job import open_rows, planned
from app.spec.analyses import (
    AnalysisRequest,
    BiasVarianceRequest,
    ComplexityCurveRequest,
    DriftRequest,
    EvaluationRequest,
    ImportanceRequest,
    LearningCurveRequest,
    MarginalEffectsRequest,
    Refitting,
    SegmentsRequest,
)
from app.spec.analysis_results import (
    AnalysisResult,
    Drift,
    MarginalEffects,
    NewEvaluation,
    OfOtherRows,
    PermutationImportance,
    Segments,
)
from app.training.failures import numerical_failures
from app.training.plan.derived import columns_of, compute
from app.training.plan.grid import winning_spec
from app.training.plan.metric import known_metric, reported_options
from app.training.plan.review import Budget, check_spec
from app.training.report.baseline import constant_baseline, offset_baseline

_MOST_VALUES = 20_000_000
"""In a sample that is held in memory, of which a few copies are made."""


@dataclass(frozen=True)
class AnalysedModel(StoredModel):
    data: ReadyDataset | None
    """Where the analysis needs it: the training rows, or for segments the rows that were scored."""


def check(request: AnalysisRequest, subject: AnalysedModel, budget: Budget) -> None:
    """Refuses what can be refused without reading a row."""
    if isinstance(request, Refitting):
        assert subject.data is not None
        check_spec(variant_spec(request, subject.report), subject.data.profile, budget)
    elif isinstance(request, ImportanceRequest) and request.metric is not None:
        known_metric(request.metric, reported_options(subject.report), "metric")
    elif isinstance(request, SegmentsRequest):
        _parse_by(request, subject)
    elif isinstance(request, MarginalEffectsRequest) and not subject.model.predictor.has_slopes:
        detail = "This model's prediction moves in steps, so it has no slopes. Use 'permutation_importance'."
        raise Invalid("option_not_applicable", detail, field="type")


def _parse_by(request: SegmentsRequest, subject: AnalysedModel) -> Expression:
    assert subject.data is not None
    return parse(request.by, columns_of(subject.data.profile, subject.report.spec.timezone), "by")


def run(
    request: AnalysisRequest, subject: AnalysedModel, dataset: ReadyDataset, dataset_name: str | None, attempt: Attempt
) -> RowValues:
    """`dataset` is the one that the request names, else the model's own."""
    job = _Job(subject, dataset, attempt)
    result: AnalysisResult
    match request:
        case EvaluationRequest():
            result = job.evaluation()
        case DriftRequest():
            result = job.drift()
        case ImportanceRequest():
            result = job.importance(request)
        case MarginalEffectsRequest():
            result = job.marginal_effects(request)
        case SegmentsRequest():
            result = job.segments(request)
        case _:
            result = job.refits(request)
    if isinstance(result, OfOtherRows):
        result.dataset_name = dataset_name
    return {"result": result.model_dump_json(), "has_scores": isinstance(request, EvaluationRequest)}


def _training_rows(n_seen: int | None, n_rows: int) -> list[Notice]:
    if not n_seen:
        return []
    message = (
        f"The model was fitted to {n_seen:,} of these {n_rows:,} rows, and scores better on those than it will on new "
        "ones. Evaluate it on rows that it has not seen."
    )
    return [Notice(code="training_rows", message=message)]


class _Job:
    def __init__(self, subject: AnalysedModel, dataset: ReadyDataset, attempt: Attempt) -> None:
        self._subject = subject
        self._dataset = dataset
        self._attempt = attempt
        self._table = dataset.profile
        self._storage = Storage(attempt.files, attempt.scratch, table_limits(attempt.settings))
        self._rows = self._storage.rows(dataset)
        self._options = reported_options(subject.report)

    def evaluation(self) -> NewEvaluation:
        model = self._subject.model
        scored = score_dataset(self._subject, self._dataset, self._storage, self._tick)
        scores = scored.scores
        save_scores(self._attempt, self._attempt.resource, scores)
        train = self._subject.train_scores(self._storage)
        baseline = None
        if scored.offset is not None and model.null_intercept is not None:
            baseline = offset_baseline(scores, scored.offset, model, self._options)
        elif scored.offset is None and train is not None:
            baseline = constant_baseline(scores, train, self._options)
        n_seen = None if scores.seen is None else int(scores.seen.sum())
        warnings = [*_training_rows(n_seen, len(scores.rows)), *self._totals(scores, train), *scored.warnings]
        metrics = evaluate(scores, self._options)
        return NewEvaluation(metrics=metrics, baseline=baseline, n_seen=n_seen, warnings=warnings)

    def _totals(self, scores: Scores, train: Scores | None) -> list[Notice]:
        """Judged on the rows that are new to the model: the others would dilute a gap."""
        from app.training.report.totals import miscalibrated

        report = self._subject.report
        rows = "these rows"
        if scores.seen is not None and scores.seen.any():
            scores, rows = scores.take(~scores.seen), "the rows that are new to it"
        scores = scores.weighted_rows()
        if not len(scores.rows):
            return []
        groups = declared_groups(report.spec, self._rows, scores.rows)
        logged = self._subject.model.smearing is not None
        spec = winning_spec(report)
        return miscalibrated(scores, spec, report.classes, rows=rows, logged=logged, groups=groups, train=train)

    def drift(self) -> Drift:
        model = self._subject.with_distributions(self._storage)
        assert model is not None
        by_input = tallies(model)
        kept, notices = rows_kept(self._subject, self._rows)
        warnings = Warnings()
        for table in self._rows.read(model.inputs):
            warnings.note_file(table.warnings)
            for cells in table.bad:
                warnings.note_unreadable(cells, table.first_row)
            end = table.first_row + table.n_rows
            for name, tally in by_input.items():
                tally.add(from_arrow(table.columns[name])[kept[table.first_row : end]])
            self._tick(end / self._table.n_rows)
        inputs = drift_of(list(by_input.values()))
        return Drift(n_rows=int(kept.sum()), inputs=inputs, warnings=[*notices, *warnings.notices()])

    def importance(self, request: ImportanceRequest) -> PermutationImportance:
        metric = request.metric or self._subject.report.spec.tune.metric or ""
        known_metric(metric, self._options, "metric")
        on, model, eligible = self._rows_to_shuffle(request)
        rows, truth = self._sample(model, eligible, request.max_rows, request.seed)
        groups = declared_groups(self._subject.report.spec, self._rows, truth.rows)
        score, inputs = importances(rows, truth, groups, metric, self._options, request, self._tick)
        return PermutationImportance(metric=metric, on=on, n_rows=len(truth.rows), score=plain(score), inputs=inputs)

    def _rows_to_shuffle(self, request: ImportanceRequest) -> tuple[str, Model, Ints]:
        """Their name, the model that scores them, and their numbers."""
        from app.training.train import train

        subject = self._subject
        if request.dataset:
            kept, _ = rows_kept(subject, self._rows)
            return request.dataset, subject.model, np.flatnonzero(kept)
        # A refitted model has seen the rows that were held out.
        held_out = [] if subject.report.fit.refitted else [on for on in ("test", "validation") if on in subject.scores]
        if not held_out and overfits(subject.report):
            # Some tables cannot spare the rows. `on` then says that the training rows were used.
            with suppress(Invalid), planned(holdout_spec(subject.report), self._dataset, self._attempt) as planning:
                twin = train(*planning, lambda *_: self._tick(0))
                return "holdout", twin.model, (twin.scores.get("test") or twin.scores["validation"]).rows
        on = held_out[0] if held_out else "train"
        return on, subject.model, self._scores(on).rows

    def marginal_effects(self, request: MarginalEffectsRequest) -> MarginalEffects:
        from app.services.models.covariance import read_covariance

        subject = self._subject
        size = min(request.max_rows, _MOST_VALUES // max(1, len(subject.model.encoding.terms)))
        rows, truth = self._sample(subject.model, self._scores("train").weighted_rows().rows, size, request.seed)
        covariance = read_covariance(self._attempt.files, subject.covariance) if subject.covariance else None
        items = marginal_effects(rows, truth.weights_or_ones, covariance, subject.report.coefficients, self._tick)
        return MarginalEffects(n_rows=len(truth.rows), items=items)

    def segments(self, request: SegmentsRequest) -> Segments:
        on = request.on or next(iter(self._subject.scores))
        scores = self._scores(on)
        by = _parse_by(request, self._subject)
        with open_rows(self._attempt, self._dataset, streamed=True) as source:
            frame = {name: source.column(name) for name in by.inputs}
        column = compute(by, frame, self._among(scores.rows), "by")[scores.rows]
        items = segments(scores, column, self._options, dates=by.kind == "date")
        return Segments(by=by.text, on=on, items=items, overall=overall(scores, self._options))

    def refits(self, request: Refitting) -> AnalysisResult:
        from app.analyses.bias_variance import bias_variance
        from app.analyses.refit_curves import complexity_curve, learning_curve
        from app.analyses.variants import Variants

        report = self._subject.report
        with (
            planned(variant_spec(request, report), self._dataset, self._attempt) as (plan, source),
            numerical_failures(),
        ):
            variants = Variants.of(plan, source)
            match request:
                case LearningCurveRequest():
                    return learning_curve(variants, request, source, self._tick)
                case BiasVarianceRequest():
                    return bias_variance(variants, axis_of(request, report), request, source, self._tick)
                case ComplexityCurveRequest():
                    return complexity_curve(variants, axis_of(request, report), source, self._tick)

    def _sample(self, model: Model, eligible: Ints, size: int, seed: int) -> tuple[WhatIf, Scores]:
        chosen = self._among(np.random.default_rng(seed).permutation(eligible)[:size])
        return LabelledRows(LoadedModel(self._subject.id, model), self._rows).sample(chosen)

    def _among(self, rows: Ints) -> Bools:
        among = np.zeros(self._table.n_rows, bool)
        among[rows] = True
        return among

    def _scores(self, on: str) -> Scores:
        return read_scores(self._attempt.files, self._subject.scores[on])

    def _tick(self, share: float) -> None:
        self._attempt.progress(share, "analysing")
