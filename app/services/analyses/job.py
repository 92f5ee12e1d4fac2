"""What an analysis does in its child process. The solvers are imported there only: they are slow to load."""

from dataclasses import dataclass

import numpy as np

from app.analyses.drift import InputComparison
from app.analyses.importance import importances
from app.analyses.marginal_effects import marginal_effects
from app.analyses.segments import segments
from app.analyses.specs import axis_of, variant_spec
from app.compute.arrays import Bools, Ints
from app.compute.metrics.scores import Scores, pool
from app.compute.metrics.summary import evaluate, plain
from app.errors import Invalid, Notice
from app.features.expressions.parser import parse
from app.features.expressions.tree import Expression
from app.features.frame import from_arrow, take_rows
from app.jobs.kinds import Attempt, Columns
from app.scoring.model import Model
from app.scoring.requests.prediction import LoadedModel
from app.scoring.requests.screening import Warnings
from app.scoring.what_if import WhatIf
from app.services.context import table_limits
from app.services.datasets.datasets import ReadyDataset
from app.services.evaluation.labelled_rows import LabelledRows
from app.services.models.scores import read_scores, save_scores
from app.services.predictions.inputs import StoredDataset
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
    PermutationImportance,
    Segments,
)
from app.spec.results import ModelReport
from app.training.failures import numerical_failures
from app.training.plan.derived import columns_of, compute
from app.training.plan.metric import known_metric, reported_options
from app.training.plan.review import Budget, check_spec
from app.training.report.baseline import constant_baseline, offset_baseline

_MOST_VALUES = 20_000_000
"""In a sample that is held in memory, of which a few copies are made."""


@dataclass(frozen=True)
class AnalysedModel:
    id: str
    model: Model
    report: ModelReport
    data: ReadyDataset | None
    """Where the analysis needs it: the training rows, or for segments the rows that were scored."""
    scores: dict[str, str]
    """The file of each set of stored scores, in order of preference."""
    covariance: str | None
    """The file, if the coefficients have standard errors."""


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
        detail = "A tree's prediction moves in steps, so it has no slopes. Use 'permutation_importance'."
        raise Invalid("option_not_applicable", detail, field="type")


def _parse_by(request: SegmentsRequest, subject: AnalysedModel) -> Expression:
    assert subject.data is not None
    return parse(request.by, columns_of(subject.data.profile, subject.report.spec.timezone), "by")


def run(request: AnalysisRequest, subject: AnalysedModel, dataset: ReadyDataset, attempt: Attempt) -> Columns:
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
    return {"result": result.model_dump_json(), "has_scores": isinstance(request, EvaluationRequest)}


class _Job:
    def __init__(self, subject: AnalysedModel, dataset: ReadyDataset, attempt: Attempt) -> None:
        self._subject = subject
        self._dataset = dataset
        self._attempt = attempt
        self._table = dataset.profile
        self._rows = StoredDataset(dataset, attempt.files, attempt.scratch, table_limits(attempt.settings))
        self._options = reported_options(subject.report)

    def evaluation(self) -> NewEvaluation:
        rows = self._labelled()
        parts = []
        offsets = []
        for batch in rows.batches():
            parts.append(batch.scores)
            if batch.offset is not None:
                offsets.append(batch.offset)
            self._tick(rows.n_read / self._table.n_rows)
        scores = pool(parts)
        save_scores(self._attempt, self._attempt.resource, scores)
        model = self._subject.model
        baseline = None
        if offsets and model.null_intercept is not None:
            baseline = offset_baseline(scores, np.concatenate(offsets), model, self._options)
        elif not offsets and "train" in self._subject.scores:
            baseline = constant_baseline(scores, self._scores("train"), self._options)
        warnings = rows.notices()
        if where := self._subject.report.spec.where:
            message = (
                f"`where` ({where}) chose the training rows, but all rows are scored here. `segments` can part them."
            )
            warnings.append(Notice(code="field_ignored", message=message))
        return NewEvaluation(metrics=evaluate(scores, self._options), baseline=baseline, warnings=warnings)

    def drift(self) -> Drift:
        model = self._subject.model
        training = self._subject.data
        assert training is not None
        labelled = {variable.column for variable in model.encoding.labels if variable.part is None}
        rows = self._scores("train").rows
        comparisons = {}
        warnings = Warnings()
        with open_rows(self._attempt, training, streamed=True) as source:
            for name in (column.name for column in model.inputs):
                column = take_rows({name: source.column(name)}, rows)[name]
                comparisons[name] = InputComparison(name, column, labelled=name in labelled)
        for table in self._rows.read(model.inputs):
            warnings.note_file(table.warnings)
            for cells in table.bad:
                warnings.note_unreadable(cells, table.first_row)
            for name, comparison in comparisons.items():
                comparison.add(from_arrow(table.columns[name]))
            self._tick((table.first_row + table.n_rows) / self._table.n_rows)
        inputs = [comparison.result() for comparison in comparisons.values()]
        return Drift(n_rows=self._table.n_rows, inputs=inputs, warnings=warnings.notices())

    def importance(self, request: ImportanceRequest) -> PermutationImportance:
        # A refitted model has seen the rows that were held out.
        preferred = ["train"] if self._subject.report.fit.refitted else ["test", "validation", "train"]
        on = request.dataset or next(rows for rows in preferred if rows in self._subject.scores)
        eligible = np.arange(self._table.n_rows) if request.dataset else self._scores(on).rows
        rows, truth = self._sample(eligible, request.max_rows, request.seed)
        metric = request.metric or self._subject.report.spec.tune.metric or ""
        known_metric(metric, self._options, "metric")
        score, inputs = importances(rows, truth, metric, self._options, request.repeats, request.seed, self._tick)
        return PermutationImportance(metric=metric, on=on, n_rows=len(truth.rows), score=plain(score), inputs=inputs)

    def marginal_effects(self, request: MarginalEffectsRequest) -> MarginalEffects:
        from app.services.models.covariance import read_covariance

        subject = self._subject
        size = min(request.max_rows, _MOST_VALUES // max(1, len(subject.model.encoding.terms)))
        rows, truth = self._sample(self._scores("train").weighted_rows().rows, size, request.seed)
        covariance = read_covariance(self._attempt.files, subject.covariance) if subject.covariance else None
        items = marginal_effects(rows, truth.weights_or_ones, covariance, self._tick)
        return MarginalEffects(n_rows=len(truth.rows), items=items)

    def segments(self, request: SegmentsRequest) -> Segments:
        on = request.on or next(iter(self._subject.scores))
        scores = self._scores(on)
        by = _parse_by(request, self._subject)
        with open_rows(self._attempt, self._dataset, streamed=True) as source:
            frame = {name: source.column(name) for name in by.inputs}
        column = compute(by, frame, self._among(scores.rows), "by")[scores.rows]
        return Segments(by=by.text, on=on, items=segments(scores, column, self._options, dates=by.kind == "date"))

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

    def _sample(self, eligible: Ints, size: int, seed: int) -> tuple[WhatIf, Scores]:
        return self._labelled().sample(self._among(np.random.default_rng(seed).permutation(eligible)[:size]))

    def _among(self, rows: Ints) -> Bools:
        among = np.zeros(self._table.n_rows, bool)
        among[rows] = True
        return among

    def _labelled(self) -> LabelledRows:
        return LabelledRows(LoadedModel(self._subject.id, self._subject.model), self._rows)

    def _scores(self, on: str) -> Scores:
        return read_scores(self._attempt.files, self._subject.scores[on])

    def _tick(self, share: float) -> None:
        self._attempt.progress(share, "analysing")
