"""A regression's actual against predicted, in bins of its predictions."""

import numpy as np

from app.compute.metrics.rates import Binning, gini, rate_bins
from app.compute.metrics.summary import plain
from app.services.models.scores import StoredScores
from app.spec.metrics import RegressionCalibration, RegressionLift


def regression_calibration(
    stored: StoredScores, bins: int, strategy: Binning, *, frequency: bool
) -> RegressionCalibration:
    counts, volume, predicted, observed, margin = rate_bins(stored.scores, bins, strategy, frequency=frequency)
    figures = {
        "expected_error": np.average(np.abs(predicted - observed), weights=volume),
        "predicted": predicted,
        "observed": observed,
        "observed_low": observed - margin,
        "observed_high": observed + margin,
        "counts": counts,
        "exposure": volume,
    }
    return RegressionCalibration(on=stored.on, **plain(figures))


@np.errstate(all="ignore")
def regression_lift(stored: StoredScores, bins: int) -> RegressionLift:
    scores = stored.scores.weighted_rows()
    counts, volume, predicted, observed, _ = (column[::-1] for column in rate_bins(scores, bins))
    fraction = np.cumsum(volume) / volume.sum()
    amount = np.cumsum(observed * volume)
    gain = amount / (amount[-1] if scores.actual.min() >= 0 else np.nan)
    figures = {
        "gini": gini(scores),
        "mean": amount[-1] / volume.sum(),
        "predicted": predicted,
        "observed": observed,
        "counts": counts,
        "exposure": volume,
        "fraction": fraction,
        "gain": gain,
        "lift": gain / fraction,
    }
    return RegressionLift(on=stored.on, **plain(figures))
