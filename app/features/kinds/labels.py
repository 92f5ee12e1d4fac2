"""Terms with labels. Each has a base column for every slot, or combination of slots, and a row falls in one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from app.compute.arrays import Bools, Floats, Ints
from app.compute.design.groups import Coded
from app.features.encoding import LabelVariable, Term, Variable
from app.features.kinds.kind import ColumnMap, Columns, Sql, TrainingTable
from app.features.kinds.numbers import product
from app.features.variables import SlotMap, Variables, in_sort_order, labels_of
from app.spec.base import Label
from app.spec.columns import match_label

_MISSING_LEVEL_ROWS = 10


@dataclass(frozen=True)
class _TermMap:
    """A coded term's part of the map. SciPy's own matrices are too slow to build for each term of each fold."""

    rows: Ints
    columns: Ints
    values: Floats
    height: int
    width: int

    def kronecker(self, other: "_TermMap") -> "_TermMap":
        return _TermMap(
            np.add.outer(self.rows * other.height, other.rows).ravel(),
            np.add.outer(self.columns * other.width, other.columns).ravel(),
            np.outer(self.values, other.values).ravel(),
            self.height * other.height,
            self.width * other.width,
        )

    def keeping(self, columns: Bools) -> "_TermMap":
        entries = columns[self.columns]
        renumbered = np.cumsum(columns)[self.columns[entries]] - 1
        return _TermMap(self.rows[entries], renumbered, self.values[entries], self.height, int(columns.sum()))


@dataclass(frozen=True)
class Coding:
    """How a model codes a label variable."""

    slots: Ints
    """The model's slot for each of the encoder's: an index into `shares`, or past them for the average."""
    shares: Floats
    reference: int | None

    def term_map(self) -> _TermMap:
        """With a column for every slot, the reference included."""
        count = len(self.shares)
        fitted, average = np.flatnonzero(self.slots < count), np.flatnonzero(self.slots >= count)
        rows = np.concatenate([fitted, np.repeat(average, count)])
        columns = np.concatenate([self.slots[fitted], np.tile(np.arange(count), len(average))])
        values = np.concatenate([np.ones(len(fitted)), np.tile(self.shares, len(average))])
        return _TermMap(rows, columns, values, len(self.slots), count)


class LabelColumns(Columns[Coded]):
    def __init__(self, terms: list[Term], slot_maps: Sequence[SlotMap], codings: Sequence[Sequence[Coding]]) -> None:
        """`codings` has, for each fold, one for each label variable."""
        self.terms = terms
        self._sizes = [slot_map.size for slot_map in slot_maps]
        self._codings = codings
        widths = [math.prod(self._sizes[index] for index in term.labels) for term in terms]
        *self._starts, self.width = np.cumsum([0, *widths]).tolist()
        self._has_factors = any(term.factors for term in terms)
        self._slot_of_column: dict[int, Floats] = {}

    def encode(self, variables: Variables, *, exact: bool) -> Coded:
        codes = np.empty((len(self.terms), variables.n_rows), np.int32)
        for target, term, start in zip(codes, self.terms, self._starts, strict=True):
            first, *others = term.labels
            combined = self._slots_or_average(variables.slots, first)
            for index in others:
                combined = combined * self._sizes[index] + self._slots_or_average(variables.slots, index)
            np.add(combined, start, out=target)
        values = np.array([product(term.factors, variables) for term in self.terms]) if self._has_factors else None
        return Coded(codes, self.width, values)

    def _slots_or_average(self, slots: Ints, index: int) -> Ints:
        # Read as unsigned, ABSENT and UNSEEN are huge, so both land in the last slot.
        return np.minimum(slots[index].view(np.uint32), self._sizes[index] - 1).view(np.int32)

    def column_map(self, fold: int) -> ColumnMap:
        parts = [_term_map(term, self._codings[fold]) for term in self.terms]
        widths = np.array([part.width for part in parts])
        rows = [part.rows + start for part, start in zip(parts, self._starts, strict=True)]
        columns = [part.columns + start for part, start in zip(parts, np.cumsum(widths) - widths, strict=True)]
        values = [part.values for part in parts]
        return ColumnMap(np.concatenate(rows), np.concatenate(columns), np.concatenate(values), widths)

    def add_scores(self, group: Coded, coefficients: Floats, scores: Floats) -> None:
        for index in range(len(self.terms)):
            effects = coefficients.take(group.codes[index], axis=1)
            scores += effects if group.values is None else effects * group.values[index]

    def effects(self, group: Coded, coefficients: Floats, outputs: Ints) -> Floats:
        effects = coefficients[outputs, group.codes]
        return effects if group.values is None else effects * group.values

    def sql(self, coefficients: list[float], sql: Sql) -> list[str]:
        parts = []
        for term, start, end in zip(self.terms, self._starts, [*self._starts[1:], self.width], strict=True):
            if any(coefficients[start:end]):
                effect = sql.element(coefficients[start:end], sql.combined_slot(term))
                parts.append(" * ".join([effect, *sql.factors(term)]))
        return parts

    def products(self, group: Coded) -> list[tuple[Term, Floats]]:
        return [] if group.values is None else list(zip(self.terms, group.values, strict=True))

    def values(self, group: Coded, fold: int) -> Floats:
        """For terms of one label each: the fold's slot, or NaN for the average."""
        if fold not in self._slot_of_column:
            codings = [self._codings[fold][term.labels[0]] for term in self.terms]
            slots = [np.where(each.slots < len(each.shares), each.slots, np.nan) for each in codings]
            self._slot_of_column[fold] = np.concatenate(slots)
        return self._slot_of_column[fold][group.codes]

    def cells(self, group: Coded) -> Ints:
        """(terms, n): numbers that are equal where rows fall in the same column."""
        return group.codes


def _term_map(term: Term, codings: Sequence[Coding]) -> _TermMap:
    of_term = [codings[index] for index in term.labels]
    kept = term.kept([len(coding.shares) for coding in of_term], [coding.reference for coding in of_term])
    return reduce(_TermMap.kronecker, (coding.term_map() for coding in of_term)).keeping(kept)


@dataclass(frozen=True)
class Levels:
    """What one fold learned of one label variable."""

    names: Sequence[Label]
    """All the table's levels, in sort order."""
    kept: Ints
    pooled: Ints
    missing_level: bool
    coding: Coding
    """Its `slots` are indexed by level, with the missing label last."""

    def stored(self, variable: Variable) -> LabelVariable:
        return LabelVariable(
            **vars(variable),
            levels=[self.names[index] for index in self.kept],
            pooled=[self.names[index] for index in self.pooled],
            missing_level=self.missing_level,
            shares=self.coding.shares.tolist(),
            reference=self.coding.reference,
        )


def learn_levels(
    table: TrainingTable, variable: Variable, trains: Sequence[Bools], *, drop_first: bool
) -> list[Levels]:
    labels = in_sort_order(labels_of(variable, table.source.column(variable.column)))
    size = len(labels.levels) + 1

    def tally(weights: Floats | None) -> Floats:
        # A missing label's code of -1 is counted first, and moved to the end.
        return np.roll(table.cells.tally(labels.codes + 1, size, weights), -1, axis=1)

    counts = tally(None)
    weights = counts if table.weights is None else tally(table.weights)
    wanted = table.preprocess.reference.get(variable.name)
    reference = None if wanted is None else match_label(wanted, labels.levels)
    most = table.preprocess.max_levels or len(labels.levels)
    return [
        _levels(labels.levels, train @ weights, int(train @ counts[:, -1]), reference, most, drop_first)
        for train in trains
    ]


def _levels(
    names: Sequence[Label], weights: Floats, missing_rows: int, reference: int | None, most: int, drop_first: bool
) -> Levels:
    present = np.flatnonzero(weights[:-1])
    # The reference level is never pooled.
    commonest = present[np.lexsort((-weights[present], present != reference))]
    kept, pooled = map(np.sort, np.split(commonest, [most]))
    is_flag = len(names) == 1 and missing_rows > 1
    missing_level = bool(weights[-1]) and (missing_rows >= _MISSING_LEVEL_ROWS or is_flag or not len(kept))
    average = len(kept) + min(1, len(pooled))
    if missing_level:
        average += 1
    slots = np.full(len(weights), average)
    slots[kept] = np.arange(len(kept))
    slots[pooled] = len(kept)
    if missing_level:
        slots[-1] = average - 1
    totals = np.bincount(slots, weights, average + 1)[:average]
    reference_slot = int(slots[reference]) if reference is not None and weights[reference] else 0
    coding = Coding(slots, totals / totals.sum(), reference_slot if drop_first else None)
    return Levels(names, kept, pooled, missing_level, coding)


def shared_slots(folds: Sequence[Levels]) -> tuple[SlotMap, list[Coding]]:
    """One slot for all levels that every fold treats alike, and each fold's coding of those slots."""
    treatments, shared = np.unique([fold.coding.slots for fold in folds], axis=1, return_inverse=True)
    *known, missing = shared.tolist()
    slot_map = SlotMap(dict(zip(folds[0].names, known, strict=True)), missing, treatments.shape[1])
    return slot_map, [replace(fold.coding, slots=slots) for fold, slots in zip(folds, treatments, strict=True)]
