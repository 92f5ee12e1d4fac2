"""What was fitted, and how the fit and its tuning went."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import orjson

from app.compute.arrays import Floats
from app.features.encoding import spell
from app.spec.base import Label
from app.spec.plots import FittedCurve
from app.spec.results import INTERCEPT, Coefficient, CvReport, History, Params, PathReport
from app.web.names import name_of
from app.web.plots.canvas import (
    BLUE,
    COLOURS,
    FAINT,
    MAX_NAMED_ROWS,
    MUTED,
    ORANGE,
    band,
    dots,
    floats,
    frame,
    guide,
    intervals,
    largest,
    legend,
    log_scale,
    mark_inflated,
    named_rows,
    series_style,
    whole_ticks,
)
from app.web.plots.labels import number, text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_PATH_LINES = 300


def by_size(all_coefficients: Sequence[Coefficient]) -> list[Coefficient]:
    """Without the intercepts, the most important first. A stored model may have no importances."""
    slopes = [one for one in all_coefficients if one.term != INTERCEPT]
    return sorted(slopes, key=lambda one: -abs(_standardized(one) if one.importance is None else one.importance))


def coefficients(
    axes: "Axes",
    all_coefficients: Sequence[Coefficient],
    references: Mapping[str, Label],
    scale: str,
    confidence: float,
) -> None:
    """`scale` says what z is, such as "the log-odds of yes against no"."""
    ranked = by_size(all_coefficients)
    kept = [one for one in ranked if one.estimate] or ranked
    shown = kept[:MAX_NAMED_ROWS]
    # Raw coefficients are in their columns' own units, and cannot share an axis.
    spread = floats([_standardized(one) / one.estimate if one.estimate else None for one in shown])
    low, high = floats([one.ci or (None, None) for one in shown]).T * spread
    effects = floats([_standardized(one) for one in shown])
    if np.isnan(low).all():
        # Without bars, stems lead the eye from each name to its dot.
        axes.hlines(range(len(shown)), 0, effects, color=FAINT, linewidth=1.4)
    intervals(axes, effects, low, high)
    mark_inflated(axes, effects, floats([one.importance for one in shown]))
    axes.axvline(0, **guide())
    names = [_coefficient_name(one, references) for one in shown]
    which = largest(len(shown), len(kept))
    if len(kept) < len(ranked):
        which += f", without {len(ranked) - len(kept):,} at 0"
    bars = f"with {confidence * 100:g}% intervals" if np.isfinite(low).any() else "this fit has no valid intervals"
    x = "Effect of one standard deviation"
    frame(axes, "Coefficients", f"On {scale}. {which}; {bars}", x, height=named_rows(axes, names))
    legend(axes)


def _coefficient_name(coefficient: Coefficient, references: Mapping[str, Label]) -> str:
    name = coefficient.term
    if against := [spell(level) for label, level in references.items() if f":{label}=" in f":{name}"]:
        name += f" (against {', '.join(against)})"
    return name if coefficient.class_ is None else f"{name} → {spell(coefficient.class_)}"


def path(axes: "Axes", report: PathReport, chosen: float | None) -> None:
    lambdas = floats(report.lambdas)
    values = floats(report.coefficients)
    slopes = [index for index, term in enumerate(report.terms) if not term.startswith(INTERCEPT)]
    sizes = np.abs(values).mean(axis=0)
    ranked = sorted(slopes, key=lambda index: -sizes[index])[:_MAX_PATH_LINES]
    for place, index in enumerate(ranked):
        if place < len(COLOURS):
            axes.plot(lambdas, values[:, index], label=report.terms[index], **series_style(place))
        else:
            axes.plot(lambdas, values[:, index], color=FAINT, linewidth=0.7, zorder=1)
    if chosen is not None:
        axes.axvline(chosen, **guide("Chosen"))
    _lambda_axis(axes, lambdas)
    named = f"; the largest {len(COLOURS)} of {len(slopes):,} are named" if len(slopes) > len(COLOURS) else ""
    frame(axes, "Coefficients along the lambda path", f"In their columns' own units{named}", "Lambda", "Coefficient")
    legend(axes)


def lambda_curve(axes: "Axes", report: PathReport) -> None:
    lambdas = floats(report.lambdas)
    band(axes, lambdas, floats(report.cv_mean), floats(report.cv_std_error), BLUE)
    axes.axvline(report.lambda_best, **guide(f"Best: {number(report.lambda_best)}"))
    one_error = guide(f"Largest within one standard error: {number(report.lambda_1se)}", "dotted")
    axes.axvline(report.lambda_1se, **one_error)
    _lambda_axis(axes, lambdas)
    frame(axes, "Held-out score by lambda", "The band is one standard error each way", "Lambda", name_of(report.metric))
    legend(axes)


def candidates(axes: "Axes", report: CvReport, higher_is_better: bool) -> None:
    means = floats([one.mean for one in report.candidates])
    best_first = np.argsort(-means if higher_is_better else means, kind="stable")
    shown = [report.candidates[index] for index in np.sort(best_first[:MAX_NAMED_ROWS])]
    mean = floats([one.mean for one in shown])
    error = floats([one.std_error for one in shown])
    intervals(axes, mean, mean - error, mean + error)
    matching = [row for row, one in enumerate(shown) if one.params.items() <= (report.selected or {}).items()]
    if matching:
        # Under `auto`, the plain linear model's settings are among those of the other linear ones.
        row = max(matching, key=lambda row: len(shown[row].params))
        axes.plot(mean[row], row, "D", color=ORANGE, markersize=7, label="Chosen")
    which = "In grid order" if len(shown) == len(means) else f"The best {len(shown)} of {len(means):,}"
    height = named_rows(axes, [_describe(one.params) for one in shown]) + 0.3
    frame(
        axes,
        "Held-out score by candidate",
        f"{which}; one standard error each way",
        name_of(report.metric),
        height=height,
    )
    legend(axes)


def folds(axes: "Axes", report: CvReport) -> None:
    values = floats([fold.metrics.get(report.metric) for fold in report.folds])
    dots(axes, np.arange(1.0, len(values) + 1), values)
    if report.mean is not None:
        axes.axhline(report.mean, **guide(f"Mean: {number(report.mean)}"))
    whole_ticks(axes.xaxis)
    frame(axes, "Held-out score by fold", "Each fold is scored by a fit to other rows", "Fold", name_of(report.metric))
    legend(axes)


def history(axes: "Axes", record: History) -> None:
    from_one = np.arange(1, len(record.objective) + 1)
    marker = "o" if len(from_one) <= 40 else None
    frame(axes, "Training history", "One iteration is one pass over the rows", y="Objective")
    grid = axes.figure.add_gridspec(2, 1)
    axes.set_subplotspec(grid[0])
    below = axes.figure.add_subplot(grid[1], sharex=axes)
    axes.plot(from_one, floats(record.objective), color=BLUE, marker=marker)
    axes.tick_params(labelbottom=False)
    norms = floats(record.gradient_norm)
    below.plot(np.arange(1, len(norms) + 1), np.where(norms > 0, norms, np.nan), color=ORANGE, marker=marker)
    if (norms > 0).any():
        log_scale(below, "y")
    below.set(xlabel="Iteration", ylabel="Gradient norm")
    whole_ticks(below.xaxis)
    axes.figure.align_ylabels()


def fitted_curve(axes: "Axes", curve: FittedCurve) -> None:
    if curve.y is not None:
        dots(axes, floats(curve.x), floats(curve.y), MUTED, "Data")
    for index, (name, values) in enumerate(curve.lines.items()):
        axes.plot(curve.grid, floats(values), linewidth=2.2, label=name, **series_style(index))
    subtitle = "The model's only input"
    if curve.averaged:
        subtitle = "Only this input moves; the others are held as they are in the data"
        if curve.y is not None:
            subtitle += ". The dots differ in every input, so the line need not follow them"
    frame(axes, f"Fitted curve for {text(curve.feature, 36)}", subtitle, curve.feature, curve.quantity)
    legend(axes)


def _standardized(coefficient: Coefficient) -> float:
    return coefficient.estimate if coefficient.standardized is None else coefficient.standardized


def _lambda_axis(axes: "Axes", lambdas: Floats) -> None:
    if (lambdas > 0).all():
        log_scale(axes, "x")
    elif (lambdas > 0).any():
        # A logarithmic axis has no place for a lambda of zero.
        axes.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(lambdas[lambdas > 0].min())))
        axes.xaxis.set_major_formatter(lambda value, _: number(value))


def _describe(params: Params) -> str:
    def spelt(value: object) -> str:
        if isinstance(value, float):
            return number(value)
        return value if isinstance(value, str) else orjson.dumps(value).decode()

    return ", ".join(f"{name.rpartition('.')[2]} {spelt(value)}" for name, value in params.items())
