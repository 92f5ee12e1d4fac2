"""Reads a stored table one row group at a time."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate

import pyarrow.parquet as pq
from pyarrow.fs import FileSystem

from app.features.frame import Column, Frame, from_arrow

# Each column being read has a decoder of about 10 kB, which in a wide table outweighs its values.
_COLUMNS_AT_ONCE = 500


@dataclass(frozen=True)
class StoredTable:
    filesystem: FileSystem
    path: str
    streamed: bool


class RowGroups:
    """A Parquet file of flat columns, which several threads may read at once."""

    def __init__(self, filesystem: FileSystem, path: str) -> None:
        self._file = filesystem.open_input_file(path)
        # Joining neighbouring ranges saves round trips to an object store, but only costs copies on a disk.
        self._pre_buffer = filesystem.type_name == "s3"
        reader = self._open_reader(None)
        self._idle_readers = [reader]
        self._footer = reader.metadata
        # Columns are read by position: PyArrow would take a dot in a name for a nested path.
        self._positions = {name: position for position, name in enumerate(reader.schema_arrow.names)}
        sizes = (self._footer.row_group(group).num_rows for group in range(self._footer.num_row_groups))
        self._starts = list(accumulate(sizes, initial=0))

    def __len__(self) -> int:
        return len(self._starts) - 1

    @property
    def n_values(self) -> int:
        return self._starts[-1] * len(self._positions)

    def rows(self, group: int) -> slice:
        return slice(self._starts[group], self._starts[group + 1])

    def holding(self, row: int) -> int:
        return bisect_right(self._starts, row) - 1

    def read(self, group: int, names: Sequence[str]) -> Frame:
        distinct = list(dict.fromkeys(names))
        frame: dict[str, Column] = {}
        with self._reader() as reader:
            for start in range(0, len(distinct), _COLUMNS_AT_ONCE):
                some = distinct[start : start + _COLUMNS_AT_ONCE]
                table = reader.read_row_group(group, [self._positions[name] for name in some], use_threads=False)
                frame.update(zip(some, map(from_arrow, table.columns), strict=True))
        return frame

    def column(self, name: str) -> Column:
        with self._reader() as reader:
            return from_arrow(reader.read_all([self._positions[name]], use_threads=False).column(0))

    def close(self) -> None:
        self._idle_readers.clear()
        self._file.close()

    @contextmanager
    def _reader(self) -> Iterator[pq.ParquetReader]:
        """A reader serves one thread at a time. All share the file and its parsed footer."""
        try:
            reader = self._idle_readers.pop()
        except IndexError:
            reader = self._open_reader(self._footer)
        yield reader
        self._idle_readers.append(reader)

    def _open_reader(self, footer: pq.FileMetaData | None) -> pq.ParquetReader:
        reader = pq.ParquetReader()
        reader.open(self._file, metadata=footer, pre_buffer=self._pre_buffer)
        return reader
