"""Counts what a column's cells could be, batch by batch, so that its type is decided over all of them."""

import re
from collections import Counter, defaultdict
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app.spec.base import Label
from app.spec.reading import MAX_ORDERED_LEVELS
from app.tables.columns.dates import is_day_first, year_first
from app.tables.columns.numerals import FLAGGED, Mark, is_currency_symbol, unit_fits
from app.tables.columns.raw_column import MAX_EXACT_INTEGER, RawColumn, is_in, is_number, mask_of, non_null
from app.tables.columns.shapes import NO_TIME, Dates, bytes_of, is_digit

_MAX_LEVELS = 50_000
_ENOUGH_WORDS = 1000
_MAX_LONG_INTEGERS = 2**20
_LEADING_ZERO = re.compile("0[09]+")
_BARE_FRACTION = re.compile("-?0?[.,]9+")
_DIALABLE = re.compile(r"\+?[09]{7,15}")
_LIKE_THOUSANDS = r"^[-+]?[1-9][0-9]{0,2}\.[0-9]{3}$"


class Survey:
    def __init__(self, date_format: str | None, *, typed: bool = False, category: bool = False) -> None:
        """`typed` is as in `RawTable`. A `category` is known to hold labels."""
        self.date_format = date_format
        """Tried before the usual formats."""
        self.n_filled = 0
        """Cells that are neither blank nor a word for a missing value."""
        self.stored_as_numbers = False
        self.only_digit_strings = typed
        self.typed_levels: set[Label] | None = set() if category else None
        """A category's values, while all are stored as numbers or booleans, and are not too many to list."""
        self.n_booleans = 0
        self.numerals: Counter[tuple[Mark | None, str | None]] = Counter()
        """Numbers by the decimal mark that they need (None if either will do) and their unit."""
        self.leading_zeros = self.fractional = False
        self.n_dialable = 0
        """Positive numbers with as many digits as a telephone number has."""
        self.has_country_code = False
        """Whether one of those was written with a plus."""
        self.dates: Counter[bool] = Counter()
        """How many cells are dates if the day comes first (True), and if the month does."""
        self.date_formats: dict[bool, Counter[str]] = defaultdict(Counter)
        self.short_years: set[int] = set()
        self.year_first_years: set[int] | None = set()
        """The years, if the first two digits are taken for them. None once a date cannot be read so."""
        self.zone: Literal["utc", "offset"] | None = None
        self._long_integers = pa.array([], pa.string())
        """The first distinct whole numbers that are too long for a float."""
        self.missing_words: set[str] = set()
        self.levels: Counter[str] = Counter()
        """The first distinct texts, with their counts."""
        self._n_words = 0
        # Examples for warnings.
        self.ambiguous_number: str | None = None
        self.ambiguous_date: str | None = None
        self.non_number: str | None = None
        self.has_bare_fraction = False
        """Whether a number between 0 and 1 has no unit."""

    def add(self, cells: RawColumn) -> None:
        if cells.array.null_count < len(cells):
            self._add_storage(cells.array)
        if pa.types.is_timestamp(cells.array.type):
            n_dates = len(cells) - cells.array.null_count
            self.n_filled += n_dates
            self.dates.update({True: n_dates, False: n_dates})
            if zone := cells.array.type.tz:
                self.zone = "utc" if zone in ("UTC", "Etc/UTC", "+00:00") else "offset"
        elif cells.numbers is None or not self._add_numbers(cells.array, non_null(cells.numbers)):
            self._add_texts(cells)

    def _add_storage(self, array: pa.Array) -> None:
        self.stored_as_numbers |= is_number(array.type)
        if self.only_digit_strings:
            texts = getattr(array, "dictionary", array)
            self.only_digit_strings = texts.type == pa.string() and bool(is_digit(bytes_of(texts)[1]).all())
        if self.typed_levels is None:
            return
        is_typed = is_number(array.type) or pa.types.is_boolean(array.type)
        if is_typed:
            self.typed_levels.update(RawColumn(pc.unique(array)).as_json())
            self.typed_levels -= {None}
        if not is_typed or len(self.typed_levels) > MAX_ORDERED_LEVELS:
            self.typed_levels = None

    def _add_numbers(self, array: pa.Array, values: np.ndarray) -> bool:
        """The fast path, for cells that Arrow read as `values`. False if they must be parsed after all."""
        is_text = not is_number(array.type)
        finite = np.isfinite(values)
        if not finite.all():
            if is_text:
                return False
            values = values[finite]
        if self.date_format and len(values):
            # 20240131 may be a date.
            first = RawColumn(array.drop_null()[:1])
            if first.dates(self.date_format, day_first=True).formats:
                return False
        self.fractional |= bool((values != np.floor(values)).any())
        self.has_bare_fraction = self.has_bare_fraction or (self.fractional and _has_fraction(values))
        if not self.fractional and np.abs(values).max(initial=0) >= MAX_EXACT_INTEGER:
            self._add_long_integers(array.cast(pa.string()))
        if not self.fractional:
            n_dialable = _count_dialable(values)
            self.n_dialable += n_dialable
            if is_text and n_dialable and not self.has_country_code:
                self.has_country_code = bool(pc.starts_with(array, "+").true_count)
        n_points = 0
        if is_text:
            n_points = _count_points(array)
            if n_points and not self.numerals[".", None] and not _proves_decimal_point(array, values):
                if not self.ambiguous_number:
                    self.ambiguous_number = array[mask_of(pc.match_substring(array, ".")).argmax()].as_py()
                n_points = 0
            if not (self.fractional or self.leading_zeros):
                self.leading_zeros = _has_leading_zero(array)
        self.n_filled += len(values)
        self.numerals.update({(".", None): n_points, (None, None): len(values) - n_points})
        return True

    def _add_texts(self, cells: RawColumn) -> None:
        n_filled = int(cells.counts[~cells.missing].sum())
        self.n_filled += n_filled
        self.missing_words.update(cells.texts.filter(cells.missing & ~cells.blank & (cells.counts > 0)).to_pylist())
        self.n_booleans += int(cells.counts[is_in(cells.lower, ["true", "false"])].sum())
        n_values = 0
        # A column of mostly words can only be labels, and free text is slow to parse.
        if self._n_words <= max(_ENOUGH_WORDS, (self.n_filled - n_filled) / 2):
            n_values = self._add_numerals(cells)
            if n_values < n_filled or self.date_format:
                n_values = max(n_values, self._add_dates(cells))
        self._n_words += n_filled - n_values
        if n_values < n_filled and len(self.levels) < _MAX_LEVELS:
            used = np.flatnonzero(~cells.blank & (cells.counts > 0))[:_MAX_LEVELS]
            texts = pc.utf8_slice_codeunits(cells.texts.take(used), 0, 200)
            for text, count in zip(texts.to_pylist(), cells.counts[used].tolist(), strict=True):
                self.levels[text] += count

    def _add_numerals(self, cells: RawColumn) -> int:
        n_numbers = 0
        unparsed = cells.text_counts > 0
        if cells.typed_numbers is not None:
            n_numbers = len(cells) - cells.typed_numbers.null_count
            self.numerals[None, None] += n_numbers
            typed = non_null(cells.typed_numbers)
            self.fractional |= bool(np.nansum(typed % 1))
            self.has_bare_fraction |= _has_fraction(typed)
            self.n_dialable += _count_dialable(typed)
        for shape, numeral, indices in cells.shapes.numerals:
            if count := int(cells.text_counts[indices].sum()):
                n_numbers += count
                unparsed[indices] = False
                needed = next(iter(numeral.plain)) if len(numeral.plain) == 1 else None
                self.numerals[needed, numeral.unit] += count
                self.leading_zeros |= bool(_LEADING_ZERO.fullmatch(shape))
                self.has_bare_fraction |= bool(_BARE_FRACTION.fullmatch(shape))
                if shape.startswith(("9" * 16, "-" + "9" * 16)):
                    self._add_long_integers(cells.texts.take(indices))
                if numeral.unit is None and _DIALABLE.fullmatch(shape.replace(" ", "")):
                    self.n_dialable += count
                    self.has_country_code |= shape.startswith("+")
                self.fractional |= all("." in plain for plain in numeral.plain.values())
                if numeral.ambiguous and not self.ambiguous_number:
                    self.ambiguous_number = cells.texts[indices[0]].as_py()
        if self.non_number is None and unparsed.any():
            self.non_number = cells.texts[unparsed.argmax()].as_py()
        return n_numbers

    def _add_dates(self, cells: RawColumn) -> int:
        day_first = cells.dates(self.date_format, day_first=True)
        order_matters = any(map(is_day_first, day_first.formats))
        month_first = cells.dates(self.date_format, day_first=False) if order_matters else day_first
        counts = {}
        for order, dates in ((True, day_first), (False, month_first)):
            counts[order] = int(cells.counts[(dates.times != NO_TIME) & ~cells.missing].sum())
            self.date_formats[order].update(dates.formats)
        self.dates.update(counts)
        differ = (day_first.times != month_first.times) & (np.minimum(day_first.times, month_first.times) != NO_TIME)
        if self.ambiguous_date is None and differ.any():
            self.ambiguous_date = cells.texts[differ.argmax()].as_py()
        self._add_years_and_zones(cells, day_first if counts[True] >= counts[False] else month_first)
        return max(counts.values())

    def _add_years_and_zones(self, cells: RawColumn, dates: Dates) -> None:
        is_date = dates.times != NO_TIME
        offsets = dates.offsets[is_date & ~np.isnan(dates.offsets)]
        if len(offsets) and self.zone != "offset":
            self.zone = "offset" if offsets.any() else "utc"
        self.short_years |= dates.short_years
        for other_format in filter(None, map(year_first, +dates.formats)):
            other = cells.dates(other_format, day_first=True)
            if self.year_first_years is not None and other.formats[other_format] == is_date.sum():
                self.year_first_years |= other.short_years
            else:
                self.year_first_years = None

    def _add_long_integers(self, texts: pa.Array) -> None:
        if len(self._long_integers) < _MAX_LONG_INTEGERS:
            texts = pc.replace_substring_regex(texts, r"\.0*$", "")
            digits = texts.filter(pc.match_substring_regex(texts, "^-?[1-9][0-9]{15,}$"))
            self._long_integers = pc.unique(pa.concat_arrays([self._long_integers, digits]))

    @property
    def floats_would_merge(self) -> bool:
        """Whether two different whole numbers, as long ids are, round to the same float."""
        integers = self._long_integers
        return len(integers) > 1 and len(pc.unique(integers.cast(pa.float64()))) < len(integers)

    @property
    def unit(self) -> str | None:
        """The unit that the column's numbers are in. Some may lack it."""
        units: Counter[str] = Counter()
        for (_, unit), count in self.numerals.items():
            if unit:
                units[unit] += count
        if not units:
            return None
        unit, count = units.most_common(1)[0]
        if unit == FLAGGED:
            return None if self.all_lettered else unit
        return unit if is_currency_symbol(unit) or count * 2 > self.numerals.total() else None

    @property
    def all_lettered(self) -> bool:
        """Whether every number has a letter beside it, as seats and classes do."""
        return {unit for _, unit in +self.numerals} == {FLAGGED}

    @property
    def own_mark(self) -> Mark | None:
        """The decimal mark that the cells themselves call for."""
        points, commas = self.n_needing("."), self.n_needing(",")
        if points == commas:
            return None
        return "." if points > commas else ","

    @property
    def own_day_first(self) -> bool | None:
        return None if self.dates[True] == self.dates[False] else self.dates[True] > self.dates[False]

    def n_needing(self, mark: Mark) -> int:
        return sum(count for (needed, _), count in self.numerals.items() if needed == mark)

    def n_numbers(self, mark: Mark, unit: str | None) -> int:
        return sum(
            count
            for (needed, written), count in self.numerals.items()
            if needed in (None, mark) and unit_fits(written, unit)
        )


def _has_fraction(values: np.ndarray) -> bool:
    return bool(np.any((values != 0) & (np.abs(values) < 1)))


def _count_dialable(values: np.ndarray) -> int:
    return int(np.count_nonzero((values >= 1e6) & (values < 1e15)))


def _count_points(texts: pa.Array) -> int:
    _, data = bytes_of(texts)
    return int(np.count_nonzero(data == ord(".")))


def _proves_decimal_point(texts: pa.Array, values: np.ndarray) -> bool:
    """Whether some point cannot be a thousands separator, as the one in 1.250 can."""
    if _has_fraction(values):
        return True
    return any(
        mask_of(pc.match_substring_regex(part, _LIKE_THOUSANDS)).sum() < _count_points(part)
        for part in (texts[:64], texts)
    )


def _has_leading_zero(texts: pa.Array) -> bool:
    offsets, data = bytes_of(texts)
    if not len(data):
        return False
    starts = offsets[:-1]
    suspects = (data.take(starts, mode="clip") == ord("0")) & (offsets[1:] - starts > 1)
    return bool(suspects.any() and is_digit(data[starts[suspects] + 1]).any())
