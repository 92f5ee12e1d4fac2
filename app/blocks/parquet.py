"""Reads a stored table one row group at a time."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa
from pyarrow.fs import FileSystem, LocalFileSystem

from app.blocks.plain_pages import read_numbers
from app.features.frame import Column, Frame, from_arrow
from app.tables.parts import Parts

# Each column being read has a decoder of about 10 kB, which in a wide table outweighs its values.
_COLUMNS_AT_ONCE = 500


@dataclass(frozen=True)
class StoredTable:
    filesystem: FileSystem
    paths: Sequence[str]
    streamed: bool


class RowGroups(Parts):
    """A table's columns by name, as training takes them."""

    def __init__(self, filesystem: FileSystem, *paths: str) -> None:
        super().__init__(filesystem, *paths)
        self._positions = {name: position for position, name in enumerate(self.names)}
        # An object store would take two round trips for each column.
        self._read_plainly = self._numbers if isinstance(filesystem, LocalFileSystem) else set()

    @property
    def n_values(self) -> int:
        return self.n_rows * len(self.names)

    def read(self, group: int, names: Sequence[str]) -> Frame:
        positions = {name: self._positions[name] for name in names}
        columns: dict[int, Column] = {}
        if numbers := [position for position in positions.values() if position in self._read_plainly]:
            columns |= read_numbers(self.path(group), self.metadata(group), numbers)
        encoded = [position for position in positions.values() if position not in columns]
        for start in range(0, len(encoded), _COLUMNS_AT_ONCE):
            some = encoded[start : start + _COLUMNS_AT_ONCE]
            columns |= zip(some, map(from_arrow, self.arrays(group, some)), strict=True)
        return {name: columns[position] for name, position in positions.items()}

    def column(self, name: str) -> Column:
        return from_arrow(pa.chunked_array(list(self.chunks(self._positions[name]))))
