"""Reads a Parquet file of any origin."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import types

from app.errors import Invalid
from app.tables.columns.convert import TIMESTAMP
from app.tables.columns.shapes import END_OF_TIME, FIRST_TIME
from app.tables.formats.raw_table import RawTable, Reading, rows_per_group, table_of

_PANDAS_INDEX = "__index_level_"
_BATCH_BYTES = 2**26


@contextmanager
def _reader(reading: Reading, buffer_size: int = 0) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(reading.path, buffer_size=buffer_size, pre_buffer=False) as file:
            yield file
    except MemoryError:
        raise
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise Invalid("unreadable_file", f"The Parquet file cannot be read ({str(error)[:200]}).") from None


def open_parquet(reading: Reading) -> RawTable:
    with _reader(reading) as file:
        footer = file.metadata
        fields = list(file.schema_arrow)
        n_bytes = sum(footer.row_group(group).total_byte_size for group in range(footer.num_row_groups))
    reading.check_width(len(fields))
    # Runs of one value take next to no room in the file, but a byte or more each once read.
    reading.check_unpacked(max(n_bytes, footer.num_rows * len(fields)))
    headers = []
    leaves = []
    leaf = 0  # Parquet numbers the leaves of nested columns, not the columns.
    for field in fields:
        if types.is_nested(_stored_type(field.type)):
            message = f"{field.name!r} holds lists or records and was left out. Flatten it into columns to use it."
            reading.warn("nested_column", message, column=field.name)
        elif not field.name.startswith(_PANDAS_INDEX):
            headers.append(field.name)
            leaves.append(leaf)
        leaf += _count_leaves(field.type)

    def read(positions: Sequence[int]) -> Iterator[pa.Table]:
        size = min(rows_per_group(len(positions)), max(_BATCH_BYTES * footer.num_rows // max(n_bytes, 1), 512))
        # Without a buffer, each column of a row group is read whole, however large.
        with _reader(reading, buffer_size=max(2**25 // len(positions), 2**12)) as file:
            n_rows = 0
            wanted = [leaves[position] for position in positions]
            for group in range(footer.num_row_groups):
                for batch in file.reader.iter_batches(size, [group], wanted, use_threads=False):
                    n_rows += len(batch)
                    reading.share_read = n_rows / max(footer.num_rows, n_rows, 1)
                    yield table_of(list(map(_simplified, batch.columns)))

    return RawTable(headers, read)


def _stored_type(kind: pa.DataType) -> pa.DataType:
    return kind.storage_type if isinstance(kind, pa.BaseExtensionType) else kind


def _count_leaves(kind: pa.DataType) -> int:
    kind = _stored_type(kind)
    return sum(_count_leaves(kind.field(index).type) for index in range(kind.num_fields)) or 1


def _simplified(array: pa.Array) -> pa.Array:
    kind = array.type
    if isinstance(kind, pa.BaseExtensionType):
        return _simplified(array.storage)
    if types.is_dictionary(kind):
        values = _simplified(array.dictionary)
        if values.type == pa.string():
            return pa.DictionaryArray.from_arrays(array.indices, values)
        return values.take(array.indices)
    if types.is_boolean(kind):
        return array
    if types.is_floating(kind):
        return array.cast(pa.float64())
    if types.is_decimal(kind) or (types.is_uint64(kind) and (pc.max(array).as_py() or 0) >= 2**63):
        # By way of the digits, since a direct cast is not correctly rounded.
        return array.cast(pa.string()).cast(pa.float64())
    if types.is_integer(kind):
        return array.cast(pa.int64())
    if types.is_timestamp(kind) or types.is_date(kind):
        times = array.cast(TIMESTAMP, safe=False)
        ticks = times.cast(pa.int64())
        return pc.if_else(pc.and_(pc.greater_equal(ticks, FIRST_TIME), pc.less(ticks, END_OF_TIME)), times, None)
    if types.is_duration(kind):
        ticks_a_second = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}[kind.unit]
        return pc.divide(array.cast(pa.int64()).cast(pa.float64(), safe=False), ticks_a_second)
    try:
        texts = array.cast(pa.string())
        texts.validate(full=True)
    except pa.ArrowInvalid:
        cells = array.cast(pa.large_binary()).to_pylist()
        return pa.array([cell and cell.hex() for cell in cells], pa.string())
    return texts
