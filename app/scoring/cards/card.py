"""Which tables a model's card has, and which cell of each a row takes."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from app.compute.arrays import Ints
from app.errors import Invalid
from app.features.encoding import Term, own_terms
from app.features.functions import MISSING_FLAG
from app.features.kinds.levels import LevelEffects
from app.features.variables import Variables
from app.scoring.cards.axes import CardAxis, LabelAxis, LevelsAxis, StepAxis, is_condition
from app.scoring.model import Model
from app.scoring.predictors.additive import Additive
from app.scoring.predictors.linear import Linear

WAY_TO_STEPS = "Train an additive model whose `model.shape` is 'steps'"
_MOST_CELLS = 200_000
"""Of all the interactions together."""


@dataclass(frozen=True)
class CardTable:
    axes: tuple[int, ...]
    """Places among the card's axes. The last varies fastest."""
    shape: tuple[int, ...]
    cells: slice
    """Among all the card's cells."""


class Card:
    """A table for each axis, and one for each set of axes that interact.

    Raises Invalid for a model that has none. Stored cards depend on the order of the axes, tables and levels.
    """

    def __init__(self, model: Model) -> None:
        predictor = model.predictor
        if not isinstance(predictor, Linear | Additive):
            raise Invalid("not_in_steps", f"This model is not a sum of effects. {WAY_TO_STEPS}.")
        self.model = model
        self.predictor = predictor
        effects = _additive_effects(predictor, model) if isinstance(predictor, Additive) else _linear_effects(model)
        places = {term: place for place, term in enumerate(dict.fromkeys(itertools.chain(*effects)))}
        axes: list[CardAxis] = [self._axis(term) for term in places]
        for term in predictor.compact:
            if not isinstance(term, LevelEffects):
                raise not_in_steps(term.name)
            axes.append(LevelsAxis.of(term, model))
        self.axes = _told_apart(axes)
        self.tables = self._tables({tuple(sorted(places[term] for term in terms)) for terms in effects})
        self.n_cells = self.tables[-1].cells.stop if self.tables else 0

    def cells(self, variables: Variables) -> Iterator[Ints]:
        """For each table, each row's place among all the card's cells. The variables have been encoded."""
        levels = [axis.locate(variables) for axis in self.axes]
        for table in self.tables:
            yield table.cells.start + np.ravel_multi_index([levels[axis] for axis in table.axes], table.shape)

    def _axis(self, term: Term) -> CardAxis:
        if term.labels:
            return LabelAxis.of(term.labels[0], self.model)
        variable = term.factors[0].variable
        if term == Term.of_number(variable) and is_condition(variable, self.model):
            return StepAxis.of_condition(variable, self.model)
        if isinstance(self.predictor, Additive):
            edges = self.predictor.edges.get(own_terms(self.model.encoding.terms).index(term))
            if edges is not None:
                return StepAxis.of_number(term, edges, self.model)
        raise not_in_steps(self.model.encoding.term_name(term))

    def _tables(self, effects: Iterable[tuple[int, ...]]) -> list[CardTable]:
        """An interaction is measured from the bases of its axes, so each smaller set of them needs a table too."""
        sizes = [len(axis.levels) for axis in self.axes]
        interactions = [axes for axes in effects if len(axes) > 1]
        if sum(math.prod(sizes[axis] + 1 for axis in axes) for axes in interactions) > _MOST_CELLS:
            detail = f"The interactions would make a table of over {_MOST_CELLS:,} rows. Use fewer, or fewer levels."
            raise Invalid("too_many_terms", detail)
        sets: set[tuple[int, ...]] = {(axis,) for axis in range(len(sizes))}
        for axes in interactions:
            sets.update(*(itertools.combinations(axes, count) for count in range(2, len(axes) + 1)))
        tables = []
        start = 0
        for axes in sorted(sets, key=lambda axes: (len(axes), axes)):
            shape = tuple(sizes[axis] for axis in axes)
            tables.append(CardTable(axes, shape, slice(start, start + math.prod(shape))))
            start += math.prod(shape)
        return tables


def not_in_steps(term: str, field: str | None = None) -> Invalid:
    problem = f"Every term must be a label or in steps, and {term!r} is not"
    return Invalid("not_in_steps", f"{problem}. {WAY_TO_STEPS}, or put each number in cut() or C().", field=field)


def _additive_effects(predictor: Additive, model: Model) -> list[list[Term]]:
    """The variables of each effect, each as a term of its own."""
    terms = own_terms(model.encoding.terms)
    return [[terms[axis.input] for axis in effect.axes] for effect in predictor.effects]


def _linear_effects(model: Model) -> list[list[Term]]:
    effects = []
    for term in model.encoding.terms:
        # A flag is the last level of its number.
        numbers = (Term.of_number(f.variable) if f.function == MISSING_FLAG else Term((f,)) for f in term.factors)
        effects.append([*dict.fromkeys(numbers), *(Term(labels=(index,)) for index in term.labels)])
    return effects


def _told_apart(axes: list[CardAxis]) -> list[CardAxis]:
    """Those that are made of the same column go by their whole names."""
    counts = Counter(axis.input for axis in axes)

    def in_full(axis: CardAxis) -> CardAxis:
        name = axis.term.name if isinstance(axis, LevelsAxis) else axis.name
        return replace(axis, name=name, input=name)

    return [axis if counts[axis.input] == 1 else in_full(axis) for axis in axes]
