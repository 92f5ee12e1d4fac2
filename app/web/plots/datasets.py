"""A dataset at a glance."""

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from app.errors import Invalid
from app.services.context import Context
from app.services.datasets.datasets import ReadyDataset, full_profile
from app.spec.columns import ColumnProfile, Correlations, find_column
from app.spec.plots import DatasetPlotQuery, PlotSize
from app.web.plots.canvas import (
    BLUE,
    INK,
    MUTED,
    WIDTH,
    Drawing,
    ImageFormat,
    drawing,
    floats,
    frame,
    is_narrow,
    named_columns,
    named_rows,
    outline_cells,
    render,
)
from app.web.plots.labels import distinct, number

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_PANELS = 24
_MOST_PANELS = {1: 1, 2: 6, 3: 15, 4: _MAX_PANELS}
"""By the number of panels across."""
_MAX_HEAT_MAP_COLUMNS = 40
_MAX_NARROW_COLUMNS = 12
_MAX_LEVELS = 6


def render_correlations(correlate: Callable[[], Correlations], image_format: ImageFormat, size: PlotSize) -> bytes:
    """Both in one task, so that the server never holds the matrix."""
    found = correlate()
    if len(found.columns) < 2:
        raise Invalid("plot_unavailable", "The plot 'correlations' needs two numeric columns or more.")
    return render(drawing(correlations, found.columns, found.matrix, found.method), image_format, size)


def prepare_histograms(context: Context, dataset: ReadyDataset, query: DatasetPlotQuery) -> Drawing:
    profile = full_profile(context, dataset)
    columns = {column.name: column for column in profile.columns}
    names = [find_column(wanted, columns, "column") for wanted in query.column] or columns
    return drawing(histograms, [columns[name] for name in names])


def histograms(axes: "Axes", columns: Sequence[ColumnProfile]) -> None:
    """A histogram of each numeric column, and the commonest levels of the others."""
    narrow = is_narrow(axes)
    shown = columns[: _MAX_NARROW_COLUMNS if narrow else _MAX_PANELS]
    across = next(count for count, most in _MOST_PANELS.items() if len(shown) <= most)
    figure: Any = axes.figure
    if narrow:
        across = 1
    else:
        figure.set_figwidth(max(WIDTH, 2.7 * across))
    down = math.ceil(len(shown) / across)
    subtitle = "Numbers of rows"
    if len(shown) < len(columns):
        subtitle += f"; the first {len(shown)} of {len(columns):,}"
    frame(axes, "Distributions", subtitle, height=max(4.0, 0.6 + 1.6 * down))
    titles = distinct([column.name for column in shown], int(8 * figure.get_figwidth() / across))
    axes.remove()
    for place, (column, title) in enumerate(zip(shown, titles, strict=True), 1):
        panel = figure.add_subplot(down, across, place)
        _distribution(panel, column, _MAX_LEVELS if len(shown) > 1 else 20)
        panel.set_title(title, loc="left", size=9.5)
        panel.tick_params(labelsize=8)


def _distribution(axes: "Axes", column: ColumnProfile, max_levels: int) -> None:
    if column.histogram:
        edges = floats(column.histogram.edges)
        axes.bar(edges[:-1], column.histogram.counts, np.diff(edges), align="edge", color=BLUE, ec="white", lw=0.4)
        axes.grid(visible=False, axis="x")
        axes.locator_params(nbins=3, integer=column.whole)
        axes.locator_params(axis="y", integer=True)
        axes.xaxis.set_major_formatter(lambda value, _: number(value, 6 if abs(value) < 1e4 else 4))
    elif column.top_levels:
        counts = {one.level: one.count for one in column.top_levels[:max_levels]}
        levels = column.in_order(counts) if column.spelling.order else list(counts)
        axes.barh(range(len(levels)), [counts[level] for level in levels], height=0.7, color=BLUE)
        named_rows(axes, distinct(levels, 12))
        axes.locator_params(axis="x", nbins=3, integer=True)
    else:
        words = "No values" if column.min is None else f"{column.min!s:.10} to\n{column.max!s:.10}"
        axes.text(0.5, 0.5, words, ha="center", va="center", color=MUTED, transform=axes.transAxes)
        axes.set(xticks=[], yticks=[])


def correlations(axes: "Axes", columns: Sequence[str], matrix: Sequence[Sequence[float | None]], method: str) -> None:
    values = floats(matrix)
    narrow = is_narrow(axes)
    strongest = np.nan_to_num(np.abs(values - np.diag(np.diag(values)))).max(axis=0)
    kept = np.sort(np.argsort(-strongest, kind="stable")[: _MAX_NARROW_COLUMNS if narrow else _MAX_HEAT_MAP_COLUMNS])
    values, names = values[np.ix_(kept, kept)], distinct([columns[index] for index in kept], 14 if narrow else 20)
    figure: Any = axes.figure
    if len(kept) > 10 and not narrow:
        figure.set_figwidth(8.4)
    image = axes.imshow(values, cmap="RdBu", vmin=-1, vmax=1, aspect="auto", interpolation="none")
    figure.colorbar(image, ticks=[-1, -0.5, 0, 0.5, 1], aspect=30, pad=0.02).outline.set_visible(False)
    if len(kept) <= (5 if narrow else 15):
        size = 10 if len(kept) <= 6 and not narrow else 7.5
        for (row, column), r in np.ndenumerate(values):
            cell = "–" if np.isnan(r) else f"{r:z.2f}".replace("-", "−")
            axes.text(column, row, cell, ha="center", va="center", size=size, color="white" if abs(r) > 0.6 else INK)
    named_columns(axes, range(len(kept)), names)
    axes.set_yticks(range(len(kept)), names)
    axes.tick_params(length=0, labelcolor=INK, labelsize=9 if len(kept) <= 25 else 7)
    outline_cells(axes, len(kept))
    which = "" if len(kept) == len(columns) else f"; the {len(kept)} most correlated of {len(columns):,} columns"
    frame(axes, "Correlations", f"{method.capitalize()}’s r{which}", height=max(figure.get_figwidth() * 0.84, 4.0))
