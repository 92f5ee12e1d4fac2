"""Metrics for the output of any model, given beside the truth. Nothing is stored."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from app.compute.arrays import Bools, Floats, Ints
from app.compute.metrics import curves
from app.compute.metrics.per_row import decide
from app.compute.metrics.scores import Scores
from app.compute.metrics.summary import PROBABILITY_METRICS, MetricOptions, evaluate, in_order
from app.errors import Invalid, Notice
from app.features.encoding import OTHER, spell
from app.services.evaluation.scored_model import find_class, tabulate
from app.spec.base import Label
from app.spec.metrics import EvaluateRequest, Evaluation, Roc

_MAX_CLASSES = 1000
_FOR_CLASSES_ONLY = ("y_score", "classes", "positive_class", "threshold")


def evaluate_outputs(request: EvaluateRequest) -> Evaluation:
    _check_shapes(request)
    truths = _distinct(request.y_true, "y_true")
    asks_for_classes = any(getattr(request, field) is not None for field in _FOR_CLASSES_ONLY)
    looks_like_classes = len(truths) == 2 or isinstance(truths[0], str | bool)
    if request.task == "classification" or (request.task is None and (asks_for_classes or looks_like_classes)):
        return _classification(request, _classes(request, truths))
    return _regression(request, truths)


def _refuse(field: str, detail: str) -> Invalid:
    return Invalid("invalid_outputs", detail, field=field)


def _check_shapes(request: EvaluateRequest) -> None:
    if request.y_pred is None and request.y_score is None:
        raise _refuse("y_pred", "Give `y_pred` (numbers or labels) or `y_score` (scores or probabilities).")
    for field in ("y_pred", "y_score", "weights"):
        values = getattr(request, field)
        if values is not None and len(values) != len(request.y_true):
            raise _refuse(field, f"`{field}` has {len(values):,} values and `y_true` has {len(request.y_true):,}.")
    if request.weights is not None and not any(request.weights):
        raise _refuse("weights", "Every weight is 0, so there is nothing to score.")
    if request.threshold is not None and request.y_pred is not None:
        raise _refuse("threshold", "A threshold makes labels of `y_score`. Leave out `y_pred` or `threshold`.")


def _distinct(labels: Sequence[Label], field: str) -> list[Any]:
    distinct: set[Any] = set(labels)
    if len({isinstance(label, str) for label in distinct}) > 1:
        row = next(row for row, label in enumerate(labels) if isinstance(label, str) != isinstance(labels[0], str))
        examples = f"row 0 is {labels[0]!r:.50} and row {row} is {labels[row]!r:.50}"
        raise _refuse(field, f"`{field}` mixes text and numbers: {examples}. Write them all one way.")
    return sorted(distinct)


def _scores(request: EvaluateRequest, actual: Floats, predicted: Floats) -> Scores:
    weights = None if request.weights is None else np.array(request.weights)
    return Scores(np.arange(len(actual)), actual, predicted, weights)


def _regression(request: EvaluateRequest, truths: list[Any]) -> Evaluation:
    for field in _FOR_CLASSES_ONLY:
        if getattr(request, field) is not None:
            raise _refuse(field, f"`{field}` is for classification. Regression takes `y_true` and `y_pred`.")
    actual = _numbers(request.y_true, "y_true")
    predicted = _numbers(request.y_pred or [], "y_pred")
    metrics = evaluate(_scores(request, actual, predicted), MetricOptions())
    warnings = []
    if request.task is None and len(truths) <= 10 and not (actual % 1).any():
        message = f"`y_true` has only {len(truths)} whole values. If they are labels, set `task` to 'classification'."
        warnings.append(Notice(code="few_target_values", message=message))
    return Evaluation(task="regression", metrics=metrics, warnings=warnings)


def _numbers(values: Sequence[Label], field: str) -> Floats:
    for row, value in enumerate(values):
        if isinstance(value, str):
            raise _refuse(field, f"Regression needs numbers, but row {row} of `{field}` is the text {value!r:.50}.")
    return np.array(values, dtype=np.float64)


def _classes(request: EvaluateRequest, truths: list[Any]) -> list[Label]:
    """Two at least, in the order of the columns of `y_score`."""
    if request.classes is not None:
        if len(_distinct(request.classes, "classes")) != len(request.classes):
            raise _refuse("classes", "`classes` names a class twice.")
        classes = request.classes
    else:
        classes = sorted({*truths, *_predicted_classes(request, truths)})
    if len(classes) > _MAX_CLASSES:
        detail = f"There are {len(classes):,} classes and the limit is {_MAX_CLASSES:,}."
        raise _refuse("y_true", f"{detail} For regression, give numbers as `y_pred`.")
    return classes if len(classes) > 1 else _with_absent_class(truths[0], request)


def _predicted_classes(request: EvaluateRequest, truths: list[Any]) -> list[Any]:
    known = set(truths)
    unseen = [label for label in _distinct(request.y_pred or [], "y_pred") if label not in known]
    if not unseen:
        return []
    if isinstance(unseen[0], str) != isinstance(truths[0], str):
        examples = f"`y_true` has {truths[0]!r:.50} and `y_pred` has {unseen[0]!r:.50}"
        raise _refuse("y_pred", f"{examples}. Write both as text or both as numbers; scores go in `y_score`.")
    if not isinstance(unseen[0], str) and (request.task is None or any(label % 1 for label in unseen)):
        way_out = "Scores go in `y_score`. For regression, or to count a whole number as a further class, set `task`."
        raise _refuse("y_pred", f"`y_pred` has {unseen[0]}, which is not a class in `y_true`. {way_out}")
    return unseen


def _with_absent_class(only: Label, request: EvaluateRequest) -> list[Label]:
    positive = request.positive_class
    if only in (0, 1):
        return [type(only)(0), type(only)(1)]
    if positive is None:
        raise _refuse("positive_class", f"The only label is {only!r:.50}. Give `positive_class` or `classes`.")
    return [OTHER, only] if spell(positive) == spell(only) else [only, positive]


def _indices(labels: Sequence[Label], classes: Sequence[Label], field: str) -> Ints:
    index = {label: place for place, label in enumerate(classes)}
    indices = np.array([index.get(label, -1) for label in labels])
    row = int(indices.argmin())
    if indices[row] < 0:
        raise _refuse(field, f"Row {row} of `{field}` is {labels[row]!r:.50}, which is not in `classes`.")
    return indices


def _score_array(y_score: Sequence[Any], classes: Sequence[Label]) -> Floats:
    if isinstance(y_score[0], list):
        for row, shares in enumerate(y_score):
            if len(shares) != len(classes):
                counts = f"Row {row} of `y_score` has {len(shares)} scores, and there are {len(classes)} classes"
                raise _refuse("y_score", f"{counts}. If `y_true` lacks a class, list them all in `classes`.")
    return np.array(y_score, dtype=np.float64)


def _classification(request: EvaluateRequest, classes: list[Label]) -> Evaluation:
    actual = _indices(request.y_true, classes, "y_true")
    decided: Ints | Bools | None = None if request.y_pred is None else _indices(request.y_pred, classes, "y_pred")
    score = np.zeros(len(actual)) if request.y_score is None else _score_array(request.y_score, classes)
    if len(classes) == 2 or request.positive_class is not None:
        wanted = request.positive_class
        index = 1 if wanted is None else find_class(wanted, classes, "positive_class")
        classes = [classes[1 - index] if len(classes) == 2 else OTHER, classes[index]]
        actual = np.where(actual == index, 1, 0)
        if decided is not None:
            decided = decided == index
        if score.ndim == 2:
            score = score[:, index]
    elif request.threshold is not None or (request.y_score is not None and score.ndim == 1):
        way_out = (
            "Give `positive_class` to set one against the rest, or a list of scores for each row and no threshold."
        )
        raise _refuse("positive_class", f"There are {len(classes)} classes. {way_out}")
    return _score_classes(request, _scores(request, actual.astype(np.float64), score), decided, classes)


def _score_classes(
    request: EvaluateRequest, scores: Scores, decided: Ints | Bools | None, classes: list[Label]
) -> Evaluation:
    options = MetricOptions(classes)
    if request.threshold is not None:
        options = replace(options, threshold=request.threshold)
    threshold = None
    if decided is None:
        decided = decide(scores.predicted, options)
        threshold = None if options.multiclass else options.threshold
    confusion = tabulate(scores, decided, classes, threshold)
    if request.y_score is None:
        return Evaluation(
            task="classification", metrics=in_order(confusion.metrics, options), confusion_matrix=confusion
        )
    metrics = evaluate(scores, options)
    for ranked, counted in zip(metrics.get("per_class", ()), confusion.metrics.get("per_class", ()), strict=True):
        ranked.update(counted)
    metrics |= {name: value for name, value in confusion.metrics.items() if name != "per_class"}
    result = Evaluation(task="classification", metrics=metrics, confusion_matrix=confusion)
    if not options.multiclass:
        result.roc = Roc(on=None, positive_class=classes[1], **curves.roc(scores, request.max_points))
    if not _are_probabilities(scores.predicted):
        result.metrics |= dict.fromkeys(metrics.keys() & PROBABILITY_METRICS)
        message = "`y_score` is not probabilities, so the metrics that need them are null."
        at = "" if threshold is None else f" Rows count as positive from a score of {threshold:g}: see `threshold`."
        result.warnings = [Notice(code="not_probabilities", message=message + at)]
    return result


def _are_probabilities(score: Floats) -> bool:
    within = 0 <= score.min() <= score.max() <= 1
    # Shares that were rounded for a file do not sum to exactly one.
    return bool(within and (score.ndim == 1 or np.allclose(score.sum(axis=1), 1, atol=0.02)))
