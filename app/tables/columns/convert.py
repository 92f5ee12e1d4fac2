"""Turns cells into the array that is stored for a column of known type and spelling."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app.spec.columns import ColumnSchema, Spelling
from app.tables.columns.dates import is_day_first
from app.tables.columns.numerals import numbers_among
from app.tables.columns.raw_column import MAX_EXACT_INTEGER, TIMESTAMP, Mask, RawColumn, is_in, is_number, mask_of
from app.tables.columns.shapes import NO_TIME, Indices
from app.tables.columns.words import ALWAYS_MISSING, TRUTHS, as_text, labeller
from app.tables.columns.zones import as_trained

_NO_ROWS = np.empty(0, np.intp)


class Converted(NamedTuple):
    array: pa.Array
    bad_rows: Indices = _NO_ROWS
    """The cells of the wrong kind, which are null in `array`."""


def convert(cells: RawColumn, column: ColumnSchema) -> Converted:
    """Numbers come out as int64 if all are whole, else as float64."""
    converters = {
        "numeric": _numbers,
        "datetime": _dates,
        "boolean": _booleans,
        "categorical": _labels,
        "text": _labels,
    }
    return converters[column.type](cells, column.spelling)


def _numbers(cells: RawColumn, spelling: Spelling) -> Converted:
    bad_rows = _NO_ROWS
    if cells.numbers is not None and (spelling.decimal == "." or is_number(cells.array.type)):
        numbers = _narrowed(cells.numbers, cells.array)
    else:
        texts = pc.if_else(cells.missing, None, cells.shapes.numbers(spelling.decimal, spelling.unit))
        numbers = _narrowed(texts.cast(pa.float64()), texts).take(cells.codes)
        bad_rows = _bad_rows(cells, mask_of(texts.is_null()))
        if cells.typed_numbers is not None:
            merged = pc.coalesce(cells.typed_numbers, numbers.cast(pa.float64(), safe=False))
            numbers = _narrowed(merged, merged)
            bad_rows = bad_rows[mask_of(cells.typed_numbers.is_null())[bad_rows]]
    for sentinel in numbers_among(spelling.missing_words, spelling.decimal):
        numbers = pc.if_else(numbers.to_numpy(zero_copy_only=False) == sentinel, None, numbers)
    return Converted(numbers, bad_rows)


def _narrowed(numbers: pa.Array, written: pa.Array) -> pa.Array:
    """Without NaN and infinities, and as integers if that loses nothing."""
    if pa.types.is_integer(numbers.type):
        return numbers
    values = numbers.to_numpy(zero_copy_only=False)
    finite = np.isfinite(values)
    if np.count_nonzero(finite) < len(values) - numbers.null_count:
        numbers = pa.array(values, mask=~finite)
    if numbers.null_count:
        values = values[finite]
    # The first few values usually settle it.
    if any((part != np.floor(part)).any() for part in (values[:16], values)):
        return numbers
    if np.abs(values).max(initial=0) < MAX_EXACT_INTEGER:
        return numbers.cast(pa.int64(), safe=False)
    try:
        # Long ids differ in digits that a float does not hold.
        return written.cast(pa.int64()) if written.type == pa.string() else numbers
    except pa.ArrowInvalid:
        return numbers


def _dates(cells: RawColumn, spelling: Spelling) -> Converted:
    if pa.types.is_timestamp(cells.array.type):
        times = np.asarray(cells.array.cast(pa.int64()).fill_null(0))
        times = as_trained(times, np.full(len(times), cells.array.type.tz is not None), spelling)
        return Converted(pa.array(times, TIMESTAMP, mask=mask_of(cells.array.is_null())))
    day_first = is_day_first(spelling.date_format) is not False
    read = cells.dates(spelling.date_format, day_first, spelling.year_pivot)
    no_time = read.times == NO_TIME
    times = as_trained(np.where(no_time, 0, read.times), ~np.isnan(read.offsets), spelling)
    dates = pa.array(times, TIMESTAMP, mask=no_time | cells.missing)
    return Converted(dates.take(cells.codes), _bad_rows(cells, no_time))


def _booleans(cells: RawColumn, spelling: Spelling) -> Converted:
    if pa.types.is_boolean(cells.array.type):
        return Converted(cells.array)
    indices = pc.index_in(cells.lower, pa.array(list(TRUTHS)))
    truths = pc.if_else(cells.missing, None, pa.array(list(TRUTHS.values())).take(indices))
    return Converted(truths.take(cells.codes), _bad_rows(cells, mask_of(indices.is_null())))


def _labels(cells: RawColumn, spelling: Spelling) -> Converted:
    if spelling.labels or spelling.fold_case:
        labels = pa.array(list(map(labeller(spelling), cells.texts.to_pylist())), pa.string())
    else:
        labels = pc.if_else(is_in(cells.texts, [*ALWAYS_MISSING, *spelling.missing_words]), None, cells.texts)
    # The dictionary starts with the whole order, which every batch thus carries wherever it is read.
    order = pa.array(map(as_text, spelling.order or ()), pa.string())
    encoded = pa.concat_arrays([order, pc.if_else(cells.counts > 0, labels, None)]).dictionary_encode()
    codes = encoded.indices[len(order) :].take(cells.codes)
    return Converted(pa.DictionaryArray.from_arrays(codes, encoded.dictionary, ordered=bool(order), safe=False))


def _bad_rows(cells: RawColumn, unparsed: Mask) -> Indices:
    bad = unparsed & ~cells.missing
    return np.flatnonzero(bad[cells.codes]) if bad.any() else _NO_ROWS
