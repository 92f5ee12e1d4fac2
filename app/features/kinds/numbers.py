"""Terms without labels: products of numbers, once those are filled and clipped. Each is one dense column."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from app.compute.arrays import Bools, Floats, Ints
from app.compute.design.exact import multiply
from app.compute.design.groups import Dense, Group
from app.compute.quantiles import quantiles
from app.features.encoding import Factor, NumberVariable, Term, Variable, flag_of, own_terms
from app.features.functions import FUNCTIONS, MISSING_FLAG
from app.features.kinds.kind import ColumnMap, Columns, Sql, TrainingTable
from app.features.variables import Variables, numbers_of
from app.spec.columns import ColumnProfile

# Stands in where a fold has no value at all. The column is then constant, and every function of 1 is defined.
_NO_VALUE = 1.0
ANCHOR_ROWS = 31
"""A typical value is the median of this many rows."""


class NumberColumns(Columns[Dense]):
    """The constant, a column for each term, and then any flags that only the folds' maps need."""

    def __init__(self, terms: list[Term], fills: Floats, clip: Floats | None, incomplete: Sequence[int]) -> None:
        """`fills` is (folds, variables) and `clip` (variables, 2). Only `incomplete` variables can be missing."""
        self._n_listed = len(terms)
        self._differing = incomplete if len(fills) > 1 else ()
        listed = set(terms) if self._differing else set()
        self.terms = terms + [flag for flag in map(Term.missing_flag, self._differing) if flag not in listed]
        self.width = 1 + len(self.terms)
        # Variables have a row of ones before them.
        self._fills = np.vstack([np.ones(len(fills)), fills.T])
        self._fill = self._fills[:, :1] if incomplete else None
        self._clip = None if clip is None else np.vstack([[1, 1], clip]).T[:, :, None]
        self._derived = [row for row, term in enumerate(self.terms, 1) if not _is_plain(term)]
        copied = [0, *(1 + term.factors[0].variable for term in self.terms)]
        unchanged = not self._derived and copied == list(range(len(self._fills)))
        self._copied = None if unchanged else np.array(copied)

    def encode(self, variables: Variables, *, exact: bool) -> Dense:
        """Fills and clips the variables in place, for the terms with labels too."""
        numbers = variables.numbers
        if self._fill is not None:
            variables.filled = np.isnan(numbers)
            np.copyto(numbers, self._fill, where=variables.filled)
        if self._clip is not None:
            np.clip(numbers, *self._clip, out=numbers)
        columns = numbers if self._copied is None else numbers[self._copied]
        low = np.zeros_like(columns) if exact else None
        for row in self._derived:
            factors = self.terms[row - 1].factors
            if low is None:
                columns[row] = product(factors, variables)
            else:
                columns[row], low[row] = _exact_product(factors, variables)
        return Dense(columns, low)

    def at(self, numbers: Floats) -> Floats:
        """The columns at made-up points, which are laid out as `Variables.numbers` is."""
        return self.encode(Variables(numbers, np.empty((0, 0), np.int32)), exact=False).columns

    def column_map(self, fold: int) -> ColumnMap:
        """Base columns hold the first fold's fills. Each other fold adds its difference times the missing flag."""
        listed = np.arange(self._n_listed)
        filled, flags, differences = self._fill_differences
        return ColumnMap(
            np.append(1 + listed, flags),
            np.append(listed, filled),
            np.append(np.ones(len(listed)), differences[:, fold]),
            np.ones(len(listed), int),
        )

    @cached_property
    def _fill_differences(self) -> tuple[Ints, Ints, Floats]:
        """The terms whose fill differs by fold, the rows of their flags, and (terms, folds) differences."""
        differing = set(self._differing)
        listed = enumerate(self.terms[: self._n_listed])
        filled = np.array([index for index, term in listed if term.factors[0].variable in differing], np.intp)
        flags = np.array([self._row_of[flag_of(self.terms[index])] for index in filled], np.intp)
        at_fill = self.at(self._fills.copy())[1 + filled]
        return filled, flags, at_fill - at_fill[:, :1]

    @cached_property
    def _row_of(self) -> dict[Term, int]:
        return {term: row for row, term in enumerate(self.terms, 1)}

    def scores(self, group: Dense, coefficients: Floats) -> Floats:
        """(m, n), from (m, width) coefficients. BLAS rounds a row by its place, so its equal rows would not tie."""
        return np.einsum("mp,pn->mn", coefficients, group.columns)

    def effects(self, group: Dense, coefficients: Floats, outputs: Ints) -> Floats:
        return coefficients[outputs, 1:].T * group.columns[1:]

    def sql(self, coefficients: list[float], sql: Sql) -> list[str]:
        constant, *slopes = coefficients
        used = [(term, slope) for term, slope in zip(self.terms, slopes, strict=True) if slope]
        return [repr(constant), *(" * ".join([repr(slope), *sql.factors(term)]) for term, slope in used)]

    def products(self, group: Dense) -> list[tuple[Term, Floats]]:
        return [(self.terms[row - 1], group.columns[row]) for row in self._derived]

    def values(self, group: Dense, fold: int) -> Floats:
        """A flag is no input of its own. It says where its number was missing."""
        rows, flagged, flags = self._inputs
        values = group.columns[rows]
        if len(flagged):
            values[flagged] = np.where(group.columns[flags] > 0.5, np.nan, values[flagged])
        return values

    @cached_property
    def _inputs(self) -> tuple[Ints, Ints, Ints]:
        """Each input's row, which of the inputs have flags, and the rows of those flags."""
        terms = own_terms(self.terms)
        rows = np.array([self._row_of[term] for term in terms], np.intp)
        flags = np.array([self._row_of.get(flag_of(term), 0) for term in terms], np.intp)
        return rows, np.flatnonzero(flags), flags[flags > 0]


def shift_in_place(numbers: Group, shift: Floats) -> None:
    assert isinstance(numbers, Dense)
    numbers.columns -= shift[:, None]


def unshifted(groups: Sequence[Group], shift: Floats) -> list[Group]:
    """A block's groups, with the numbers on their original scale."""
    numbers, *others = groups
    assert isinstance(numbers, Dense)
    return [Dense(numbers.columns + shift[: numbers.width, None]), *others]


def _is_plain(term: Term) -> bool:
    first = term.factors[0]
    return len(term.factors) == 1 and first.function is None and first.power == 1


def _before_power(factor: Factor, variables: Variables) -> Floats:
    row = 1 + factor.variable
    values = variables.numbers[row]
    if factor.function == MISSING_FLAG:
        return np.zeros_like(values) if variables.filled is None else variables.filled[row].astype(float)
    return FUNCTIONS[factor.function].apply(values) if factor.function else values


@np.errstate(all="ignore")
def product(factors: Sequence[Factor], variables: Variables) -> Floats:
    powers = (_before_power(factor, variables) ** factor.power for factor in factors)
    return math.prod(powers, start=variables.numbers[0])


def _exact_product(factors: Sequence[Factor], variables: Variables) -> tuple[Floats, Floats]:
    zero: Floats = np.zeros(variables.n_rows)
    high, low = variables.numbers[0], zero
    for factor in factors:
        values = _before_power(factor, variables)
        for _ in range(factor.power):
            high, low = multiply((high, low), (values, zero))
    return high, low


@dataclass(frozen=True)
class Fills:
    """What one fold learned of the numeric variables."""

    fill: Floats
    """Only the incomplete variables have a real value."""
    clip: Floats | None
    """(variables, 2)."""


class NumberLearner:
    def __init__(self, table: TrainingTable, variables: Sequence[Variable], incomplete: Sequence[int]) -> None:
        self._source = table.source
        self._cells = table.cells
        self._weights = table.weights
        self._tail = table.preprocess.clip
        self._by_median = table.preprocess.missing == "median"
        self._variables = variables
        self._incomplete = set(incomplete)

    def learn(self, trains: Sequence[Bools]) -> list[Fills]:
        tail = self._tail
        fills = np.full((len(trains), len(self._variables)), _NO_VALUE)
        clips = np.empty((*fills.shape, 2))
        for index in self._incomplete if tail is None else range(len(self._variables)):
            values, known = self._read(self._variables[index])
            if index in self._incomplete:
                fills[:, index] = self._fills(values, known, trains)
            if tail is not None:
                clips[:, index] = self._fold_quantiles(values, known, trains, sorted([tail, 1 - tail]))
        return [Fills(fill, None if tail is None else clip) for fill, clip in zip(fills, clips, strict=True)]

    def stored(self, learned: Fills, train: Bools, profiles: Mapping[str, ColumnProfile]) -> list[NumberVariable]:
        """Rows to predict may lack any value, so every variable gets its fill."""
        rows = self._cells.rows_in(train)
        whole_table = self._weights is None and bool(rows.all())
        numbers = []
        for index, variable in enumerate(self._variables):
            profile = profiles[variable.column]
            if whole_table and profile.type == "numeric" and profile.n_unique:
                fill, low, high = self._summary_in_profile(profile)
            else:
                fill, low, high = self._summary(variable, rows)
            fill = float(learned.fill[index]) if index in self._incomplete else min(max(fill, low), high)
            clip = None if learned.clip is None else tuple(learned.clip[index].tolist())
            numbers.append(NumberVariable(variable.column, variable.part, variable.timezone, fill, clip, (low, high)))
        return numbers

    def _summary_in_profile(self, profile: ColumnProfile) -> tuple[float, float, float]:
        assert profile.quartiles and profile.mean is not None and profile.min is not None and profile.max is not None
        fill = profile.quartiles[1] if self._by_median else profile.mean
        return fill, float(profile.min), float(profile.max)

    def _summary(self, variable: Variable, rows: Bools) -> tuple[float, float, float]:
        """The fill, and the least and greatest value."""
        values, known = self._read(variable)
        seen, weights = self._among(values, known & rows)
        fill = quantiles(seen, weights, [0.5])[0] if self._by_median else np.average(seen, weights=weights)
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
        if self._by_median:
            return self._fold_quantiles(values, known, trains, [0.5])[:, 0]
        # Summed as differences from a typical value, the mean of a constant column is exactly that constant.
        first = np.flatnonzero(known & (self._cells.of_row >= 0))[:ANCHOR_ROWS]
        anchor = np.sort(values[first])[len(first) // 2] if len(first) else _NO_VALUE
        weights = known.astype(float) if self._weights is None else known * self._weights
        differences = np.where(known, values - anchor, 0) * weights
        sums, totals = (np.array(trains) @ self._cells.tally(weights=part)[:, 0] for part in (differences, weights))
        return np.where(totals > 0, anchor + sums / np.where(totals > 0, totals, 1), _NO_VALUE)
