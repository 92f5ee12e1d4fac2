"""Finds rows that are copies of one another, as oversampling and joins leave them.

A copy has the same inputs and target. But in a table of few distinct values most rows equal some other, and each is
fresh evidence all the same. So equal rows count as copies only where there are far more than chance explains.
"""

import math
import operator
from collections.abc import Sequence
from itertools import accumulate

import numpy as np
from scipy.special import pdtrc

from app.compute.arrays import Bools, Floats, Ints
from app.errors import Notice
from app.features.frame import Labels, Source
from app.features.hashing import BY_CHANCE, Hashes, cell_hashes, chance_of_a_tie, with_cells
from app.spec.columns import ColumnProfile

_LEAST_SHARE = 0.05
"""Of the rows, that repeat an earlier one. Fewer do not move a score."""
_LEAST_DISTINCT = 20
_LEAST_COPIED = 5
_TIMES_CHANCE = 5
_SAMPLED_ROWS = 2000
_REPEATS_IN_A_SAMPLE = 24


def find_copies(
    source: Source, inputs: Sequence[ColumnProfile], target: ColumnProfile, usable: Bools, *, has_words: bool
) -> Ints | None:
    """Each usable row's group of copies, numbered as they first appear, and -1 for the rest. None if there are none."""
    n_rows = int(usable.sum())
    columns = sorted([*inputs, target], key=lambda column: -column.n_unique)
    if not inputs or not _may_have_copies(columns, n_rows, len(usable), has_words=has_words):
        return None
    rows = np.flatnonzero(usable)
    if not _sample_has_repeats(source, columns, rows):
        return None

    hashes = np.zeros(n_rows, np.uint64)
    for column in columns:
        hashes += _share_of_hash(column, _cells(source, column, rows))
    _, first_rows, groups, sizes = np.unique(hashes, return_index=True, return_inverse=True, return_counts=True)
    n_copied = np.count_nonzero(sizes > 1)
    if not _LEAST_DISTINCT <= len(sizes) <= (1 - _LEAST_SHARE) * n_rows or n_copied < _LEAST_COPIED:
        return None
    in_order = np.sort(first_rows)
    expected = _copied_by_chance(source, columns, target, rows[in_order], hashes[in_order], n_rows)
    if n_copied < _TIMES_CHANCE * expected or pdtrc(n_copied - 1, expected) > BY_CHANCE:
        return None
    copies = np.full(len(usable), -1, np.int32)
    copies[usable] = np.searchsorted(in_order, first_rows)[groups]
    return copies


def _may_have_copies(columns: Sequence[ColumnProfile], n_usable: int, n_rows: int, *, has_words: bool) -> bool:
    """By the profiles alone, which settles most large tables. The column of most values is first."""
    most_repeats = n_rows - columns[0].n_unique
    # The whole product would have thousands of digits in a wide table.
    combinations = accumulate((column.n_unique + bool(column.n_missing) for column in columns), operator.mul)
    more_than_rows = any(so_far > n_usable for so_far in combinations)
    # Text is no closed set of labels: new rows will bring new texts, however few the table has.
    return most_repeats >= _LEAST_SHARE * n_usable and (has_words or more_than_rows)


def _sample_has_repeats(source: Source, columns: Sequence[ColumnProfile], rows: Ints) -> bool:
    """The first few columns tell most tables' rows apart, and the rest then go unread.

    A sample of m rows out of n holds a row and its copy with a chance of (m / n)², so a small one is enough.
    """
    size = min(math.ceil(math.sqrt(_REPEATS_IN_A_SAMPLE / _LEAST_SHARE * len(rows))), len(rows))
    sample = np.random.default_rng(0).choice(rows, size, replace=False)
    least_expected = _LEAST_SHARE * size**2 / len(rows)
    hashes = np.zeros(size, np.uint64)
    for column in columns:
        hashes += _share_of_hash(column, _cells(source, column, sample))
        if size - _count_distinct(hashes) < least_expected / 4:
            return False
    return True


def _cells(source: Source, column: ColumnProfile, rows: Ints) -> Hashes:
    return cell_hashes(source.column(column.name)[rows], is_date=column.type == "datetime")


def _share_of_hash(column: ColumnProfile, cells: Hashes) -> Hashes:
    """A row's hash is the sum of these, so that a column can be taken out of it again."""
    of_name = np.array([hash(column.name)], np.int64).view(np.uint64)
    return with_cells(with_cells(of_name, cells), of_name)


def _count_distinct(hashes: Hashes) -> int:
    ordered = np.sort(hashes)
    return 1 + int(np.count_nonzero(ordered[1:] != ordered[:-1]))


def _copied_by_chance(
    source: Source, columns: Sequence[ColumnProfile], target: ColumnProfile, distinct: Ints, hashes: Hashes, n_rows: int
) -> float:
    """How many of the `distinct` rows, which have these `hashes`, would recur if nothing had been copied.

    Were the columns independent, their chances of a tie would multiply. Columns that go together tie more often, and
    near misses show how often: rows that coincide by chance come with rows that differ in just one column.
    """
    step = math.ceil(len(distinct) / _SAMPLED_ROWS)
    coincidence = 1.0
    estimates = []
    for column in columns:
        values = source.column(column.name)[distinct]
        cells = cell_hashes(values, is_date=column.type == "datetime")
        tie = chance_of_a_tie(cells[::step])
        of_others = hashes - _share_of_hash(column, cells)
        near_misses = len(distinct) - _count_distinct(of_others)
        # The odds of a tie are held to 1, or one stray value in a column all but constant would decide.
        estimates.append(near_misses * tie / max(1 - tie, tie))
        if near_misses and not isinstance(values, Labels):
            # Two numbers are one step apart, either way, about twice as often as they are equal.
            estimates.append(_one_step_apart(values, of_others) / 2)
        # A target that the inputs determine ties whenever they do.
        if near_misses or column is not target:
            coincidence *= tie
    return max(*estimates, -len(distinct) * math.expm1(-coincidence * n_rows))


def _one_step_apart(values: Floats, of_others: Hashes) -> int:
    """The pairs of rows that differ only in these values, and by the least that any two of them do."""
    least = np.diff(np.unique(values[~np.isnan(values)])).min(initial=np.inf)
    order = np.lexsort((values, of_others))
    is_near = (np.diff(of_others[order]) == 0) & (np.diff(values[order]) < 1.5 * least)
    return int(is_near.sum())


def groups_among(copies: Ints, rows: Bools, strata: Ints | None) -> tuple[Ints, Ints | None]:
    """For each of `rows`, its group, numbered from 0. And each group's stratum, from those of `rows`."""
    _, first_rows, groups = np.unique(copies[rows], return_index=True, return_inverse=True)
    return groups, None if strata is None else strata[first_rows]


def copied_rows(copies: Ints | None, usable: Bools) -> list[Notice]:
    if copies is None:
        return []
    n_rows = int(usable.sum())
    n_distinct = len(np.unique(copies[usable]))
    message = (
        f"{n_rows - n_distinct:,} of {n_rows:,} rows repeat another row's inputs and target, far more than chance "
        "explains. Random folds and splits keep copies together, so that none is scored by a fit to its twin. "
        "If they are copies by mistake, remove them: a linear model's standard errors count each one."
    )
    return [Notice(code="copied_rows", message=message)]
