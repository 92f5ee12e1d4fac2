"""Counts what a column's cells could be, batch by batch, so that its type is decided over all of them."""

import re
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from app.tables.columns.dates import is_day_first
from app.tables.columns.numerals import Mark, unit_fits
from app.tables.columns.raw_column import RawColumn, is_number, mask_of
from app.tables.columns.shapes import NO_TIME, bytes_of

_MAX_LEVELS = 50_000
_ENOUGH_WORDS = 1000
_ZERO_LED = re.compile("0[09]+")
_LIKE_THOUSANDS = r"^[-+]?[1-9][0-9]{0,2}\.[0-9]{3}$"


@dataclass
class Survey:
    date_format: str | None = None
    """Tried before the usual formats."""
    n_filled: int = 0
    """Cells that are neither blank nor a word for a missing value."""
    n_booleans: int = 0
    numerals: Counter[tuple[Mark | None, str | None]] = field(default_factory=Counter)
    """Numbers by the decimal mark that they need (None if either will do) and their unit."""
    ambiguous_number: str | None = None
    zero_led: bool = False
    fractional: bool = False
    dates: Counter[bool] = field(default_factory=Counter)
    """How many cells are dates if the day comes first (True), and if the month does."""
    date_formats: dict[bool, Counter[str]] = field(default_factory=lambda: {True: Counter(), False: Counter()})
    ambiguous_date: str | None = None
    missing_words: set[str] = field(default_factory=set)
    levels: Counter[str] = field(default_factory=Counter)
    """The first distinct texts, with their counts."""
    word: str | None = None
    """A cell that is not a number."""
    _n_words: int = 0

    def add(self, cells: RawColumn) -> None:
        kind = cells.array.type
        if pa.types.is_timestamp(kind):
            n_dates = len(cells) - cells.array.null_count
            self.n_filled += n_dates
            self.dates.update({True: n_dates, False: n_dates})
        elif cells.plain is None or not self._add_plain(cells):
            self._add_texts(cells)

    def _add_plain(self, cells: RawColumn) -> bool:
        """False when the cells need a closer look."""
        assert cells.plain is not None
        values, written = (
            (cells.plain.drop_null() if cells.plain.null_count else cells.plain).to_numpy(),
            not is_number(cells.array.type),
        )
        finite = np.isfinite(values)
        if not finite.all():
            if written:
                return False
            values = values[finite]
        if (
            self.date_format
            and len(values)
            and RawColumn(cells.array.drop_null()[:1]).dates(True, self.date_format).formats
        ):
            return False
        n_fractions = int(np.count_nonzero(values != np.floor(values)))
        n_pointed = 0
        if written:
            starts, data = bytes_of(cells.array)
            n_pointed = int(np.count_nonzero(data == ord(".")))
            if n_pointed and not self.numerals[".", None] and not _proves_point(cells.array, values):
                self.ambiguous_number = self.ambiguous_number or _first_pointed(cells.array)
                n_pointed = 0
            if not (n_fractions or self.fractional or self.zero_led):
                self.zero_led = _has_leading_zero(starts, data)
        self.fractional |= n_fractions > 0
        self.n_filled += len(values)
        self.numerals.update({(".", None): n_pointed, (None, None): len(values) - n_pointed})
        return True

    def _add_texts(self, cells: RawColumn) -> None:
        n_filled = int(cells.counts[~cells.missing].sum())
        self.n_filled += n_filled
        self.missing_words.update(cells.texts.filter(cells.missing & ~cells.blank & (cells.counts > 0)).to_pylist())
        self.n_booleans += int(cells.counts[cells.among(["true", "false"], cells.lower)].sum())
        if self._n_words > max(_ENOUGH_WORDS, (self.n_filled - n_filled) / 2):
            # Nothing that follows could make these values, and free text has as many shapes as cells.
            self._n_words += n_filled
            n_values = 0
        else:
            n_numbers = self._add_numerals(cells)
            n_values = max(n_numbers, self._add_dates(cells) if n_numbers < n_filled or self.date_format else 0)
            self._n_words += n_filled - n_values
        if n_values < n_filled and len(self.levels) < _MAX_LEVELS:
            used = np.flatnonzero(~cells.blank & (cells.counts > 0))[:_MAX_LEVELS]
            texts = pc.utf8_slice_codeunits(cells.texts.take(used), 0, 200)
            for text, count in zip(texts.to_pylist(), cells.counts[used].tolist(), strict=True):
                self.levels[text] += count

    def _add_numerals(self, cells: RawColumn) -> int:
        n_numbers, unread = 0, cells.written_counts > 0
        if cells.true_numbers is not None:
            n_numbers = len(cells) - cells.true_numbers.null_count
            self.numerals[None, None] += n_numbers
            self.fractional |= bool(np.nansum(cells.true_numbers.to_numpy(zero_copy_only=False) % 1))
        for shape, numeral, places in cells.shapes.numerals:
            if count := int(cells.written_counts[places].sum()):
                n_numbers += count
                unread[places] = False
                self.numerals[next(iter(numeral.plain)) if len(numeral.plain) == 1 else None, numeral.unit] += count
                self.zero_led |= bool(_ZERO_LED.fullmatch(shape))
                self.fractional |= all("." in plain for plain in numeral.plain.values())
                if numeral.ambiguous and not self.ambiguous_number:
                    self.ambiguous_number = cells.texts[places[0]].as_py()
        if self.word is None and unread.any():
            self.word = cells.texts[unread.argmax()].as_py()
        return n_numbers

    def _add_dates(self, cells: RawColumn) -> int:
        day_first = cells.dates(True, self.date_format)
        order_matters = any(map(is_day_first, day_first.formats))
        month_first = cells.dates(False, self.date_format) if order_matters else day_first
        counts = {}
        for order, dates in ((True, day_first), (False, month_first)):
            counts[order] = int(cells.counts[(dates.times != NO_TIME) & ~cells.missing].sum())
            self.date_formats[order].update(dates.formats)
        self.dates.update(counts)
        differ = (day_first.times != month_first.times) & (np.minimum(day_first.times, month_first.times) != NO_TIME)
        if self.ambiguous_date is None and differ.any():
            self.ambiguous_date = cells.texts[differ.argmax()].as_py()
        return max(counts.values())

    @property
    def own_mark(self) -> Mark | None:
        """The decimal mark that the cells themselves call for."""
        points, commas = self.n_needing("."), self.n_needing(",")
        return None if points == commas else "." if points > commas else ","

    @property
    def own_day_first(self) -> bool | None:
        return None if self.dates[True] == self.dates[False] else self.dates[True] > self.dates[False]

    def n_needing(self, mark: Mark) -> int:
        return sum(count for (needed, _), count in self.numerals.items() if needed == mark)

    def n_numbers(self, mark: Mark, unit: str | None) -> int:
        fitting = (n for (needed, has), n in self.numerals.items() if needed in (None, mark) and unit_fits(has, unit))
        return sum(fitting)


def _proves_point(texts: pa.Array, values: NDArray[np.float64]) -> bool:
    """Whether some point cannot be a thousands separator, as the one in 1.250 can."""
    if np.any((values != 0) & (np.abs(values) < 1)):
        return True
    return any(
        mask_of(pc.match_substring_regex(some, _LIKE_THOUSANDS)).sum() < np.count_nonzero(bytes_of(some)[1] == ord("."))
        for some in (texts[:64], texts)
    )


def _first_pointed(texts: pa.Array) -> str:
    return texts[mask_of(pc.match_substring(texts, ".")).argmax()].as_py()


def _has_leading_zero(starts: NDArray[np.int32], data: NDArray[np.uint8]) -> bool:
    if not len(data):
        return False
    suspects = (data.take(starts[:-1], mode="clip") == ord("0")) & (starts[1:] - starts[:-1] > 1)
    return bool(suspects.any() and np.any(data[starts[:-1][suspects] + 1] - ord("0") < 10))
