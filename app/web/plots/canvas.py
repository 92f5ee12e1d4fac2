"""The one style, and the way from a drawing function to an image."""

import io
import re
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from app.compute.arrays import Floats
from app.features.encoding import spell
from app.spec.base import Label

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
    "axes.formatter.limits": (-5, 8),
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
_TITLE_INCHES = 0.56
_UNNAMED = re.compile(r"_(child|container)\d+|_nolegend_")
_ROW_WORDS = {"test": "test rows", "cv": "cross-validated", "validation": "validation rows", "train": "training rows"}


def drawing(draw: Callable[..., None], *data: Any) -> Drawing:
    """It can be pickled, if `draw` is a module's own function."""
    return partial(_draw, draw, data)


def _draw(draw: Callable[..., None], data: tuple[Any, ...], axes: "Axes") -> None:
    draw(axes, *data)


def render(draw: Drawing, image_format: ImageFormat) -> bytes:
    """Run it as a task: it holds the interpreter for a tenth of a second, and Matplotlib's settings are global."""
    import matplotlib
    from matplotlib.figure import Figure

    warnings.filterwarnings("ignore", "Glyph .* missing from font")
    with matplotlib.rc_context(_STYLE), np.errstate(all="ignore"):
        figure = Figure((WIDTH, HEIGHT), layout="constrained")
        draw(figure.add_subplot())
        image = io.BytesIO()
        unsigned = {"Date": None, "Creator": None} if image_format == "svg" else {"Software": None}
        figure.savefig(image, format=image_format, dpi=150, metadata=unsigned)
        return image.getvalue()


def frame(axes: "Axes", title: str, subtitle: str, x: str = "", y: str = "", height: float = HEIGHT) -> None:
    """Titles line up with the picture's edge, however wide the tick labels are."""
    figure: Any = axes.get_figure()
    figure.set_figheight(height)
    left = 0.1 / figure.get_figwidth()
    figure.text(left, 1 - 0.27 / height, text(title, 56), size=12, weight="bold")
    figure.text(left, 1 - 0.47 / height, text(subtitle, 92), size=9, color=MUTED)
    figure.get_layout_engine().set(rect=(0, 0, 1, 1 - _TITLE_INCHES / height))
    axes.set(xlabel=text(x, 70), ylabel=text(y, 44))


def text(label: Label, limit: int = 28) -> str:
    """On one line, without the control characters that XML forbids, and cut in the middle to keep both ends."""
    shown = "".join(character if character.isprintable() else " " for character in spell(label))
    return shown if len(shown) <= limit else f"{shown[: limit // 2]}…{shown[-((limit - 1) // 2) :]}"


def number(value: float | None, digits: int = 3) -> str:
    if value is None or not np.isfinite(value):
        return "undefined"
    shown = f"{value:,.0f}" if 10**digits - 0.5 <= abs(value) < 1e9 else f"{value + 0.0:.{digits}g}"
    return shown.replace("e-0", "e-").replace("e+0", "e+").replace("-", "−")


def floats(values: Sequence[Any]) -> Floats:
    """None becomes NaN, which leaves a gap. So does a number near overflow, around which no axis can be laid out."""
    array = np.array(values, dtype=np.float64)
    return np.where(np.abs(array) < 1e300, array, np.nan)


def rows_words(on: str | None) -> str:
    return _ROW_WORDS.get(on or "", f"rows of {on}")


def largest(shown: int, total: int) -> str:
    return "Largest first" if shown == total else f"The largest {shown} of {total:,}"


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


def legend(axes: "Axes") -> None:
    """Beside the plot if it is long and below it otherwise, so that it never hides data."""
    # Handed over explicitly, since Matplotlib would skip a user's label that starts with an underscore.
    artists: list[Any] = [*axes.get_lines(), *axes.collections, *axes.containers]
    named = [artist for artist in artists if not _UNNAMED.fullmatch(str(artist.get_label()))]
    labels = [str(artist.get_label()) for artist in named]
    figure: Any = axes.get_figure()
    if len(named) > 4 or len(named) * (max(map(len, labels), default=0) + 8) > 110:
        axes.legend(named, labels, loc="upper left", bbox_to_anchor=(1.01, 1), borderaxespad=0, handlelength=1.6)
    elif named:
        figure.legend(named, labels, loc="outside lower center", ncols=len(named))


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


def named_rows(axes: "Axes", names: Sequence[str]) -> float:
    """Puts a name on each row, from the top down, and returns the height that the picture needs."""
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0, labelcolor=INK)
    axes.grid(visible=False, axis="y")
    axes.spines["left"].set_visible(False)
    return max(3.4, 1.4 + 0.23 * len(names))


def named_columns(axes: "Axes", places: Sequence[int], names: Sequence[str]) -> None:
    """Slanted only if they would otherwise touch."""
    if len(names) * (max(map(len, names)) + 1) > 52:
        axes.set_xticks(places, names, rotation=35, ha="right", rotation_mode="anchor")
    else:
        axes.set_xticks(places, names)


def outline_cells(axes: "Axes", size: int) -> None:
    """White lines between a square heat map's cells, in place of its grid and its frame."""
    axes.grid(visible=False)
    axes.spines[:].set_visible(False)
    for lines in (axes.hlines, axes.vlines):
        lines(np.arange(0.5, size - 1), -0.5, size - 0.5, color="white", linewidth=min(2, 12 / size))


def intervals(axes: "Axes", values: Floats, low: Floats, high: Floats) -> None:
    """A dot and a bar on each of `named_rows`."""
    axes.hlines(range(len(values)), low, high, color=BLUE, linewidth=1.4)
    axes.plot(values, range(len(values)), "o", color=BLUE, markersize=5)


def band(axes: "Axes", x: Floats, mean: Floats, error: Floats, colour: str, label: str | None = None) -> None:
    axes.fill_between(x, mean - error, mean + error, color=colour, alpha=0.15, linewidth=0)
    axes.plot(x, mean, color=colour, marker="o" if len(x) <= 30 else None, label=label)
