"""Reads many cells at the price of a few, by grouping them by shape.

`$1,250.00` and `$3,999.95` share the shape `$9,999.99`. Each shape is parsed once, by the same code that reads a
single value, and the digits of all its cells are then put in place with array operations.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from app.tables.columns.dates import fields_of, match_date
from app.tables.columns.numerals import Mark, Numeral, read_numeral, unit_fits
from app.tables.parallel import Lazy

Parsed = TypeVar("Parsed")
Bytes = NDArray[np.uint8]
Places = NDArray[np.intp]
NO_TIME = np.iinfo(np.int64).min
_ZERO, _NINE = b"09"
_LONGEST_VALUE = 400
_FIRST_TIME, _END_OF_TIME = np.array(["0001-01-01", "10000-01-01"], "M8[us]").astype(np.int64)

_numeral_of = lru_cache(4096)(read_numeral)
_date_of = lru_cache(4096)(match_date)


def bytes_of(texts: pa.Array) -> tuple[NDArray[np.int32], Bytes]:
    """Where each string starts (and the last ends), and the bytes that this indexes."""
    _, offsets, data = texts.buffers()
    starts = np.frombuffer(offsets, np.int32)[texts.offset : texts.offset + len(texts) + 1]
    return starts - starts[0], np.frombuffer(data or b"", np.uint8)[starts[0] : starts[-1]]


def _strings(starts: NDArray[np.int32], data: Bytes) -> pa.Array:
    return pa.StringArray.from_buffers(len(starts) - 1, pa.py_buffer(starts), pa.py_buffer(data))


def _is_digit(data: Bytes) -> NDArray[np.bool_]:
    return data - _ZERO < 10


@dataclass
class Dates:
    times: NDArray[np.int64]
    """Microseconds since 1970, or NO_TIME."""
    formats: Counter[str]


class Shapes:
    def __init__(self, texts: pa.Array) -> None:
        """`texts` are tidy and not null."""
        self._size = len(texts)
        self._starts, self._data = bytes_of(texts)
        digit = _is_digit(self._data)
        # A zero that opens a number stays, since it tells 0,125 from a thousand and 007 from a quantity.
        inside = np.zeros(len(digit) + 1, bool)
        inside[1:] = digit | (self._data == ord(".")) | (self._data == ord(","))
        inside[self._starts] = False
        hidden = digit & (inside[:-1] | (self._data != _ZERO))
        encoded = _strings(self._starts, self._data + hidden * (_NINE - self._data)).dictionary_encode()
        codes, shapes = np.asarray(encoded.indices), encoded.dictionary
        self._order = np.argsort(codes.astype(np.uint16) if len(shapes) < 2**16 else codes, kind="stable")
        self._bounds = np.concatenate([[0], np.cumsum(np.bincount(codes))])
        useful = pc.indices_nonzero(pc.match_substring_regex(shapes, "[09]"))
        self._shapes: dict[int, str] = dict(zip(useful.to_pylist(), shapes.take(useful).to_pylist(), strict=True))

    def _groups(self, parse: Callable[[str], Parsed | None]) -> Iterator[tuple[str, Parsed, Places]]:
        for code, shape in self._shapes.items():
            if len(shape) <= _LONGEST_VALUE and (parsed := parse(shape)):
                yield shape, parsed, self._order[self._bounds[code] : self._bounds[code + 1]]

    @Lazy
    def numerals(self) -> list[tuple[str, Numeral, Places]]:
        """Each shape that is a number, how it reads, and the texts that have it."""
        return list(self._groups(_numeral_of))

    def numbers(self, mark: Mark, unit: str | None) -> pa.Array:
        """The texts as Arrow can cast them; null where one is not a number."""
        pieces, source, n_done = [pa.array([], pa.string())], np.full(self._size, -1), 0
        for shape, numeral, places in self.numerals:
            if mark in numeral.plain and unit_fits(numeral.unit, unit):
                plain, written = (np.frombuffer(text.encode(), np.uint8) for text in (numeral.plain[mark], shape))
                filled, starts = np.tile(plain, (len(places), 1)), self._starts[places]
                for to, at in zip(np.flatnonzero(_is_digit(plain)), np.flatnonzero(_is_digit(written)), strict=True):
                    filled[:, to] = self._data[at:].take(starts)
                pieces.append(_strings(np.arange(len(places) + 1, dtype=np.int32) * len(plain), filled.ravel()))
                source[places] = np.arange(n_done, n_done := n_done + len(places))
        return pa.concat_arrays(pieces).take(pa.array(source, mask=source < 0))

    def dates(self, day_first: bool, preferred: str | None) -> Dates:
        dates = Dates(np.full(self._size, NO_TIME), Counter())
        for shape, (date_format, match), places in self._groups(lambda shape: _date_of(shape, day_first, preferred)):
            fields = fields_of(match, partial(self._integers, shape, self._starts[places]))
            month = ((fields.year - 1970) * 12 + fields.month - 1).astype("M8[M]")
            day = month.astype("M8[D]") + (fields.day - 1)
            times = day.astype("M8[us]").astype(np.int64) + fields.microseconds
            valid = (day.astype("M8[M]") == month) & (fields.month >= 1) & (fields.month <= 12) & fields.valid_time
            valid &= (times >= _FIRST_TIME) & (times < _END_OF_TIME)
            dates.times[places[valid]] = times[valid]
            dates.formats[date_format] += int(valid.sum())
        return dates

    def _integers(self, shape: str, starts: NDArray[np.int32], start: int, end: int) -> Any:
        first, total = len(shape[:start].encode()), np.zeros(len(starts), np.int64)
        for at in range(first, first + end - start):
            total = total * 10 + (self._data[at:].take(starts) - _ZERO)
        return total
