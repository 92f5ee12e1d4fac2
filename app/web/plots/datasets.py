"""A dataset at a glance."""

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from app.errors import Invalid
from app.services.context import Context
from app.services.datasets.datasets import ReadyDataset, full_profile
from app.spec.columns import ColumnProfile, Correlations, find_column
from app.spec.plots import DatasetPlotQuery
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
    named_columns,
    named_rows,
    number,
    outline_cells,
    render,
    text,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_PANELS = 24
_MOST_PANELS = {1: 1, 2: 6, 3: 15, 4: _MAX_PANELS}
"""By the number of panels across."""
_MAX_HEAT_MAP_COLUMNS = 40
_MAX_LEVELS = 6


def render_correlations(correlate: Callable[[], Correlations], image_format: ImageFormat) -> bytes:
    """Both in one task, so that the server never holds the matrix."""
    found = correlate()
    if len(found.columns) < 2:
        raise Invalid("plot_unavailable", "The plot 'correlations' needs two numeric columns or more.")
    return render(drawing(correlations, found.columns, found.matrix, found.method), image_format)


def prepare_histograms(context: Context, dataset: ReadyDataset, query: DatasetPlotQuery) -> Drawing:
    profile = full_profile(context, dataset)
    columns = {column.name: column for column in profile.columns}
    names = [find_column(wanted, columns, "column") for wanted in query.column] or columns
    return drawing(histograms, [columns[name] for name in names])


def histograms(axes: "Axes", columns: Sequence[ColumnProfile]) -> None:
    """A histogram of each numeric column, and the commonest levels of the others."""
    shown = columns[:_MAX_PANELS]
    across = next(count for count, most in _MOST_PANELS.items() if len(shown) <= most)
    down = math.ceil(len(shown) / across)
    figure: Any = axes.figure
    figure.set_figwidth(max(WIDTH, 2.7 * across))
    subtitle = "Numbers of rows"
    if len(shown) < len(columns):
        subtitle += f"; the first {len(shown)} of {len(columns):,}"
    frame(axes, "Distributions", subtitle, height=max(4.0, 0.6 + 1.6 * down))
    axes.remove()
    for place, column in enumerate(shown, 1):
        panel = figure.add_subplot(down, across, place)
        _distribution(panel, column, _MAX_LEVELS if len(shown) > 1 else 20)
        panel.set_title(text(column.name, 24 if len(shown) > 1 else 60), loc="left", size=9.5)
        panel.tick_params(labelsize=8)


def _distribution(axes: "Axes", column: ColumnProfile, max_levels: int) -> None:
    if column.histogram:
        edges = floats(column.histogram.edges)
        axes.bar(edges[:-1], column.histogram.counts, np.diff(edges), align="edge", color=BLUE, ec="white", lw=0.4)
        axes.grid(visible=False, axis="x")
        axes.locator_params(nbins=4, integer=column.whole)
        axes.locator_params(axis="y", integer=True)
        axes.xaxis.set_major_formatter(lambda value, _: number(value, 6 if abs(value) < 1e4 else 4))
    elif column.top_levels:
        levels = column.top_levels[:max_levels]
        axes.barh(range(len(levels)), [one.count for one in levels], height=0.7, color=BLUE)
        named_rows(axes, [text(one.level, 14) for one in levels])
        axes.locator_params(axis="x", nbins=3, integer=True)
    else:
        words = "No values" if column.min is None else f"{column.min!s:.10} to\n{column.max!s:.10}"
        axes.text(0.5, 0.5, words, ha="center", va="center", color=MUTED, transform=axes.transAxes)
        axes.set(xticks=[], yticks=[])


def correlations(axes: "Axes", columns: Sequence[str], matrix: Sequence[Sequence[float | None]], method: str) -> None:
    values = floats(matrix)
    strongest = np.nan_to_num(np.abs(values - np.diag(np.diag(values)))).max(axis=0)
    kept = np.sort(np.argsort(-strongest, kind="stable")[:_MAX_HEAT_MAP_COLUMNS])
    values, names = values[np.ix_(kept, kept)], [text(columns[index], 20) for index in kept]
    figure: Any = axes.figure
    figure.set_figwidth(WIDTH if len(kept) <= 10 else 8.4)
    image = axes.imshow(values, cmap="RdBu", vmin=-1, vmax=1, aspect="auto", interpolation="none")
    figure.colorbar(image, ticks=[-1, -0.5, 0, 0.5, 1], aspect=30, pad=0.02).outline.set_visible(False)
    if len(kept) <= 15:
        size = 10 if len(kept) <= 6 else 7.5
        for (row, column), r in np.ndenumerate(values):
            cell = "–" if np.isnan(r) else f"{r:z.2f}".replace("-", "−")
            axes.text(column, row, cell, ha="center", va="center", size=size, color="white" if abs(r) > 0.6 else INK)
    named_columns(axes, range(len(kept)), names)
    axes.set_yticks(range(len(kept)), names)
    axes.tick_params(length=0, labelcolor=INK, labelsize=9 if len(kept) <= 25 else 7)
    outline_cells(axes, len(kept))
    which = "" if len(kept) == len(columns) else f"; the {len(kept)} most correlated of {len(columns):,} columns"
    frame(axes, "Correlations", f"{method.capitalize()}’s r{which}", height=figure.get_figwidth() * 0.84)
