"""Training from end to end: spec → rows → folds → fits → evaluation → model."""

import time
from dataclasses import replace

from app.compute.metrics.scores import Scores
from app.compute.metrics.summary import MetricOptions, baseline, evaluate
from app.compute.solvers import solve
from app.errors import Notice
from app.features.frame import Source
from app.spec.results import MetricSets, ModelReport, ScoredRows
from app.training.cv.final import Refit, SeparatedError, refit
from app.training.cv.select import Tuning, edge_notices, params_of, tune
from app.training.data.observations import read_rows
from app.training.data.splits import split_rows
from app.training.outcome import Progress, Tick, Trained
from app.training.plan.experiment import Experiment, set_up
from app.training.plan.metric import constant_prediction, metric_options
from app.training.plan.plan import Plan
from app.training.report.cv import cv_report, path_report, pooled_metrics
from app.training.report.leakage import leakage_notices
from app.training.report.model import assemble, final_encoding, inputs_of
from app.training.report.stored_spec import stored_spec
from app.training.report.test_rows import score_rows
from app.training.report.warnings import diagnose


def warm_up() -> None:
    """Loads the compiled kernels, so that the first job does not wait for them."""
    solve.warm_up()


def train(plan: Plan, source: Source, progress: Progress) -> Trained:
    started = time.perf_counter()
    progress(0, "reading")
    rows = read_rows(plan, source)
    split = split_rows(plan, rows, source)
    experiment = set_up(plan, rows, split, source)
    try:
        tuning, fitted = _fit(experiment, source, progress)
    except SeparatedError as separation:
        experiment = set_up(plan, rows, split, source, separated=str(separation))
        tuning, fitted = _fit(experiment, source, progress)
    progress(0.9, "evaluating")
    trained = _finish(experiment, tuning, fitted, source)
    trained.report.fit.seconds = time.perf_counter() - started
    return trained


def _fit(experiment: Experiment, source: Source, progress: Progress) -> tuple[Tuning, Refit]:
    def stage(name: str, start: float, end: float) -> Tick:
        progress(start, name)
        return lambda fraction: progress(start + (end - start) * min(fraction, 1), name)

    tuning = tune(experiment, source, stage("tuning", 0.05, 0.75)) if experiment.tuned else Tuning()
    return tuning, refit(experiment, tuning, source, stage("fitting", 0.75 if experiment.tuned else 0.05, 0.9))


def _finish(experiment: Experiment, tuning: Tuning, fitted: Refit, source: Source) -> Trained:
    rows, split, spec = experiment.rows, experiment.split, fitted.batch.candidate.spec
    encoding = final_encoding(experiment, fitted, source)
    description = fitted.final.describe(encoding)
    model = assemble(experiment, fitted, encoding, description)

    # In the order in which curves and the baseline prefer them.
    held_out: dict[ScoredRows, Scores | None] = {
        "test": score_rows(model, source, split.test, rows.response) if split.test.any() else None,
        "cv": fitted.out_of_fold[0] if experiment.reports_cv else None,
        "validation": fitted.validation,
        "train": fitted.train,
    }
    scores = {on: own for on, own in held_out.items() if own is not None}
    options = metric_options(spec, rows.classes, model.threshold, description.fit.delta)
    metrics = _metrics(scores, fitted, options)
    warnings = [
        *leakage_notices(fitted.sample, fitted.batch, classifies=rows.classes is not None),
        *diagnose(experiment, fitted, description.fit, metrics),
        *description.notices,
        *experiment.notices,
        *edge_notices(experiment, tuning),
        *rows.notices,
        *experiment.plan.notices,
    ]
    report = ModelReport(
        task=model.task,
        classes=model.classes,
        positive_class=model.classes[1] if model.classes and len(model.classes) == 2 else None,
        threshold=model.threshold,
        spec=stored_spec(experiment, tuning),
        inputs=inputs_of(model),
        coefficients=description.coefficients,
        rules=description.rules,
        selected=params_of(experiment, tuning, tuning.final),
        fit=description.fit,
        statistics=description.statistics,
        metrics=metrics,
        warnings=_first_of_each(warnings),
    )
    cv, path = cv_report(experiment, tuning, fitted, options), path_report(experiment, tuning, encoding)
    return Trained(model, report, scores, cv, path, description.history)


def _metrics(scores: dict[ScoredRows, Scores], fitted: Refit, options: MetricOptions) -> MetricSets:
    train, candidate = fitted.train, fitted.batch.candidate
    return MetricSets(
        train=evaluate(train, replace(options, centred=candidate.spec.model.intercept or not candidate.linear)),
        cv=pooled_metrics(fitted.out_of_fold, options) if "cv" in scores else None,
        validation=evaluate(scores["validation"], options) if "validation" in scores else None,
        test=evaluate(scores["test"], options) if "test" in scores else None,
        baseline=baseline(next(iter(scores.values())), constant_prediction(train, options), options),
    )


def _first_of_each(warnings: list[Notice]) -> list[Notice]:
    first: dict[tuple[str, str | None], Notice] = {}
    for notice in warnings:
        first.setdefault((notice.code, notice.column), notice)
    return list(first.values())
