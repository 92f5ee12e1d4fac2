"""Training from end to end: plan → rows → folds → fits → evaluation → model."""

import time
from dataclasses import dataclass, replace
from importlib import import_module

from app.compute.metrics.scores import Scores
from app.compute.metrics.summary import MetricOptions, baseline, evaluate
from app.compute.solvers import solve
from app.features.frame import Source
from app.progress import Progress, Tick
from app.scoring.model import Model
from app.spec.results import CvReport, History, MetricSets, ModelReport, PathReport, ScoredRows
from app.training.cv.driver import FoldDriver, SeparatedError
from app.training.cv.experiment import Experiment, read_and_split, set_up
from app.training.cv.final import Fitted, fit_chosen
from app.training.cv.select import Tuning, tune
from app.training.models.kinds import kind_of
from app.training.plan.metric import constant_prediction, metric_options
from app.training.plan.plan import Plan
from app.training.report.cv import cv_report, path_report, pooled_metrics
from app.training.report.model import assemble, final_encoding, inputs_of
from app.training.report.stored_spec import stored_spec
from app.training.report.test_rows import score_rows
from app.training.report.warnings import diagnose


@dataclass(frozen=True)
class Trained:
    model: Model
    report: ModelReport
    scores: dict[ScoredRows, Scores]
    """With repeats, `cv` holds the first."""
    cv: CvReport | None
    path: PathReport | None
    history: History | None


def warm_up() -> None:
    """Loads the linear fitter and the compiled kernels once, so that each job's process need not."""
    import_module("app.training.models.linear.fitter")
    solve.warm_up()


def train(plan: Plan, source: Source, progress: Progress) -> Trained:
    started = time.perf_counter()
    progress(0, "reading")
    observed, split = read_and_split(plan, source)
    experiment = set_up(plan, observed, split, source)
    try:
        tuning, fitted = _fit(experiment, source, progress)
    except SeparatedError as separation:
        experiment = set_up(plan, observed, split, source, separated=str(separation))
        tuning, fitted = _fit(experiment, source, progress)
    progress(0.9, "evaluating")
    trained = _finish(experiment, tuning, fitted, source)
    trained.report.fit.seconds = time.perf_counter() - started
    return trained


def _fit(experiment: Experiment, source: Source, progress: Progress) -> tuple[Tuning, Fitted]:
    def stage(name: str, start: float, end: float) -> Tick:
        progress(start, name)
        return lambda fraction: progress(start + (end - start) * min(fraction, 1), name)

    if experiment.plan.tuned:
        tuning = tune(experiment, source, stage("tuning", 0.05, 0.75))
        return tuning, fit_chosen(experiment, tuning, stage("fitting", 0.75, 0.9))
    tuning = Tuning([FoldDriver(experiment, experiment.plan.candidates[0], source)])
    return tuning, fit_chosen(experiment, tuning, stage("fitting", 0.05, 0.9))


def _finish(experiment: Experiment, tuning: Tuning, fitted: Fitted, source: Source) -> Trained:
    observed = experiment.observed
    test = experiment.split.test
    encoding = final_encoding(experiment, fitted.fitter.shared, source)
    description = fitted.fitter.describe(fitted.final, encoding, fitted.calibration)
    model = assemble(experiment, fitted, encoding, description.predictor)

    # In the order in which curves and the baseline prefer them.
    held_out: dict[ScoredRows, Scores | None] = {
        "test": score_rows(model, source, test, observed) if test.any() else None,
        "cv": fitted.out_of_fold[0] if experiment.plan.reports_cv else None,
        "validation": fitted.validation,
        "train": fitted.train,
    }
    scores = {on: own for on, own in held_out.items() if own is not None}
    options = metric_options(fitted.fitter.spec, observed.classes, model.threshold, description.fit.delta)
    metrics = _metrics(scores, fitted, options)
    report = ModelReport(
        task=model.task,
        classes=model.classes,
        positive_class=observed.positive_class,
        threshold=model.threshold,
        spec=stored_spec(experiment, tuning),
        inputs=inputs_of(model),
        coefficients=description.coefficients,
        rules=description.rules,
        selected=tuning.params_of(tuning.final),
        fit=description.fit,
        statistics=description.statistics,
        metrics=metrics,
        warnings=diagnose(experiment, tuning, fitted, description, metrics),
    )
    cv = cv_report(experiment, tuning, fitted, options)
    return Trained(model, report, scores, cv, path_report(experiment, tuning, encoding), description.history)


def _metrics(scores: dict[ScoredRows, Scores], fitted: Fitted, options: MetricOptions) -> MetricSets:
    spec = fitted.fitter.spec
    through_origin = kind_of(spec).has_intercept and not spec.model.intercept
    return MetricSets(
        train=evaluate(fitted.train, replace(options, centred=not through_origin)),
        cv=pooled_metrics(fitted.out_of_fold, options) if "cv" in scores else None,
        validation=evaluate(scores["validation"], options) if "validation" in scores else None,
        test=evaluate(scores["test"], options) if "test" in scores else None,
        baseline=baseline(next(iter(scores.values())), constant_prediction(fitted.train, options), options),
    )
