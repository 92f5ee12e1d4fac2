"""Training from end to end: plan → rows → folds → fits → evaluation → model."""

import time
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from app.compute.metrics.scores import Scores
from app.compute.metrics.summary import MetricOptions, evaluate
from app.errors import Invalid
from app.features.frame import Source
from app.progress import Progress, Tick
from app.scoring.model import Model
from app.spec.results import CvReport, History, MetricSets, ModelReport, PathReport, ScoredRows
from app.training.cv.contest import Contest, narrow_to_winner
from app.training.cv.driver import FoldDriver, SeparatedError
from app.training.cv.experiment import Experiment, read_and_split, set_up
from app.training.cv.final import Fitted, fit_chosen
from app.training.cv.refit import refit_on_all_rows
from app.training.cv.select import Tuning, tune
from app.training.data.observations import Observations
from app.training.data.splits import Split
from app.training.failures import numerical_failures
from app.training.models.fitter import Description
from app.training.models.kinds import kind_of
from app.training.plan.metric import own_options, shared_options
from app.training.plan.plan import Plan
from app.training.report import offsets
from app.training.report.baseline import constant_baseline, offset_baseline
from app.training.report.cv import cv_report, path_report, pooled_metrics
from app.training.report.distributions import stored_distributions
from app.training.report.inputs import input_notices
from app.training.report.intervals import with_intervals
from app.training.report.model import assemble, final_encoding, inputs_of
from app.training.report.stored_spec import stored_spec
from app.training.report.test_rows import score_rows
from app.training.report.warnings import diagnose, held_out_totals

if TYPE_CHECKING:
    from app.compute.inference.coefficients import JointCovariance


@dataclass(frozen=True)
class Trained:
    model: Model
    report: ModelReport
    scores: dict[ScoredRows, Scores]
    """With repeats, `cv` holds the first."""
    cv: CvReport | None
    path: PathReport | None
    history: History | None
    covariance: "JointCovariance | None"


@dataclass(frozen=True)
class _Built:
    """A final fit, made into a model."""

    experiment: Experiment
    fitted: Fitted
    description: Description
    model: Model


def train(plan: Plan, source: Source, progress: Progress) -> Trained:
    started = time.perf_counter()
    progress(0, "reading")
    observed, split = read_and_split(plan, source)
    offsets.refuse_beyond(offsets.OVERFLOWS, plan, observed)
    try:
        with numerical_failures():
            trained = _train(plan, observed, split, source, progress)
    except Invalid as error:
        if error.code in ("fit_failed", "diverged"):
            offsets.refuse_beyond(offsets.SUSPECT, plan, observed)
        raise
    if not trained.report.fit.converged:
        offsets.refuse_beyond(offsets.SUSPECT, plan, observed)
    trained.report.fit.seconds = time.perf_counter() - started
    return trained


def _train(plan: Plan, observed: Observations, split: Split, source: Source, progress: Progress) -> Trained:
    try:
        return _attempt(set_up(plan, observed, split, source), source, progress)
    except SeparatedError as separation:
        return _attempt(set_up(plan, observed, split, source, separated=str(separation)), source, progress)


def _attempt(experiment: Experiment, source: Source, progress: Progress) -> Trained:
    def stage(name: str, start: float, end: float) -> Tick:
        progress(start, name)
        return lambda fraction: progress(start + (end - start) * min(fraction, 1), name)

    done = 0.05
    contest = None
    if experiment.observed.common is not None:
        contest, experiment = narrow_to_winner(experiment, source, stage("tuning", done, 0.5))
        done = 0.5
    tuning = Tuning([FoldDriver(experiment, experiment.plan.candidates[0], source)])
    if experiment.plan.tuned:
        tuning = tune(experiment, source, stage("tuning", done, 0.75))
        done = 0.75
    refits = experiment.plan.request.split and experiment.plan.request.split.refit
    fitted = fit_chosen(experiment, tuning, source, stage("fitting", done, 0.85 if refits else 0.9))
    judged = served = _build(experiment, fitted, source)
    if refits:
        served = _build(*refit_on_all_rows(experiment, fitted, source, stage("fitting", 0.85, 0.9)), source)
        served.description.fit.refitted = True
    progress(0.9, "evaluating")
    return _finish(judged, served, contest or Contest(experiment, tuning), tuning, source)


def _build(experiment: Experiment, fitted: Fitted, source: Source) -> _Built:
    encoding = final_encoding(experiment, fitted.fitter.shared, source)
    description = fitted.fitter.describe(fitted.final, encoding, fitted.calibration)
    return _Built(experiment, fitted, description, assemble(experiment, fitted, encoding, description))


def _finish(judged: _Built, served: _Built, contest: Contest, tuning: Tuning, source: Source) -> Trained:
    """`judged` has not seen the held-out rows. It is also the one that is `served`, unless that was refitted."""
    experiment = judged.experiment
    observed = experiment.observed
    test = experiment.split.test
    fitted = served.fitted
    description = served.description
    model = served.model.model_copy(update={"distributions": stored_distributions(served.model, fitted, source)})
    spec = fitted.fitter.spec

    # In the order in which curves and the baseline prefer them.
    held_out: dict[ScoredRows, Scores | None] = {
        "test": score_rows(judged.model, source, test, observed) if test.any() else None,
        "cv": fitted.out_of_fold[0] if experiment.plan.reports_cv else None,
        "validation": fitted.validation,
        "train": fitted.train,
    }
    scores = {on: own for on, own in held_out.items() if own is not None}
    specs = [candidate.spec for candidate in contest.experiment.plan.candidates]
    shared = shared_options(experiment.plan.request, specs, observed.classes)
    options = own_options(shared, spec.loss_of(description.fit), model.threshold)
    metrics = _metrics(scores, judged, options)
    selected = tuning.params_of(tuning.final) or contest.tuning.params_of(contest.tuning.final)
    warnings = diagnose(
        experiment,
        contest,
        tuning,
        fitted,
        description,
        metrics,
        input_notices(served.experiment, model, source, tested=description.tests is not None),
        held_out_totals(experiment, judged.fitted, scores),
    )
    report = ModelReport(
        task=model.task,
        kind=spec.model.type,
        loss=spec.model.loss,
        classes=model.classes,
        positive_class=observed.positive_class,
        threshold=model.threshold,
        spec=stored_spec(contest, experiment.scheme, ridged_folds=bool(fitted.ridged_folds)),
        inputs=inputs_of(model, experiment.plan.profiles),
        coefficients=description.coefficients,
        effects=kind_of(spec).effects(model),
        reference_levels=description.reference_levels,
        reference_class=description.reference_class,
        tests=description.tests,
        rules=kind_of(spec).rules(model),
        selected=selected,
        fit=description.fit,
        statistics=description.statistics,
        metrics=metrics,
        warnings=warnings,
    )
    return Trained(
        with_intervals(model, scores, description.statistics.get("breusch_pagan_p"), experiment.plan, source),
        report,
        scores,
        cv_report(experiment, contest, tuning, judged.fitted, options, selected),
        path_report(experiment, tuning, judged.model.encoding),
        description.history,
        description.covariance,
    )


def _metrics(scores: dict[ScoredRows, Scores], judged: _Built, options: MetricOptions) -> MetricSets:
    fitted = judged.fitted
    spec = fitted.fitter.spec
    through_origin = kind_of(spec).has_intercept and not spec.model.intercept
    offset = judged.experiment.observed.response.offset
    first = next(iter(scores.values()))
    if offset is None:
        baseline = constant_baseline(first, fitted.train, options)
    else:
        baseline = offset_baseline(first, offset[first.rows], judged.model, options)
    return MetricSets(
        train=evaluate(scores["train"], replace(options, centred=not through_origin)),
        cv=pooled_metrics(fitted.out_of_fold, options) if "cv" in scores else None,
        validation=evaluate(scores["validation"], options) if "validation" in scores else None,
        test=evaluate(scores["test"], options) if "test" in scores else None,
        baseline=baseline,
    )
