"""A live model's volume, loss and drift over time. They are one figure, since a report takes seconds to work out."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import date
from typing import TYPE_CHECKING, Any

import numpy as np

from app.compute.arrays import Floats
from app.services.performance.report import LoggedModels, report
from app.spec.performance import Performance, PeriodLength, PeriodPerformance
from app.spec.plots import PlotSize
from app.web.names import name_of
from app.web.plots import canvas
from app.web.plots.canvas import BLUE, COLOURS, FAINT, MUTED, ORANGE, ImageFormat, floats, guide, is_narrow
from app.web.plots.labels import distinct, number

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_INPUT_COLOURS = (BLUE, *COLOURS[2:5])
"""Orange is kept for alarms."""
_ALARM: dict[str, Any] = {"color": ORANGE, "marker": "D", "markersize": 6, "linestyle": "none", "zorder": 3}
_DAYS = {"day": 1, "week": 7}


def render_performance(logged: LoggedModels, by: PeriodLength, image_format: ImageFormat, size: PlotSize) -> bytes:
    inputs = [column for subject in logged.subjects.values() for column in subject.model.inputs]
    dates = {column.name for column in inputs if column.type == "datetime"}
    return canvas.render(canvas.drawing(_panels, report(logged, by), dates), image_format, size)


def _panels(axes: "Axes", found: Performance, dates: Collection[str]) -> None:
    canvas.frame(axes, f"{found.name} in service", f"By {found.by}, in UTC", height=6.6)
    if not found.items:
        axes.set_axis_off()
        axes.text(0.5, 0.5, "No prediction has been recorded", ha="center", color=MUTED)
        return
    figure: Any = axes.get_figure()
    axes.remove()
    volume, loss, drift = panels = figure.subplots(3, sharex=True)
    _volume(volume, found)
    _loss(loss, found)
    _drift(drift, found, dates)
    _date_ticks(drift, found.by)
    for panel in panels:
        panel.yaxis.set_major_formatter(lambda value, _: number(value, 4))
        # Handed over explicitly, since Matplotlib would skip an input whose name starts with an underscore.
        named = [artist for artist in (*panel.containers, *panel.lines) if canvas.is_named(artist)]
        labels = [artist.get_label() for artist in named]
        columns = 2 if is_narrow(panel) else 3
        panel.legend(named, labels, loc="lower left", bbox_to_anchor=(0, 1), ncols=columns, borderaxespad=0)


def _places(items: Sequence[PeriodPerformance], by: PeriodLength) -> Floats:
    """Periods are one apart, so one without rows leaves a gap. Day 1 of the calendar is a Monday."""
    if by == "month":
        return floats([12 * item.period.year + item.period.month - 13 for item in items])
    return floats([(item.period.toordinal() - 1) // _DAYS[by] for item in items])


def _date_ticks(axes: "Axes", by: PeriodLength) -> None:
    def label(place: float, _: float) -> str:
        if by == "month":
            years, months = divmod(int(place), 12)
            return f"{years + 1}-{months + 1:02}"
        return str(np.datetime64(date.min) + np.timedelta64(int(place) * _DAYS[by], "D"))

    axes.locator_params(axis="x", integer=True, min_n_ticks=1, nbins=3 if is_narrow(axes) else 6)
    axes.xaxis.set_major_formatter(label)


def _volume(axes: "Axes", found: Performance) -> None:
    places, period_of = np.unique(_places(found.items, found.by), return_inverse=True)
    rows = np.bincount(period_of, [item.n for item in found.items])
    labelled = np.bincount(period_of, [item.n_labelled for item in found.items])
    axes.bar(places, labelled, color=BLUE, label="Labelled")
    axes.bar(places, rows - labelled, bottom=labelled, color=FAINT, label="No outcome")
    axes.locator_params(axis="y", integer=True, nbins=4)
    axes.set(ylabel="Predictions", ylim=(0, 1.05 * rows.max()))


def _loss(axes: "Axes", found: Performance) -> None:
    versions = defaultdict(list)
    for item in found.items:
        if item.loss is not None:
            versions[item.version].append(item)
    metrics = {item.metric for item in found.items}
    axes.set_ylabel(name_of(found.items[0].metric) if len(metrics) == 1 else "Each version’s loss")
    if not versions:
        axes.set_yticks([])
        axes.text(0.5, 0.5, "No outcomes yet", ha="center", color=MUTED, transform=axes.transAxes)
    for rank, (version, items) in enumerate(versions.items()):
        places, losses = _places(items, found.by), floats([item.loss for item in items])
        axes.plot(places, losses, color=BLUE, marker="o", markersize=3, label=None if rank else "In service")
        held_out = floats([items[0].held_out_loss] * 2)
        axes.plot([places[0] - 0.4, places[-1] + 0.4], held_out, **guide(None if rank else "Held out in training"))
        axes.annotate(f"v{version}", (places[0], losses[0]), (0, 6), textcoords="offset points", ha="center", size=8.5)
    if worse := [item for item in found.items if item.degraded]:
        axes.plot(_places(worse, found.by), floats([item.loss for item in worse]), label="Degraded", **_ALARM)
    axes.margins(y=0.2)


def _drift(axes: "Axes", found: Performance, dates: Collection[str]) -> None:
    """Of each period's busiest version. Dates are left out, since time passes."""
    busiest = {item.period: item for item in sorted(found.items, key=lambda item: (item.period, item.n))}
    items = list(busiest.values())
    places = _places(items, found.by)
    psi: dict[str, Floats] = defaultdict(lambda: np.full(len(items), np.nan))
    shifted: dict[str, list[int]] = defaultdict(list)
    for period, item in enumerate(items):
        for one in item.drift or []:
            if one.name not in dates and one.psi is not None:
                psi[one.name][period] = one.psi
                shifted[one.name] += [period] if one.shifted else []

    shown = sorted(psi, key=lambda name: (not shifted[name], -np.nanmean(psi[name])))[: len(_INPUT_COLOURS)]
    for name, label, colour in zip(shown, distinct(shown, 16), _INPUT_COLOURS, strict=False):
        axes.plot(places, psi[name], color=colour, marker="o", markersize=3, label=label)
    if alarms := [(places[period], psi[name][period]) for name in shown for period in shifted[name]]:
        axes.plot(*np.transpose(alarms), label="Shifted", **_ALARM)
    axes.axhline(0.25, **guide("Large shift"))
    axes.set(ylabel="Drift (PSI)", ylim=(0, None))
