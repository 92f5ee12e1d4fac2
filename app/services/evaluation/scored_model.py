"""A model's curves, read from its stored scores."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from app.compute.arrays import Bools, Floats, Ints
from app.compute.metrics import curves
from app.compute.metrics.confusion import confusion_matrix
from app.compute.metrics.per_row import decide
from app.compute.metrics.rates import Binning
from app.compute.metrics.scores import Scores
from app.compute.metrics.summary import MetricOptions, decisions, plain
from app.errors import Invalid, suggest
from app.features.encoding import OTHER, spell
from app.scoring.model import Model
from app.services.context import Context
from app.services.evaluation.regression_curves import regression_calibration, regression_lift
from app.services.models import documents, registry
from app.services.models.scores import StoredScores, load_scores
from app.spec.base import Label
from app.spec.columns import match_label
from app.spec.metrics import (
    Calibration,
    ConfusionMatrix,
    Lift,
    PrecisionRecall,
    RegressionCalibration,
    RegressionLift,
    Residuals,
    Roc,
    Thresholds,
)
from app.training.plan.metric import reported_options


def find_class(wanted: Label, classes: Sequence[Label], field: str) -> int:
    """A query string has no types, so "1" finds 1 and "true" finds true."""
    names = [spell(label) for label in classes]
    text = spell(wanted)
    index = names.index(text) if text in names else match_label(wanted, classes)
    if index is None:
        raise Invalid("unknown_class", f"There is no class {text[:100]!r}.{suggest(text, names)}", field=field)
    return index


def tabulate(
    scores: Scores, decided: Ints | Bools, classes: Sequence[Label], threshold: float | None, on: str | None = None
) -> ConfusionMatrix:
    """The confusion matrix of `decided` against `scores.actual`, with its metrics."""
    weighted: Floats = confusion_matrix(scores.actual, decided, scores.weights, len(classes))
    matrix = (weighted.astype(np.int64) if scores.weights is None else weighted).tolist()
    (tn, fp), (fn, tp) = matrix if len(classes) == 2 else [(None, None)] * 2
    return ConfusionMatrix(
        on=on,
        threshold=threshold,
        classes=list(classes),
        matrix=matrix,
        metrics=plain({"n": len(decided)} | decisions(weighted, MetricOptions(classes))),
        tn=tn,
        fp=fp,
        fn=fn,
        tp=tp,
    )


class ScoredModel:
    """One model on one set of rows. Its scores are read once, when first needed."""

    def __init__(self, context: Context, ref: str, on: str | None = None) -> None:
        self.context = context
        self.model = registry.find_ready(context, ref)
        self.report = documents.load_report(context, self.model)
        self.options = reported_options(self.report)
        self.on = on

    @cached_property
    def scoring(self) -> Model:
        return documents.load_scoring_model(self.context, self.model)

    @cached_property
    def stored(self) -> StoredScores:
        stored = load_scores(self.context, self.model, self.on)
        if stored.scores.weights is not None and not stored.scores.weights.any():
            raise Invalid("no_scores", f"Every row of {stored.on!r} has a weight of 0. Choose other rows.", field="on")
        return stored

    def confusion_matrix(self, threshold: float | None = None, class_: Label | None = None) -> ConfusionMatrix:
        classes = self._classes()
        scores = self.stored.scores
        on = self.stored.on
        if class_ is None and self.options.multiclass:
            if threshold is not None:
                detail = f"Each row is given the likeliest of {len(classes)} classes. A threshold needs a `class`."
                raise Invalid("threshold_needs_class", detail, field="threshold")
            return tabulate(scores, decide(scores.predicted, self.options), classes, None, on)
        index = self.class_index(class_)
        binary = scores.against_rest(index)
        if threshold is not None:
            decided = binary.predicted >= threshold
        else:
            decided = decide(scores.predicted, self.options) == index
            threshold = self.options.threshold if not self.options.multiclass and index == 1 else None
        rest = OTHER if self.options.multiclass else classes[1 - index]
        return tabulate(binary, decided, [rest, classes[index]], threshold, on)

    def roc(self, class_: Label | None, max_points: int) -> Roc:
        scores, head = self._against_rest(class_)
        return Roc(**head, **curves.roc(scores, max_points, frequency=self.options.frequency))

    def precision_recall(self, class_: Label | None, max_points: int) -> PrecisionRecall:
        scores, head = self._against_rest(class_)
        return PrecisionRecall(**head, **curves.precision_recall(scores, max_points))

    def lift(self, class_: Label | None, max_points: int, bins: int = 10) -> Lift | RegressionLift:
        if self.report.classes is None and class_ is None:
            return regression_lift(self.stored, min(bins, max_points))
        scores, head = self._against_rest(class_)
        return Lift(**head, **curves.lift(scores, max_points))

    def calibration(
        self, class_: Label | None, bins: int, strategy: Binning = "quantile"
    ) -> Calibration | RegressionCalibration:
        if self.report.classes is None and class_ is None:
            return regression_calibration(self.stored, bins, strategy, frequency=self.options.frequency)
        scores, head = self._against_rest(class_)
        return Calibration(**head, **curves.calibration(scores, bins, strategy, frequency=self.options.frequency))

    def thresholds(self, class_: Label | None, max_points: int, cost_fp: float = 1, cost_fn: float = 1) -> Thresholds:
        scores, head = self._against_rest(class_)
        table = curves.threshold_table(scores, cost_fp, cost_fn, max_points)
        return Thresholds(**head, cost_fp=cost_fp, cost_fn=cost_fn, **table)

    def residuals(self, max_points: int) -> Residuals:
        if self.report.classes is not None:
            detail = f"The model {self.model.id} is a classifier, so it has no residuals. See its /calibration."
            raise Invalid("wrong_task", detail)
        return Residuals(on=self.stored.on, **curves.residuals(self.stored.scores, max_points))

    def _classes(self) -> list[Label]:
        if self.report.classes is None:
            detail = f"The model {self.model.id} predicts a number, so it has no classes to score. See its /residuals."
            raise Invalid("wrong_task", detail)
        return self.report.classes

    def class_index(self, class_: Label | None) -> int:
        """By default the last class, which of two is the positive one."""
        classes = self._classes()
        return len(classes) - 1 if class_ is None else find_class(class_, classes, "class")

    def _against_rest(self, class_: Label | None) -> tuple[Scores, dict[str, Any]]:
        """One class's scores, and the fields that every curve's reply has."""
        index = self.class_index(class_)
        return self.stored.scores.against_rest(index), {"on": self.stored.on, "positive_class": self._classes()[index]}
