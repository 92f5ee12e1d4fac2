"""Evaluates a model, and gathers all that a training job stores."""

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from app.compute.arrays import Bools, Floats, Ints
from app.compute.metrics.scores import Scores
from app.compute.metrics.summary import MetricOptions, evaluate
from app.errors import Invalid
from app.features.frame import Frame, Source, take_rows
from app.scoring.effects.listed import listed_effects
from app.scoring.model import Model
from app.scoring.scorer import Predicted, Scorer
from app.spec.results import CvReport, History, MetricSets, ModelReport, PathReport, ScoredRows
from app.training.data.observations import Observations
from app.training.models.kinds import kind_of
from app.training.plan.metric import own_options, shared_options
from app.training.report.baseline import constant_baseline, offset_baseline
from app.training.report.cards import stored_card
from app.training.report.cv import cv_report, path_report, pooled_metrics
from app.training.report.distributions import stored_distributions
from app.training.report.intervals import with_intervals
from app.training.report.model import Built, inputs_of
from app.training.report.stored_spec import stored_spec
from app.training.report.warnings import diagnose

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


def finish(judged: Built, served: Built, source: Source) -> Trained:
    """`judged` has not seen the held-out rows. It is also the one that is `served`, unless that was refitted."""
    tuning = judged.fitted.tuning
    plan = tuning.experiment.plan
    observed = tuning.experiment.observed
    spec = served.fitted.fitter.spec
    description = served.description
    if served is not judged:
        description.fit.refitted = True
    distributions = stored_distributions(served.model, served.fitted, source)
    model = served.model.model_copy(update={"distributions": distributions})

    scores = _scores(judged, served, source)
    specs = [candidate.spec for candidate in tuning.contest.experiment.plan.candidates]
    shared = shared_options(plan.request, specs, observed.classes)
    options = own_options(shared, spec.loss_of(description.fit), model.threshold)
    metrics = _metrics(scores, judged, options)
    report = ModelReport(
        task=model.task,
        kind=kind_of(spec).name,
        loss=spec.model.loss,
        classes=model.classes,
        positive_class=observed.positive_class,
        threshold=model.threshold,
        spec=stored_spec(judged.fitted),
        inputs=inputs_of(model, plan.profiles),
        coefficients=description.coefficients,
        effects=listed_effects(model),
        variances=description.variances,
        reference_levels=description.reference_levels,
        reference_class=description.reference_class,
        tests=description.tests,
        rules=kind_of(spec).rules(model),
        selected=tuning.selected,
        fit=description.fit,
        statistics=description.statistics,
        metrics=metrics,
        warnings=diagnose(judged.fitted, served, scores, metrics, source),
    )
    card = stored_card(model, report, scores["train"], source, description.covariance)
    model = model.model_copy(update={"card": card})
    return Trained(
        with_intervals(model, scores, description.statistics.get("breusch_pagan_p"), plan, source),
        report,
        scores,
        cv_report(judged.fitted, options),
        path_report(tuning, judged.model.encoding),
        description.history,
        description.covariance,
    )


def _scores(judged: Built, served: Built, source: Source) -> dict[ScoredRows, Scores]:
    """In the order in which curves and the baseline prefer them."""
    fitted = judged.fitted
    experiment = fitted.experiment
    scores: dict[ScoredRows, Scores] = {}
    if experiment.split.test.any():
        scores["test"] = _score_test_rows(judged.model, source, experiment.split.test, experiment.observed)
    if experiment.plan.reports_cv:
        scores["cv"] = fitted.out_of_fold[0]
    if fitted.validation is not None:
        scores["validation"] = fitted.validation
    scores["train"] = served.fitted.train
    return scores


def _metrics(scores: dict[ScoredRows, Scores], judged: Built, options: MetricOptions) -> MetricSets:
    fitted = judged.fitted
    spec = fitted.fitter.spec
    through_origin = kind_of(spec).has_intercept and not spec.model.intercept
    offset = fitted.experiment.observed.response.offset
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


def _score_test_rows(model: Model, source: Source, chosen: Bools, observed: Observations) -> Scores:
    """With the finished model, exactly as `/predict` would. Nothing else reads them."""
    names = [column.name for column in model.inputs]
    blocks = source.blocks(names, partial(_predict, Scorer(model)), {"chosen": chosen})
    scored = Predicted.joined([part for part in blocks.map(_itself) if part is not None])
    rows = np.flatnonzero(chosen)
    _refuse_undefined(scored.predicted, rows)
    return observed.scores(rows, scored)


def _predict(scorer: Scorer, frame: Frame, _: int, *, chosen: Bools) -> Predicted | None:
    if not chosen.any():
        return None
    return scorer.predict(take_rows(frame, chosen), int(chosen.sum()))


def _itself(predicted: Predicted | None) -> Predicted | None:
    return predicted


def _refuse_undefined(predicted: Floats, rows: Ints) -> None:
    undefined = ~np.isfinite(predicted.reshape(len(rows), -1)).all(axis=1)
    if undefined.any():
        raise Invalid(
            "invalid_value",
            f"The model has no prediction for row {rows[undefined.argmax()]}: a term is undefined or overflows there, "
            "as the log of a value of 0 or less is. Change the term or the data.",
            field="features",
        )
