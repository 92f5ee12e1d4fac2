"""The first rows of a text file or worksheet, and what each looks like beside the data that follows."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import dropwhile, pairwise
from typing import Literal, NamedTuple

from app.spec.columns import loosely, match_columns
from app.tables.columns.dates import match_date
from app.tables.columns.numerals import FLAGGED, read_numeral, read_shape
from app.tables.columns.words import is_missing

HEAD_ROWS = 120
CellKind = Literal["missing", "value", "word"]
_JUDGED_COLUMNS = 100
_TO_SHAPE = str.maketrans("012345678", "9" * 9)
_UNIT = re.compile(r"[(\[].*[)\]]|units?")
_YEAR = re.compile(r"(19|20)[0-9]{2}")
_SURVEY_ROWS = 3
_SURVEY_WORDS = re.compile(r'(?:Open-Ended )?Response(?: ?ID)?$|\{"ImportId"')
_QUESTION_CODE = re.compile(r"Q[0-9]")
_QUALTRICS_NAMES = {"startdate", "enddate", "recordeddate", "finished"}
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
    def is_comment(self) -> bool:
        """It may also be a header whose first name is `#`."""
        return self.filled[0].partition(" ")[0] == "#"

    @property
    def is_rule(self) -> bool:
        return bool(re.fullmatch(RULE, " ".join(self.filled)))


def kind_of(cell: str) -> CellKind:
    return _kind_of_shape(cell[:100].translate(_TO_SHAPE))


@lru_cache(4096)
def _kind_of_shape(shape: str) -> CellKind:
    if is_missing(shape):
        return "missing"
    if "9" in shape and (read_shape(shape) or match_date(shape, day_first=True)):
        return "value"
    return "value" if shape.lower() in ("true", "false") else "word"


def _is_unit(cell: str) -> bool:
    numeral = read_numeral(f"1 {cell}") if kind_of(cell) == "word" else None
    return bool(_UNIT.fullmatch(cell) or (numeral and numeral.unit != FLAGGED))


class Head:
    """The first filled rows. The later of them show what the data looks like."""

    def __init__(self, rows: Sequence[Row], na_values: Sequence[str]) -> None:
        self._rows = rows
        self._na_values = na_values
        table = list(dropwhile(lambda row: row.is_comment, rows)) or rows
        later = table[len(table) // 2 :][-24:] if len(table) > 6 else (table[1:] or table)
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
        n_cells = len(row.cells) if filled[0] == "#" else len(filled)
        is_comment = row.is_comment and n_cells not in (self._width, *(len(each.cells) for each in self._data))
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

    def row_of_questions(self) -> int | None:
        """The index of a survey's header, if the export has a second one under it."""
        for index, (row, below) in enumerate(pairwise(self._rows[: _SURVEY_ROWS + 1])):
            if len(row.filled) > 1 and not self.kinds(row)["value"] and self._is_survey_header(below, row):
                return index
        return None

    def _is_survey_header(self, row: Row, header: Row) -> bool:
        answers = [other for other in self._data if other.line > row.line]
        if self.kinds(row)["value"] or not answers or row.cells == header.cells:
            return False
        known = {cell for other in answers for cell in other.cells}
        pairs = [(name, cell) for name, cell in zip(header.cells, row.cells, strict=False) if cell]
        unanswered = [(name, cell) for name, cell in pairs if cell not in known]
        if any(_SURVEY_WORDS.match(cell) for _, cell in unanswered):
            return True
        # Qualtrics repeats its own names, and words each question under its code.
        repeated = {loosely(name) for name, cell in unanswered if loosely(name) == loosely(cell)}
        questions = [cell for name, cell in unanswered if _QUESTION_CODE.match(name) and cell.endswith("?")]
        if repeated & _QUALTRICS_NAMES or len(questions) > 1:
            return True
        # SurveyMonkey has no id beside its prompts, or beside the choices that one question spans.
        is_survey = "respondent" in header.cells[0].lower() or any(name.endswith("?") for name in header.cells)
        lacks_id = bool(header.cells[0]) and not row.cells[0] and all(other.cells[0] for other in answers)
        return is_survey and lacks_id and (unanswered == pairs or not all(name for name, _ in pairs))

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

    def _rank_headers(self) -> dict[int, tuple[bool, bool, int, int]]:
        """The rows with words above the data's values.

        The best is not units, has no more names than the data has cells, has most names, and follows a gap.
        """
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
                    fits = any(len(row.filled) <= len(other.cells) for other in self._data)
                    ranks[index] = (not is_units, fits, len(set(row.filled)), index if after_gap else 0)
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

    def looks_like_data(self, index: int) -> bool:
        """It has values where the data has, or most of its words come again in their own columns."""
        row = self._rows[index]
        kinds = self.kinds(row)
        if kinds["word"] or kinds["value"]:
            return kinds["value"] > kinds["word"]
        below = {cell for other in self._rows[index + 1 :] for cell in enumerate(other.cells[:_JUDGED_COLUMNS])}
        judged = [cell for cell in enumerate(row.cells[:_JUDGED_COLUMNS]) if cell[1]]
        return sum(cell in below for cell in judged) * 2 > len(judged)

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
        # pandas writes several headers, and under them a row with the name of the index.
        top = self._rows[header]
        above = self._rows[header - 1] if header else top
        second_header = above.line == top.line - 1 and len(above.filled) > 1
        for count, row in enumerate(candidates):
            if (count or second_header) and self.names_the_index(row):
                return count + 1
            further = self._is_second_header(row, strict) or self._is_header_of_years(row, top)
            if not (row.is_rule or further or self._is_survey_header(row, top)):
                return count
        return len(candidates)

    def names_the_index(self, row: Row) -> bool:
        names = row.filled
        alone = row.cells[: len(names)] == names and len(names) < len(row.cells) and bool(self.value_columns)
        words = all(kind_of(name) == "word" for name in names)
        return alone and words and not row.is_rule and self._cells_besides(row).isdisjoint(names)

    def _is_second_header(self, row: Row, strict: bool) -> bool:
        kinds = self.kinds(row)
        words = {cell for cell in row.filled if kind_of(cell) == "word"}
        like_units = (kinds["word"] > 1 and not strict) or (kinds["word"] and any(map(_is_unit, words)))
        return bool(like_units) and not kinds["value"] and not words & self._cells_besides(row)

    def _is_header_of_years(self, row: Row, header: Row) -> bool:
        """Under names that span several columns, in a table whose own values are not years."""

        def has_years(some: Row) -> list[bool]:
            columns = (column for column in self.value_columns if self._kind(some, column) != "missing")
            return [bool(_YEAR.fullmatch(some.cells[column])) for column in columns]

        spans = len(set(header.filled)) < len(header.cells)
        others = (all(has_years(other)) for other in self._data if other is not row)
        return spans and len(has_years(row)) > 1 and all(has_years(row)) and not any(others)

    def _cells_besides(self, row: Row) -> set[str]:
        return {cell for other in self._data if other is not row for cell in other.cells[:_JUDGED_COLUMNS]}
