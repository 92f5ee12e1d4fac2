"""The one way to read a stored table: the row groups of its Parquet parts, numbered as if they were one file's."""

import threading
from bisect import bisect_right
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow.fs import FileSystem

# Each holds a file open, and a table may have more parts than a process may have files.
_IDLE_READERS = 64
_NUMBERS = pa.float64(), pa.int64()


class Parts:
    """Several threads may read at once.

    The parts have the same flat columns, except that numbers are int64 in a part where all are whole. Columns are
    read by position, since PyArrow would take a dot in a name for a nested path.
    """

    def __init__(self, filesystem: FileSystem, *paths: str) -> None:
        self._filesystem = filesystem
        self._paths = paths
        self._lock = threading.Lock()
        self._idle: deque[tuple[int, pq.ParquetReader]] = deque(maxlen=_IDLE_READERS)
        self._footers: dict[int, pq.FileMetaData] = {}
        self._groups: list[tuple[int, int]] = []
        self._floats: set[int] = set()
        for part in range(len(paths)):
            with self._reader(part) as reader:
                self._footers[part] = reader.metadata
                self._groups += [(part, group) for group in range(reader.num_row_groups)]
                schema = reader.schema_arrow
            self._floats.update(position for position, kind in enumerate(schema.types) if pa.types.is_floating(kind))
        self.names: list[str] = schema.names
        self._numbers = {position for position, kind in enumerate(schema.types) if kind in _NUMBERS}
        self._starts = list(accumulate((self.metadata(group).num_rows for group in range(len(self))), initial=0))

    def __len__(self) -> int:
        """The number of row groups."""
        return len(self._groups)

    @property
    def n_rows(self) -> int:
        return self._starts[-1]

    def rows(self, group: int) -> slice:
        return slice(self._starts[group], self._starts[group + 1])

    def holding(self, row: int) -> int:
        return bisect_right(self._starts, row) - 1

    def path(self, group: int) -> str:
        return self._paths[self._groups[group][0]]

    def metadata(self, group: int) -> pq.RowGroupMetaData:
        part, within = self._groups[group]
        return self._footers[part].row_group(within)

    def arrays(self, group: int, positions: Sequence[int]) -> list[pa.ChunkedArray]:
        """A column that has fractions in any part comes as floats from all."""
        part, within = self._groups[group]
        with self._reader(part) as reader:
            table = reader.read_row_group(within, list(positions), use_threads=False)
        return [
            array.cast(pa.float64(), safe=False) if position in self._floats and array.type == pa.int64() else array
            for position, array in zip(positions, table.columns, strict=True)
        ]

    def chunks(self, position: int) -> Iterator[pa.Array]:
        """One whole column."""
        for group in range(len(self)):
            yield from self.arrays(group, [position])[0].chunks

    def close(self) -> None:
        """A file closes with its reader."""
        self._idle.clear()

    @contextmanager
    def _reader(self, part: int) -> Iterator[pq.ParquetReader]:
        """A reader serves one thread at a time. A part's readers share its parsed footer."""
        with self._lock:
            held = next((idle for idle in self._idle if idle[0] == part), None)
            if held:
                self._idle.remove(held)
        held = held or (part, self._open(part))
        yield held[1]
        with self._lock:
            self._idle.append(held)

    def _open(self, part: int) -> pq.ParquetReader:
        reader = pq.ParquetReader()
        file = self._filesystem.open_input_file(self._paths[part])
        # Joining neighbouring ranges saves round trips to an object store, but only costs copies on a disk.
        reader.open(file, metadata=self._footers.get(part), pre_buffer=self._filesystem.type_name == "s3")
        return reader
