"""A model's curves, labels, words and pairs, in their inputs' own units."""

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from app.compute.arrays import Floats, Ints
from app.features.encoding import MISSING, spell
from app.spec.base import Label
from app.spec.effects import AxisType, AxisValues, EffectItem
from app.spec.results import Effect
from app.web.plots.canvas import (
    BLUE,
    FAINT,
    MAX_NAMED_ROWS,
    MUTED,
    ORANGE,
    commonest_and_strongest,
    floats,
    frame,
    guide,
    is_narrow,
    largest,
    legend,
    named_columns,
    named_rows,
)
from app.web.plots.labels import distinct, number, text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DENSITY_BINS = 60
_DENSITY_HEIGHT = 0.14
_FEW_VALUES = 12
_TAIL = 0.005
_LONG_TAIL = 4
"""How many times as wide as nearly all the rows a range may be, before its ends are left out of the picture."""
_NAMED_NODES = 8
_MOST_LEVELS = 20


def importances(axes: "Axes", effects: Sequence[Effect], scale: str) -> None:
    shown = effects[:MAX_NAMED_ROWS]
    colours = [ORANGE if len(each.axes) > 1 else BLUE for each in shown]
    axes.barh(range(len(shown)), floats([each.importance for each in shown]), color=colours, height=0.65)
    pairs = "; pairs are orange" if ORANGE in colours else ""
    height = named_rows(axes, [each.term for each in shown])
    frame(
        axes,
        "What matters most",
        largest(len(shown), len(effects)) + pairs,
        f"Mean size of the effect on {scale}",
        height=height,
    )


def title_of(item: EffectItem) -> str:
    return item.term if item.class_ is None else f"{item.term} → {spell(item.class_)}"


def effect(axes: "Axes", item: EffectItem, scale: str, whole: str, confidence: float, *, ordered: bool) -> None:
    """`scale` says what z is, such as "the log-odds of yes", and `whole` what the shares are of.

    Labels that are not `ordered` are ranked by effect.
    """
    if len(item.types) == 2:
        _pair(axes, item, scale)
    elif item.types == ["text"]:
        _words(axes, item, scale, whole)
    elif item.types == ["categorical"] or _is_a_switch(item.axis_values()[0]):
        _bars(axes, item, scale, whole, confidence, ordered=ordered)
    else:
        _curve(axes, item, scale, whole, confidence)


def _is_a_switch(values: AxisValues) -> bool:
    return sum(value is not None for value in values) <= 2


def _curve(axes: "Axes", item: EffectItem, scale: str, whole: str, confidence: float) -> None:
    [values] = item.axis_values()
    x = _numbers(item.types[0], [value for value in values if value is not None])
    middle, low, high, share = (floats(each or []) for each in (item.effect, item.low, item.high, item.share))
    has_missing = len(values) > len(x)
    # A straight curve has a knot beyond the rows at each end, which would take most of the picture.
    reach = int(len(x) > 4 and share[0] == share[len(x) - 1] == 0)
    known = slice(reach, len(x) - reach)
    x = x[known]
    ends, left_out = _ends(x, share[known])
    drawn = np.union1d(x[(x > ends[0]) & (x < ends[1])], ends)
    line, below, above = (np.interp(drawn, x, each[known]) for each in (middle, low, high))
    axes.fill_between(drawn, below, above, color=BLUE, alpha=0.18, linewidth=0)
    axes.plot(drawn, line, color=BLUE, marker="o" if len(x) <= _FEW_VALUES else None)
    axes.axhline(0, **guide())
    if has_missing and share[-1]:
        # An effect that was smoothed away is rounding error, with a band of no width.
        flat = high[-1] - low[-1] < 1e-6 * np.ptp(middle)
        size = "no effect" if flat else f"{number(middle[-1], 2)} ± {number((high[-1] - low[-1]) / 2, 2)}"
        label = f"Missing ({_percent(share[-1])}): {size}"
        axes.axhline(middle[-1], color=ORANGE, linewidth=1.4, label=label)
    _density(axes, x, share[known], ends)
    if item.types == ["datetime"]:
        _date_ticks(axes)
    subtitle = f"With its {confidence * 100:g}% band; grey bars show the spread of the {whole}{left_out}"
    frame(axes, title_of(item), subtitle, item.term, f"Effect on {scale}")
    legend(axes)


def _ends(x: Floats, share: Floats) -> tuple[Floats, str]:
    """A few extreme rows would squeeze all the others into a corner."""
    below = np.cumsum(share) / (share.sum() or 1)
    usual = x[np.minimum(np.searchsorted(below, [_TAIL, 1 - _TAIL]), len(x) - 1)]
    if not 0 < _LONG_TAIL * np.ptp(usual) < np.ptp(x):
        return x[[0, -1]], ""
    return usual, f"; {share[(x < usual[0]) | (x > usual[1])].sum():.1%} lie beyond"


def _density(axes: "Axes", x: Floats, share: Floats, ends: Floats) -> None:
    """Along the foot of the plot. A knot's rows are spread over the stretch that is nearer to it than to any other."""
    if len(x) <= _DENSITY_BINS / 2 or (np.diff(x) == 1).all():
        shown = (x >= ends[0]) & (x <= ends[1])
        centres, heights, width = x[shown], share[shown], max(0.8 * np.diff(x).min(), np.ptp(ends) / 150)
    else:
        edges = np.linspace(ends[0], ends[1], _DENSITY_BINS + 1)
        bounds = np.concatenate([x[:1], (x[1:] + x[:-1]) / 2, x[-1:]])
        heights = np.diff(np.interp(edges, bounds, np.append(0, np.cumsum(share))))
        centres, width = (edges[1:] + edges[:-1]) / 2, edges[1] - edges[0]
    bottom, top = axes.get_ylim()
    room = (top - bottom) * _DENSITY_HEIGHT
    axes.bar(centres, heights / (heights.max() or 1) * room, width, bottom - room, color=FAINT, linewidth=0)
    axes.set_ylim(bottom - room, top)


def _date_ticks(axes: "Axes") -> None:
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

    # Matplotlib counts days from 1970, as the model does.
    locator = AutoDateLocator(minticks=3, maxticks=6 if is_narrow(axes) else 8)
    axes.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))


def _bars(axes: "Axes", item: EffectItem, scale: str, whole: str, confidence: float, *, ordered: bool) -> None:
    [values] = item.axis_values()
    middle, low, high, share = (floats(each or []) for each in (item.effect, item.low, item.high, item.share))
    chosen = commonest_and_strongest(share, np.abs(middle), MAX_NAMED_ROWS)
    in_own_order = ordered or not any(isinstance(value, str) for value in values)
    shown = chosen if in_own_order else chosen[np.argsort(-middle[chosen], kind="stable")]
    axes.barh(range(len(shown)), middle[shown], color=BLUE, alpha=0.55, height=0.65)
    if item.low:
        axes.hlines(range(len(shown)), low[shown], high[shown], color=MUTED, linewidth=1.2)
    axes.axvline(0, **guide())
    names = [f"{_name(values[index])} ({_percent(share[index])})" for index in shown]
    count = item.n_values or len(values)
    which = f"; the {len(shown)} commonest and strongest of {count:,}" if count > MAX_NAMED_ROWS else ""
    intervals = f"{confidence * 100:g}% intervals, and " if item.low else ""
    subtitle = f"With {intervals}each one's share of the {whole}{which}"
    frame(axes, title_of(item), subtitle, f"Effect on {scale}", height=named_rows(axes, names))


def _words(axes: "Axes", item: EffectItem, scale: str, whole: str) -> None:
    [values] = item.axis_values()
    middle, share = floats(item.effect or []), floats(item.share or [])
    shown = np.argsort(-middle[:MAX_NAMED_ROWS], kind="stable")
    colours = [BLUE if middle[index] > 0 else ORANGE for index in shown]
    axes.barh(range(len(shown)), middle[shown], color=colours, alpha=0.75, height=0.65)
    axes.axvline(0, **guide())
    names = [f"{values[index]} ({_percent(share[index])})" for index in shown]
    subtitle = f"The strongest each way of {item.n_values:,}, and each one's share of the {whole}"
    frame(
        axes,
        title_of(item),
        subtitle if names else "No word helps",
        f"Effect on {scale}",
        height=named_rows(axes, names),
    )


def _pair(axes: "Axes", item: EffectItem, scale: str) -> None:
    """Cells are evenly spaced, so that each stripe holds about as many rows."""
    middle, share = floats(item.effect or []), floats(item.share or [])
    sizes = np.where(share > 0, np.abs(middle), 0)
    sides = [
        _shown_nodes(kind, share.sum(axis=1 - side), sizes.max(axis=1 - side)) for side, kind in enumerate(item.types)
    ]
    some = "; the commonest and strongest levels" if share[np.ix_(*sides)].sum() < share.sum() - 1e-9 else ""
    middle, share = middle[np.ix_(*sides)], share[np.ix_(*sides)]
    order = np.argsort(np.abs(middle), axis=None)
    # The colours span nearly all the rows, so that one odd cell does not wash out the rest.
    limit = np.abs(middle).ravel()[order][np.searchsorted(np.cumsum(share.ravel()[order]), 0.995 * share.sum())] or 1
    axes.set_facecolor("#e4e7eb")
    image = axes.imshow(
        np.ma.masked_where(share == 0, middle).T,
        cmap="RdBu_r",
        vmin=-limit,
        vmax=limit,
        origin="lower",
        aspect="auto",
        interpolation="nearest",
    )
    axes.grid(visible=False)
    figure: Any = axes.get_figure()
    bar = figure.colorbar(image, ax=axes, extend="both", aspect=30)
    bar.set_label(_wrapped(f"Effect on {scale}"))
    bar.outline.set_visible(False)
    for axis, kind, values, nodes in zip((axes.xaxis, axes.yaxis), item.types, item.axis_values(), sides, strict=True):
        named = len(nodes) if kind == "categorical" else min(len(nodes), _NAMED_NODES)
        places = np.linspace(0, len(nodes) - 1, named).round().astype(int)
        names = distinct([_name(values[node], kind) for node in nodes[places]], 12 if is_narrow(axes) else 18)
        if axis is axes.xaxis:
            named_columns(axes, places.tolist(), names)
        else:
            axis.set_ticks(places, names)
    first, second = item.axes
    subtitle = f"What the two add together, beyond their own effects; grey has no rows{some}"
    frame(axes, title_of(item), subtitle, first, second)


def _shown_nodes(kind: AxisType, share: Floats, size: Floats) -> Ints:
    most = _MOST_LEVELS if kind == "categorical" else len(share)
    return commonest_and_strongest(share, size, most) if share.any() else np.zeros(1, np.intp)


def _numbers(kind: AxisType, values: AxisValues) -> Floats:
    if kind == "datetime":
        return (np.array(values, "M8[ms]") - np.datetime64(0, "ms")) / np.timedelta64(1, "D")
    return floats(values)


def _name(value: Label | None, kind: AxisType = "categorical") -> str:
    if value is None:
        return MISSING
    if isinstance(value, float):
        return number(value, 4)
    return str(value).partition("T")[0] if kind == "datetime" else spell(value)


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.01 else "<1%"


def _wrapped(label: str) -> str:
    return textwrap.fill(text(label, 80), 42)
