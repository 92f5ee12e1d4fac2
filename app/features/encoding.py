"""What was learned from the training rows, as data: part of every stored model.

A column gives one or more variables; terms are products of variables; each term gives one or more model columns.
Variables and terms are plain dataclasses, since a wide table has thousands. Pydantic checks them when JSON is read.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Literal

import numpy as np
from pydantic import ConfigDict, Field, NonNegativeInt

from app.compute.arrays import Bools
from app.features.functions import AFTER_FILLING, DATE_PARTS, MISSING_FLAG
from app.spec.base import FailFast, FailFastFields, Label

OTHER = "(other)"
MISSING = "(missing)"
_EMPTY = Field(json_schema_extra={"default": []})
"""The OpenAPI document would not show a default that a factory makes."""


class Stored(FailFast):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, frozen=True)


@dataclass(frozen=True)
class Variable:
    column: str
    part: Literal[*DATE_PARTS] | None = None  # type: ignore[valid-type]
    timezone: str | None = None
    """Where the part is taken, for times that are held in UTC."""

    @property
    def name(self) -> str:
        return f"{self.part}({self.column})" if self.part else self.column


@dataclass(frozen=True)
class NumberVariable(Variable):
    """A missing value becomes `fill`; then values are held within `clip`."""

    fill: float = 0
    clip: tuple[float, float] | None = None
    range: tuple[float, float] | None = None
    """Of the training rows."""


@dataclass(frozen=True)
class LabelVariable(Variable, FailFastFields):
    """Each row falls in a slot: one per level, then `(other)` if any are pooled, then `(missing)` if it is a level.

    The slot after those is the average. It holds whatever has no slot of its own, and stands for `shares`.
    """

    levels: Annotated[list[Label], _EMPTY] = field(default_factory=list)
    pooled: Annotated[list[Label], _EMPTY] = field(default_factory=list)
    missing_level: bool = False
    shares: Annotated[list[float], _EMPTY] = field(default_factory=list)
    """Each slot's share of the training weight."""
    reference: NonNegativeInt | None = None
    """The slot that gets no column."""

    @property
    def slots(self) -> list[Label]:
        slots = list(self.levels)
        if self.pooled:
            slots.append(OTHER)
        if self.missing_level:
            slots.append(MISSING)
        return slots

    @property
    def slot_names(self) -> list[str]:
        return list(map(spell, self.slots))


@dataclass(frozen=True, slots=True)
class Factor:
    variable: NonNegativeInt
    """An index into `Encoding.numbers`."""
    function: Literal[*AFTER_FILLING, MISSING_FLAG] | None = None  # type: ignore[valid-type]
    power: Annotated[int, Field(ge=1, le=100)] = 1


@dataclass(frozen=True, slots=True)
class Term(FailFastFields):
    factors: tuple[Factor, ...] = ()
    labels: tuple[int, ...] = ()
    """Indices into `Encoding.labels`."""
    complete: bool = False
    """Whether reference slots get columns too, as they must when nothing else in the model stands for them."""
    spanned: tuple[tuple[int, ...], ...] = ()
    """Of a complete term: the sets of its labels whose effects the intercept or other terms hold already."""

    def kept(self, sizes: Sequence[int], references: Sequence[int | None]) -> Bools:
        """Which combinations of its labels' slots get columns. The last label varies fastest.

        A combination needs none if the labels that are off their reference there all lie in one spanned set.
        """
        kept = np.ones(sizes, bool)
        spanned = self.spanned if self.complete else [set(self.labels) - {label} for label in self.labels]
        for held in spanned:
            place = [
                slice(None) if label in held else slot for label, slot in zip(self.labels, references, strict=True)
            ]
            if None not in place:
                kept[tuple(place)] = False
        return kept.ravel()

    @classmethod
    def of_number(cls, variable: int) -> "Term":
        """A numeric variable as it is."""
        return cls(factors=(Factor(variable=variable),))

    @classmethod
    def missing_flag(cls, variable: int) -> "Term":
        return cls(factors=(Factor(variable=variable, function=MISSING_FLAG),))

    def inputs(self, numbers: Sequence[Variable], labels: Sequence[Variable]) -> list[str]:
        """The input columns that it is made from."""
        variables = [numbers[factor.variable] for factor in self.factors] + [labels[index] for index in self.labels]
        return list(dict.fromkeys(variable.column for variable in variables))


def own_terms(terms: Sequence[Term]) -> list[Term]:
    """An additive model's inputs, each known by its place here: no flags of missing values, and the numbers first."""
    numbers = [term for term in terms if not term.labels and term.factors[0].function != MISSING_FLAG]
    return numbers + [term for term in terms if term.labels]


def flag_of(term: Term) -> Term:
    return Term.missing_flag(term.factors[0].variable)


class Encoding(Stored):
    numbers: list[NumberVariable]
    labels: list[LabelVariable]
    terms: list[Term]
    missing: Literal["mean", "median", "drop", "error"] = "mean"
    unseen: Literal["average", "error"] = "average"

    @property
    def imputes(self) -> bool:
        return self.missing in ("mean", "median")

    def cells(self, term: Term) -> list[tuple[int, ...]]:
        """For each of the term's model columns, the slot of each of its labels."""
        slots = (range(len(self.labels[index].shares)) for index in term.labels)
        return list(itertools.compress(itertools.product(*slots), self._kept(term)))

    def width(self, term: Term) -> int:
        """How many model columns the term has."""
        return int(self._kept(term).sum()) if term.labels else 1

    def _kept(self, term: Term) -> Bools:
        variables = [self.labels[index] for index in term.labels]
        return term.kept([len(each.shares) for each in variables], [each.reference for each in variables])

    def factor_name(self, factor: Factor) -> str:
        name = self.numbers[factor.variable].name
        name = f"{factor.function}({name})" if factor.function else name
        return name if factor.power == 1 else f"{name}^{factor.power}"

    def term_name(self, term: Term) -> str:
        return ":".join([*map(self.factor_name, term.factors), *(self.labels[index].name for index in term.labels)])

    @cached_property
    def columns(self) -> list[tuple[str, Term]]:
        """The name and the term of each model column, without the intercept."""
        slot_names = [[f"{v.name}={slot}" for slot in v.slot_names] for v in self.labels]
        columns = []
        for term in self.terms:
            numbers = [self.factor_name(factor) for factor in term.factors]
            if not term.labels:
                columns.append((":".join(numbers), term))
                continue
            for slots in self.cells(term):
                levels = [slot_names[index][slot] for index, slot in zip(term.labels, slots, strict=True)]
                columns.append((":".join(numbers + levels), term))
        return columns


def spell(label: Label) -> str:
    """A label as JSON would write it, without quotes."""
    return str(label).lower() if isinstance(label, bool) else str(label)
