"""The sides of a card's tables. Each knows its levels, and finds a row's level in NumPy and in SQL alike."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from app.compute.arrays import Floats, Ints
from app.features.encoding import MISSING, Encoding, Term, Variable, flag_of
from app.features.expressions.evaluation import names_of_bins
from app.features.kinds.levels import LevelEffects
from app.features.kinds.numbers import product
from app.features.variables import ABSENT, Variables
from app.scoring.effects.axes import TableAxis
from app.scoring.model import Model
from app.scoring.sql.syntax import step_number
from app.scoring.sql.variables import SqlVariables
from app.spec.base import Label

UNSEEN = "(unseen)"


@dataclass(frozen=True, eq=False)
class CardAxis:
    name: str
    input: str
    """The column, where the levels are its own values or ranges of them. Otherwise the name."""
    levels: list[Label | None]
    """None for one that no row with a prediction can have."""
    commonest: int
    """As far as the model itself tells, which knows nothing of exposure."""

    def locate(self, variables: Variables) -> Ints:
        """Each row's level. The variables have been encoded."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class TermAxis(CardAxis):
    term: Term
    """Of this variable alone."""

    def sql(self, variables: SqlVariables) -> str:
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class LabelAxis(TermAxis):
    """The label's slots, and then what the model takes for the average: a missing label, and a new one."""

    n_slots: int

    @classmethod
    def of(cls, index: int, model: Model) -> Self:
        encoding = model.encoding
        label = encoding.labels[index]
        levels: list[Label | None] = [*label.slots]
        if not label.missing_level:
            levels.append(_if_filled(encoding))
        has_all = len(label.levels) + len(label.pooled) == _count_possible(label, model)
        levels.append(None if has_all or encoding.unseen == "error" else UNSEEN)
        commonest = int(np.argmax(label.shares))
        return cls(label.name, _input(label, model), levels, commonest, Term(labels=(index,)), len(label.shares))

    def locate(self, variables: Variables) -> Ints:
        slots = variables.slots[self.term.labels[0]]
        return np.where(slots >= 0, slots, np.where(slots == ABSENT, self.n_slots, len(self.levels) - 1))

    def sql(self, variables: SqlVariables) -> str:
        """It puts a new label with the missing ones where those are the average too, and so have the same effect."""
        return variables.combined_slot(self.term)


@dataclass(frozen=True, eq=False)
class StepAxis(TermAxis):
    """A number's steps, each with its upper edge, and then a missing value. A condition has one edge, at 0."""

    edges: Floats

    @classmethod
    def of_number(cls, term: Term, edges: Floats, model: Model) -> Self:
        [factor] = term.factors
        dated = term == Term.of_number(factor.variable) and model.is_date(model.encoding.numbers[factor.variable])
        steps = TableAxis.of_steps(edges, dated=dated, missing=False).values
        name = model.encoding.term_name(term)
        return cls(name, name, [*steps, _if_filled(model.encoding)], 0, term, edges)

    @classmethod
    def of_condition(cls, index: int, model: Model) -> Self:
        number = model.encoding.numbers[index]
        levels: list[Label | None] = [False, True, _if_filled(model.encoding)]
        return cls(number.name, number.name, levels, int(number.fill > 0.5), Term.of_number(index), np.zeros(1))

    @property
    def stand_ins(self) -> Floats:
        """A value at each level."""
        last = self.edges[-1] + max(1, abs(self.edges[-1])) if len(self.edges) else 0
        return np.append(self.edges, [last, np.nan])

    def locate(self, variables: Variables) -> Ints:
        assert variables.filled is not None
        missing = variables.filled[1 + self.term.factors[0].variable]
        return np.where(missing, len(self.levels) - 1, self.edges.searchsorted(product(self.term.factors, variables)))

    def sql(self, variables: SqlVariables) -> str:
        [missing] = variables.factors_to_compare(flag_of(self.term))
        [value] = variables.factors_to_compare(self.term)
        return step_number(value, self.edges.tolist(), f"{missing} = 1")


@dataclass(frozen=True, eq=False)
class LevelsAxis(CardAxis):
    """The levels of `fixed()` or `random()`, and then those that have no effect: a missing label, and a new one."""

    term: LevelEffects

    @classmethod
    def of(cls, term: LevelEffects, model: Model) -> Self:
        levels: list[Label | None] = [*term.level_names(slice(None))]
        first, *others = term.variables
        if not others and None not in term.labels[0]:
            levels.append(_if_filled(model.encoding))
        levels.append(None if model.encoding.unseen == "error" else UNSEEN)
        name, column = (term.name, term.name) if others else (first.name, _input(first, model))
        return cls(name, column, levels, 0, term)

    def locate(self, variables: Variables) -> Ints:
        levels = self.term.levels_of(variables.frame)
        return np.where(levels < 0, len(self.levels) - 1, levels)


def is_condition(index: int, model: Model) -> bool:
    """Whether a numeric variable is only ever 0 or 1."""
    expression = model.expressions.get(model.encoding.numbers[index].column)
    return expression is not None and expression.kind == "condition"


def _if_filled(encoding: Encoding) -> str | None:
    """The level of a missing value, if a row that has one gets a prediction."""
    return MISSING if encoding.imputes else None


def _input(variable: Variable, model: Model) -> str:
    expression = model.expressions.get(variable.column)
    if expression and expression.root.operation in ("C", "cut"):
        subject = expression.root.arguments[0]
        if subject.operation == "column":
            return str(subject.value)
    return variable.name


def _count_possible(label: Variable, model: Model) -> int | None:
    """How many levels a label can have at all, if that is known."""
    expression = model.expressions.get(label.column)
    if expression and expression.root.operation == "cut":
        return len(names_of_bins(expression.root))
    return 2 if any(each.name == label.column and each.type == "boolean" for each in model.inputs) else None
