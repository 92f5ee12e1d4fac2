"""`fixed(g)` and `random(g)`: an effect for each level of a label, or for each combination of a few labels' levels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from app.compute.arrays import Bools, Floats, Ints
from app.compute.distinct import distinct_values
from app.errors import Invalid
from app.features.encoding import MISSING, LabelVariable, Variable, spell
from app.features.frame import Frame, Source
from app.features.kinds.compact import CompactTerm, PlannedTerm
from app.features.kinds.kind import Sql, TrainingTable
from app.features.variables import ABSENT, SlotMap, in_sort_order, labels_of, most_labels
from app.spec.base import Label
from app.spec.columns import Profiles
from app.spec.effects import EffectItem

MOST_LEVELS = 2_000_000
_MOST_LABELS = 3
"""So that a combination of their slots fits in 64 bits."""


class LevelEffects(CompactTerm):
    """Its lists are by level, the commonest first. A new level's effect is 0."""

    kind: Literal["fixed", "random"]
    labels: list[list[Label | None]]
    """For each variable. Null is a missing label."""
    fold_case: list[bool]
    """For each variable, whether its labels match in any case."""
    values: list[list[float]]
    """For each output."""
    shares: list[float]
    """Of the training weight."""
    errors: list[float]
    """The standard error of each effect, were everything else known. Beyond one output, their root mean square."""
    std: float = Field(ge=0)
    """Of a new level's true effect."""

    def effects(self, frame: Frame) -> Floats:
        return self._values.take(self.levels_of(frame), axis=1)

    def levels_of(self, frame: Frame) -> Ints:
        """-1 for a new one."""
        return self._levels(self._slots(frame))

    def level_names(self, page: slice) -> list[Label]:
        return [_level_name(labels) for labels in zip(*(own[page] for own in self.labels), strict=True)]

    def prepare(self) -> None:
        _ = self._keys, self._values

    def variances(self, frame: Frame, *, of_known: bool) -> Floats:
        levels = self.levels_of(frame)
        return self._variances[levels] * (of_known | (levels < 0))

    def gaps(self, frame: Frame) -> tuple[Ints, Ints]:
        slots = self._slots(frame)
        unknown = self._levels(slots) < 0
        if not np.count_nonzero(unknown):
            return np.empty(0, int), np.empty(0, int)
        lacking = np.any([own == ABSENT for own in slots], axis=0)
        return np.flatnonzero(lacking), np.flatnonzero(unknown & ~lacking)

    def effect_items(self, classes: list[Label] | None, page: slice) -> list[EffectItem]:
        names = self.level_names(page)
        importances = np.abs(self._values[:, :-1]) @ self.shares
        return [
            EffectItem(
                term=self.name,
                axes=[":".join(variable.name for variable in self.variables)],
                inputs=list(dict.fromkeys(variable.column for variable in self.variables)),
                importance=importances[output],
                edf=None,
                class_=classes[output] if classes and len(self.values) > 1 else None,
                types=["categorical"],
                values=names,
                n_values=len(self.shares),
                effect=values[page],
                share=self.shares[page],
            )
            for output, values in enumerate(self.values)
        ]

    def sql(self, sql: Sql, output: int) -> str:
        return self.look_up_sql(self._values[output].tolist(), sql)

    def look_up_sql(self, values: Sequence[float], sql: Sql) -> str:
        """`values` has one for each level, and a last for a new one."""
        first, *others = (sql.slot(*each) for each in zip(self.variables, self._slot_maps, strict=True))
        if not others:
            by_slot = np.take(values, self._levels([np.arange(self._slot_maps[0].size)]))
            return sql.element(by_slot.tolist(), first)
        key = f"CAST({first} AS bigint)"
        for slot, slot_map in zip(others, self._slot_maps[1:], strict=True):
            key = f"({key} * {slot_map.size} + {slot})"
        branches = [(str(each), str(level)) for each, level in zip(*self._keys, strict=True)]
        return sql.element(values, sql.look_up(key, branches, str(len(self.shares)), "bigint"))

    def check(self, n_outputs: int) -> None:
        count = len(self.shares)
        if not len(self.variables) == len(self.labels) == len(self.fold_case) <= _MOST_LABELS:
            raise ValueError(f"{self.name} needs `labels` and `fold_case` for each of up to {_MOST_LABELS} variables")
        lengths = {*map(len, self.labels), *map(len, self.values), len(self.errors)}
        if len(self.values) != n_outputs or lengths != {count} or not 0 < count <= MOST_LEVELS:
            raise ValueError(f"{self.name} needs a label, an effect, a share and an error for each of its levels")
        if not np.diff(self._keys[0]).all():
            raise ValueError(f"{self.name} has a level twice")

    @cached_property
    def _values(self) -> Floats:
        """With a last place for a new level, which -1 finds."""
        return np.hstack([self.values, np.zeros((len(self.values), 1))])

    @cached_property
    def _variances(self) -> Floats:
        return np.append(self.errors, self.std) ** 2

    @cached_property
    def _slot_maps(self) -> list[SlotMap]:
        slot_maps = []
        for variable, labels, fold_case in zip(self.variables, self.labels, self.fold_case, strict=True):
            distinct = dict.fromkeys(labels)
            levels = [label for label in distinct if label is not None]
            shares = [0.0] * len(distinct)
            label = LabelVariable(**vars(variable), levels=levels, missing_level=None in distinct, shares=shares)
            slot_maps.append(SlotMap.of(label, fold_case=fold_case))
        return slot_maps

    @cached_property
    def _keys(self) -> tuple[Ints, Ints]:
        """The levels' combined slots in ascending order, and the level of each."""
        slots = [
            np.array(list(map(own.slot, labels))) for own, labels in zip(self._slot_maps, self.labels, strict=True)
        ]
        keys = self._combined(slots)
        order = np.argsort(keys)
        return keys[order], order

    @cached_property
    def _level_of_slot(self) -> Ints:
        """For a single variable. The two last places are those that ABSENT and UNSEEN find."""
        return np.append(self._keys[1], [-1, -1])

    def _slots(self, frame: Frame) -> list[Ints]:
        maps = zip(self.variables, self._slot_maps, strict=True)
        return [slot_map.slots_of(labels_of(variable, frame[variable.column])) for variable, slot_map in maps]

    def _combined(self, slots: Sequence[Ints]) -> Ints:
        """ABSENT and UNSEEN give a key that no level has: a negative one, or one with the average's slot."""
        keys = slots[0].astype(np.int64)
        for own, slot_map in zip(slots[1:], self._slot_maps[1:], strict=True):
            keys = keys * slot_map.size + np.where(own < 0, slot_map.size - 1, own)
        return keys

    def _levels(self, slots: Sequence[Ints]) -> Ints:
        """-1 for a new one."""
        if len(slots) == 1:
            return self._level_of_slot[slots[0]]
        keys, levels = self._keys
        wanted = self._combined(slots)
        places = keys.searchsorted(wanted)
        return np.where(keys.take(places, mode="clip") == wanted, levels.take(places, mode="clip"), -1)


def _level_name(labels: Sequence[Label | None]) -> Label:
    named = [MISSING if label is None else label for label in labels]
    return named[0] if len(named) == 1 else ":".join(map(spell, named))


@dataclass(frozen=True)
class TableLevels:
    """The levels of some rows, in sort order. All folds share them, and each fit sees which of them it has."""

    codes: Ints
    """By row of the table, and 0 for the other rows."""
    slots: Ints
    """(variables, levels): a place in the variable's `names`."""
    names: list[list[Label | None]]

    @property
    def count(self) -> int:
        return self.slots.shape[1]


@dataclass(frozen=True)
class LevelTerm(PlannedTerm):
    stored_form: ClassVar = LevelEffects
    models: ClassVar = ("linear", "additive")

    @property
    def is_random(self) -> bool:
        return self.kind == "random"

    def check(self, profiles: Profiles) -> None:
        if len(self.variables) > _MOST_LABELS:
            raise Invalid("invalid_term", f"{self.kind}() can combine {_MOST_LABELS} labels at most.", field="features")
        self._refuse_beyond_limit(max(_most_levels(variable, profiles) for variable in self.variables))

    def most_levels(self, profiles: Profiles) -> int:
        return min(math.prod(_most_levels(variable, profiles) for variable in self.variables), MOST_LEVELS)

    def learn(self, table: TrainingTable, trains: Sequence[Bools]) -> list[TableLevels]:
        return [self.read(table.source, table.cells.of_row >= 0)] * len(trains)

    def read(self, source: Source, rows: Bools) -> TableLevels:
        names: list[list[Label | None]] = []
        keys = np.zeros(np.count_nonzero(rows), np.int64)
        for variable in self.variables:
            labels = in_sort_order(labels_of(variable, source.column(variable.column)))
            names.append([*labels.levels, None])
            # A missing label's code of -1 becomes the last.
            keys = keys * len(names[-1]) + labels.codes[rows] % len(names[-1])
        distinct, places = distinct_values(keys)
        self._refuse_beyond_limit(len(distinct))
        codes = np.zeros(len(rows), np.int32)
        codes[rows] = places
        return TableLevels(codes, np.array(np.unravel_index(distinct, list(map(len, names)))), names)

    def fitted(self, levels: TableLevels, effects: Floats, weights: Floats, errors: Floats, std: float) -> LevelEffects:
        """The arrays are by the table's levels. Those without weight are left out."""
        order = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]
        slots = levels.slots[:, order].tolist()
        return LevelEffects(
            kind=self.kind,
            variables=list(self.variables),
            means=[0] * len(effects),
            labels=[[names[slot] for slot in own] for names, own in zip(levels.names, slots, strict=True)],
            fold_case=list(self.fold_case),
            values=(effects[:, order] + 0.0).tolist(),
            shares=(weights[order] / weights.sum()).tolist(),
            errors=_rounded(errors[order]).tolist(),
            std=std,
        )

    def _refuse_beyond_limit(self, count: int) -> None:
        if count > MOST_LEVELS:
            detail = f"{self.name} has {count:,} levels; the limit is {MOST_LEVELS:,}. Use a coarser label."
            raise Invalid("too_many_terms", detail, field="features")


def _most_levels(variable: Variable, profiles: Profiles) -> int:
    return most_labels(variable, profiles) + bool(profiles[variable.column].n_missing)


def _rounded(values: Floats) -> Floats:
    """To about four digits. The others would be a quarter of a stored model."""
    return values.round(4 - int(np.log10(values.max(initial=0) or 1)))
