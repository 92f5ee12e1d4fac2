"""Reads a stored table one row group at a time."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa
from pyarrow.fs import FileSystem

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

    @property
    def n_values(self) -> int:
        return self.n_rows * len(self.names)

    def read(self, group: int, names: Sequence[str]) -> Frame:
        distinct = list(dict.fromkeys(names))
        frame: dict[str, Column] = {}
        for start in range(0, len(distinct), _COLUMNS_AT_ONCE):
            some = distinct[start : start + _COLUMNS_AT_ONCE]
            arrays = self.arrays(group, [self._positions[name] for name in some])
            frame.update(zip(some, map(from_arrow, arrays), strict=True))
        return frame

    def column(self, name: str) -> Column:
        return from_arrow(pa.chunked_array(list(self.chunks(self._positions[name]))))
