"""Finds the rows of one table again in another, which may be reordered, grown, cut or saved in another format.

Equal values do not make two rows the same row: in a table of few distinct values, most new rows equal an old one.
So a match counts only as part of a pattern that chance does not explain.
"""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass

import numpy as np
from scipy.special import bdtrc, pdtrc

from app.compute.arrays import Ints
from app.features.frame import Frame
from app.features.hashing import BY_CHANCE, Hashes, cell_hashes, chance_of_a_tie, with_cells

UNMATCHED = -1
_OPENING_ROWS = 32
_SAMPLED_ROWS = 2000


@dataclass(frozen=True)
class Fingerprints:
    hashes: Hashes
    """One for each row."""
    coincidence: float
    """The chance that two rare rows are equal, were the columns independent."""


def fingerprints(batches: Iterable[Frame], dates: Collection[str] = ()) -> Fingerprints:
    parts: list[Hashes] = []
    coincidence = 1.0
    for frame in batches:
        hashes = np.zeros(len(next(iter(frame.values()))), np.uint64)
        for name, column in frame.items():
            hashes = with_cells(hashes, cell_hashes(column, is_date=name in dates))
        if not parts:
            distinct = np.unique(hashes, return_index=True)[1][:_SAMPLED_ROWS]
            cells = (cell_hashes(column[distinct], is_date=name in dates) for name, column in frame.items())
            coincidence = math.prod(map(chance_of_a_tie, cells))
        parts.append(hashes)
    return Fingerprints(np.concatenate(parts), coincidence)


def match_rows(old: Fingerprints, new: Fingerprints) -> Ints:
    """For each new row, the number of the old row that it is, or UNMATCHED."""
    matches = _shared_stretch(old.hashes, new.hashes)
    rest = np.flatnonzero(matches == UNMATCHED)
    if len(rest):
        matches[rest] = _scattered(old, new.hashes[rest])
    return matches


def _shared_stretch(old: Hashes, new: Hashes) -> Ints:
    """Where one table starts within the other, and the two agree row for row until one of them ends."""
    matches = np.full(len(new), UNMATCHED)
    ending_together = max(len(old) - len(new), 0), max(len(new) - len(old), 0)
    for old_start, new_start in ((_start_within(old, new), 0), (0, _start_within(new, old)), ending_together):
        if old_start is None or new_start is None:
            continue
        length = min(len(old) - old_start, len(new) - new_start)
        stretch = new[new_start : new_start + length]
        if np.array_equal(stretch, old[old_start : old_start + length]) and _is_distinctive(stretch):
            matches[new_start : new_start + length] = old_start + np.arange(length)
            break
    return matches


def _start_within(outer: Hashes, inner: Hashes) -> int | None:
    place = outer.tobytes().find(inner[:_OPENING_ROWS].tobytes())
    return None if place < 0 else place // outer.itemsize


def _is_distinctive(stretch: Hashes) -> bool:
    """A run of k equal rows ends in the same place in another table about one time in k + 1."""
    run_ends = np.flatnonzero(stretch[1:] != stretch[:-1])
    run_lengths = np.diff(run_ends, prepend=-1)
    return bool(np.log1p(run_lengths).sum() > -math.log(BY_CHANCE))


def _scattered(old: Fingerprints, new: Hashes) -> Ints:
    """The first new row of a value is paired with the first old one, the second with the second, and so on."""
    order = np.argsort(old.hashes, kind="stable")
    values, starts, in_old = np.unique(old.hashes[order], return_index=True, return_counts=True)
    new_order = np.argsort(new, kind="stable")
    ordered = new[new_order]
    value = np.minimum(np.searchsorted(values, ordered), len(values) - 1)
    equal = values[value] == ordered
    in_new = np.bincount(value[equal], minlength=len(values))
    occurrence = np.arange(len(new)) - np.searchsorted(ordered, ordered)
    # Columns that go together tie more often than independent ones. Rows that are surely new show how often.
    n_others = np.count_nonzero(~equal)
    coincidence = max(old.coincidence, 2 * occurrence[~equal].sum() / max(n_others * (n_others - 1), 1))
    paired = equal & (occurrence < _rows_shared(in_old, in_new, len(new), coincidence)[value])
    matches = np.full(len(new), UNMATCHED)
    matches[new_order[paired]] = order[starts[value] + occurrence % in_old[value]][paired]
    return matches


def _rows_shared(in_old: Ints, in_new: Ints, n_new: int, coincidence: float) -> Ints:
    """For each value of the old table, how many of the new rows that have it are old rows."""
    once = in_old == 1
    n_once = int(once.sum())
    n_found = np.count_nonzero(in_new[once])
    # Good and Turing: a new row has a value that was met once as often as an old row has one that was met twice.
    n_twice = np.count_nonzero(in_old == 2)
    rate = max(2 * (n_twice + 3 * math.sqrt(n_twice)) / int(in_old.sum()), n_once * coincidence)
    expected = -n_once * math.expm1(-rate * n_new / max(n_once, 1))
    beyond_chance = n_found > 2 * expected and pdtrc(n_found - 1, expected) < BY_CHANCE
    if _one_holds_the_other(in_old, in_new, n_new):
        shared = in_old
    elif beyond_chance:
        # As large a share of the common values is taken to be old as was found of the rare ones.
        shared = np.ceil(in_old * n_found / n_once).astype(int)
    else:
        return np.zeros_like(in_old)
    # Where rare rows never coincide, a second one is a copy of the first.
    return np.where(once, in_new, shared) if beyond_chance and expected < 1 else shared


def _one_holds_the_other(in_old: Ints, in_new: Ints, n_new: int) -> bool:
    """Whether the larger table has every row of the smaller, unless that is to be expected of tables of these sizes."""
    n_old = in_old.sum()
    in_both = np.minimum(in_old, in_new)
    if in_both.sum() < min(n_old, n_new):
        return False
    # Were the rows of a value dealt to the tables at random, the larger would get half or more with this chance.
    totals = (in_old + in_new)[in_both > 0]
    chances = bdtrc((totals - 1) // 2, totals, max(n_old, n_new) / (n_old + n_new))
    return bool(n_new == n_old or chances.prod() < BY_CHANCE)
