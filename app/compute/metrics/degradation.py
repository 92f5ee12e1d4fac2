"""Whether later rows have a larger loss than the held-out rows had, beyond chance.

Losses are skewed, and one wild row would mislead a t test. This is a permutation test, which assumes no shape.
"""

import math

import numpy as np

from app.compute.arrays import Floats

_TILTS = 2.0 ** np.arange(-4, 2.5, 0.5)
"""As multiples of the tilt that would be best for normal losses."""


def chance_of_worse(earlier: Floats, later: Floats, earlier_weights: Floats, later_weights: Floats) -> float:
    """An upper bound on the chance of so large a mean loss in `later`, were all the rows of one population."""
    losses = np.concatenate([earlier, later])
    weights = np.concatenate([earlier_weights, later_weights])
    excess = weights * (losses - np.average(losses, weights=weights))
    observed = excess[len(earlier) :].sum()
    share = len(later) / len(losses)
    variance = share * (1 - share) * (excess @ excess)
    if not 0 < observed < math.inf or not 0 < variance < math.inf:
        return 1.0
    # Deal each row to `later` with chance `share`. Chernoff: for any t > 0, P(sum ≥ s) ≤ exp(K(t) - t s),
    # where K(t) = Σ log(1 - share + share · exp(t · excess)) is the sum's cumulant generating function.
    exponents = (
        np.logaddexp(math.log1p(-share), math.log(share) + tilt * excess).sum() - tilt * observed
        for tilt in _TILTS * observed / variance
    )
    return math.exp(min(0, *exponents))
