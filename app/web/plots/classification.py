"""A classifier's curves, one for each class, and its confusion matrix."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from app.features.encoding import spell
from app.spec.metrics import Calibration, ClassCurve, ConfusionMatrix, Lift, PrecisionRecall, Roc, Thresholds
from app.web.plots.canvas import (
    INK,
    floats,
    frame,
    guide,
    is_narrow,
    legend,
    named_columns,
    outline_cells,
    rows_words,
    series_style,
)
from app.web.plots.labels import distinct, number, text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_UNIT = (-0.02, 1.02)
_MAX_LABELLED_CLASSES = 30
_MAX_COUNTED_CLASSES = 12


def roc(axes: "Axes", curves: Sequence[Roc]) -> None:
    for index, curve in enumerate(curves):
        label = _label(curves, curve, f"AUC {_share(curve.auc)}")
        if len(curves) == 1 and curve.auc_ci:
            label += f" (95% interval {_share(curve.auc_ci[0])} to {_share(curve.auc_ci[1])})"
        axes.plot(floats(curve.fpr), floats(curve.tpr), label=label, **series_style(index))
    axes.plot([0, 1], [0, 1], **guide("Chance"))
    axes.set(xlim=_UNIT, ylim=_UNIT)
    frame(axes, "ROC curve", _subject(curves), "False positive rate", "True positive rate")
    legend(axes)


def precision_recall(axes: "Axes", curves: Sequence[PrecisionRecall]) -> None:
    for index, curve in enumerate(curves):
        name = "Average precision" if len(curves) == 1 else "AP"
        label = _label(curves, curve, f"{name} {_share(curve.average_precision)}")
        recall = floats([0, *curve.recall])
        precision = floats([curve.precision[0], *curve.precision])
        axes.plot(recall, precision, drawstyle="steps-pre", label=label, **series_style(index))
    if len(curves) == 1:
        axes.axhline(curves[0].prevalence or 0, **guide("Chance"))
    axes.set(xlim=_UNIT, ylim=_UNIT)
    frame(axes, "Precision and recall", _subject(curves), "Recall", "Precision")
    legend(axes)


def calibration(axes: "Axes", curves: Sequence[Calibration]) -> None:
    for index, curve in enumerate(curves):
        predicted = floats(curve.predicted)
        style = series_style(index)
        label = "Observed, with its 95% interval" if len(curves) == 1 else spell(curve.positive_class)
        axes.plot(predicted, floats(curve.observed), marker="o", label=label, **style)
        if len(curves) == 1:
            axes.vlines(predicted, floats(curve.observed_low), floats(curve.observed_high), linewidth=1, **style)
    # A rare class keeps to one corner, and would be a smudge on the whole square.
    top = max(float(np.nanmax(floats([0.001, *curve.predicted, *curve.observed_high]))) for curve in curves)
    top = 1 if top > 0.7 else top * 1.1
    axes.plot([0, top], [0, top], **guide("Perfect"))
    axes.set(xlim=np.multiply(_UNIT, top), ylim=np.multiply(_UNIT, top))
    frame(axes, "Calibration", _subject(curves), "Predicted probability", "Observed share")
    legend(axes)


def lift(axes: "Axes", curves: Sequence[Lift], whole: str) -> None:
    for index, curve in enumerate(curves):
        label = "Model" if len(curves) == 1 else spell(curve.positive_class)
        fraction = floats([0, *curve.fraction])
        values = floats([curve.lift[0], *curve.lift])
        axes.plot(fraction, values, label=label, **series_style(index))
    axes.axhline(1, **guide("Chance"))
    axes.set(xlim=_UNIT, ylim=(0, axes.get_ylim()[1] * 1.04))
    axes.xaxis.set_major_formatter("{x:.0%}")
    frame(axes, "Lift", _subject(curves), f"Share of {whole} taken, highest scores first", "Times the overall rate")
    legend(axes)


def thresholds(axes: "Axes", table: Thresholds) -> None:
    at = floats(table.thresholds)
    lines = {"Precision": table.precision, "Recall": table.recall, "F1": table.f1}
    for index, (name, values) in enumerate(lines.items()):
        axes.plot(at, floats(values), drawstyle="steps-post", label=name, **series_style(index))
    if (best := table.best["f1"]) and best.threshold is not None:
        axes.axvline(best.threshold, **guide(f"Best F1 at {number(best.threshold)}"))
    axes.set(xlim=_UNIT, ylim=_UNIT)
    frame(axes, "Choice of threshold", _subject([table]), "Threshold")
    legend(axes)


def confusion_matrix(axes: "Axes", confusion: ConfusionMatrix) -> None:
    counts = floats(confusion.matrix)
    size = len(counts)
    shares = np.nan_to_num(counts / counts.sum(axis=1, keepdims=True))
    image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="none")
    if size <= _MAX_COUNTED_CLASSES:
        for (row, column), share in np.ndenumerate(shares):
            cell = number(confusion.matrix[row][column]) + (f"\n{share:.0%}" if size <= 5 else "")
            colour = "white" if share > 0.6 else INK
            axes.text(column, row, cell, ha="center", va="center", color=colour, size=11 if size <= 5 else 8)
    else:
        axes.figure.colorbar(image, format="{x:.0%}").outline.set_visible(False)
    ticks = range(0, size, math.ceil(size / _MAX_LABELLED_CLASSES))
    names = distinct([confusion.classes[index] for index in ticks], 12 if is_narrow(axes) else 18)
    named_columns(axes, ticks, names)
    axes.set_yticks(ticks, names)
    axes.tick_params(length=0, labelcolor=INK, labelsize=9.5 if size <= _MAX_COUNTED_CLASSES else 7)
    outline_cells(axes, size)
    at = "" if confusion.threshold is None else f" at a threshold of {number(confusion.threshold)}"
    subtitle = f"{rows_words(confusion.on).capitalize()}{at}; shaded by share of the actual class"
    frame(axes, "Confusion matrix", subtitle, "Predicted", "Actual", height=None if size <= 8 else 5.6)


def _subject(curves: Sequence[ClassCurve]) -> str:
    subject = f"“{text(curves[0].positive_class)}”" if len(curves) == 1 else f"each of {len(curves)} classes"
    return f"{rows_words(curves[0].on).capitalize()}; {subject} against the rest"


def _label(curves: Sequence[ClassCurve], curve: ClassCurve, summary: str) -> str:
    return summary if len(curves) == 1 else f"{spell(curve.positive_class)}, {summary}"


def _share(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.3f}"
