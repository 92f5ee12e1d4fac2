"""Typed columns, and the table that training reads them from."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from app.compute.arrays import Bools, Floats, Ints
from app.compute.design.blocks import Blocks
from app.spec.base import Label
from app.tables.columns.dates import MICROSECONDS_A_DAY

Built = TypeVar("Built")
Item = TypeVar("Item")


@dataclass(frozen=True)
class Labels:
    codes: Ints
    """An index into `levels`, or -1 for a missing value."""
    levels: Sequence[Label]
    """In any order; some may be unused."""
    ordered: bool = False
    """Whether the levels are in an order of their own, as bins and grades are."""

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Ints | Bools | slice) -> "Labels":
        return Labels(self.codes[rows], self.levels, self.ordered)


Column = Floats | Labels
"""Numbers and dates (days since 1970) are floats with NaN for missing, and may be read-only. The rest are labels."""
Frame = Mapping[str, Column]


def is_missing(column: Column) -> Bools:
    return column.codes < 0 if isinstance(column, Labels) else np.isnan(column)


def take_rows(frame: Frame, rows: Ints | Bools | slice) -> Frame:
    return {name: column[rows] for name, column in frame.items()}


def join_frames(frames: Sequence[Frame]) -> Frame:
    """The rows of each, one after another."""
    return {name: _joined([frame[name] for frame in frames]) for name in frames[0]}


def _joined(parts: Sequence[Any]) -> Column:
    if not isinstance(parts[0], Labels):
        return np.concatenate(parts)
    places: dict[Label, int] = {}
    codes = [
        np.array([*(places.setdefault(level, len(places)) for level in part.levels), -1])[part.codes] for part in parts
    ]
    return Labels(np.concatenate(codes), list(places), all(part.ordered for part in parts))


def from_arrow(array: pa.Array | pa.ChunkedArray) -> Column:
    kind = array.type
    if pa.types.is_floating(kind) or pa.types.is_integer(kind):
        return np.asarray(array, dtype=np.float64)
    if pa.types.is_timestamp(kind):
        return np.asarray(array.cast(pa.timestamp("us")).cast(pa.int64()), dtype=np.float64) / MICROSECONDS_A_DAY
    encoded = array if pa.types.is_dictionary(kind) else pc.dictionary_encode(array)
    if isinstance(encoded, pa.ChunkedArray):
        encoded = encoded.unify_dictionaries().combine_chunks()
    return Labels(np.asarray(encoded.indices.fill_null(-1)), encoded.dictionary.to_pylist(), encoded.type.ordered)


class Source(Protocol):
    """A stored table. Whether its blocks sit in memory, stream from disk or live on a cluster is its own affair."""

    def column(self, name: str) -> Column:
        """One whole column."""
        ...

    def block_at(self, row: int, names: Sequence[str]) -> tuple[int, Frame]:
        """The block that holds `row`, after the number of its first row."""
        ...

    def blocks(
        self, names: Sequence[str], build: Callable[..., Built], per_row: Mapping[str, NDArray[Any]]
    ) -> Blocks[Built]:
        """Blocks made by `build(frame, first_row, **slices)`, the slices being this block's part of each `per_row`.

        `build` is pure and can be pickled. Blocks are released once the result is no longer referenced.
        """
        ...

    def spread(self, function: Callable[["Source", Item], Built], items: Iterable[Item]) -> Iterator[Built]:
        """`function(source, item)` for independent items, such as grid candidates or bootstrap repeats, in order."""
        ...
