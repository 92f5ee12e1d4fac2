"""The lines above a table that start with `#`. NumPy, gnuplot and others write the header as the last of them."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from itertools import dropwhile

from app.tables.columns.words import quoted, tidy
from app.tables.formats.dialect import WHITESPACE, split_rows
from app.tables.formats.head import Head, Row, kind_of
from app.tables.formats.raw_table import Reading
from app.tables.formats.text import Lines

KEPT_COMMENTS = 1000
"""How many of the last ones are looked at."""
_SURELY_COMMENTS = re.compile(rb"(?:(?:#(?:[ #][^\n]*+)?)?\n)*+")
_SURELY_A_COMMENT = re.compile(r"#(?:[ #]|$)")
"""`#1` and `#f00` may be cells."""
_NUMBER_OF = re.compile(r"#(?: of .+)?$")
"""Names in which the sign means a number."""


def count_early_comments(blocks: Iterable[Lines]) -> int:
    """How many lines of a very long opening comment can be passed over unseen."""
    count = 0
    for block in blocks:
        found = _SURELY_COMMENTS.match(block.data)
        assert found is not None
        count += found[0].count(b"\n")
        if found.end() < len(block.data):
            break
    return max(count - KEPT_COMMENTS, 0)


def below_comments(lines: Sequence[str]) -> Sequence[str]:
    return list(dropwhile(lambda line: line.startswith("#") or not line.strip(), lines))


def without_comments(
    lines: Sequence[str], first_line: int, delimiter: str, reading: Reading
) -> tuple[list[Row], list[str]]:
    """The comments, and the lines with blanks in their place. A header among them loses its `#`."""
    lines = list(lines)
    below = below_comments(lines)
    split = (Row(above, list(map(tidy, cells))) for above, cells in split_rows(below, delimiter))
    table = [row for row in split if any(row.cells)]
    marked = [index for index in range(len(lines) - len(below)) if lines[index].strip()]
    if not marked or not table:
        return [], lines
    # A line that is as wide as the table may be its header or a row, and then any after it are rows.
    rows = list(dropwhile(lambda index: not _may_be_row(lines[index], delimiter, table), marked))
    table[:0] = [Row(0, _cells(lines[index], delimiter)) for index in rows[1:]]
    marked = marked[: len(marked) - len(rows[1:])]

    def names_at(index: int) -> list[str] | None:
        return None if reading.options.header is False else _names(lines[index], delimiter, table)

    starts_here = reading.options.skip_rows is not None
    worded = marked[:1] if starts_here else [index for index in marked if any(map(str.isalnum, lines[index]))] or marked
    if len(worded) > 1 and _are_units(names_at(worded[-1])) and names_at(worded[-2]):
        worded.pop()
    last = worded[-1]
    if names := names_at(last):
        marked.remove(last)
        lines[last] = _line_of(names, delimiter)
        if len(worded) > 1 and delimiter == WHITESPACE:
            message = f"The comment {quoted(' '.join(names))} was taken as the header."
            reading.warn("doubtful_header", f"{message} If it is none, set `header` to false.")
    elif starts_here:
        return [], lines
    elif _may_be_row(lines[last], delimiter, table):
        marked.remove(last)
    comments = [Row(first_line + index, [tidy(lines[index])]) for index in marked]
    for index in marked:
        lines[index] = "\n"
    return comments, lines


def _may_be_row(line: str, delimiter: str, table: Sequence[Row]) -> bool:
    return not _SURELY_A_COMMENT.match(line) and len(_cells(line, delimiter)) == len(table[0].cells)


def _are_units(words: Sequence[str] | None) -> bool:
    """Unlike names, they may repeat or stand in brackets."""
    return words is not None and (len(set(words)) < len(words) or all(word.startswith(("(", "[")) for word in words))


def _names(comment: str, delimiter: str, table: Sequence[Row]) -> list[str] | None:
    """A word for each column, above a table that has no header of its own."""
    width = len(table[0].cells)
    sample = Head(table, ())
    kinds = sample.kinds(table[0])
    if kinds["word"] > kinds["value"]:
        return None
    # Above nothing but labels, only its form tells a header from a sentence.
    if not sample.value_columns and (width == 1 or f"{delimiter} " in comment or delimiter not in comment):
        return None
    cells = _cells(comment, delimiter)
    if len(cells) == width and delimiter != WHITESPACE and _NUMBER_OF.match(cells[0]):
        return cells
    for gap in (delimiter, WHITESPACE):
        names = _cells(comment.lstrip("# "), gap)
        if len(names) == width and all(kind_of(name) == "word" for name in names):
            return names
    return None


def _cells(line: str, delimiter: str) -> list[str]:
    return [tidy(cell) for _, cells in split_rows([line], delimiter) for cell in cells]


def _line_of(names: Sequence[str], delimiter: str) -> str:
    line = io.StringIO()
    csv.writer(line, delimiter=" " if delimiter == WHITESPACE else delimiter, lineterminator="\n").writerow(names)
    return line.getvalue()
