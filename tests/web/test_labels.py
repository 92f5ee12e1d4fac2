"""What keeps a picture readable."""

import itertools

import numpy as np
import pytest

from app.compute.metrics.curves import residuals
from app.compute.metrics.scores import Scores
from app.web.plots import canvas
from app.web.plots.labels import distinct, number


@pytest.mark.parametrize("limit", [12, 20, 40])
def test_shortened_names_never_collide(limit):
    names = [
        f"Iris virginica of the {a} marsh:{b}al.Length, measured in centimetres" for a in "NS" for b in ("Sep", "Pet")
    ]
    shown = distinct([*names, "short", names[0]], limit)
    assert (len(set(shown)), shown[-2], shown[-1]) == (5, "short", shown[0])
    assert max(map(len, shown)) <= limit


def test_a_year_has_no_separator():
    assert [number(value) for value in (2010.0, 12_345.0)] == ["2010", "12,345"]


def drawn(draw, size="normal"):
    kept = []
    canvas.render(lambda axes: (draw(axes), kept.append(axes)), "png", size)
    return kept[0]


@pytest.mark.parametrize("size", ["normal", "narrow"])
@pytest.mark.parametrize("top", [0.00075, 755_000, 75_000_000])
def test_ticks_do_not_overprint(size, top):
    axes = drawn(lambda axes: axes.plot([-top / 8, top], [0, top]), size)
    boxes = [label.get_window_extent() for label in axes.get_xticklabels()]
    assert len(boxes) >= 3
    assert all(left.x1 < right.x0 for left, right in itertools.pairwise(boxes))


def test_a_term_without_an_interval_is_marked():
    values, margins = np.array([1.0, 2.0]), np.array([1, np.nan])
    axes = drawn(lambda axes: canvas.intervals(axes, values, values - margins, values + margins))
    assert [line.get_xdata().tolist() for line in axes.lines if "No interval" in line.get_label()] == [[2.0]]


def test_the_normal_plot_reaches_the_worst_residuals():
    actual = np.random.default_rng(0).standard_t(2, 2930)
    tails = residuals(Scores(np.arange(2930), actual, np.zeros(2930), None))["residual_tails"]
    ordered = np.sort(actual).tolist()
    assert tails == ordered[:7] + ordered[-7:]
