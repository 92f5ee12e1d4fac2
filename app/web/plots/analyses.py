"""The curves of the analyses."""

from typing import TYPE_CHECKING

import numpy as np

from app.compute.arrays import Floats
from app.spec.analysis_results import (
    BiasVariance,
    ComplexityCurve,
    DrawableResult,
    Drift,
    LearningCurve,
    PermutationImportance,
)
from app.web.plots.canvas import (
    BLUE,
    INK,
    MAX_NAMED_ROWS,
    ORANGE,
    band,
    floats,
    frame,
    guide,
    intervals,
    largest,
    legend,
    log_scale,
    named_rows,
    text,
    whole_ticks,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BANDS = "The bands are one standard error each way"


def analysis(axes: "Axes", result: DrawableResult) -> None:
    match result:
        case LearningCurve():
            _train_and_held_out(axes, floats(result.sizes), result)
            frame(axes, "Learning curve", _BANDS, "Training rows", result.metric)
        case ComplexityCurve():
            _train_and_held_out(axes, floats(result.values), result)
            frame(axes, "Complexity curve", _BANDS, result.axis, result.metric)
        case BiasVariance():
            _bias_variance(axes, result)
        case PermutationImportance():
            _importance(axes, result)
        case Drift():
            _drift(axes, result)
    legend(axes)


def _train_and_held_out(axes: "Axes", x: Floats, result: LearningCurve | ComplexityCurve) -> None:
    band(axes, x, floats(result.held_out.mean), floats(result.held_out.std_error), BLUE, "Held-out rows")
    band(axes, x, floats(result.train.mean), floats(result.train.std_error), ORANGE, "Training rows")
    _fit_scales(axes, x, floats([*result.train.mean, *result.held_out.mean]))


def _bias_variance(axes: "Axes", result: BiasVariance) -> None:
    x = floats(result.values)
    parts = [
        ("Expected error", result.error, INK, "o"),
        ("Bias² + noise", result.bias_squared_plus_noise, BLUE, "s"),
        ("Variance", result.variance, ORANGE, "^"),
    ]
    for label, values, colour, marker in parts:
        axes.plot(x, floats(values), color=colour, marker=marker if len(x) <= 30 else None, label=label)
    _fit_scales(axes, x, floats(result.error))
    subtitle = "On real data, squared bias and noise cannot be told apart"
    frame(axes, "Bias and variance", subtitle, result.axis, "Squared error")


def _fit_scales(axes: "Axes", x: Floats, y: Floats) -> None:
    if _spans_orders(x):
        log_scale(axes, "x")
    elif (x % 1 == 0).all():
        whole_ticks(axes.xaxis)
    # One wild fit, as at a high degree, would otherwise flatten all the others.
    if _spans_orders(y):
        log_scale(axes, "y")


def _spans_orders(values: Floats) -> bool:
    values = values[np.isfinite(values)]
    return len(values) > 1 and 0 < 50 * values.min() < values.max()


def _importance(axes: "Axes", result: PermutationImportance) -> None:
    shown = sorted(result.inputs, key=lambda one: -(one.mean or 0))[:MAX_NAMED_ROWS]
    mean = floats([one.mean for one in shown])
    error = floats([one.std_error for one in shown])
    intervals(axes, mean, mean - error, mean + error)
    axes.axvline(0, **guide())
    subtitle = f"{largest(len(shown), len(result.inputs))}; one standard error each way"
    height = named_rows(axes, [text(one.name) for one in shown])
    frame(axes, "Permutation importance", subtitle, f"Worsening of {result.metric} when shuffled", height=height)


def _drift(axes: "Axes", result: Drift) -> None:
    shown = sorted(result.inputs, key=lambda one: -(one.psi or 0))[:MAX_NAMED_ROWS]
    psi = floats([one.psi for one in shown])
    bars = axes.barh(range(len(shown)), psi, height=0.6, color=[ORANGE if value > 0.25 else BLUE for value in psi])
    axes.bar_label(bars, fmt="{:.2f}", padding=4, size=8.5)
    axes.margins(x=0.1)
    axes.axvline(0.1, **guide("Some shift (0.1)", "dotted"))
    axes.axvline(0.25, **guide("Large shift (0.25)"))
    height = named_rows(axes, [text(one.name) for one in shown]) + 0.3
    subtitle = largest(len(shown), len(result.inputs))
    frame(axes, "Drift since training", subtitle, "Population stability index", height=height)
