"""How wide the interval of a combination of coefficients is."""

from collections.abc import Sequence

import numpy as np

from app.compute.arrays import Floats
from app.features.encoding import Encoding
from app.spec.results import INTERCEPT, Coefficient


class Margins:
    """An effect's interval spans as many standard errors as those of the coefficients that it rests on."""

    def __init__(self, encoding: Encoding, coefficients: Sequence[Coefficient]) -> None:
        terms = [INTERCEPT, *(name for name, _ in encoding.columns)]
        known = {each.term: (each.std_error, each.ci[1] - each.estimate) for each in coefficients if each.ci}
        self._std_errors, self._margins = np.array([known.get(term, (0, 0)) for term in terms], float).T

    def in_std_errors(self, gradient: Floats) -> float:
        size = np.linalg.norm(gradient, axis=0)
        return float(np.linalg.norm(size * self._margins) / np.linalg.norm(size * self._std_errors))
