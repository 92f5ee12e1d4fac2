"""Finds where the table starts among the first rows of a text file or worksheet: titles, header and units."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from statistics import mode

from app.errors import Invalid
from app.tables.columns.words import listed, quoted
from app.tables.formats.head import Head, Row
from app.tables.formats.raw_table import Reading, no_rows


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


def find_start(
    head: Sequence[Row],
    reading: Reading,
    *,
    comments: Sequence[Row] = (),
    spaced: bool = False,
    quoted_lines: Sequence[int] = (),
) -> TableStart:
    """R writes no field above the row names. Its files are `spaced` by blanks or tabs, and by default quoted."""
    options = reading.options
    rows = [row for row in head if any(row.cells)]
    if not rows:
        raise no_rows()
    sample = Head(rows, options.na_values or ())
    questions = sample.row_of_questions()
    named = sample.row_naming(reading.expected) if questions is None else questions
    first = 0
    if options.skip_rows is None:
        first = sample.first_row() if named is None else named
    top = rows[first]

    has_header = options.header
    if has_header is None:
        has_header = first == named or sample.is_header(first, default=options.columns is None)
        if first != named and options.columns is None:
            _warn_of_header(top, has_header, sample.looks_like_data(first), reading)
    below = rows[first + 1 :] if has_header else rows[first:]
    n_units = options.skip_units
    if n_units is None:
        n_units = sample.count_units(first, strict=bool(reading.expected)) if has_header else 0
    units, body = below[:n_units], below[n_units:]
    if not body:
        raise no_rows()
    _warn_of_skipped([*comments, *rows[:first]], units, reading)
    reading.read_as |= {"header": has_header, "skip_rows": top.line - 1, "skip_units": n_units}

    n_fields = mode(len(row.cells) for row in body)
    headers = top.cells if has_header else [""] * max(n_fields, len(top.cells))
    one_short = all(len(row.cells) == len(headers) + 1 for row in body) and any(row.cells[-1] for row in body)
    if one_short and spaced and (top.line in quoted_lines or _has_row_numbers(body)):
        headers = ["", *headers]
    if units and first == questions:
        headers = _with_choices(headers, units[0].cells)
    elif units and sample.names_the_index(units[-1]) and headers[0] not in reading.expected:
        headers = [*units[-1].filled, *headers[len(units[-1].filled) :]]
    if options.columns is not None:
        if not max(_extent(top), _extent(body[0])) <= len(options.columns) <= len(headers):
            detail = f"`columns` has {len(options.columns)} name(s), but the file has {len(headers)} column(s)."
            raise Invalid("wrong_column_count", detail, field="columns")
        headers = options.columns
    last_above = max(row.line for row in [top, *units, *comments])
    first_column = min(len(headers) - 1, *(row.cells.index(row.filled[0]) for row in [top, *body[:20]]))
    labels = Counter(row.cells[first_column] for row in body if first_column < len(row.cells))
    return TableStart(
        headers=headers,
        header_cells=top.cells if has_header else None,
        data_line=next(row.line for row in head if row.line > last_above) if has_header else top.line,
        n_fields=n_fields,
        value_columns=sample.value_columns,
        first_column=first_column,
        repeated_labels={label for label, count in labels.items() if count > 1},
    )


def _with_choices(questions: Sequence[str], choices: Sequence[str]) -> list[str]:
    """A question of several parts is written once. Its further columns are named for it and their choice."""
    names = []
    question = ""
    for written, choice in zip_longest(questions, choices, fillvalue=""):
        question = written or question
        names.append(f"{question} - {choice}" if choice and not written else written)
    return names


def _has_row_numbers(rows: Sequence[Row]) -> bool:
    numbers = [row.cells[0] for row in rows]
    return len(set(numbers)) == len(numbers) > 2 and all(map(str.isdigit, numbers))


def _warn_of_header(top: Row, has_header: bool, looks_like_data: bool, reading: Reading) -> None:
    if not has_header:
        reading.warn(
            "no_header",
            f"The first row ({quoted(top.text)}) looks like data, so columns are numbered. If not, set `header`.",
        )
    elif looks_like_data:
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
