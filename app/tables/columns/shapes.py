"""Parses many cells at once by grouping them by shape.

`$1,250.00` and `$3,999.95` share the shape `$9,999.99`. Each shape is parsed once, by the same code that reads a
single value, and the digits of all its cells are then put in place with array operations.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from app.tables.columns.dates import fields_of, match_date
from app.tables.columns.numerals import CLOCK, Mark, Numeral, read_shape, seconds_of, unit_fits
from app.threads import Lazy

Parsed = TypeVar("Parsed")
Bytes = NDArray[np.uint8]
Offsets = NDArray[np.int32]
Indices = NDArray[np.intp]
NO_TIME = np.iinfo(np.int64).min
_ZERO, _NINE = b"09"
_MAX_LENGTH = 400
FIRST_TIME, END_OF_TIME = np.array(["0001-01-01", "10000-01-01"], "M8[us]").astype(np.int64).tolist()

_numeral_of = lru_cache(4096)(read_shape)
_date_of = lru_cache(4096)(match_date)


def bytes_of(texts: pa.Array) -> tuple[Offsets, Bytes]:
    """Where each string starts (and the last ends), and the bytes that this indexes."""
    _, offsets, data = texts.buffers()
    starts = np.frombuffer(offsets, np.int32)[texts.offset : texts.offset + len(texts) + 1]
    return starts - starts[0], np.frombuffer(data or b"", np.uint8)[starts[0] : starts[-1]]


def _strings(starts: Offsets, data: Bytes) -> pa.Array:
    return pa.StringArray.from_buffers(len(starts) - 1, pa.py_buffer(starts), pa.py_buffer(data))


def is_digit(data: Bytes) -> NDArray[np.bool_]:
    return data - _ZERO < 10  # Smaller bytes wrap around.


class Dates(NamedTuple):
    times: NDArray[np.int64]
    """Microseconds since 1970, or NO_TIME."""
    formats: Counter[str]
    offsets: NDArray[np.float32]
    """In minutes from UTC; NaN where no zone is written."""
    short_years: set[int]
    """The years that were written with two digits, as they were read."""


class Shapes:
    def __init__(self, texts: pa.Array) -> None:
        """`texts` are tidy and not null."""
        self._size = len(texts)
        # Finding shapes takes several times the texts' memory, and a long text is neither a number nor a date.
        is_long = pc.greater(pc.binary_length(texts), 4 * _MAX_LENGTH)
        self._starts, self._data = bytes_of(pc.if_else(is_long, "", texts) if is_long.true_count else texts)
        digit = is_digit(self._data)
        # A zero that opens a number stays, since it tells 0,125 from a thousand and 007 from a quantity.
        continues = np.zeros(len(digit) + 1, bool)
        continues[1:] = digit | (self._data == ord(".")) | (self._data == ord(","))
        continues[self._starts] = False
        to_nine = digit & (continues[:-1] | (self._data != _ZERO))
        encoded = _strings(self._starts, self._data + to_nine * (_NINE - self._data)).dictionary_encode()
        codes = np.asarray(encoded.indices)
        shapes = encoded.dictionary
        # NumPy sorts 16-bit integers in linear time.
        self._order = np.argsort(codes.astype(np.uint16) if len(shapes) < 2**16 else codes, kind="stable")
        self._bounds = np.concatenate([[0], np.cumsum(np.bincount(codes))])
        with_digits = pc.indices_nonzero(pc.match_substring_regex(shapes, "[09]"))
        self._shapes = dict(zip(with_digits.to_pylist(), shapes.take(with_digits).to_pylist(), strict=True))

    def _groups(self, parse: Callable[[str], Parsed | None]) -> Iterator[tuple[str, Parsed, Indices]]:
        for code, shape in self._shapes.items():
            if len(shape) <= _MAX_LENGTH and (parsed := parse(shape)):
                yield shape, parsed, self._order[self._bounds[code] : self._bounds[code + 1]]

    @Lazy
    def numerals(self) -> list[tuple[str, Numeral, Indices]]:
        """Each shape that is a number, how it reads, and the texts that have it."""
        found = []
        for shape, numeral, indices in self._groups(_numeral_of):
            # Minutes and seconds are below 60.
            for colon in re.finditer(":", shape):
                indices = indices[self._integers(shape, self._starts[indices], colon.end(), colon.end() + 2) < 60]
            if len(indices):
                found.append((shape, numeral, indices))
        return found

    def numbers(self, mark: Mark, unit: str | None) -> pa.Array:
        """The texts as Arrow can cast them; null where one is not a number."""
        pieces = [pa.array([], pa.string())]
        order = np.full(self._size, -1)
        n_done = 0
        for shape, numeral, indices in self.numerals:
            if mark in numeral.plain and unit_fits(numeral.unit, unit):
                texts = self._rewrite(shape, numeral.plain[mark], self._starts[indices])
                if numeral.unit == CLOCK:
                    texts = pa.array(seconds_of(np.asarray(texts.cast(pa.float64())))).cast(pa.string())
                pieces.append(texts)
                order[indices] = np.arange(n_done, n_done + len(indices))
                n_done += len(indices)
        return pa.concat_arrays(pieces).take(pa.array(order, mask=order < 0))

    def _rewrite(self, old_shape: str, new_shape: str, starts: Offsets) -> pa.Array:
        """Copies each text's digits into another shape."""
        old, new = (np.frombuffer(shape.encode(), np.uint8) for shape in (old_shape, new_shape))
        texts = np.tile(new, (len(starts), 1))
        for source, target in zip(np.flatnonzero(is_digit(old)), np.flatnonzero(is_digit(new)), strict=True):
            texts[:, target] = self._data[source:].take(starts)
        return _strings(np.arange(len(starts) + 1, dtype=np.int32) * len(new), texts.ravel())

    def dates(self, day_first: bool, preferred: str | None, pivot: int | None) -> Dates:
        dates = Dates(np.full(self._size, NO_TIME), Counter(), np.full(self._size, np.nan, np.float32), set())
        for shape, (date_format, match), indices in self._groups(lambda shape: _date_of(shape, day_first, preferred)):
            fields = fields_of(match, partial(self._integers, shape, self._starts[indices]), pivot)
            month = ((fields.year - 1970) * 12 + fields.month - 1).astype("M8[M]")
            day = month.astype("M8[D]") + (fields.day - 1)
            times = day.astype("M8[us]").astype(np.int64) + fields.microseconds
            valid = (day.astype("M8[M]") == month) & (fields.month >= 1) & (fields.month <= 12) & fields.valid_time
            valid &= (times >= FIRST_TIME) & (times < END_OF_TIME)
            dates.times[indices[valid]] = times[valid]
            dates.formats[date_format] += int(valid.sum())
            if fields.offset is not None:
                dates.offsets[indices] = fields.offset
            if "%y" in date_format:
                dates.short_years.update(np.unique(fields.year[valid]).tolist())
        return dates

    def _integers(self, shape: str, starts: Offsets, start: int, end: int) -> np.ndarray:
        first_byte = len(shape[:start].encode())
        total = np.zeros(len(starts), np.int64)
        for byte in range(first_byte, first_byte + end - start):
            total = total * 10 + (self._data[byte:].take(starts) - _ZERO)
        return total
