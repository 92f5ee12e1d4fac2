"""What an analysis does in its child process. The solvers are imported there only: they are slow to load."""

from dataclasses import dataclass

import numpy as np

from app.analyses.drift import InputComparison
from app.analyses.importance import Shuffler
from app.analyses.specs import axis_of, variant_spec
from app.compute.metrics.scores import Scores, pool
from app.compute.metrics.summary import evaluate, plain
from app.features.frame import from_arrow, take_rows
from app.jobs.kinds import Attempt, Columns
from app.scoring.model import Model
from app.scoring.requests.prediction import LoadedModel
from app.scoring.requests.screening import Warnings
from app.services.context import table_limits
from app.services.datasets.datasets import ReadyDataset
from app.services.evaluation.labelled_rows import LabelledRows
from app.services.models.scores import read_scores, save_scores
from app.services.predictions.inputs import StoredDataset
from app.services.training.job import job_budget, open_rows
from app.spec.analyses import (
    AnalysisRequest,
    BiasVarianceRequest,
    ComplexityCurveRequest,
    DriftRequest,
    EvaluationRequest,
    ImportanceRequest,
    LearningCurveRequest,
    Refitting,
)
from app.spec.analysis_results import AnalysisResult, Drift, NewEvaluation, PermutationImportance
from app.spec.results import ModelReport
from app.training.failures import numerical_failures
from app.training.plan.metric import known_metric, reported_options
from app.training.plan.review import Budget, review
from app.training.report.baseline import constant_baseline, offset_baseline


@dataclass(frozen=True)
class AnalysedModel:
    id: str
    model: Model
    report: ModelReport
    training: ReadyDataset | None
    """Where the analysis needs it."""
    scores: dict[str, str]
    """The file of each set of stored scores."""


def check(request: AnalysisRequest, subject: AnalysedModel, budget: Budget) -> None:
    """Refuses what can be refused without reading a row."""
    if isinstance(request, Refitting):
        assert subject.training is not None
        review(variant_spec(request, subject.report), subject.training.profile, budget)
    elif isinstance(request, ImportanceRequest) and request.metric is not None:
        known_metric(request.metric, reported_options(subject.report), "metric")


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
        return NewEvaluation(metrics=evaluate(scores, self._options), baseline=baseline, warnings=rows.notices())

    def drift(self) -> Drift:
        model = self._subject.model
        training = self._subject.training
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
        on = request.dataset or next(rows for rows in ("test", "validation", "train") if rows in self._subject.scores)
        eligible = np.arange(self._table.n_rows) if request.dataset else self._scores(on).rows
        chosen = np.zeros(self._table.n_rows, bool)
        chosen[np.random.default_rng(request.seed).permutation(eligible)[: request.max_rows]] = True
        rows = self._labelled()
        sample = rows.joined(chosen)
        shuffler = Shuffler(rows.loaded.scorer, sample.variables, sample.offset, sample.scores)
        metric = request.metric or self._subject.report.spec.tune.metric or ""
        known_metric(metric, self._options, "metric")
        score, inputs = shuffler.importances(metric, self._options, request.repeats, request.seed, self._tick)
        n_rows = len(sample.scores.rows)
        return PermutationImportance(metric=metric, on=on, n_rows=n_rows, score=plain(score), inputs=inputs)

    def refits(self, request: Refitting) -> AnalysisResult:
        from app.analyses.bias_variance import bias_variance
        from app.analyses.refit_curves import complexity_curve, learning_curve
        from app.analyses.variants import Variants

        report = self._subject.report
        reviewed = review(variant_spec(request, report), self._table, job_budget(self._attempt.settings))
        with open_rows(self._attempt, self._dataset, streamed=reviewed.streamed) as source, numerical_failures():
            variants = Variants.of(reviewed.plan, source)
            match request:
                case LearningCurveRequest():
                    return learning_curve(variants, request, source, self._tick)
                case BiasVarianceRequest():
                    return bias_variance(variants, axis_of(request, report), request, source, self._tick)
                case ComplexityCurveRequest():
                    return complexity_curve(variants, axis_of(request, report), source, self._tick)

    def _labelled(self) -> LabelledRows:
        return LabelledRows(LoadedModel(self._subject.id, self._subject.model), self._rows)

    def _scores(self, on: str) -> Scores:
        return read_scores(self._attempt.files, self._subject.scores[on])

    def _tick(self, share: float) -> None:
        self._attempt.progress(share, "analysing")
