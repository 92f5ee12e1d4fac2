"""Rows that are scored again and again, each time with one thing changed. The offset always stays as it is."""

from dataclasses import replace

import numpy as np

from app.features.encoder import Encoded
from app.features.expressions.source import Expressions, with_computed
from app.features.expressions.tree import Expression, Node
from app.features.frame import Column, Frame, Labels
from app.features.variables import Variables, labels_of, numbers_of
from app.scoring.scorer import Predicted, Scorer

_SUPPOSED = "\0supposed"
"""A name that no column has."""


class WhatIf:
    def __init__(self, scorer: Scorer, inputs: Frame, n_rows: int) -> None:
        self.scorer = scorer
        self.frame = with_computed(inputs, scorer.model.expressions)
        self._variables, self.offset = scorer.read(self.frame, n_rows)

    def unchanged(self) -> Variables:
        """A copy, with missing values as they came."""
        return Variables(self._variables.numbers.copy(), self._variables.slots.copy(), self._variables.frame)

    def changed(self, name: str, column: Column) -> Variables:
        """With other values in one input, and so in all that is computed from it."""
        following = {text: each for text, each in self.scorer.model.expressions.items() if name in each.inputs}
        return self._recomputed(name, column, following)

    def supposing(self, condition: Node, truth: bool) -> Variables:
        """With a condition true or false in every row and every term, while its inputs stay as they are."""
        stand_in = Node("column", "condition", value=_SUPPOSED)
        following = {
            text: Expression(text, _replaced(each.root, condition, stand_in))
            for text, each in self.scorer.model.expressions.items()
            if condition in each.root.walk()
        }
        column = Labels(np.full(self._variables.n_rows, int(truth)), (False, True))
        return self._recomputed(_SUPPOSED, column, following)

    def _recomputed(self, name: str, column: Column, following: Expressions) -> Variables:
        encoder = self.scorer.encoder
        frame = with_computed({**self.frame, name: column}, following)
        moved = {name, *following}
        variables = self.unchanged()
        variables.frame = {column: frame[column] for column in encoder.framed}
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


def _replaced(node: Node, old: Node, new: Node) -> Node:
    return new if node == old else replace(node, arguments=tuple(_replaced(each, old, new) for each in node.arguments))
