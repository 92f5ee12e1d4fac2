"""Learns fills, clipping bounds and levels, for many folds from one reading of each column."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from app.compute.arrays import Bools, Floats, Ints
from app.compute.quantiles import quantiles
from app.compute.resampling import Cells
from app.features.column_map import Coding
from app.features.encoding import Encoding, LabelVariable, NumberVariable, Variable
from app.features.frame import Source
from app.features.layout import Layout
from app.features.variables import in_sort_order, labels_of, numbers_of
from app.spec.base import Label
from app.spec.columns import ColumnProfile, match_label
from app.spec.training import Preprocess

_MISSING_LEVEL_ROWS = 10
# Stands in where a fold has no value at all. The column is then constant, and every function of 1 is defined.
_NO_VALUE = 1.0
ANCHOR_ROWS = 31
"""A typical value is the median of this many rows."""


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


@dataclass(frozen=True)
class Learned:
    """One fold's transforms."""

    fill: Floats
    """For each numeric variable; only the incomplete ones have a real value."""
    clip: Floats | None
    """(numeric variables, 2)."""
    levels: Sequence[Levels]


class Learner:
    """Folds are given as masks of their training cells."""

    def __init__(self, source: Source, preprocess: Preprocess, cells: Cells, weights: Floats | None) -> None:
        self._source = source
        self._preprocess = preprocess
        self._cells = cells
        self._weights = weights

    def learn(self, layout: Layout, trains: Sequence[Bools], *, drop_first: bool) -> list[Learned]:
        tail = self._preprocess.clip
        fills = np.full((len(trains), len(layout.numbers)), _NO_VALUE)
        clips = np.empty((len(trains), len(layout.numbers), 2))
        incomplete = set(layout.incomplete)
        needed = incomplete if tail is None else range(len(layout.numbers))
        for index in needed:
            values, known = self._read(layout.numbers[index])
            if index in incomplete:
                fills[:, index] = self._fills(values, known, trains)
            if tail is not None:
                clips[:, index] = self._fold_quantiles(values, known, trains, sorted([tail, 1 - tail]))
        levels = [self.levels(variable, trains, drop_first=drop_first) for variable in layout.labels]
        return [
            Learned(fills[fold], None if tail is None else clips[fold], [variable[fold] for variable in levels])
            for fold in range(len(trains))
        ]

    def encoding(
        self, layout: Layout, learned: Learned, train: Bools, profiles: Mapping[str, ColumnProfile]
    ) -> Encoding:
        """`learned` as it is stored. Rows to predict may lack any value, so every variable gets its fill."""
        rows = self._cells.rows_in(train)
        whole_table = self._weights is None and bool(rows.all())
        incomplete = set(layout.incomplete)
        numbers = []
        for index, variable in enumerate(layout.numbers):
            profile = profiles[variable.column]
            if whole_table and profile.type == "numeric" and profile.n_unique:
                fill, low, high = self._summary_in_profile(profile)
            else:
                fill, low, high = self._summary(variable, rows)
            numbers.append(
                NumberVariable(
                    **vars(variable),
                    fill=learned.fill[index] if index in incomplete else min(max(fill, low), high),
                    clip=None if learned.clip is None else tuple(learned.clip[index]),
                    range=(low, high),
                )
            )
        labels = [levels.stored(variable) for levels, variable in zip(learned.levels, layout.labels, strict=True)]
        policies = self._preprocess.model_dump(include={"missing", "unseen"})
        return Encoding(numbers=numbers, labels=labels, terms=layout.terms, **policies)

    def _summary_in_profile(self, profile: ColumnProfile) -> tuple[float, float, float]:
        assert profile.quartiles and profile.mean is not None and profile.min is not None and profile.max is not None
        fill = profile.quartiles[1] if self._preprocess.missing == "median" else profile.mean
        return fill, float(profile.min), float(profile.max)

    def _summary(self, variable: Variable, rows: Bools) -> tuple[float, float, float]:
        """The fill, and the least and greatest value."""
        values, known = self._read(variable)
        seen, weights = self._among(values, known & rows)
        median = self._preprocess.missing == "median"
        fill = quantiles(seen, weights, [0.5])[0] if median else np.average(seen, weights=weights)
        return float(fill), float(seen.min()), float(seen.max())

    def _read(self, variable: Variable) -> tuple[Floats, Bools]:
        values = numbers_of(variable, self._source.column(variable.column))
        known = ~np.isnan(values)
        if self._weights is not None:
            known &= self._weights > 0
        return values, known

    def _among(self, values: Floats, chosen: Bools) -> tuple[Floats, Floats | None]:
        if not chosen.any():
            return np.array([_NO_VALUE]), None
        return values[chosen], None if self._weights is None else self._weights[chosen]

    def _fold_quantiles(self, values: Floats, known: Bools, trains: Sequence[Bools], shares: Sequence[float]) -> Floats:
        return np.array([quantiles(*self._among(values, known & self._cells.rows_in(t)), shares) for t in trains])

    def _fills(self, values: Floats, known: Bools, trains: Sequence[Bools]) -> Floats:
        if self._preprocess.missing == "median":
            return self._fold_quantiles(values, known, trains, [0.5])[:, 0]
        # Summed as differences from a typical value, the mean of a constant column is exactly that constant.
        first = np.flatnonzero(known & (self._cells.of_row >= 0))[:ANCHOR_ROWS]
        anchor = np.sort(values[first])[len(first) // 2] if len(first) else _NO_VALUE
        weights = known.astype(float) if self._weights is None else known * self._weights
        differences = np.where(known, values - anchor, 0) * weights
        sums, totals = (np.array(trains) @ self._cells.tally(weights=part)[:, 0] for part in (differences, weights))
        return np.where(totals > 0, anchor + sums / np.where(totals > 0, totals, 1), _NO_VALUE)

    def levels(self, variable: Variable, trains: Sequence[Bools], *, drop_first: bool) -> list[Levels]:
        labels = in_sort_order(labels_of(variable, self._source.column(variable.column)))
        size = len(labels.levels) + 1

        def tally(weights: Floats | None) -> Floats:
            # A missing label's code of -1 is counted first, and moved to the end.
            return np.roll(self._cells.tally(labels.codes + 1, size, weights), -1, axis=1)

        counts = tally(None)
        weights = counts if self._weights is None else tally(self._weights)
        wanted = self._preprocess.reference.get(variable.name)
        reference = None if wanted is None else match_label(wanted, labels.levels)
        return [
            self._levels(labels.levels, train @ weights, int(train @ counts[:, -1]), reference, drop_first)
            for train in trains
        ]

    def _levels(
        self, names: Sequence[Label], weights: Floats, missing_rows: int, reference: int | None, drop_first: bool
    ) -> Levels:
        present = np.flatnonzero(weights[:-1])
        # The reference level is never pooled.
        commonest = present[np.lexsort((-weights[present], present != reference))]
        kept, pooled = map(np.sort, np.split(commonest, [self._preprocess.max_levels]))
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
