"""Which of two models does better on the rows that both have scored."""

import math
import statistics
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any, get_args

import numpy as np

from app.compute.arrays import Floats
from app.compute.metrics.comparison import Contender, compare
from app.compute.metrics.scores import Scores
from app.compute.metrics.summary import MetricOptions, plain, tunable
from app.errors import Invalid, Notice, suggest
from app.services.context import Context
from app.services.evaluation.scored_model import ScoredModel
from app.spec.metrics import CompareRequest, Comparison
from app.spec.results import ScoredRows
from app.training.plan.grid import winning_spec

_PARAMETERS = {"huber": "delta", "quantile": "quantile", "focal": "gamma", "deviance": "deviance_power"}


def compare_models(context: Context, request: CompareRequest) -> Comparison:
    first, second = (ScoredModel(context, ref) for ref in request.models)
    options, differing = _shared_options(first, second)
    metric, higher_is_better = _metric(request.metric, options)
    on = request.on or _shared_rows(first, second)
    first.on, second.on = (on, on) if isinstance(on, str) else on
    _require_same_rows(first, second)
    a, b = (Contender(one.stored.scores, replace(options, threshold=one.options.threshold)) for one in (first, second))
    result = compare(metric, a, b, request.confidence)
    defined = all(map(math.isfinite, result.ci))
    better = None
    if defined and not result.ci[0] <= 0 <= result.ci[1]:
        first_is_higher = result.difference > 0
        better = first.model.id if first_is_higher == higher_is_better else second.model.id
    return Comparison(
        models=[first.model.id, second.model.id],
        metric=metric,
        on=on,
        n=len(a.scores.rows),
        values=plain(list(result.values)),
        difference=plain(result.difference),
        std_error=plain(result.std_error),
        ci=result.ci if defined else None,
        p_value=result.p_value if defined else None,
        method=result.method,
        better=better,
        warnings=[*_training_rows(first, second), *_parameters_differ(metric, differing, options)],
    )


def _shared_options(first: ScoredModel, second: ScoredModel) -> tuple[MetricOptions, list[str]]:
    """Losses are comparable only at one delta, quantile or power. Also gives those on which the models differ."""
    if first.report.classes != second.report.classes:
        a, b = (
            "a number" if one.report.classes is None else f"the classes {one.report.classes[:10]}"
            for one in (first, second)
        )
        detail = f"The first model predicts {a} and the second {b}. They need the same target and positive class."
        raise Invalid("rows_differ", detail, field="models")
    shared: dict[str, Any] = {}
    differing = []
    for name in _PARAMETERS.values():
        default = getattr(MetricOptions, name)
        # A model that has no such loss, and gives no value, has no say.
        values = {
            getattr(one.options, name)
            for one in (first, second)
            if getattr(one.options, name) != default or name in _own_parameters(one)
        }
        shared[name] = statistics.fmean(values) if values else default
        if len(values) > 1:
            differing.append(name)
    # No deviance lies midway between the binomial's and a negative binomial's, and Poisson's suits them all.
    if first.options.theta != second.options.theta:
        shared["theta"] = math.inf
        differing.append("theta")
    return replace(first.options, frequency=first.options.frequency and second.options.frequency, **shared), differing


def _own_parameters(model: ScoredModel) -> Collection[str]:
    loss = winning_spec(model.report).loss
    return loss.metric_parameters() if loss else ()


def _parameters_differ(metric: str, differing: list[str], options: MetricOptions) -> Iterator[Notice]:
    if (name := _PARAMETERS.get(metric, "")) in differing:
        message = (
            f"The models differ in the {name.replace('_', ' ')} of {metric!r}, so both were scored midway, at "
            f"{getattr(options, name):.4g}. A metric without a parameter, such as 'mae', favours neither."
        )
        yield Notice(code="parameters_differ", message=message)
    elif metric == "deviance" and "theta" in differing and options.deviance_power == 1:
        message = "The models have different deviances, or values of theta, so both were scored by Poisson's deviance."
        yield Notice(code="parameters_differ", message=message)


def _training_rows(first: ScoredModel, second: ScoredModel) -> Iterator[Notice]:
    def fitted_to_them(one: ScoredModel) -> bool:
        evaluated = one.stored.on not in get_args(ScoredRows)
        return one.stored.on == "train" or (evaluated and one.stored.dataset == one.model.dataset)

    if fitted_to_them(first) or fitted_to_them(second):
        message = (
            "The models were compared on rows that they were fitted to, which favours the one that overfits more. "
            "Train both with the same `cv` or `split`, or evaluate both on a new dataset."
        )
        yield Notice(code="training_rows", message=message)


def _metric(name: str | None, options: MetricOptions) -> tuple[str, bool]:
    metrics = tunable(options.n_classes)
    if options.deviance_power is None:
        metrics.pop("deviance", None)
    name = name or ("mse" if options.classes is None else "auc")
    if name not in metrics:
        detail = f"These models have no metric {name[:100]!r}.{suggest(name, metrics)} They have {', '.join(metrics)}."
        raise Invalid("unknown_metric", detail, field="metric")
    return name, metrics[name]


def _shared_rows(first: ScoredModel, second: ScoredModel) -> str:
    """The first set of rows that both have scored. Without one, loading the scores raises the error."""
    return next((on for on in get_args(ScoredRows) if on in first.model.scored and on in second.model.scored), "")


def _require_same_rows(first: ScoredModel, second: ScoredModel) -> None:
    """Judged by row numbers and targets, so that two uploads of one file count as the same rows."""
    a, b = first.stored.scores, second.stored.scores
    if not np.array_equal(a.rows, b.rows):
        shared = len(np.intersect1d(a.rows, b.rows, assume_unique=True))
        cause = f"scored different rows: {len(a.rows):,} and {len(b.rows):,}, with {shared:,} in common"
    elif not np.array_equal(a.actual, b.actual):
        cause = f"have different targets, first at row {a.rows[np.argmax(a.actual != b.actual)]}"
    elif not np.allclose(_relative_weights(a), _relative_weights(b)):
        cause = "weight the rows differently"
    else:
        return
    way_out = "Train both with the same dataset, target, weight, split and seed, or evaluate both on one dataset."
    raise Invalid("rows_differ", f"On {first.stored.on!r} the models {cause}. {way_out}", field="models")


def _relative_weights(scores: Scores) -> Floats | float:
    return 1.0 if scores.weights is None else scores.weights / scores.weights.mean()
