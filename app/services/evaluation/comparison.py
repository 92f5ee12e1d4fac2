"""Which of two models does better on the rows that both have scored."""

import math
import statistics
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, get_args

import numpy as np

from app.compute.arrays import Bools, Floats, Ints
from app.compute.metrics.comparison import Contender, compare
from app.compute.metrics.scores import Scores
from app.compute.metrics.summary import MetricOptions, plain, tunable
from app.errors import Invalid, Notice, suggest
from app.services.context import Context, table_limits
from app.services.datasets import datasets
from app.services.datasets.datasets import ReadyDataset
from app.services.evaluation.dataset_scores import Storage, StoredModel, declared_groups, score_dataset, with_seen
from app.services.evaluation.scored_model import ScoredModel
from app.services.evaluation.training_sample import existing_dataset
from app.services.models.scores import locate_scores, read_scores
from app.spec.metrics import CompareRequest, Comparison
from app.spec.results import ScoredRows
from app.training.plan.grid import winning_spec

_PARAMETERS = {"huber": "delta", "quantile": "quantile", "focal": "gamma", "deviance": "deviance_power"}


@dataclass(frozen=True)
class _Side:
    """One of the two models, and the rows that it is judged on."""

    subject: StoredModel
    options: MetricOptions
    dataset: ReadyDataset | None
    """That holds the rows, unless it has been deleted."""
    on: str | None = None
    scores_file: str | None = None
    """Without one, the dataset is scored."""


@dataclass(frozen=True)
class _Question:
    sides: tuple[_Side, _Side]
    on: str | list[str]
    metric: str
    confidence: float
    warnings: list[Notice]


def prepare_comparison(context: Context, request: CompareRequest, scratch: Path) -> Callable[[], Comparison]:
    """Checks the request, and gives the call that answers it. That needs no database, and can be pickled."""
    models = first, second = [ScoredModel(context, ref) for ref in request.models]
    options, differing = _shared_options(first, second)
    metric = _metric(request.metric, options)
    on: str | list[str]
    if request.dataset is None:
        on = request.on or _shared_rows(first, second)
        a, b = map(partial(_on_stored_scores, options), models, [on, on] if isinstance(on, str) else on)
    elif request.on is None:
        dataset = datasets.find_ready(context, datasets.find_id(context, request.dataset))
        on = dataset.id
        a, b = (_side(options, one, dataset) for one in models)
    else:
        raise Invalid("option_not_applicable", "`on` and `dataset` both name the rows. Give one of them.", field="on")
    question = _Question((a, b), on, metric, request.confidence, list(_parameters_differ(metric, differing, options)))
    return partial(_answer, question, Storage(context.files, scratch, table_limits(context.settings)))


def _side(options: MetricOptions, one: ScoredModel, dataset: ReadyDataset | None) -> _Side:
    files = {on: locate_scores(one.context, one.model, on)[1] for on in one.model.scored}
    training = existing_dataset(one.context, one.model.dataset)
    subject = StoredModel(one.model.id, one.scoring, one.report, training, files)
    return _Side(subject, replace(options, threshold=one.options.threshold), dataset)


def _on_stored_scores(options: MetricOptions, one: ScoredModel, on: str) -> _Side:
    dataset, file = locate_scores(one.context, one.model, on)
    return replace(_side(options, one, existing_dataset(one.context, dataset)), on=on, scores_file=file)


def _answer(question: _Question, storage: Storage) -> Comparison:
    first, second = question.sides
    (a, of_first), (b, of_second) = (_scores(side, storage) for side in question.sides)
    on_other_rows = first.on not in get_args(ScoredRows) and second.on not in get_args(ScoredRows)
    if on_other_rows and first.dataset and first.dataset == second.dataset:
        # Each model has its own `where`, and its own rows that it cannot score.
        a, b = _common_rows(a, b)
    _require_same_rows(a, b, first.on or str(question.on))

    unchecked = [side.subject.id for side, scores in ((first, a), (second, b)) if scores.seen is None]
    seen = np.any([np.zeros(len(a.rows), bool) if each.seen is None else each.seen for each in (a, b)], axis=0)
    on_train = "train" in (first.on, second.on)
    if not on_train:
        a, b = a.take(~seen), b.take(~seen)
    contenders = Contender(a, first.options), Contender(b, second.options)
    result = compare(question.metric, *contenders, question.confidence, _groups(question, a.rows, storage))
    defined = all(map(math.isfinite, result.ci))
    better = None
    if defined and not on_train and not result.ci[0] <= 0 <= result.ci[1]:
        higher_is_better = tunable(first.options.n_classes)[question.metric]
        better = first.subject.id if (result.difference > 0) == higher_is_better else second.subject.id
    # How well a model extrapolates is part of what is compared.
    of_rows = {(each.code, each.column): each for each in [*of_second, *of_first] if each.code != "extrapolation"}
    return Comparison(
        models=[first.subject.id, second.subject.id],
        metric=question.metric,
        on=question.on,
        n=len(a.rows),
        n_seen=None if unchecked else int(seen.sum()),
        values=plain(list(result.values)),
        difference=plain(result.difference),
        std_error=plain(result.std_error),
        ci=result.ci if defined else None,
        p_value=result.p_value if defined else None,
        method=result.method,
        better=better,
        warnings=[*_seen_notices(seen, unchecked), *question.warnings, *of_rows.values()],
    )


def _scores(side: _Side, storage: Storage) -> tuple[Scores, list[Notice]]:
    """With `seen`, where that can be known."""
    if side.scores_file is None:
        assert side.dataset is not None
        scored = score_dataset(side.subject, side.dataset, storage, lambda _: None)
        return scored.scores, scored.warnings
    scores = read_scores(storage.files, side.scores_file)
    if side.on in get_args(ScoredRows):
        # Held-out scores come from fits that had not seen those rows, even if the model was refitted afterwards.
        return replace(scores, seen=np.full(len(scores.rows), side.on == "train")), []
    return with_seen(side.subject, scores, side.dataset, storage) if scores.seen is None else scores, []


def _common_rows(a: Scores, b: Scores) -> tuple[Scores, Scores]:
    _, in_a, in_b = np.intersect1d(a.rows, b.rows, assume_unique=True, return_indices=True)
    return (a.take(in_a), b.take(in_b)) if len(in_a) else (a, b)


def _groups(question: _Question, rows: Ints, storage: Storage) -> Ints | None:
    """The groups that either model declares."""
    found = (
        declared_groups(side.subject.report.spec, storage.rows(side.dataset), rows)
        for side in question.sides
        if side.dataset
    )
    return next((groups for groups in found if groups is not None), None)


def _seen_notices(seen: Bools, unchecked: list[str]) -> Iterator[Notice]:
    if seen.all():
        message = (
            "No winner is named: one model or both were fitted to all of these rows, which favours the one that "
            "overfits more. Train both with the same `cv` or `split`, or give a `dataset` of new rows."
        )
        yield Notice(code="training_rows", message=message)
        return
    if seen.any():
        message = f"{seen.sum():,} of the {len(seen):,} rows are left out, since one model or both were fitted to them."
        yield Notice(code="rows_left_out", message=message)
    if unchecked:
        message = (
            f"The training rows of {' and '.join(unchecked)} are not on this server, so they could not be left out. "
            "Trust this comparison only if you know that these rows are new."
        )
        yield Notice(code="training_rows_unknown", message=message)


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


def _metric(name: str | None, options: MetricOptions) -> str:
    metrics = tunable(options.n_classes)
    if options.deviance_power is None:
        metrics.pop("deviance", None)
    name = name or ("mse" if options.classes is None else "auc")
    if name not in metrics:
        detail = f"These models have no metric {name[:100]!r}.{suggest(name, metrics)} They have {', '.join(metrics)}."
        raise Invalid("unknown_metric", detail, field="metric")
    return name


def _shared_rows(first: ScoredModel, second: ScoredModel) -> str:
    """The first set of rows that both have scored. Without one, loading the scores raises the error."""
    return next((on for on in get_args(ScoredRows) if on in first.model.scored and on in second.model.scored), "")


def _require_same_rows(a: Scores, b: Scores, on: str) -> None:
    """Judged by row numbers and targets, so that two uploads of one file count as the same rows."""
    if not a.weights_or_ones.any() or not b.weights_or_ones.any():
        raise Invalid("no_scores", f"Every row of {on!r} has a weight of 0. Choose other rows.", field="on")
    if not np.array_equal(a.rows, b.rows):
        shared = len(np.intersect1d(a.rows, b.rows, assume_unique=True))
        cause = f"scored different rows: {len(a.rows):,} and {len(b.rows):,}, with {shared:,} in common"
    elif not np.array_equal(a.actual, b.actual):
        cause = f"have different targets, first at row {a.rows[np.argmax(a.actual != b.actual)]}"
    elif not np.allclose(_relative_weights(a), _relative_weights(b)):
        cause = "weight the rows differently"
    else:
        return
    way_out = "Train both with the same dataset, target, weight, split and seed, or give a `dataset`."
    raise Invalid("rows_differ", f"On {on!r} the models {cause}. {way_out}", field="models")


def _relative_weights(scores: Scores) -> Floats | float:
    return 1.0 if scores.weights is None else scores.weights / scores.weights.mean()
