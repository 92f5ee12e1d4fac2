"""Finds where the table starts among the first rows of a text file or worksheet: titles, header and units."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from statistics import mode
from typing import Literal, NamedTuple

from app.errors import Invalid
from app.spec.columns import match_columns
from app.tables.columns.dates import match_date
from app.tables.columns.numerals import read_numeral
from app.tables.columns.words import is_missing, listed, quoted
from app.tables.formats.raw_table import Reading, no_rows

HEAD_ROWS = 120
CellKind = Literal["missing", "value", "word"]
_JUDGED_COLUMNS = 100
_TO_SHAPE = str.maketrans("012345678", "9" * 9)
_UNIT = re.compile(r"[(\[].*[)\]]|units?")
_YEAR = re.compile(r"(19|20)[0-9]{2}")
RULE = r"[-=_*~+|: ]*[-=_*~]{3}[-=_*~+|: ]*"
"""A line drawn across the table."""


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    @property
    def text(self) -> str:
        return ", ".join(self.filled)

    @property
    def is_rule(self) -> bool:
        return bool(re.fullmatch(RULE, " ".join(self.filled)))


@dataclass
class TableStart:
    headers: list[str]
    header_cells: list[str] | None
    data_line: int
    n_fields: int
    """How many fields most rows have, counting blank ones."""
    value_columns: list[int]
    """The columns that start out with numbers, dates or booleans."""
    first_column: int
    """The first that is not blank."""
    repeated_labels: set[str]
    """What that column holds more than once among the first rows."""


def kind_of(cell: str) -> CellKind:
    return _kind_of_shape(cell[:100].translate(_TO_SHAPE))


@lru_cache(4096)
def _kind_of_shape(shape: str) -> CellKind:
    if is_missing(shape):
        return "missing"
    if "9" in shape and (read_numeral(shape) or match_date(shape, day_first=True)):
        return "value"
    return "value" if shape.lower() in ("true", "false") else "word"


def _is_unit(cell: str) -> bool:
    return bool(_UNIT.fullmatch(cell) or (kind_of(cell) == "word" and read_numeral(f"1 {cell}")))


def find_start(head: Sequence[Row], reading: Reading, r_headers: Sequence[int] = ()) -> TableStart:
    """`r_headers` are the lines that could be a header written by R, which has no field above the row names."""
    options = reading.options
    rows = [row for row in head if any(row.cells)]
    if not rows:
        raise no_rows()
    sample = _Head(rows, options.na_values or ())
    named = sample.row_naming(reading.expected)
    first = 0
    if options.skip_rows is None:
        first = sample.first_row() if named is None else named
    top = rows[first]

    has_header = options.header
    if has_header is None:
        has_header = first == named or sample.is_header(first, default=options.columns is None)
        if first != named and options.columns is None:
            _warn_of_header(top, has_header, sample.kinds(top), reading)
    below = rows[first + 1 :] if has_header else rows[first:]
    n_units = options.skip_units
    if n_units is None:
        n_units = sample.count_units(first, strict=bool(reading.expected)) if has_header else 0
    units, body = below[:n_units], below[n_units:]
    if not body:
        raise no_rows()
    _warn_of_skipped(rows[:first], units, reading)
    reading.read_as |= {"header": has_header, "skip_rows": top.line - 1, "skip_units": n_units}

    n_fields = mode(len(row.cells) for row in body)
    headers = top.cells if has_header else [""] * max(n_fields, len(top.cells))
    one_short = all(len(row.cells) == len(headers) + 1 for row in body) and any(row.cells[-1] for row in body)
    if one_short and top.line in r_headers:
        headers = ["", *headers]
    if options.columns is not None:
        if not max(_extent(top), _extent(body[0])) <= len(options.columns) <= len(headers):
            detail = f"`columns` has {len(options.columns)} name(s), but the file has {len(headers)} column(s)."
            raise Invalid("wrong_column_count", detail, field="columns")
        headers = options.columns
    first_column = min(len(headers) - 1, *(row.cells.index(row.filled[0]) for row in [top, *body[:20]]))
    labels = Counter(row.cells[first_column] for row in body if first_column < len(row.cells))
    return TableStart(
        headers=headers,
        header_cells=top.cells if has_header else None,
        data_line=body[0].line,
        n_fields=n_fields,
        value_columns=sample.value_columns,
        first_column=first_column,
        repeated_labels={label for label, count in labels.items() if count > 1},
    )


def _warn_of_header(top: Row, has_header: bool, kinds: Counter[CellKind], reading: Reading) -> None:
    if not has_header:
        reading.warn(
            "no_header",
            f"The first row ({quoted(top.text)}) looks like data, so columns are numbered. If not, set `header`.",
        )
    elif kinds["value"] > kinds["word"]:
        reading.warn(
            "doubtful_header",
            f"The first row ({quoted(top.text)}) was taken as the header. If it is data, set `header` to false.",
        )


def _warn_of_skipped(titles: Sequence[Row], units: Sequence[Row], reading: Reading) -> None:
    if titles:
        message = f"Skipped above the table, up to line {titles[-1].line}: {listed(row.text for row in titles[:5])}."
        reading.warn("title_skipped", f"{message} To start elsewhere, set `skip_rows`.")
    if units:
        message = f"Skipped as units or a second header, from line {units[0].line}: {quoted(units[0].text)}."
        reading.warn("units_skipped", f"{message} To keep it, set `skip_units` to 0.")


def _extent(row: Row) -> int:
    return max(number for number, cell in enumerate(row.cells, 1) if cell)


class _Head:
    """The first filled rows. The later of them show what the data looks like."""

    def __init__(self, rows: Sequence[Row], na_values: Sequence[str]) -> None:
        self._rows = rows
        self._na_values = na_values
        later = rows[len(rows) // 2 :][-24:] if len(rows) > 6 else (rows[1:] or rows)
        self._width = sorted(len(row.filled) for row in later)[len(later) * 3 // 4]  # The upper quartile.
        self._data = [row for row in later if len(row.filled) * 2 > self._width]
        self.value_columns = []
        for column in range(min(max(len(row.cells) for row in later), _JUDGED_COLUMNS)):
            kinds = Counter(self._kind(row, column) for row in self._data)
            if kinds["value"] and kinds["value"] >= kinds["word"]:
                self.value_columns.append(column)

    def _kind(self, row: Row, column: int) -> CellKind:
        if column >= len(row.cells) or row.cells[column] in self._na_values:
            return "missing"
        return kind_of(row.cells[column])

    def kinds(self, row: Row) -> Counter[CellKind]:
        """What `row` holds where the data has values."""
        return Counter(self._kind(row, column) for column in self.value_columns)

    def _is_wide(self, row: Row) -> bool:
        n_filled = len(row.filled)
        # A header may leave the column of row names blank.
        return n_filled * 2 > self._width or (n_filled * 2 == self._width and not row.cells[0])

    def _is_note(self, row: Row) -> bool:
        """A title, a comment, a rule, or a label with its value."""
        filled = row.filled
        is_label = len(filled) <= 2 and filled[0].endswith(":")
        is_comment = filled[0].startswith("# ") and len(filled) != self._width
        return row.is_rule or is_label or is_comment or not self._is_wide(row)

    def _is_data(self, row: Row) -> bool:
        kinds = self.kinds(row)
        return kinds["value"] > kinds["word"] and len(row.filled) >= self._width and not self._is_note(row)

    def row_naming(self, expected: Sequence[str]) -> int | None:
        """The index of a header that holds most of these names."""
        if expected:
            for index, row in enumerate(self._rows[:30]):
                if match_columns(expected, row.cells).count(None) * 2 < len(expected):
                    return index if self._is_wide(row) or row is self._rows[-1] else None
        return None

    def first_row(self) -> int:
        """The index of the header, or else of the first row of data."""
        if self.value_columns and (ranks := self._rank_headers()):
            return max(ranks, key=lambda index: ranks[index])
        rows = self._rows
        first = next((index for index, row in enumerate(rows) if not self._is_note(row)), 0)
        # Sparse rows above it were taken for titles, but may be data or the header.
        while first and self._is_sparse_data(rows[first - 1], rows[first]):
            first -= 1
        return first - 1 if first and self._is_sparse_header(rows[first - 1], rows[first]) else first

    def _rank_headers(self) -> dict[int, tuple[bool, int, int]]:
        """The rows with words above the data's values. The best is not units, has most names, and follows a gap."""
        rows = self._rows
        ranks = {}
        n_data = 0
        for index, (row, following) in enumerate(pairwise(rows)):
            kinds = self.kinds(row)
            if kinds["word"] > kinds["value"] and not self._is_note(row):
                gap = row.line - rows[index - 1].line if index else 0
                after_gap = gap > following.line - row.line
                repeated = any(above.cells == row.cells for above in rows[:index])
                # Notes such as `Rows,150` look like data, but a blank line sets them off from the header.
                if not n_data or (after_gap and not kinds["value"] and not repeated):
                    is_units = gap == 1 and sum(map(_is_unit, row.filled)) * 2 > len(row.filled)
                    ranks[index] = (not is_units, len(set(row.filled)), index if after_gap else 0)
            elif self._is_data(row):
                n_data += 1
                if n_data > 3:
                    break
        return ranks

    def _is_sparse_data(self, row: Row, below: Row) -> bool:
        kinds = self.kinds(row)
        only_values = "value" in kinds and "word" not in kinds
        return only_values and len(row.cells) == len(below.cells) and below.line == row.line + 1

    def _is_sparse_header(self, row: Row, below: Row) -> bool:
        return (
            len(row.filled) > 1
            and len(row.cells) == len(below.cells)
            and "word" in self.kinds(row)
            and self._is_data(below)
        )

    def is_header(self, index: int, default: bool) -> bool:
        row = self._rows[index]
        kinds = self.kinds(row)
        if kinds["word"]:
            return default or kinds["word"] > kinds["value"]
        if not kinds["value"]:
            return default
        following = self._rows[index + 1 : index + 3]
        return default and bool(following) and self._is_series(row) and not any(map(self._is_series, following))

    def _is_series(self, row: Row) -> bool:
        """Years, or positions from 0, as spreadsheets and data frames name columns."""
        cells = [row.cells[column] for column in self.value_columns if self._kind(row, column) == "value"]
        if len(cells) < 2:
            return False
        years = all(map(_YEAR.fullmatch, cells)) and all(earlier < later for earlier, later in pairwise(cells))
        return years or (len(cells) > 2 and cells == list(map(str, range(len(cells)))))

    def count_units(self, header: int, strict: bool) -> int:
        """How many rows under the header hold words where the data has values. If `strict`, one must be a unit."""
        candidates = self._rows[header + 1 : -1][:3]
        for count, row in enumerate(candidates):
            kinds = self.kinds(row)
            words = {cell for cell in row.filled if kind_of(cell) == "word"}
            in_data = {cell for other in self._data if other is not row for cell in other.cells[:_JUDGED_COLUMNS]}
            like_units = (kinds["word"] > 1 and not strict) or (kinds["word"] and any(map(_is_unit, words)))
            if not row.is_rule and (kinds["value"] or not like_units or words & in_data):
                return count
        return len(candidates)
