"""Rows that are scored again and again, each time with one thing changed. The offset always stays as it is."""

from app.features.encoder import Encoded, Variables
from app.features.expressions.source import with_computed
from app.features.frame import Column, Frame
from app.features.variables import labels_of, numbers_of
from app.scoring.scorer import Predicted, Scorer


class WhatIf:
    def __init__(self, scorer: Scorer, inputs: Frame, n_rows: int) -> None:
        self.scorer = scorer
        self.frame = with_computed(inputs, scorer.model.expressions)
        self._variables, self.offset = scorer.read(self.frame, n_rows)

    def unchanged(self) -> Variables:
        """A copy, with missing values as they came."""
        return Variables(self._variables.numbers.copy(), self._variables.slots.copy())

    def changed(self, name: str, column: Column) -> Variables:
        """With other values in one input, and so in all that is computed from it."""
        encoder = self.scorer.encoder
        following = {text: each for text, each in self.scorer.model.expressions.items() if name in each.inputs}
        frame = with_computed({**self.frame, name: column}, following)
        moved = {name, *following}
        variables = self.unchanged()
        for row, variable in zip(variables.numbers[1:], encoder.numbers, strict=True):
            if variable.column in moved:
                row[:] = numbers_of(variable, frame[variable.column])
        for slots, variable, slot_map in zip(variables.slots, encoder.labels, encoder.slot_maps, strict=True):
            if variable.column in moved:
                slots[:] = slot_map.slots_of(labels_of(variable, frame[variable.column]))
        return variables

    def score(self, variables: Variables) -> tuple[Encoded, Predicted]:
        """This uses up `variables`."""
        encoded = self.scorer.encoder.encode(variables)
        return encoded, self.scorer.score(encoded, self.offset)
