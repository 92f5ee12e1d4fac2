"""What was learned from the training rows, as data: part of every stored model.

A column gives one or more variables; terms are products of variables; each term gives one or more model columns.
"""

import itertools
import math
from collections.abc import Sequence
from functools import cached_property
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from app.features.functions import DATE_PARTS, FUNCTIONS, MISSING_FLAG
from app.spec.base import Label

OTHER = "(other)"
MISSING = "(missing)"


class Stored(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, frozen=True)


class Variable(Stored):
    column: str
    part: Literal[*DATE_PARTS] | None = None  # type: ignore[valid-type]

    @property
    def name(self) -> str:
        return f"{self.part}({self.column})" if self.part else self.column


class NumberVariable(Variable):
    """A missing value becomes `fill`; then values are held within `clip`."""

    fill: float = 0
    clip: tuple[float, float] | None = None
    range: tuple[float, float] | None = None
    """Of the training rows."""


class LabelVariable(Variable):
    """Each row falls in a slot: one per level, then `(other)` if any are pooled, then `(missing)` if it is a level.

    The slot after those is the average. It holds whatever has no slot of its own, and stands for `shares`.
    """

    levels: list[Label] = []
    pooled: list[Label] = []
    missing_level: bool = False
    shares: list[float] = []
    """Each slot's share of the training weight."""
    reference: int | None = Field(None, ge=0)
    """The slot that gets no column."""

    @property
    def slot_names(self) -> list[str]:
        names = list(map(spell, self.levels))
        if self.pooled:
            names.append(OTHER)
        if self.missing_level:
            names.append(MISSING)
        return names


class Factor(Stored):
    variable: int = Field(ge=0)
    """An index into `Encoding.numbers`."""
    function: Literal[*FUNCTIONS, MISSING_FLAG] | None = None  # type: ignore[valid-type]
    power: int = Field(1, ge=1, le=100)


class Term(Stored):
    factors: tuple[Factor, ...] = ()
    labels: tuple[int, ...] = ()
    """Indices into `Encoding.labels`."""
    complete: bool = False
    """Whether reference slots get columns too, as they must when nothing else in the model stands for them."""

    @classmethod
    def missing_flag(cls, variable: int) -> "Term":
        return cls(factors=(Factor(variable=variable, function=MISSING_FLAG),))

    def inputs(self, numbers: Sequence[Variable], labels: Sequence[Variable]) -> list[str]:
        """The input columns that it is made from."""
        variables = [numbers[factor.variable] for factor in self.factors] + [labels[index] for index in self.labels]
        return list(dict.fromkeys(variable.column for variable in variables))


class Encoding(Stored):
    numbers: list[NumberVariable]
    labels: list[LabelVariable]
    terms: list[Term]
    missing: Literal["mean", "median", "drop", "error"] = "mean"
    unseen: Literal["average", "error"] = "average"

    def kept_slots(self, term: Term) -> list[list[int]]:
        """For each of the term's label variables, the slots that get columns. The last one varies fastest."""
        variables = [self.labels[index] for index in term.labels]
        return [[s for s in range(len(v.shares)) if term.complete or s != v.reference] for v in variables]

    def width(self, term: Term) -> int:
        """How many model columns the term has."""
        return math.prod(map(len, self.kept_slots(term)))

    def factor_name(self, factor: Factor) -> str:
        name = self.numbers[factor.variable].name
        name = f"{factor.function}({name})" if factor.function else name
        return name if factor.power == 1 else f"{name}^{factor.power}"

    @cached_property
    def columns(self) -> list[tuple[str, Term]]:
        """The name and the term of each model column, without the intercept."""
        slot_names = [[f"{v.name}={slot}" for slot in v.slot_names] for v in self.labels]
        columns = []
        for term in self.terms:
            numbers = [self.factor_name(factor) for factor in term.factors]
            for slots in itertools.product(*self.kept_slots(term)):
                levels = [slot_names[index][slot] for index, slot in zip(term.labels, slots, strict=True)]
                columns.append((":".join(numbers + levels), term))
        return columns


def spell(label: Label) -> str:
    """A label as JSON would write it, without quotes."""
    return str(label).lower() if isinstance(label, bool) else str(label)
