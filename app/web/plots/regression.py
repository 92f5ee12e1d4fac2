"""Where a regression model's predictions miss."""

from typing import TYPE_CHECKING

import numpy as np

from app.spec.metrics import RegressionCalibration, RegressionLift, Residuals
from app.web.plots.canvas import BLUE, ORANGE, dots, floats, frame, guide, legend, rows_words
from app.web.plots.labels import number

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ROWS_A_BIN = 25


def residuals(axes: "Axes", result: Residuals) -> None:
    predicted = floats(result.predicted)
    residual = floats(result.residuals)
    dots(axes, predicted, residual)
    axes.axhline(0, **guide())
    if len(predicted) >= 4 * _ROWS_A_BIN and np.ptp(predicted) > 0:
        bins = np.array_split(np.argsort(predicted), min(len(predicted) // _ROWS_A_BIN, 12))
        trend = np.array([[np.median(predicted[rows]), np.median(residual[rows])] for rows in bins])
        axes.plot(*trend.T, color=ORANGE, label="Local median")
    frame(axes, "Residuals", _subject(result), "Predicted", "Actual − predicted")
    legend(axes)


def predicted_against_actual(axes: "Axes", result: Residuals, target: str) -> None:
    actual = floats(result.actual)
    predicted = floats(result.predicted)
    dots(axes, actual, predicted)
    ends = [np.fmin.reduce(actual), np.fmax.reduce(actual)]
    axes.plot(ends, ends, **guide("Perfect"))
    frame(axes, "Predicted against actual", _subject(result), f"Actual {target}", "Predicted")
    legend(axes)


def normal_quantiles(axes: "Axes", result: Residuals) -> None:
    expected = floats([*result.normal_quantiles, *result.normal_tails])
    dots(axes, expected, floats([*result.residual_quantiles, *result.residual_tails]))
    low, _, high = floats(result.quartiles)
    # The line passes through the quartiles, which a normal distribution has at ±0.6745.
    ends = np.array([expected.min(), expected.max()])
    axes.plot(ends, (low + high) / 2 + ends * (high - low) / 1.349, **guide("Normal"))
    subtitle = rows_words(result.on).capitalize()
    frame(axes, "Residuals against a normal distribution", subtitle, "Normal quantile", "Residual quantile")
    legend(axes)


def calibration(axes: "Axes", result: RegressionCalibration, quantity: str) -> None:
    predicted = floats(result.predicted)
    axes.plot(predicted, floats(result.observed), marker="o", color=BLUE, label="Actual, with its 95% interval")
    axes.vlines(predicted, floats(result.observed_low), floats(result.observed_high), color=BLUE, linewidth=1)
    axes.plot(predicted[[0, -1]], predicted[[0, -1]], **guide("Perfect"))
    subtitle = f"{rows_words(result.on).capitalize()}, in bins of the prediction"
    frame(axes, "Calibration", subtitle, f"Predicted {quantity}", "Actual")
    legend(axes)


def lift(axes: "Axes", result: RegressionLift, quantity: str, whole: str) -> None:
    bins = 1 + np.arange(len(result.counts))
    axes.plot(bins, floats(result.observed), marker="o", color=BLUE, label="Actual")
    axes.plot(bins, floats(result.predicted), marker="s", color=ORANGE, label="Predicted")
    axes.axhline(floats([result.mean])[0], **guide("All rows"))
    axes.set_xticks(bins)
    gini = "" if result.gini is None else f"; Gini {number(result.gini)}"
    subtitle = f"{rows_words(result.on).capitalize()}{gini}"
    frame(axes, "Lift", subtitle, f"Equal shares of the {whole}, highest predictions first", quantity)
    legend(axes)


def _subject(result: Residuals) -> str:
    shown = len(result.rows)
    count = f"{shown:,} rows" if shown == result.n else f"a sample of {shown:,} of {result.n:,} rows"
    return f"{rows_words(result.on).capitalize()}; {count}"
