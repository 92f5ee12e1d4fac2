"""Takes what is not data out of the rows of a text file or worksheet: blanks, rules, repeated headers and footers."""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app.errors import Invalid
from app.spec.columns import match_columns
from app.tables.columns.raw_column import Mask, mask_of
from app.tables.columns.shapes import bytes_of
from app.tables.columns.words import PADDING, quoted, tidy
from app.tables.formats.head import RULE, CellKind, Row, kind_of
from app.tables.formats.header import TableStart
from app.tables.formats.raw_table import Reading

_LONGEST_FOOTER = 20
_LONGEST_TITLE = 5
_BREAKS_EXAMINED = 50
_TOTAL = r"(?i)^(?:(?:grand |sub-? ?)?totals?|sum|summe|gesamt|totale|totaal|合计|合計):?"
_LIKE_A_TOTAL = _TOTAL + r"(?:[( ].*)?$"
_SUBTOTAL = r"(?i)^(?P<group>.+) (?:(?:sub)?total|ergebnis|summe)$"
_SUMMARY = re.compile(r"(?i)(?:average|avg|mean|median|count):?")
_NOTE = re.compile(
    r"(?i)# |\* |©|\(?[0-9]+ (?:rows?|records?)|(?:source|notes?):|(?:exported|generated|printed|end of) "
)


def with_line_info(table: pa.Table, lines: np.ndarray, n_fields: np.ndarray) -> pa.Table:
    """Adds each row's line number, and how many fields it was written with."""
    table = table.append_column("line", pa.array(lines, pa.int64()))
    return table.append_column("fields", pa.array(n_fields, pa.int64()))


class _Examples:
    def __init__(self) -> None:
        self.count = 0
        self.first: list[Row] = []

    def add(self, table: pa.Table, chosen: Mask) -> None:
        indices = np.flatnonzero(chosen)
        self.count += len(indices)
        self.first += [_row(table, index) for index in indices[: 3 - len(self.first)]]

    def __str__(self) -> str:
        shown = ", ".join(f"line {row.line} ({quoted(row.text)})" for row in self.first)
        return shown + (f" and {self.count - len(self.first):,} more" if self.count > len(self.first) else "")


def _row(table: pa.Table, index: int | np.intp) -> Row:
    *cells, line, _ = (column[index].as_py() for column in table.columns)
    return Row(line, [tidy(cell or "") for cell in cells])


def _trimmed(column: pa.ChunkedArray) -> pa.Array:
    return pc.utf8_trim(column.combine_chunks().fill_null(""), PADDING + "\x1a")  # DOS's end-of-file mark.


def _rows_equal_to(cells: list[str], table: pa.Table, candidates: pa.Array) -> Mask:
    rows = np.flatnonzero(mask_of(candidates))
    for position, cell in enumerate(cells):
        if not len(rows):
            break
        rows = rows[mask_of(pc.equal(_trimmed(table[position].take(rows)), cell))]
    equal = np.zeros(len(table), bool)
    equal[rows] = True
    return equal


def _may_have_letters(cells: pa.Array) -> bool:
    """Far quicker than a pattern, which a column of numbers is thus spared."""
    return bool(bytes_of(cells)[1].max(initial=0) >= ord("A"))


def _subtotals(labels: pa.Array) -> Mask:
    """`North Total`, where other rows are called `North`."""
    if not pc.any(pc.match_substring(labels, " ")).as_py():
        return np.zeros(len(labels), bool)
    groups = pc.struct_field(pc.extract_regex(labels, _SUBTOTAL), "group")
    return mask_of(pc.is_in(groups, labels, skip_nulls=True))


class Trimmer:
    def __init__(self, start: TableStart, reading: Reading) -> None:
        self._start = start
        self._reading = reading
        self._width = len(start.headers)
        self._n_named = max((number for number, name in enumerate(start.headers, 1) if name), default=start.n_fields)
        self._skipped = _Examples()
        self._short = _Examples()
        self._totals = _Examples()
        self._empty: list[pa.Table] = []
        """Rows of empty cells that keep their place if a row with data follows."""
        self._second_table: Row | None = None
        """Its first row."""
        self._n_from_second_table = 0
        inputs = set(match_columns(reading.expected, start.headers)) if reading.row_for_row else set()
        self._inputs = [position for position, name in enumerate(start.headers) if name in inputs]

    def trim(self, tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
        """Takes and gives tables `with_line_info`. Rows that could be in the footer are held back."""
        held = None
        for table in map(self._without_filler, tables):
            if held is not None and len(table) > max(_LONGEST_FOOTER, self._reading.options.skip_footer or 0):
                yield self._with_empty_rows(self._checked(held))
                held = None
            held = table if held is None else pa.concat_tables([held, table])
        if held is not None:
            yield self._with_empty_rows(self._checked(self._without_footer(held)))
        self._warn()

    def _without_filler(self, table: pa.Table) -> pa.Table:
        start = self._start
        width = self._width
        n_fields = table["fields"].to_numpy()
        first = _trimmed(table[start.first_column])
        empty = _rows_equal_to([""] * width, table, pc.equal(first, "")) & (n_fields <= width)
        filler = np.zeros(len(table), bool)
        if start.header_cells and start.value_columns:
            header = (start.header_cells + [""] * width)[:width]
            filler = _rows_equal_to(header, table, pc.equal(first, header[start.first_column]))
        for index in np.flatnonzero(mask_of(pc.match_substring_regex(first, f"^(?:#|{RULE}$)"))):
            if first[index].as_py().startswith("#"):
                filler[index] |= n_fields[index] < width
            else:
                filler[index] |= width > 1 and _row(table, index).is_rule
        self._skipped.add(table, filler)
        # A blank line has no fields, and one of spaces has one.
        if self._reading.row_for_row and (with_fields := empty & (n_fields >= min(width, 2))).any():
            self._empty.append(table.filter(with_fields))
        if self._second_table is None and start.header_cells and start.value_columns:
            self._second_table = self._find_second_table(table, empty, n_fields)
        if empty.any() or filler.any():
            table = table.filter(~(empty | filler))
        if self._second_table:
            self._n_from_second_table += int((table["line"].to_numpy() >= self._second_table.line).sum())
        return table

    def _find_second_table(self, table: pa.Table, empty: Mask, n_fields: np.ndarray) -> Row | None:
        """After a gap or at a title: a header that is new or has a title of its own, and then more rows."""
        after_gap = np.append(False, empty[:-1])
        lone = (n_fields == 1) & (self._width > 1)
        for index in np.flatnonzero((after_gap | lone) & ~empty)[:_BREAKS_EXAMINED]:
            following = index + np.flatnonzero(~empty[index : index + 4 * _LONGEST_TITLE])
            rows = [_row(table, place) for place in following[: _LONGEST_TITLE + 2]]
            for n_titles, (row, below) in enumerate(pairwise(rows)):
                if len(row.filled) == 1:
                    continue
                is_new = n_titles or row.filled != list(filter(None, self._start.header_cells or ()))
                if is_new and self._value_kinds(row) == {"word"} and self._value_kinds(below):
                    return rows[0]
                break
        return None

    def _value_kinds(self, row: Row, among: Iterable[int] | None = None) -> set[CellKind]:
        """What the row's filled cells are, in the columns where the data has values."""
        columns = set(self._start.value_columns).intersection(range(self._width) if among is None else among)
        return {kind_of(row.cells[column]) for column in columns} - {"missing"}

    def _with_empty_rows(self, table: pa.Table) -> pa.Table:
        if not self._empty or not len(table):
            return table
        empty = pa.concat_tables(self._empty)
        due = pc.less(empty["line"], table["line"][-1])
        self._empty = [empty.filter(pc.invert(due))]
        return pa.concat_tables([table, empty.filter(due)]).sort_by("line")

    def _without_footer(self, table: pa.Table) -> pa.Table:
        stated = self._reading.options.skip_footer
        n_footer = self._count_footer(table) if stated is None else min(stated, len(table))
        self._reading.read_as["skip_footer"] = n_footer
        if n_footer:
            footer = _Examples()
            footer.add(table, np.arange(len(table)) >= len(table) - n_footer)
            self._reading.warn(
                "footer_skipped",
                f"Skipped as totals or notes below the table: {footer}. To keep them, set `skip_footer` to 0.",
            )
        return table.slice(0, len(table) - n_footer)

    def _count_footer(self, table: pa.Table) -> int:
        lines = table["line"].to_numpy()
        count = 0
        for index in range(len(table) - 1, 0, -1)[:_LONGEST_FOOTER]:
            row = _row(table, index)
            n_fields = table["fields"][index].as_py()
            if self._can_be_scored(row, n_fields):
                break
            sparse = self._width > 1 and len(row.filled) <= self._width // 2
            like_a_note = sparse and bool(row.filled) and kind_of(row.filled[0]) == "word"
            # A blank line says nothing in a file that has one after every row.
            after_gap = lines[index] > lines[index - 1] + 1 and (index < 2 or lines[index - 1] == lines[index - 2] + 1)
            if self._is_footer(row, n_fields, sparse) or (like_a_note and after_gap):
                count = len(table) - index
            elif not like_a_note:
                break
        return count

    def _can_be_scored(self, row: Row, n_fields: int) -> bool:
        if not self._inputs or n_fields < min(self._width, 2):
            return False
        kinds = self._value_kinds(row, self._inputs)
        return kinds == {"value"} or (not kinds and all(row.cells[position] for position in self._inputs))

    def _is_footer(self, row: Row, n_fields: int, sparse: bool) -> bool:
        label = row.filled[0] if row.filled else ""
        if not label or label in self._start.repeated_labels:
            return False
        value_columns = self._start.value_columns
        is_word = kind_of(label) == "word"
        misplaced = is_word and row.cells.index(label) in value_columns
        has_values = any(kind_of(cell) == "value" for cell in row.cells)
        if value_columns and re.fullmatch(_TOTAL, label):
            return True
        if re.match(_LIKE_A_TOTAL, label) and (misplaced or sparse):
            return True
        if _SUMMARY.fullmatch(label) and misplaced:
            return True
        if _NOTE.match(label) and (sparse or misplaced or (value_columns and not has_values)):
            return True
        lone_word = is_word and len(row.filled) == 1 and n_fields == 1
        # One word in a full row is more likely a bad value than a note.
        prose = misplaced and not has_values and ((sparse and " " in label) or n_fields != self._width)
        return self._width > 1 and (lone_word or prose)

    def _checked(self, table: pa.Table) -> pa.Table:
        n_fields = table["fields"].to_numpy()
        too_long = n_fields > self._width
        if too_long.any():
            index = too_long.argmax()
            row = _row(table, index)
            detail = (
                f"There are {n_fields[index]} fields on line {row.line} (starting {quoted(row.text)}), but the table "
                f"has {self._width} column(s). Quote cells that hold the delimiter, or set `delimiter`, `skip_rows` "
                "or `skip_footer`."
            )
            if self._second_table and self._second_table.line <= row.line:
                detail += f" Another table seems to start on line {self._second_table.line}."
            raise Invalid("too_many_fields", detail)
        self._short.add(table, n_fields < self._n_named)
        first = table[self._start.first_column].combine_chunks()
        if _may_have_letters(first):
            self._totals.add(table, mask_of(pc.match_substring_regex(first, _LIKE_A_TOTAL)) | _subtotals(first))
        return table

    def _warn(self) -> None:
        if self._skipped.count:
            self._reading.warn("rows_skipped", f"Skipped as comments, rules or repeats of the header: {self._skipped}.")
        n_left = self._n_from_second_table - self._reading.read_as.get("skip_footer", 0)
        if self._second_table and n_left > 0:
            self._reading.warn(
                "second_table",
                f"Another table seems to start on line {self._second_table.line} ({quoted(self._second_table.text)}), "
                f"and its rows were kept. To cut it off, set `skip_footer` to {self._n_from_second_table}.",
            )
        if self._short.count:
            self._reading.warn(
                "short_rows", f"Rows have too few fields, so their last columns are missing: {self._short}."
            )
        if self._totals.count:
            self._reading.warn(
                "totals_row", f"Rows that look like totals were kept: {self._totals}. Remove them if they are not data."
            )
