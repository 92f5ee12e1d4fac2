"""How often a model of two classes calls each segment's rows positive, and that over the highest segment's rate."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from app.compute.arrays import Floats, Ints
from app.compute.metrics.curves import wilson_interval
from app.compute.metrics.per_row import decide
from app.compute.metrics.scores import Scores
from app.compute.metrics.summary import MetricOptions, plain


@np.errstate(all="ignore")
def positive_rates(scores: Scores, groups: Sequence[Ints], options: MetricOptions) -> list[dict[str, Any]]:
    """For each group of rows, those fields of a `Segment`, with 95% intervals."""

    def by_group(values: Floats) -> Floats:
        return np.array([values[rows].sum() for rows in groups])

    weights = scores.weights_or_ones
    totals = by_group(weights)
    rates = by_group(weights * decide(scores.predicted, options)) / totals
    effective_sizes = totals if options.frequency else totals**2 / by_group(weights**2)
    lows, highs = wilson_interval(rates, effective_sizes)
    top = int(np.nan_to_num(rates).argmax())
    ratios = rates / rates[top]
    ratio_lows, ratio_highs = _mover_interval(rates, lows, highs, top)
    ratio_lows[top] = ratio_highs[top] = ratios[top]
    return [
        {
            "positive_rate": plain(rates[place]),
            "positive_rate_ci": _if_finite(lows[place], highs[place]),
            "positive_ratio": plain(ratios[place]),
            "positive_ratio_ci": _if_finite(ratio_lows[place], ratio_highs[place]),
        }
        for place in range(len(groups))
    ]


def _mover_interval(rates: Floats, lows: Floats, highs: Floats, top: int) -> tuple[Floats, Floats]:
    """Of each rate over that at `top`, from their own intervals (Donner and Zou). Each end is a quadratic's root."""
    product = rates * rates[top]
    # Each is a rate's square, less the square of its distance to that end.
    below, above = lows * (2 * rates - lows), highs * (2 * rates - highs)
    least = below / (product + np.sqrt(product**2 - below * above[top]))
    most = (product + np.sqrt(product**2 - above * below[top])) / below[top]
    return np.where(rates > 0, least, rates / rates[top]), most


def _if_finite(low: float, high: float) -> tuple[float, float] | None:
    return (low, high) if np.isfinite(low + high) else None
