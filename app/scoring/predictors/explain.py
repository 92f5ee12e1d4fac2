"""Splits a linear model's score among its inputs, exactly.

A term contributes its value less its mean over the training rows, so the base is the mean training score.
A term of several inputs is shared equally among them. The offset contributes itself.
"""

import math

import numpy as np
from scipy.sparse import dok_array

from app.compute.arrays import Floats, Ints
from app.features.encoder import Encoded
from app.scoring.model import Linear
from app.scoring.scorer import Scorer


class Explainer:
    def __init__(self, scorer: Scorer, linear: Linear) -> None:
        model, encoding = scorer.model, scorer.model.encoding
        self.inputs = [column.name for column in model.inputs]
        self._offset = None if model.offset is None else self.inputs.index(model.offset)
        self._coefficients = scorer.base_coefficients

        widths = [math.prod(map(len, encoding.kept_slots(term))) for term in encoding.terms]
        term_of_column = np.repeat(np.arange(len(widths)), widths)
        at_means = np.multiply(linear.coefficients, linear.means)
        term_means = np.array([np.bincount(term_of_column, row, len(widths)) for row in at_means])
        self._bases = np.add(linear.intercepts, term_means.sum(axis=1))

        # The encoder lays out numeric terms first.
        order = sorted(range(len(widths)), key=lambda index: bool(encoding.terms[index].labels))
        self._term_means = term_means[:, order]
        positions = {name: position for position, name in enumerate(self.inputs)}
        shares = dok_array((len(self.inputs), len(order)))
        for place, index in enumerate(order):
            names = encoding.term_inputs(encoding.terms[index])
            for name in names:
                shares[positions[name], place] = 1 / len(names)
        self._shares = shares.tocsr()

    @np.errstate(all="ignore")
    def explain(self, encoded: Encoded, offset: Floats | None, outputs: Ints) -> tuple[Floats, Floats]:
        """Each row's base (n,) and contributions (inputs, n), for the score that `outputs` picks for that row."""
        numeric = self._coefficients[outputs, 1 : len(encoded.dense)].T * encoded.dense[1:]
        coded = self._coefficients[outputs, encoded.codes]
        if encoded.values is not None:
            coded *= encoded.values
        contributions = self._shares @ (np.vstack([numeric, coded]) - self._term_means[outputs].T)
        if offset is not None:
            contributions[self._offset] += offset
        return self._bases[outputs], contributions
