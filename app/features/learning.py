"""What each fold learns of a layout's terms, and the form in which a model stores that."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from app.compute.arrays import Bools
from app.features.encoding import Encoding, Variable
from app.features.kinds.kind import TrainingTable
from app.features.kinds.labels import Levels, learn_levels
from app.features.kinds.numbers import Fills, NumberLearner
from app.features.layout import Layout
from app.spec.columns import ColumnProfile


@dataclass(frozen=True)
class Learned:
    """By one fold."""

    numbers: Fills
    levels: Sequence[Levels]
    compact: Sequence[Any]
    """For each of the layout's compact terms."""


class Learner(TrainingTable):
    def learn(self, layout: Layout, trains: Sequence[Bools], *, drop_first: bool) -> list[Learned]:
        numbers = NumberLearner(self, layout.numbers, layout.incomplete).learn(trains)
        levels = [self.levels(variable, trains, drop_first=drop_first) for variable in layout.labels]
        compact = [term.learn(self, trains) for term in layout.compact]
        return [
            Learned(numbers[fold], [each[fold] for each in levels], [each[fold] for each in compact])
            for fold in range(len(trains))
        ]

    def levels(self, variable: Variable, trains: Sequence[Bools], *, drop_first: bool) -> list[Levels]:
        return learn_levels(self, variable, trains, drop_first=drop_first)

    def encoding(
        self, layout: Layout, learned: Learned, train: Bools, profiles: Mapping[str, ColumnProfile]
    ) -> Encoding:
        numbers = NumberLearner(self, layout.numbers, layout.incomplete).stored(learned.numbers, train, profiles)
        labels = [levels.stored(variable) for levels, variable in zip(learned.levels, layout.labels, strict=True)]
        policies = self.preprocess.model_dump(include={"missing", "unseen"})
        return Encoding(numbers=numbers, labels=labels, terms=layout.terms, **policies)
