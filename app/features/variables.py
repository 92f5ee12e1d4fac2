"""From a typed column to the numbers or labels of one variable."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from app.compute.arrays import Bools, Floats, Ints
from app.compute.distinct import distinct_values
from app.features.encoding import LabelVariable, Variable
from app.features.frame import Column, Frame, Labels, take_rows
from app.features.functions import DATE_PARTS
from app.spec.base import Label
from app.spec.columns import Profiles, match_label
from app.tables.columns.dates import MICROSECONDS_A_DAY
from app.tables.columns.words import YES_NO
from app.tables.columns.zones import on_the_clock

ABSENT = -1
"""The slot of a missing label, where that is not a level."""
UNSEEN = -2
_LARGEST_SINGLE = float(np.finfo(np.float32).max)


@dataclass(slots=True)
class Variables:
    numbers: Floats
    """(1 + numeric variables, n): a row of ones, then each variable, with NaN for missing."""
    slots: Ints
    """(label variables, n) int32: a slot, ABSENT or UNSEEN."""
    frame: Frame = field(default_factory=dict)
    """The columns that compact terms read, as they came."""
    filled: Bools | None = None
    """Where encoding has filled `numbers` in."""

    @property
    def n_rows(self) -> int:
        return self.numbers.shape[1]

    def take(self, rows: Ints) -> "Variables":
        return Variables(self.numbers[:, rows], self.slots[:, rows], take_rows(self.frame, rows))


def numbers_of(variable: Variable, column: Column) -> Floats:
    if isinstance(column, Labels):
        # Only booleans, and columns with no values at all, are read as numbers from labels.
        return np.array([*column.levels, np.nan], dtype=float)[column.codes]
    return column if variable.part is None else date_part(variable.part, column, variable.timezone)


def date_part(part: str, days: Floats, timezone: str | None) -> Floats:
    missing = np.isnan(days)
    times = np.rint(np.where(missing, 0, days) * MICROSECONDS_A_DAY).astype(np.int64)
    if timezone:
        times = on_the_clock(times, timezone)
    return np.where(missing, np.nan, DATE_PARTS[part].apply(times.view("M8[us]")))


def labels_of(variable: Variable, column: Column) -> Labels:
    if isinstance(column, Labels):
        return column
    numbers = numbers_of(variable, column)
    known = ~np.isnan(numbers)
    codes = np.full(len(numbers), -1, np.int32)
    distinct, codes[known] = distinct_values(numbers[known])
    return Labels(codes, [int(value) if value.is_integer() else value for value in distinct.tolist()], ordered=True)


def most_labels(variable: Variable, profiles: Profiles) -> int:
    """How many `labels_of` can give, besides a missing one."""
    of_part = DATE_PARTS[variable.part].n_levels if variable.part else None
    return of_part or profiles[variable.column].n_unique


def class_indices(labels: Labels, classes: Sequence[Label]) -> Floats:
    """NaN for a label that is missing, or is no class."""
    of_levels = [match_label(level, classes) for level in labels.levels]
    # A missing label's code of -1 finds the None at the end.
    return np.array([*of_levels, None], float)[labels.codes]


def in_sort_order(labels: Labels) -> Labels:
    if labels.ordered:
        return labels
    order = sorted(range(len(labels.levels)), key=labels.levels.__getitem__)
    recoded = np.full(len(order) + 1, -1, np.int32)
    recoded[order] = np.arange(len(order))
    return Labels(recoded[labels.codes], [labels.levels[index] for index in order])


def _single_precision_twins(level: Label) -> tuple[float, ...]:
    """A 32-bit 0.1 is read as 0.10000000149, and printed as 0.1. Either stands for the other."""
    if not isinstance(level, float) or abs(level) > _LARGEST_SINGLE:
        return ()
    twins = float(np.float32(level)), float(str(np.float32(level)))
    return twins if level in twins else ()


@dataclass(frozen=True)
class SlotMap:
    """The slot of each label. In a stored model, the last of the `size` slots is the average."""

    slots: dict[Label, int]
    missing: int
    size: int
    fold_case: bool = False

    @classmethod
    def of(cls, variable: LabelVariable, *, fold_case: bool = False) -> "SlotMap":
        slots = dict.fromkeys(variable.pooled, len(variable.levels))
        slots.update((level, slot) for slot, level in enumerate(variable.levels))
        for level, slot in list(slots.items()):
            for twin in _single_precision_twins(level):
                slots.setdefault(twin, slot)
        average = len(variable.shares)
        missing = average - 1 if variable.missing_level else ABSENT
        if variable.missing_level and len(slots) == 1:
            # Where a tick or a blank made a flag, 0, false or no is another way to write the blank.
            [tick] = slots
            if isinstance(tick, int):
                slots.setdefault(0, missing)
            elif str(tick).casefold() == "yes":
                slots["no"] = missing
        return cls(slots, missing, average + 1, fold_case)

    @cached_property
    def _in_any_case(self) -> dict[str, int]:
        folded = {level.casefold(): slot for level, slot in self.slots.items() if isinstance(level, str)}
        return folded if self.fold_case else {word: folded[word] for word in YES_NO if word in folded}

    def slot(self, label: Label | None) -> int:
        if label is None:
            return self.missing
        slot = self.slots.get(label, UNSEEN)
        if slot == UNSEEN and isinstance(label, str):
            return self._in_any_case.get(label.casefold(), UNSEEN)
        return slot

    def slots_of(self, labels: Labels) -> Ints:
        return np.array([*map(self.slot, labels.levels), self.missing], np.int32)[labels.codes]
