"""Splits a score among a model's inputs, exactly.

A term of several inputs is shared equally among them. The offset contributes itself.
"""

import numpy as np
from scipy.sparse import dok_array

from app.compute.arrays import Floats, Ints
from app.features.encoder import Encoded
from app.scoring.predictors.base import EffectFunction
from app.scoring.scorer import Scorer


class Explainer:
    def __init__(self, scorer: Scorer, effects: EffectFunction) -> None:
        model = scorer.model
        self._compact = model.predictor.compact_terms
        terms = [term.inputs(model.encoding.numbers, model.encoding.labels) for term in scorer.encoder.terms]
        terms += [[variable.column for variable in term.variables] for term in self._compact]
        self.inputs = [column.name for column in model.inputs]
        self._effects = effects
        positions = {name: position for position, name in enumerate(self.inputs)}
        self._offset = [positions[name] for name in model.inputs_behind(filter(None, [model.offset]))]
        shares = dok_array((len(self.inputs), len(terms)))
        for index, columns in enumerate(terms):
            names = model.inputs_behind(columns)
            for name in names:
                shares[positions[name], index] = 1 / len(names)
        self._shares = shares.tocsr()

    @np.errstate(all="ignore")
    def explain(self, encoded: Encoded, offset: Floats | None, outputs: Ints) -> tuple[Floats, Floats]:
        """Each row's base (n,) and contributions (inputs, n), for the score that `outputs` picks for that row."""
        bases, effects = self._effects(encoded, outputs)
        for term in self._compact:
            means = np.array(term.means)[outputs]
            effect = term.effects(encoded.variables.frame)[outputs, np.arange(len(outputs))]
            bases, effects = bases + means, np.vstack([effects, effect - means])
        contributions = self._shares @ effects
        if offset is not None:
            contributions[self._offset] += offset / len(self._offset)
        return bases, contributions

    def above_average(self, encoded: Encoded, outputs: Ints) -> tuple[Floats, Floats]:
        """The same without the offset, which has no average, and with every input measured from the average row."""
        bases, contributions = self.explain(encoded, None, outputs)
        first_compact = self._shares.shape[1] - len(self._compact)
        for place, term in enumerate(self._compact, first_compact):
            if term.average_contributions:
                averages = np.array(term.average_contributions)[outputs]
                bases = bases + averages
                contributions = contributions - self._shares[:, [place]] @ averages[None]
        return bases, contributions
