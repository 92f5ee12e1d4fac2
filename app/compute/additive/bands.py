"""Standard errors of the tables, which allow for what the penalties may have shrunk away.

REML often puts a weak effect's prior variance near 0, and the posterior is then sure of a flat curve. So the errors
come from the widest priors that the rows leave plausible, and include how far the curve would move under those.
"""

import numpy as np

from app.compute.additive.centring import Centring, Tables
from app.compute.additive.descent import Hessian
from app.compute.additive.gram import Gram
from app.compute.arrays import TINY, Floats

_STANDARD_ERRORS = 1.0
"""By which each prior's variance is raised."""
_MOST_WIDENING = 1e9
"""Of a variance that REML has put at 0, so that some penalty is left."""


def std_errors(centring: Centring, gram: Gram, hessian: Hessian, coefficients: Floats, dispersion: float) -> Tables:
    components = centring.components
    # From the Fisher information of a variance v, its standard error is  v √(2 / Σ edf²),  over its coefficients.
    relative_errors = np.sqrt(2 / np.maximum(components.totals(hessian.edf() ** 2), TINY))
    widening = np.minimum(1 + _STANDARD_ERRORS * relative_errors, _MOST_WIDENING)
    wider = Hessian(gram, hessian.penalties / components.by_column(widening), hessian.growth)
    # One Newton step, from the fit to that under the wider priors:  H⁻¹ (the fall in the penalties) b.
    released = (hessian.penalties - wider.penalties) * coefficients
    moves = centring.tables(wider.unwhiten(wider.whiten(released)))
    variances = centring.variances(wider)
    return {inputs: np.sqrt(dispersion * variances[inputs] + moves[inputs] ** 2) for inputs in variances}
