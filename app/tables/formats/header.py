"""Finds where the table starts among the first rows of a text file or worksheet: titles, header and units."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Literal, NamedTuple

from app.errors import Invalid, Notice
from app.spec.columns import match_columns
from app.spec.reading import ReadOptions
from app.tables.columns.dates import match_date
from app.tables.columns.numerals import read_numeral
from app.tables.columns.words import is_missing, listed, quoted
from app.tables.formats.raw_table import Report, no_rows

HEAD_ROWS = 120
Kind = Literal["missing", "value", "word"]
_JUDGED_COLUMNS = 100
_NINES = str.maketrans("012345678", "9" * 9)
_UNIT = re.compile(r"[(\[].*[)\]]|units?")
_YEAR = re.compile(r"(19|20)[0-9]{2}")
RULE = r"[-=_*~+|: ]*[-=_*~]{3}[-=_*~+|: ]*"
"""A line drawn across the table."""


class Row(NamedTuple):
    line: int
    cells: list[str]
    """Tidy."""

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    @property
    def text(self) -> str:
        return ", ".join(self.filled)


@dataclass
class TableStart:
    headers: list[str]
    header_cells: list[str] | None
    """The header row, if the file has one."""
    first_line: int
    """Where the data starts."""
    n_fields: int
    """How many fields most rows have, counting blank ones."""
    value_columns: set[int]
    """The columns that start out with numbers, dates or booleans."""
    first_column: int
    """The first that is in use."""
    first_labels: set[str]
    """What that column holds more than once among the first rows."""


def kind_of(cell: str) -> Kind:
    return _kind_of_shape(cell[:100].translate(_NINES))


@lru_cache(4096)
def _kind_of_shape(shape: str) -> Kind:
    if is_missing(shape):
        return "missing"
    is_value = shape.lower() in ("true", "false") or ("9" in shape and (read_numeral(shape) or match_date(shape, True)))
    return "value" if is_value else "word"


def _is_unit(cell: str) -> bool:
    return bool(_UNIT.fullmatch(cell) or (kind_of(cell) == "word" and read_numeral(f"1 {cell}")))


def find_layout(
    head: Sequence[Row], options: ReadOptions, known: Sequence[str], report: Report, r_headers: Sequence[int] = ()
) -> TableStart:
    """`known` are names that the header is expected to hold.

    `r_headers` are the lines that could be a header written by R, which has no field above the row names.
    """
    rows = [row for row in head if any(row.cells)]
    if not rows:
        raise no_rows()
    sample = _Sample(rows, options.na_values or ())
    named = sample.row_naming(known)
    start = 0 if options.skip_rows is not None else sample.start() if named is None else named
    top, header, n_units = rows[start], options.header, options.skip_units
    if header is None:
        header = start == named or sample.is_header(start, assume=options.columns is None)
        if start != named and options.columns is None:
            _report_header(top, header, sample.kinds(top), report)
    if n_units is None:
        n_units = sample.count_units(start, wary=bool(known)) if header else 0
    body = rows[start + header + n_units :]
    if not body:
        raise no_rows()
    _report_skipped(rows[:start], rows[start + header :][:n_units], report)
    report.read_as |= {"header": header, "skip_rows": top.line - 1, "skip_units": n_units}

    n_fields = Counter(len(row.cells) for row in body).most_common(1)[0][0]
    headers = top.cells if header else [""] * max(n_fields, len(top.cells))
    one_short = all(len(row.cells) == len(headers) + 1 for row in body) and any(row.cells[-1] for row in body)
    if one_short and top.line in r_headers:
        headers = ["", *headers]
    if options.columns is not None:
        headers = _given_names(options.columns, max(_extent(top), _extent(body[0])), len(headers))
    first_column = min(next(place for place, cell in enumerate(row.cells) if cell) for row in [top, *body[:20]])
    first_column = min(first_column, len(headers) - 1)
    labels = Counter(cell for row in body for cell in row.cells[first_column : first_column + 1])
    repeated = {label for label, count in labels.items() if count > 1}
    header_cells = top.cells if header else None
    return TableStart(headers, header_cells, body[0].line, n_fields, set(sample.value_columns), first_column, repeated)


def _report_header(top: Row, header: bool, kinds: Counter[Kind], report: Report) -> None:
    if not header:
        message = f"The first row ({quoted(top.text)}) looks like data, so columns are numbered. If not, set `header`."
        report.warn(Notice(code="no_header", message=message))
    elif kinds["value"] > kinds["word"]:
        message = f"The first row ({quoted(top.text)}) was taken as the header. If it is data, set `header` to false."
        report.warn(Notice(code="doubtful_header", message=message))


def _report_skipped(titles: Sequence[Row], units: Sequence[Row], report: Report) -> None:
    if titles:
        message = f"Skipped above the table, up to line {titles[-1].line}: {listed(row.text for row in titles[:5])}."
        report.warn(Notice(code="title_skipped", message=f"{message} To start elsewhere, set `skip_rows`."))
    if units:
        message = f"Skipped as units or a second header, from line {units[0].line}: {quoted(units[0].text)}."
        report.warn(Notice(code="units_skipped", message=f"{message} To keep it, set `skip_units` to 0."))


def _extent(row: Row) -> int:
    return max(place for place, cell in enumerate(row.cells, 1) if cell)


def _given_names(names: list[str], n_filled: int, n_fields: int) -> list[str]:
    if not n_filled <= len(names) <= n_fields:
        detail = f"`columns` has {len(names)} name(s), but the file has {n_fields} column(s)."
        raise Invalid("wrong_column_count", detail, field="columns")
    return names


class _Sample:
    """The first filled rows. The later of them show what the data looks like."""

    def __init__(self, rows: Sequence[Row], na_values: Sequence[str]) -> None:
        self._rows, self._na_values = rows, na_values
        later = rows[len(rows) // 2 :][-24:] if len(rows) > 6 else rows[1:] or rows
        self._width = sorted(len(row.filled) for row in later)[len(later) * 3 // 4]
        self._later = [row for row in later if len(row.filled) * 2 > self._width]
        self.value_columns = []
        for place in range(min(max(len(row.cells) for row in later), _JUDGED_COLUMNS)):
            kinds = Counter(self._kind(row, place) for row in self._later)
            if kinds["value"] and kinds["value"] >= kinds["word"]:
                self.value_columns.append(place)

    def _kind(self, row: Row, place: int) -> Kind:
        return (
            kind_of(row.cells[place])
            if place < len(row.cells) and row.cells[place] not in self._na_values
            else "missing"
        )

    def kinds(self, row: Row) -> Counter[Kind]:
        return Counter(self._kind(row, place) for place in self.value_columns)

    def _is_wide(self, row: Row) -> bool:
        n_filled = len(row.filled)
        # A header may leave the column of row names blank.
        return n_filled * 2 > self._width or (n_filled * 2 == self._width and not row.cells[0])

    def _is_note(self, row: Row) -> bool:
        """A title, a comment, a rule, or a label with its value."""
        filled = row.filled
        if re.fullmatch(RULE, " ".join(filled)) or (len(filled) <= 2 and filled[0].endswith(":")):
            return True
        return not self._is_wide(row) or (filled[0].startswith("# ") and len(filled) != self._width)

    def _is_data(self, row: Row) -> bool:
        kinds = self.kinds(row)
        return kinds["value"] > kinds["word"] and len(row.filled) >= self._width and not self._is_note(row)

    def row_naming(self, known: Sequence[str]) -> int | None:
        for index, row in enumerate(self._rows[:30] if known else ()):
            if sum(name is not None for name in match_columns(known, row.cells)) * 2 > len(known):
                return index if self._is_wide(row) or not index + 1 < len(self._rows) else None
        return None

    def start(self) -> int:
        """The index of the header, or else of the first row of data."""
        rows, candidates, n_data = self._rows, [], 0
        for index, row in enumerate(rows[:-1] if self.value_columns else ()):
            kinds = self.kinds(row)
            set_off = index > 0 and row.line - rows[index - 1].line > rows[index + 1].line - row.line
            if kinds["word"] > kinds["value"] and not self._is_note(row):
                # Notes such as `Rows,150` look like data, but a blank line sets them off from the header.
                if not n_data or (set_off and not kinds["value"] and not self._repeats(index)):
                    candidates.append((self._names(index), len(set(row.filled)), index * set_off, -index))
            elif self._is_data(row) and (n_data := n_data + 1) > 3:
                break
        first = next((index for index, row in enumerate(rows) if not self._is_note(row)), 0)
        start = -max(candidates)[-1] if candidates else first
        # Sparse rows of data are not titles.
        while start and not candidates and self.kinds(rows[start - 1])["value"] and self._is_sparse_data(start - 1):
            start -= 1
        if start and not candidates and self._is_data(rows[start]) and self._is_sparse_header(start - 1):
            start -= 1
        return start

    def _names(self, index: int) -> bool:
        """Whether a row could be a header rather than the units under one."""
        filled = self._rows[index].filled
        under_another = index > 0 and self._rows[index].line == self._rows[index - 1].line + 1
        return not under_another or sum(map(_is_unit, filled)) * 2 <= len(filled)

    def _repeats(self, index: int) -> bool:
        return any(row.cells == self._rows[index].cells for row in self._rows[:index])

    def _is_sparse_data(self, index: int) -> bool:
        row, following = self._rows[index : index + 2]
        return len(row.cells) == len(following.cells) and not self.kinds(row)["word"] and following.line == row.line + 1

    def _is_sparse_header(self, index: int) -> bool:
        row, following = self._rows[index : index + 2]
        return len(row.filled) > 1 and len(row.cells) == len(following.cells) and self.kinds(row)["word"] > 0

    def is_header(self, index: int, assume: bool) -> bool:
        """`assume` is the answer where nothing tells."""
        row = self._rows[index]
        kinds = self.kinds(row)
        if kinds["word"]:
            return assume or kinds["word"] > kinds["value"]
        if not kinds["value"]:
            return assume
        following = self._rows[index + 1 : index + 3]
        return assume and bool(following) and self._is_series(row) and not any(map(self._is_series, following))

    def _is_series(self, row: Row) -> bool:
        """Years, or positions from 0, as spreadsheets and data frames name columns."""
        cells = [row.cells[place] for place in self.value_columns if self._kind(row, place) == "value"]
        if len(cells) < 2:
            return False
        years = all(map(_YEAR.fullmatch, cells)) and all(earlier < later for earlier, later in pairwise(cells))
        return years or (len(cells) > 2 and cells == list(map(str, range(len(cells)))))

    def count_units(self, header: int, wary: bool) -> int:
        """How many rows under the header hold words where the data has values. If `wary`, one must be a unit."""
        for count, row in enumerate(self._rows[header + 1 : -1][:3]):
            kinds = self.kinds(row)
            words = [cell for cell in row.filled if kind_of(cell) == "word"]
            others = {cell for other in self._later if other is not row for cell in other.cells[:_JUDGED_COLUMNS]}
            telling = (kinds["word"] > 1 and not wary) or (kinds["word"] and any(map(_is_unit, words)))
            if not re.fullmatch(RULE, " ".join(row.filled)) and (kinds["value"] or not telling or others & set(words)):
                return count
        return len(self._rows[header + 1 : -1][:3])
