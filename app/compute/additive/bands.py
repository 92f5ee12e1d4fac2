"""Standard errors of the tables, which allow for what the penalties may have shrunk away.

A weak effect's prior variance is often fitted near 0, or flattened, and the posterior is then sure of a flat curve. So
the errors come from the widest priors that the rows leave plausible, and include how far those would move the curve.
"""

import numpy as np

from app.compute.additive.centring import Centring, Tables
from app.compute.additive.components import Components
from app.compute.additive.descent import Hessian
from app.compute.additive.gram import Gram
from app.compute.arrays import TINY, Floats

_SCORING_STEPS = 2
"""Of Fisher's, which bring a variance that was held down back to what its own rows say."""
_STANDARD_ERRORS = 2.0
"""By which each variance is then raised."""
_MOST_WIDENING = 1e9
"""Of a variance that REML has put at 0, so that some penalty is left."""


def std_errors(centring: Centring, gram: Gram, hessian: Hessian, coefficients: Floats, dispersion: float) -> Tables:
    components = centring.components
    dispersions = dispersion * np.array([each.design_effect for each in components.all])

    def under(widening: Floats) -> tuple[Hessian, Floats]:
        """The Hessian with the variances so multiplied, and Newton's step there:  H⁻¹ (the fall in the penalties) b."""
        penalties = hessian.penalties / components.by_column(np.minimum(widening, _MOST_WIDENING))
        wider = Hessian(gram, penalties, hessian.growth)
        return wider, wider.unwhiten(wider.whiten((hessian.penalties - penalties) * coefficients))

    widening = np.ones(len(components.all))
    wider, move = hessian, np.zeros_like(coefficients)
    for _ in range(_SCORING_STEPS):
        # The slope of the log marginal likelihood in the log of a variance v is  (Σ b² / v - Σ edf) / 2.
        squares = components.totals(wider.penalties * (coefficients + move) ** 2) / dispersions
        slope = (squares - components.totals(wider.edf())) / 2
        widening *= np.clip(1 + slope / _information(components, wider), 1, _MOST_WIDENING)
        wider, move = under(widening)
    wider, move = under(widening * (1 + _STANDARD_ERRORS / np.sqrt(_information(components, wider))))
    moves = centring.tables(move)
    variances = centring.variances(wider)
    return {inputs: np.sqrt(dispersion * variances[inputs] + moves[inputs] ** 2) for inputs in variances}


def _information(components: Components, hessian: Hessian) -> Floats:
    """Fisher's, of the log of each variance:  Σ edf² / 2,  over its coefficients."""
    return np.maximum(components.totals(hessian.edf() ** 2) / 2, TINY)
