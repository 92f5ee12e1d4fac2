"""The one style, and the way from a drawing function to an image."""

import io
import math
import re
import textwrap
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from app.compute.arrays import Floats, Ints
from app.spec.base import Label
from app.spec.plots import PlotSize
from app.web.plots.labels import distinct, number, text

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

ImageFormat = Literal["svg", "png"]
Drawing = Callable[["Axes"], None]

# Okabe and Ito's colours, which people with any common colour blindness can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#222222")
BLUE, ORANGE = COLOURS[:2]
INK = "#1f2933"
MUTED = "#5f6b7a"
FAINT = "#c5ccd6"
WIDTH, HEIGHT = 6.4, 4.4
_NARROW_WIDTH = 3.8
"""On a phone this comes out at about its own size."""
MAX_NAMED_ROWS = 25

_DASHES = ("solid", (0, (5, 1.5)), (0, (1, 1)), (0, (5, 1.5, 1, 1.5)))
_STYLE: dict[Any, Any] = {
    # Labels come from users' files, where "$" is money.
    "text.parse_math": False,
    "font.size": 9.5,
    # In an SVG the text stays text, so the viewer's fonts supply any script.
    "svg.fonttype": "none",
    "svg.hashsalt": "betahat",
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.edgecolor": FAINT,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-5, 11),
    "grid.color": "#eceff3",
    "xtick.color": FAINT,
    "ytick.color": FAINT,
    "xtick.labelcolor": MUTED,
    "ytick.labelcolor": MUTED,
    "lines.linewidth": 1.8,
    "lines.markersize": 4.5,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "figure.constrained_layout.h_pad": 0.08,
    "figure.constrained_layout.w_pad": 0.1,
}
_LINE_INCHES = 0.17
_LETTERS_AN_INCH = 14
_UNNAMED = re.compile(r"_(child|container)\d+|_nolegend_")
_ROW_WORDS = {"test": "test rows", "cv": "cross-validated", "validation": "validation rows", "train": "training rows"}


def drawing(draw: Callable[..., None], *data: Any) -> Drawing:
    """It can be pickled, if `draw` is a module's own function."""
    return partial(_draw, draw, data)


def _draw(draw: Callable[..., None], data: tuple[Any, ...], axes: "Axes") -> None:
    draw(axes, *data)


def render(draw: Drawing, image_format: ImageFormat, size: PlotSize = "normal") -> bytes:
    """Run it as a task: it holds the interpreter for a tenth of a second, and Matplotlib's settings are global."""
    import matplotlib
    from matplotlib.figure import Figure

    from app.web.plots.ticks import RoomyLocator, ThousandsFormatter

    warnings.filterwarnings("ignore", "Glyph .* missing from font")
    with matplotlib.rc_context(_STYLE), np.errstate(all="ignore"):
        figure = Figure((_NARROW_WIDTH if size == "narrow" else WIDTH, HEIGHT), layout="constrained")
        axes = figure.add_subplot()
        axes.xaxis.set(major_locator=RoomyLocator(), major_formatter=ThousandsFormatter())
        axes.yaxis.set(major_formatter=ThousandsFormatter())
        draw(axes)
        image = io.BytesIO()
        unsigned = {"Date": None, "Creator": None} if image_format == "svg" else {"Software": None}
        figure.savefig(image, format=image_format, dpi=150, metadata=unsigned)
        return image.getvalue()


def is_narrow(axes: "Axes") -> bool:
    return _figure(axes).get_figwidth() < WIDTH


def _figure(axes: "Axes") -> Any:
    return axes.get_figure()


def _letters_across(axes: "Axes") -> int:
    return int(_LETTERS_AN_INCH * _figure(axes).get_figwidth())


def frame(axes: "Axes", title: str, subtitle: str, x: str = "", y: str = "", height: float | None = None) -> None:
    """Titles line up with the picture's edge, however wide the tick labels are. Their further lines add height."""
    from matplotlib.transforms import ScaledTranslation

    figure = _figure(axes)
    across = _letters_across(axes)
    down = 0.05
    for words, letters, inches, style in (
        (text(title, 70), across * 5 // 8, 0.22, {"size": 12, "weight": "bold"}),
        (text(subtitle, 180), across, _LINE_INCHES, {"size": 9, "color": MUTED}),
    ):
        for line in textwrap.wrap(words, letters):
            down += inches
            corner = figure.transFigure + ScaledTranslation(0.1, -down, figure.dpi_scale_trans)
            figure.text(0, 1, line, transform=corner, **style)
    _set_heights(figure, (height or (3.7 if is_narrow(axes) else HEIGHT)) + down - 0.44, down + 0.1)
    # Names on the rows may take half of the width.
    room = across // 2 if height and is_narrow(axes) else across * 3 // 4
    axes.set(xlabel=textwrap.fill(text(x, 70), room), ylabel=textwrap.fill(text(y, 80), 40))


def noted(axes: "Axes", draw: Drawing, note: str) -> None:
    """Draws, and then adds the note under the titles."""
    from matplotlib.transforms import ScaledTranslation

    draw(axes)
    figure = _figure(axes)
    for line in textwrap.wrap(text(note, 180), _letters_across(axes)):
        titles = _titles_height(figure) + _LINE_INCHES
        corner = figure.transFigure + ScaledTranslation(0.1, 0.1 - titles, figure.dpi_scale_trans)
        figure.text(0, 1, line, transform=corner, size=9, color=MUTED, style="italic")
        _set_heights(figure, figure.get_figheight() + _LINE_INCHES, titles)


def _titles_height(figure: Any) -> float:
    return figure.get_figheight() * (1 - figure.get_layout_engine().get()["rect"][3])


def _set_heights(figure: Any, whole: float, titles: float) -> None:
    figure.set_figheight(whole)
    figure.get_layout_engine().set(rect=(0, 0, 1, 1 - titles / whole))


def floats(values: Sequence[Any]) -> Floats:
    """None becomes NaN, which leaves a gap. So does a number near overflow, around which no axis can be laid out."""
    array = np.array(values, dtype=np.float64)
    return np.where(np.abs(array) < 1e300, array, np.nan)


def rows_words(on: str | None) -> str:
    return _ROW_WORDS.get(on or "", f"rows of {on}")


def largest(shown: int, total: int) -> str:
    return "Largest first" if shown == total else f"The largest {shown} of {total:,}"


def commonest_and_strongest(share: Floats, size: Floats, most: int) -> Ints:
    """Of the levels that have rows, in their own order. Those with the largest `size` get half of the places."""
    present = np.flatnonzero(share)
    strongest = present[np.argsort(-size[present], kind="stable")[: most // 2]]
    others = np.setdiff1d(present, strongest)
    commonest = others[np.argsort(-share[others], kind="stable")[: most - len(strongest)]]
    return np.union1d(strongest, commonest)


def series_style(index: int) -> dict[str, Any]:
    """Once the colours run out, dashes tell lines apart."""
    return {"color": COLOURS[index % len(COLOURS)], "linestyle": _DASHES[index // len(COLOURS) % len(_DASHES)]}


def guide(label: str | None = None, dashes: Any = (0, (4, 3))) -> dict[str, Any]:
    """The look of a reference line."""
    return {"color": MUTED, "linewidth": 1, "linestyle": dashes, "label": label, "zorder": 1.5}


def dots(axes: "Axes", x: Floats, y: Floats, colour: str = BLUE, label: str | None = None) -> None:
    """The more there are, the smaller and fainter."""
    size, alpha = (5, 0.75) if len(x) <= 250 else (3.5, 0.4)
    axes.plot(x, y, "o", color=colour, markersize=size, alpha=alpha, markeredgewidth=0, label=label)


def is_named(artist: Any) -> bool:
    return not _UNNAMED.fullmatch(str(artist.get_label()))


def legend(axes: "Axes") -> None:
    """Below the plot, so that it never hides data. The picture grows to hold it."""
    # Handed over explicitly, since Matplotlib would skip a user's label that starts with an underscore.
    figure = _figure(axes)
    artists = [one for panel in figure.axes for one in (*panel.get_lines(), *panel.collections, *panel.containers)]
    named = list(filter(is_named, artists))
    if not named:
        return
    across = _letters_across(axes)
    labels = distinct([str(artist.get_label()) for artist in named], across - 8)
    columns = max(min(across // (max(map(len, labels)) + 7), len(named)), 1)
    if sum(len(label) + 7 for label in labels) <= across:
        columns = len(named)
    figure.legend(named, labels, loc="outside lower center", ncols=columns, columnspacing=1.2, handlelength=1.6)
    _set_heights(figure, figure.get_figheight() + 0.2 * (math.ceil(len(named) / columns) - 1), _titles_height(figure))


def log_scale(axes: "Axes", which: Literal["x", "y"]) -> None:
    """With plain ticks, since Matplotlib's own are written as mathematics."""
    axes.set(**{f"{which}scale": "log"})
    axis: Axis = getattr(axes, f"{which}axis")
    low, high = sorted(axis.get_view_interval())
    locator: Any = axis.get_major_locator()
    locator.set_params(numticks=6)
    axis.set_major_formatter(lambda value, _: number(value))
    axis.set_minor_formatter(lambda value, _: number(value) if high < 10 * low and f"{value:e}"[0] in "12357" else "")
    axis.set_tick_params(which="minor", length=0)


def whole_ticks(axis: "Axis") -> None:
    locator: Any = axis.get_major_locator()
    locator.set_params(integer=True, min_n_ticks=1)
    axis.set_major_formatter("{x:,.0f}")


def named_rows(axes: "Axes", names: Sequence[Label], letters: int | None = None) -> float:
    """Puts a name on each row, from the top down, and returns the height that the picture needs.

    A name longer than `letters` takes two lines.
    """
    letters = letters or (20 if is_narrow(axes) else 36)
    lines = [_on_two_lines(name, letters) for name in distinct(names, 2 * letters)]
    axes.set_yticks(range(len(names)), lines)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0, labelcolor=INK)
    axes.grid(visible=False, axis="y")
    axes.spines["left"].set_visible(False)
    return max(3.4, 1.4 + (0.34 if any("\n" in name for name in lines) else 0.23) * len(names))


def _on_two_lines(name: str, letters: int) -> str:
    if len(name) <= letters:
        return name
    # A second line that is a little too long reads better than half a word.
    earliest = len(name) - letters - 3
    breaks = [found.end() for found in re.finditer("[ _:=]", name) if earliest <= found.end() <= letters + 1]
    end = breaks[-1] if breaks else letters
    return f"{name[:end].rstrip()}\n{name[end:]}"


def named_columns(axes: "Axes", places: Sequence[int], names: Sequence[str]) -> None:
    """Slanted only if they would otherwise touch."""
    if len(names) * (max(map(len, names)) + 1) > 0.55 * _letters_across(axes):
        axes.set_xticks(places, names, rotation=60 if is_narrow(axes) else 35, ha="right", rotation_mode="anchor")
    else:
        axes.set_xticks(places, names)


def outline_cells(axes: "Axes", size: int) -> None:
    """White lines between a square heat map's cells, in place of its grid and its frame."""
    axes.grid(visible=False)
    axes.spines[:].set_visible(False)
    for lines in (axes.hlines, axes.vlines):
        lines(np.arange(0.5, size - 1), -0.5, size - 0.5, color="white", linewidth=min(2, 12 / size))


def intervals(axes: "Axes", values: Floats, low: Floats, high: Floats) -> None:
    """A dot and a bar on each of `named_rows`. Among bars, a bare dot would look the most certain, so it is hollow."""
    rows = np.arange(len(values))
    lacking = np.isnan(low) & np.isfinite(values) & np.isfinite(low).any()
    axes.hlines(rows, low, high, color=BLUE, linewidth=1.4)
    axes.plot(values[~lacking], rows[~lacking], "o", color=BLUE, markersize=5)
    if lacking.any():
        axes.plot(values[lacking], rows[lacking], "o", color=ORANGE, mfc="white", label="No interval can be estimated")


def mark_inflated(axes: "Axes", values: Floats, importances: Floats) -> None:
    """Crosses the dots of `intervals` that look the largest, only because their reference level is unusual."""
    inflated = (np.abs(values) > 2 * importances) & (np.abs(values) > importances.max(initial=0))
    if inflated.any():
        label = "Large mainly because the reference is unusual"
        axes.plot(values[inflated], np.flatnonzero(inflated), "x", color=ORANGE, markersize=8, label=label)


def band(axes: "Axes", x: Floats, mean: Floats, error: Floats, colour: str, label: str | None = None) -> None:
    axes.fill_between(x, mean - error, mean + error, color=colour, alpha=0.15, linewidth=0)
    axes.plot(x, mean, color=colour, marker="o" if len(x) <= 30 else None, label=label)
