"""Reads a Parquet file of any origin."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import types

from app.errors import Invalid
from app.spec.reading import MAX_ORDERED_LEVELS, StatedType
from app.tables.columns.raw_column import MAX_EXACT_INTEGER, TIMESTAMP
from app.tables.columns.shapes import END_OF_TIME, FIRST_TIME
from app.tables.formats.frame_types import Extension, category_names, extension_of
from app.tables.formats.raw_table import BATCH_BYTES, ORDINARY_CELL_BYTES, RawTable, Reading, rows_per_group, table_of

Read = Callable[[Sequence[int]], Iterator[pa.RecordBatch]]
_PANDAS_INDEX = "__index_level_"
_SMALL_BATCH = 512
_CODED_BYTES = 2**26


@contextmanager
def _reader(reading: Reading, buffer_size: int = 0, coded: Sequence[int] = ()) -> Iterator[pq.ParquetFile]:
    try:
        with reading.open() as file:
            # Spark's timestamps reach beyond the years that nanoseconds can count.
            yield pq.ParquetFile(
                file, buffer_size=buffer_size, pre_buffer=False, read_dictionary=coded, coerce_int96_timestamp_unit="us"
            )
    except MemoryError:
        raise
    except (pa.ArrowException, OSError, ValueError) as error:
        raise _unreadable(error) from None


def _unreadable(error: Exception) -> Invalid:
    return Invalid("unreadable_file", f"The Parquet file cannot be read ({str(error)[:200]}).")


def open_parquet(reading: Reading) -> RawTable:
    with _reader(reading) as file:
        footer = file.metadata
        schema = file.schema_arrow
        categories = category_names(footer)
        extensions = {field.name: extension_of(field) for field in schema}
        n_bytes = sum(footer.row_group(group).total_byte_size for group in range(footer.num_row_groups))
    reading.check_width(len(schema))
    # Runs of one value take next to no room in the file.
    reading.check_unpacked(max(n_bytes, footer.num_rows * sum(map(_least_bytes, schema.types))))
    fields = []
    leaves = []
    leaf = 0  # Parquet numbers the leaves of nested columns, not the columns.
    for field in schema:
        n_leaves = _count_leaves(field.type)
        if types.is_nested(_stored_type(field.type)) and not extensions[field.name]:
            message = f"{field.name!r} holds lists or records and was left out. Flatten it into columns to use it."
            reading.warn("nested_column", message, column=field.name)
        elif not field.name.startswith(_PANDAS_INDEX):
            fields.append(field)
            leaves.append(range(leaf, leaf + n_leaves))
        leaf += n_leaves

    def read_as_stored(positions: Sequence[int]) -> Iterator[pa.RecordBatch]:
        wanted = [leaf for position in positions for leaf in leaves[position]]
        long_bytes = n_bytes - ORDINARY_CELL_BYTES * footer.num_rows * footer.num_columns
        size = min(rows_per_group(len(wanted)), 1 + BATCH_BYTES * footer.num_rows // max(long_bytes, 1))
        # One long text may stand in every row. From a dictionary it is kept as a code; else few rows are read at once.
        texts = [leaf for leaf in wanted if footer.schema.column(leaf).physical_type == "BYTE_ARRAY"]
        coded = [leaf for leaf in texts if _suits_codes(footer, leaf)]
        if len(coded) < len(texts):
            size = min(size, _SMALL_BATCH)
        # Without a buffer, each column of a row group is read whole, however large.
        with _reader(reading, max(2**25 // len(wanted), 2**12), coded) as file:
            n_rows = n_unpacked = 0
            for group in range(footer.num_row_groups):
                for batch in file.reader.iter_batches(size, [group], wanted, use_threads=False):
                    n_rows += len(batch)
                    n_unpacked += sum(map(_unpacked_bytes, batch.columns))
                    reading.check_unpacked(n_unpacked)
                    reading.share_read = n_rows / max(footer.num_rows, n_rows, 1)
                    yield batch

    def read(positions: Sequence[int]) -> Iterator[pa.Table]:
        for batch in read_as_stored(positions):
            columns = zip(batch.columns, batch.column_names, strict=True)
            yield table_of([_values(array, extensions[name]) for array, name in columns])

    declared = partial(_label_types, fields, categories, extensions, read_as_stored)
    return RawTable([field.name for field in fields], read, declared, typed=True)


def _label_types(
    fields: Sequence[pa.Field], categories: Collection[str], extensions: Mapping[str, Extension | None], read: Read
) -> dict[int, StatedType]:
    """Of the categories and intervals, by position. For one that has an order, that is the list of its levels."""
    found: dict[int, StatedType] = {}
    distinct: dict[int, pa.Array] = {}
    for position, field in enumerate(fields):
        is_interval = types.is_nested(_stored_type(field.type))
        if is_interval or (field.name in categories and not types.is_boolean(field.type)):
            found[position] = "categorical"
            if is_interval or getattr(field.type, "ordered", False):
                distinct[position] = pa.array([], getattr(field.type, "value_type", _stored_type(field.type)))
    for batch in read(list(distinct)) if distinct else ():
        for (position, earlier), array in zip(list(distinct.items()), batch.columns, strict=True):
            if len(earlier) <= MAX_ORDERED_LEVELS:
                values = getattr(array, "dictionary", getattr(array, "storage", array))
                distinct[position] = _distinct(pa.concat_arrays([earlier, values.drop_null().cast(earlier.type)]))
    for position, values in distinct.items():
        levels = _values(values, extensions[fields[position].name])
        if 0 < len(levels) <= MAX_ORDERED_LEVELS:
            found[position] = levels.to_pylist()
    return found


def _distinct(values: pa.Array) -> pa.Array:
    """Categories keep their order, and intervals rise."""
    if not types.is_struct(values.type):
        return pc.unique(values)
    pairs = pa.Table.from_struct_array(values)
    return pairs.group_by(pairs.column_names).aggregate([]).to_struct_array().combine_chunks().sort()


def _values(array: pa.Array, extension: Extension | None) -> pa.Array:
    try:
        array = extension.values(array) if extension else array
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise _unreadable(error) from None
    return _simplified(array)


def _least_bytes(kind: pa.DataType) -> int:
    """Of a cell as it is stored."""
    if types.is_boolean(kind):
        return 1
    return 8 if types.is_primitive(kind) or types.is_decimal(kind) else 4


def _suits_codes(footer: pq.FileMetaData, leaf: int) -> bool:
    """Arrow's dictionary grows to hold a whole row group, and is copied for every batch."""
    chunks = [footer.row_group(group).column(leaf) for group in range(footer.num_row_groups)]
    is_delta = any("DELTA" in name for chunk in chunks for name in chunk.encodings)
    return not is_delta and all(chunk.total_uncompressed_size <= _CODED_BYTES for chunk in chunks)


def _unpacked_bytes(array: pa.Array) -> int:
    if not types.is_dictionary(array.type) or types.is_primitive(array.type.value_type):
        return array.nbytes
    return pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0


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
        if len(array.dictionary) > len(array):
            # It holds the texts of a whole row group, and each would be surveyed again with every batch.
            used = array.indices.dictionary_encode()
            array = pa.DictionaryArray.from_arrays(used.indices, array.dictionary.take(used.dictionary))
        values = _simplified(array.dictionary)
        if values.type == pa.string():
            return pa.DictionaryArray.from_arrays(array.indices, values)
        return values.take(array.indices)
    if types.is_boolean(kind):
        return array
    if types.is_floating(kind):
        return array.cast(pa.float64())
    if types.is_decimal(kind) or (types.is_uint64(kind) and (pc.max(array).as_py() or 0) >= 2**63):
        # By way of the digits, since a direct cast is not correctly rounded. Long ids need them all.
        digits = array.cast(pa.string())
        numbers = digits.cast(pa.float64())
        long_ids = getattr(kind, "scale", 0) == 0 and (pc.max(pc.abs(numbers)).as_py() or 0) >= MAX_EXACT_INTEGER
        return digits if long_ids else numbers
    if types.is_integer(kind):
        return array.cast(pa.int64())
    if types.is_timestamp(kind) or types.is_date(kind):
        times = array.cast(pa.timestamp(TIMESTAMP.unit, getattr(kind, "tz", None)), safe=False)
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
