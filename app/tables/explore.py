"""Looks into a stored table: a page of its rows, and how its columns move together."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app.compute.arrays import Floats, Ints
from app.errors import Invalid, TooLarge
from app.spec.columns import ColumnProfile, Correlations, RankedColumn, TableProfile, find_column
from app.tables.columns.raw_column import iso_texts
from app.tables.parts import Parts

MAX_CORRELATED = 2000
_MAX_RANKED_VALUES = 2**27
_CELLS_AT_ONCE = 2**17


def read_rows(parts: Parts, offset: int, limit: int) -> Iterator[list[dict[str, Any]]]:
    """A few rows at a time, since they take many times the room as objects."""
    for group in range(len(parts)):
        rows = parts.rows(group)
        first, last = max(offset, rows.start), min(offset + limit, rows.stop)
        if first < last:
            page = [
                array[first - rows.start : last - rows.start] for array in parts.arrays(group, range(len(parts.names)))
            ]
            columns = [iso_texts(column) if pa.types.is_timestamp(column.type) else column for column in page]
            for batch in pa.table(columns, parts.names).to_batches(1 + _CELLS_AT_ONCE // len(columns)):
                yield batch.to_pylist()


def correlations(parts: Parts, table: TableProfile, method: str, target: str | None) -> Correlations:
    """Of the numeric and boolean columns. A target with two labels joins them, its later label counting as 1."""
    if target is not None:
        target = find_column(target, [column.name for column in table.columns], "target")
    chosen = {
        position: column
        for position, column in enumerate(table.columns)
        if column.type in ("numeric", "boolean") or column.name == target
    }
    _check(chosen.values(), table.n_rows, method)
    names = [column.name for column in chosen.values()]
    matrix: Floats = np.empty((0, 0))
    if chosen:
        blocks = _blocks(parts, chosen)
        if method == "spearman":
            matrix = _spearman(np.hstack(list(blocks)))
        else:
            matrix = _pearson(_centred(blocks, chosen.values()))
        np.fill_diagonal(matrix, np.where(np.isnan(matrix.diagonal()), np.nan, 1))
        matrix = np.clip(matrix, -1, 1)
    rows = np.where(np.isnan(matrix), np.array(None), matrix).tolist()
    ranking = None
    if target is not None:
        pairs = [(name, r) for name, r in zip(names, rows[names.index(target)], strict=True) if name != target]
        pairs.sort(key=lambda pair: 1 if pair[1] is None else -abs(pair[1]))
        ranking = [RankedColumn(column=name, r=r, strength=_strength(r)) for name, r in pairs]
    return Correlations(method=method, columns=names, matrix=rows, ranking=ranking)


def _check(columns: Collection[ColumnProfile], n_rows: int, method: str) -> None:
    for column in columns:
        if column.type not in ("numeric", "boolean") and (column.type == "datetime" or column.n_unique != 2):
            detail = f"A correlation needs a target of numbers or of two labels, which {column.name!r} is not."
            raise Invalid("invalid_target", detail, field="target")
    if len(columns) > MAX_CORRELATED:
        detail = f"The table has {len(columns):,} numeric columns. Correlations take at most {MAX_CORRELATED:,}."
        raise TooLarge("too_many_columns", detail)
    if method == "spearman" and len(columns) * n_rows > _MAX_RANKED_VALUES:
        detail = f"Spearman's method ranks at most {_MAX_RANKED_VALUES:,} values. Use Pearson's, or fewer rows."
        raise TooLarge("too_many_values", detail)


def _strength(r: float | None) -> Literal["none", "weak", "moderate", "strong"]:
    size = round(abs(r or 0), 12)
    if size >= 0.5:
        return "strong" if size >= 0.7 else "moderate"
    return "weak" if size >= 0.3 else "none"


def _blocks(parts: Parts, columns: dict[int, ColumnProfile]) -> Iterator[Floats]:
    """Each row group, with a row for each column and NaN for missing."""
    for group in range(len(parts)):
        arrays = parts.arrays(group, list(columns))
        block = np.empty((len(columns), len(arrays[0])))
        for row, column, array in zip(block, columns.values(), arrays, strict=True):
            if pa.types.is_dictionary(array.type):
                later = column.in_order(entry.level for entry in column.top_levels or ())[-1]
                array = pc.equal(array.cast(pa.string()), later)
            row[:] = array.cast(pa.float64(), safe=False).to_numpy()
        yield block


def _centred(blocks: Iterable[Floats], columns: Collection[ColumnProfile]) -> Iterator[Floats]:
    """Near 0 and of about unit size, so that sums of products neither cancel nor overflow."""
    medians = np.array([[column.quartiles[1] if column.quartiles else 0] for column in columns])
    scales = np.array([[column.std or 1] for column in columns])
    return ((block - medians) / scales for block in blocks)


def _pearson(blocks: Iterable[Floats]) -> Floats:
    """Entry (i, j) of each sum is over the rows that have both i and j."""
    counts = sums = squares = products = np.zeros(())
    for block in blocks:
        absent = np.isnan(block)
        present = (~absent).astype(float) if absent.any() else np.ones((1, block.shape[1]))
        block = np.where(absent, 0, block)
        counts = counts + present @ present.T
        sums = sums + block @ present.T
        squares = squares + np.square(block) @ present.T
        products = products + block @ block.T
    with np.errstate(all="ignore"):
        spreads = squares - sums * sums / counts
        spreads = np.sqrt(np.where(spreads > 1e-13 * squares, spreads, np.nan))
        return (products - sums * sums.T / counts) / (spreads * spreads.T)


def _spearman(values: Floats) -> Floats:
    """Ranks depend on which rows a pair shares, so columns are grouped by the rows that they lack."""
    groups: dict[bytes, list[int]] = {}
    for index, column in enumerate(values):
        groups.setdefault(np.packbits(np.isnan(column)).tobytes(), []).append(index)
    columns = list(map(_Ordered, values))
    members = list(groups.values())
    matrix = np.empty((len(values), len(values)))
    for index, some in enumerate(members):
        for others in members[index:]:
            left = _ranks([columns[own] for own in some], columns[others[0]].gaps)
            right = left if others is some else _ranks([columns[own] for own in others], columns[some[0]].gaps)
            with np.errstate(invalid="ignore"):
                block = left @ right.T / np.sqrt(np.outer(np.vecdot(left, left), np.vecdot(right, right)))
            matrix[np.ix_(some, others)] = block
            matrix[np.ix_(others, some)] = block.T
    return matrix


class _Ordered:
    """A column, sorted once. Its ranks without some rows then follow from those rows alone."""

    def __init__(self, values: Floats) -> None:
        absent = np.isnan(values)
        self.gaps = np.flatnonzero(absent).astype(np.int32)
        distinct, levels = np.unique(values[~absent], return_inverse=True)
        # Each row's place among the distinct values. A gap comes after the last.
        self.levels = np.full(len(values), len(distinct), np.int32)
        self.levels[~absent] = levels
        self.counts = np.bincount(levels, minlength=len(distinct) + 1).astype(np.int32)


def _ranks(columns: list[_Ordered], dropped: Ints) -> Floats:
    """Twice the centred mid-ranks among the rows that are not `dropped`, and 0 in those and in gaps."""
    ranks = np.empty((len(columns), len(columns[0].levels)))
    for ranked, column in zip(ranks, columns, strict=True):
        counts = column.counts.copy()
        np.subtract.at(counts, column.levels[dropped], np.int32(1))
        counts[-1] = 0
        up_to = counts.cumsum(dtype=np.int32)
        by_level = 2 * up_to - counts - up_to[-1]
        by_level[-1] = 0
        ranked[:] = by_level.take(column.levels)
        ranked[dropped] = 0
    return ranks
