"""Takes what is not data out of the rows of a text file or worksheet: blanks, rules, repeated headers and footers."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from app.errors import Invalid, Notice
from app.tables.columns.raw_column import Mask, mask_of
from app.tables.columns.words import PADDING, quoted, tidy
from app.tables.formats.header import RULE, Row, TableStart, kind_of
from app.tables.formats.raw_table import Report

_LONGEST_FOOTER = 20
_TOTAL = r"(?i)^(?:(?:grand |sub-? ?)?totals?|sum|summe|gesamt|totale|totaal|合计|合計):?"
_LIKE_A_TOTAL = _TOTAL + r"(?:[( ].*)?$"
_SUMMARY = re.compile(r"(?i)(?:average|avg|mean|median|count):?")
_NOTE = re.compile(
    r"(?i)# |\* |©|\(?[0-9]+ (?:rows?|records?)|(?:source|notes?):|(?:exported|generated|printed|end of) "
)


def with_places(table: pa.Table, lines: NDArray[Any], n_fields: NDArray[Any]) -> pa.Table:
    """Adds each row's line number, and how many fields it was written with."""
    return table.append_column("line", pa.array(lines, pa.int64())).append_column(
        "fields", pa.array(n_fields, pa.int64())
    )


@dataclass
class _Seen:
    count: int = 0
    first: list[Row] = field(default_factory=list)

    def add(self, table: pa.Table, chosen: Mask) -> None:
        places = np.flatnonzero(chosen)
        self.count += len(places)
        self.first += [_row(table, place) for place in places[: 3 - len(self.first)]]

    def __str__(self) -> str:
        shown = ", ".join(f"line {row.line} ({quoted(row.text)})" for row in self.first)
        return shown + (f" and {self.count - len(self.first):,} more" if self.count > len(self.first) else "")


def _row(table: pa.Table, place: int | np.intp) -> Row:
    *cells, line, _ = (column[place].as_py() for column in table.columns)
    return Row(line, [tidy(cell or "") for cell in cells])


def _trimmed(column: pa.ChunkedArray) -> pa.Array:
    return pc.utf8_trim(column.combine_chunks().fill_null(""), PADDING + "\x1a")


class Trimmer:
    def __init__(self, layout: TableStart, n_footer: int | None, report: Report) -> None:
        self._layout, self._n_footer, self._report = layout, n_footer, report
        self._width = len(layout.headers)
        self._n_named = max((place for place, name in enumerate(layout.headers, 1) if name), default=layout.n_fields)
        self._skipped, self._short, self._totals = _Seen(), _Seen(), _Seen()

    def trim(self, tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
        """Takes and gives tables `with_places`."""
        held, n_held = None, max(_LONGEST_FOOTER, self._n_footer or 0) + 1
        for table in map(self._without_filler, tables):
            if held is not None and len(table) >= n_held:
                yield self._checked(held)
                held = None
            held = table if held is None else pa.concat_tables([held, table])
        if held is not None:
            yield self._checked(self._without_footer(held))
        self._tell()

    def _without_filler(self, table: pa.Table) -> pa.Table:
        layout = self._layout
        first = _trimmed(table[layout.first_column])
        empty = self._matching(table, mask_of(pc.equal(first, "")), [""] * self._width)
        empty &= table["fields"].to_numpy() <= self._width
        filler = np.zeros(len(table), bool)
        if layout.header_cells and layout.value_columns:
            header = (layout.header_cells + [""] * self._width)[: self._width]
            filler = self._matching(table, mask_of(pc.equal(first, header[layout.first_column])), header)
        for place in np.flatnonzero(mask_of(pc.match_substring_regex(first, f"^(?:#|{RULE}$)"))):
            short = table["fields"][place].as_py() < self._width
            if not first[place].as_py().startswith("#"):
                filler[place] |= self._width > 1 and bool(re.fullmatch(RULE, " ".join(_row(table, place).filled)))
            elif short:
                filler[place] = True
        self._skipped.add(table, filler)
        return table.filter(~(empty | filler)) if empty.any() or filler.any() else table

    @staticmethod
    def _matching(table: pa.Table, candidates: Mask, cells: list[str]) -> Mask:
        places = np.flatnonzero(candidates)
        for position, cell in enumerate(cells):
            if not len(places):
                break
            places = places[mask_of(pc.equal(_trimmed(table[position].take(places)), cell))]
        matching = np.zeros(len(table), bool)
        matching[places] = True
        return matching

    def _without_footer(self, table: pa.Table) -> pa.Table:
        n_footer = min(self._count_footer(table) if self._n_footer is None else self._n_footer, len(table))
        self._report.read_as["skip_footer"] = n_footer
        if n_footer:
            footer = _Seen()
            footer.add(table, np.arange(len(table)) >= len(table) - n_footer)
            message = f"Skipped as totals or notes below the table: {footer}. To keep them, set `skip_footer` to 0."
            self._report.warn(Notice(code="footer_skipped", message=message))
        return table.slice(0, len(table) - n_footer)

    def _count_footer(self, table: pa.Table) -> int:
        lines, count, n_doubtful = table["line"].to_numpy(), 0, 0
        for place in range(len(table) - 1, 0, -1)[:_LONGEST_FOOTER]:
            row, n_fields = _row(table, place), table["fields"][place].as_py()
            sparse = self._width > 1 and len(row.filled) <= max(self._width // 2, 1)
            set_off = lines[place] > lines[place - 1] + 1 and (place < 2 or lines[place - 1] == lines[place - 2] + 1)
            wordy = bool(row.filled) and kind_of(row.filled[0]) == "word"
            if self._is_footer(row, n_fields, sparse) or (sparse and wordy and set_off):
                count, n_doubtful = count + n_doubtful + 1, 0
            elif sparse and wordy:
                # This is a note only if one stands above it.
                n_doubtful += 1
            else:
                break
        return count

    def _is_footer(self, row: Row, n_fields: int, sparse: bool) -> bool:
        label, values = row.filled[0] if row.filled else "", self._layout.value_columns
        if label in self._layout.first_labels or not label:
            return False
        misfit = row.cells.index(label) in values and kind_of(label) == "word"
        has_values = any(kind_of(cell) == "value" for cell in row.cells)
        if values and re.fullmatch(_TOTAL, label):
            return True
        if re.match(_LIKE_A_TOTAL, label) and (misfit or sparse):
            return True
        if _SUMMARY.fullmatch(label) and misfit:
            return True
        if _NOTE.match(label) and (sparse or misfit or not has_values) and (values or sparse):
            return True
        lone = len(row.filled) == 1 and n_fields == 1 and kind_of(label) == "word"
        # One word in a full row is more likely a bad value than a note.
        prose = misfit and not has_values and ((sparse and " " in label) or n_fields != self._width)
        return self._width > 1 and (lone or prose)

    def _checked(self, table: pa.Table) -> pa.Table:
        n_fields = table["fields"].to_numpy()
        if (n_fields > self._width).any():
            place = int((n_fields > self._width).argmax())
            row = _row(table, place)
            detail = (
                f"There are {n_fields[place]} fields on line {row.line} (starting {quoted(row.text)}), but the table "
                f"has {self._width} column(s). Quote cells that hold the delimiter, or set `delimiter`, `skip_rows` "
                "or `skip_footer`."
            )
            raise Invalid("too_many_fields", detail)
        self._short.add(table, n_fields < self._n_named)
        self._totals.add(
            table, mask_of(pc.match_substring_regex(table[self._layout.first_column].combine_chunks(), _LIKE_A_TOTAL))
        )
        return table

    def _tell(self) -> None:
        if self._skipped.count:
            message = f"Skipped as comments, rules or repeats of the header: {self._skipped}."
            self._report.warn(Notice(code="rows_skipped", message=message))
        if self._short.count:
            message = f"Rows have too few fields, so their last columns are missing: {self._short}."
            self._report.warn(Notice(code="short_rows", message=message))
        if self._totals.count:
            message = f"Rows that look like totals were kept: {self._totals}. Remove them if they are not data."
            self._report.warn(Notice(code="totals_row", message=message))
