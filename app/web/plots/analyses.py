"""The curves of the analyses."""

from typing import TYPE_CHECKING

import numpy as np

from app.compute.arrays import Floats
from app.features.encoding import MISSING, spell
from app.spec.analysis_results import (
    BiasVariance,
    ComplexityCurve,
    DrawableResult,
    Drift,
    LearningCurve,
    MarginalEffect,
    MarginalEffects,
    PermutationImportance,
    Segment,
    Segments,
)
from app.web.names import name_of
from app.web.plots.canvas import (
    BLUE,
    FAINT,
    INK,
    MAX_NAMED_ROWS,
    ORANGE,
    band,
    commonest_and_strongest,
    floats,
    frame,
    guide,
    intervals,
    is_narrow,
    largest,
    legend,
    log_scale,
    mark_inflated,
    named_rows,
    rows_words,
    whole_ticks,
)
from app.web.plots.labels import number

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BANDS = "The bands are one standard error each way"


def analysis(axes: "Axes", result: DrawableResult) -> None:
    match result:
        case LearningCurve():
            _train_and_held_out(axes, floats(result.sizes), result)
            frame(axes, "Learning curve", _BANDS, "Training rows", name_of(result.metric))
        case ComplexityCurve():
            _train_and_held_out(axes, floats(result.values), result)
            frame(axes, "Complexity curve", _BANDS, name_of(result.axis), name_of(result.metric))
        case BiasVariance():
            _bias_variance(axes, result)
        case PermutationImportance():
            _importance(axes, result)
        case Drift():
            _drift(axes, result)
        case MarginalEffects():
            _marginal_effects(axes, result)
        case Segments():
            _segments(axes, result)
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
    frame(axes, "Bias and variance", subtitle, name_of(result.axis), "Squared error")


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
    height = named_rows(axes, [one.name for one in shown])
    frame(
        axes, "Permutation importance", subtitle, f"Worsening of {name_of(result.metric)} when shuffled", height=height
    )


def _drift(axes: "Axes", result: Drift) -> None:
    shown = sorted(result.inputs, key=lambda one: (not one.shifted, -(one.psi or 0)))[:MAX_NAMED_ROWS]
    psi = floats([one.psi for one in shown])
    bars = axes.barh(range(len(shown)), psi, height=0.6, color=[ORANGE if one.shifted else BLUE for one in shown])
    axes.bar_label(bars, fmt="{:.2f}", padding=4, size=8.5)
    axes.margins(x=0.1)
    axes.axvline(0.1, **guide("Some shift (0.1)", "dotted"))
    axes.axvline(0.25, **guide("Large shift (0.25)"))
    height = named_rows(axes, [one.name for one in shown]) + 0.3
    subtitle = largest(len(shown), len(result.inputs))
    if any(one.shifted is not None for one in shown):
        subtitle += "; orange is large and beyond chance"
    frame(axes, "Drift since training", subtitle, "Population stability index", height=height)


def _marginal_effects(axes: "Axes", result: MarginalEffects) -> None:
    # A stored analysis may have no spreads.
    scaled = any(one.spread is not None for one in result.items)
    shown = sorted(result.items, key=lambda one: -abs((one.importance if scaled else one.estimate) or 0))
    shown = shown[:MAX_NAMED_ROWS]
    spread = floats([one.spread if scaled else 1 for one in shown])
    estimate = floats([one.estimate for one in shown]) * spread
    low, high = np.reshape([_effect_interval(one) for one in shown], (-1, 2)).T * spread
    intervals(axes, estimate, low, high)
    mark_inflated(axes, estimate, floats([one.importance for one in shown]))
    axes.axvline(0, **guide())
    names = [f"{_effect_name(one)}: {number(one.estimate)}" for one in shown]
    bars = "with confidence intervals" if np.isfinite(low).any() else "this fit has no standard errors"
    which = largest(len(shown), len(result.items))
    if scaled:
        subtitle = f"{which}; {bars}. Beside each name is the change for one unit, or from the reference level"
        x = "Mean change in the prediction for one standard deviation"
    else:
        subtitle = f"{which}, each in its own units; {bars}. Run it again to have them on one scale"
        x = "Mean change in the prediction"
    frame(axes, "Marginal effects", subtitle, x, height=named_rows(axes, names))


def _effect_interval(effect: MarginalEffect) -> tuple[float, float]:
    """A stored analysis may have only the standard error."""
    estimate, error = floats([effect.estimate, effect.std_error])
    return effect.ci or (estimate - 2 * error, estimate + 2 * error)


def _effect_name(effect: MarginalEffect) -> str:
    name = effect.term if effect.between is None else f"{effect.term} ({effect.between[0]:g} to {effect.between[1]:g})"
    if effect.reference is not None:
        name += f" (against {spell(effect.reference)})"
    return name if effect.class_ is None else f"{name} → {spell(effect.class_)}"


def _segments(axes: "Axes", result: Segments) -> None:
    metric, measure = ("zero_one", "Share wrong") if "zero_one" in result.items[0].metrics else ("mae", "Mean miss")
    counts, errors = (floats([one.metrics[name] for one in result.items]) for name in ("n", metric))
    # A group of a few rows may have a large error by chance.
    excess = np.nan_to_num((errors - np.nanmedian(errors)) * np.sqrt(counts))
    places = commonest_and_strongest(counts, excess, MAX_NAMED_ROWS)
    shown = [result.items[place] for place in places]
    names = [f"{MISSING if one.segment is None else spell(one.segment)} ({one.metrics['n']:,})" for one in shown]
    height = named_rows(axes, names, 12 if is_narrow(axes) else 24) + 0.3
    among = "" if len(shown) == len(result.items) else f"; the {len(shown)} largest and worst of {len(result.items):,}"
    subtitle = f"{rows_words(result.on).capitalize()}, with each group's number of rows{among}"
    frame(axes, f"Segments by {result.by}", subtitle, height=height)
    # Beyond two classes there is no one mean.
    has_means = not any(isinstance(one.mean_actual, list) for one in shown)
    if has_means:
        _segment_means(axes, shown, "Share positive" if metric == "zero_one" else "Mean")
    panel = _panel_beside(axes) if has_means else axes
    panel.barh(range(len(shown)), errors[places], height=0.6, color=FAINT)
    panel.set_xlabel(measure)
    if result.overall:
        panel.axvline(floats([result.overall.metrics[metric]])[0], **guide("Error of all rows"))


def _segment_means(axes: "Axes", shown: list[Segment], measure: str) -> None:
    places = range(len(shown))
    actual = floats([one.mean_actual for one in shown])
    margin = 2 * floats([one.std_error for one in shown])
    axes.errorbar(actual, places, xerr=margin, fmt="o", color=BLUE, label="Actual, give or take chance")
    predicted = floats([one.mean_predicted for one in shown])
    axes.plot(predicted, places, "s", color=ORANGE, mfc="none", label="Predicted")
    # The line of a group of a few rows would squeeze all the others, so it may run off the picture.
    means = np.concatenate([actual, predicted])
    low, high = np.fmin.reduce(means), np.fmax.reduce(means)
    if (room := 1.5 * np.median(margin) + 0.05 * (high - low)) > 0:
        axes.set_xlim(low - room, high + room)
    axes.set_xlabel(measure)


def _panel_beside(axes: "Axes") -> "Axes":
    """On the right, with the same rows."""
    grid = axes.figure.add_gridspec(1, 2, width_ratios=(3, 2))
    axes.set_subplotspec(grid[0])
    panel = axes.figure.add_subplot(grid[1], sharey=axes)
    panel.tick_params(axis="y", length=0, labelleft=False)
    panel.grid(visible=False, axis="y")
    panel.locator_params(axis="x", nbins=2 if is_narrow(axes) else 3)
    return panel
