"""Reads delimited text, block by block, into cells."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from statistics import mode

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from app.errors import Invalid, TooLarge
from app.tables.columns.words import quoted, tidy
from app.tables.formats.comments import KEPT_COMMENTS, below_comments, count_early_comments, without_comments
from app.tables.formats.dialect import WHITESPACE, find_delimiter, quotes_as_text, quotes_swallow_rows, split_rows
from app.tables.formats.head import HEAD_ROWS, Row
from app.tables.formats.header import find_start
from app.tables.formats.raw_table import RawTable, Reading, table_of
from app.tables.formats.text import BLOCK_BYTES, Lines, TextFile
from app.tables.formats.trimming import Trimmer, with_line_info
from app.tables.parallel import in_threads
from app.tables.sheet_rows import RowCounter

_HEAD_BYTES = 2**16
_PIECE_BYTES = 2**20
_MOST_COMMENTS = 2 * KEPT_COMMENTS
_SEP_LINE = re.compile(r'"?sep=([^"\n\0])"?[,;\t]*\n', re.IGNORECASE)
_R_DELIMITERS = (WHITESPACE, " ", "\t")
_QUOTED_NUMBER = re.compile(r'"[-+]?[0-9][0-9.]*(?:\.[0-9]{3}|,[0-9]{1,2}|,[0-9]{4,})"')
_STAND_IN = "\x1f"
"""The delimiter that Arrow is given in place of one that is not a single byte."""


def open_delimited(file: TextFile) -> RawTable:
    reading = file.reading
    n_skipped = reading.options.skip_rows
    if n_skipped is None:
        n_skipped = count_early_comments(file.blocks(_HEAD_BYTES))
    lines = _head(file, n_skipped)
    opening = "".join(lines[:3])
    if opening.count("\0") * 5 > len(opening):  # UTF-16, or not text at all.
        raise file.undecodable("The file")
    delimiter = reading.options.delimiter
    if lines and (declared := _SEP_LINE.fullmatch(lines[0])):
        lines[0] = "\n"
        delimiter = delimiter or declared[1]
    table_lines = below_comments(lines)
    delimiter = delimiter or find_delimiter(table_lines if len(table_lines) > 1 else lines)
    comments, lines = without_comments(lines, n_skipped + 1, delimiter, reading)
    first_line = comments[-1].line if comments else n_skipped

    def blocks_after(line: int, size: int) -> Iterator[Lines]:
        return (block.after(line) for block in file.blocks(size))

    # Tabs need no quoting, so many programs write quotes between them as they come.
    quotes_are_text = delimiter == "\t" and not _quotes_pair_up(blocks_after(first_line, BLOCK_BYTES), lines, reading)
    if quotes_are_text:
        lines = [quotes_as_text(line.encode()).decode() for line in lines]
    head = [Row(n_skipped + above + 1, list(map(tidy, cells))) for above, cells in split_rows(lines, delimiter)]
    reading.check_width(max((len(row.cells) for row in head), default=0))
    quoted_lines = [number for number, line in enumerate(lines, n_skipped + 1) if line.startswith('"')]
    start = find_start(head, reading, comments=comments, spaced=delimiter in _R_DELIMITERS, quoted_lines=quoted_lines)
    reading.quotes_numbers = any(map(_QUOTED_NUMBER.search, lines[start.data_line - n_skipped - 1 :]))
    reading.read_as |= {"delimiter": delimiter, "encoding": file.encoding}
    # Wide rows come in larger blocks, since each column of each block has a fixed cost.
    size = BLOCK_BYTES * min(1 + start.n_fields // 1000, 4)
    n_rows_above = n_skipped + sum(row.line < start.data_line for row in head)

    def read(positions: Sequence[int]) -> Iterator[pa.Table]:
        blocks = blocks_after(start.data_line - 1, size)
        if quotes_are_text:
            blocks = (Lines(quotes_as_text(block.data), block.line) for block in blocks)
        records = _whole_records(blocks, delimiter, reading)
        tables = in_threads(partial(_parse, delimiter, start.n_fields, len(start.headers)), records)
        trimmed = Trimmer(start, reading).trim(tables)
        for table in _counted(trimmed, RowCounter(reading.sheet_rows), start.data_line - 1 - n_rows_above):
            yield table.select(positions)

    return RawTable(start.headers, read)


def _counted(tables: Iterable[pa.Table], counter: RowCounter, n_breaks: int) -> Iterator[pa.Table]:
    """A row of a spreadsheet may span lines. `n_breaks` counts the line breaks within the cells above the tables."""
    last_row: list[pa.Table] = []
    for table in filter(len, tables):
        rows = pa.concat_tables([*last_row, table])
        lines = rows["line"].to_numpy()
        breaks_above = np.zeros(len(rows), int)
        if len(before_gaps := np.flatnonzero(np.diff(lines) > 1)):
            breaks_above[before_gaps + 1] = _count_breaks(rows.drop_columns(["line", "fields"]).take(before_gaps))
        counter.add((lines - n_breaks - np.cumsum(breaks_above))[-len(table) :])
        n_breaks += breaks_above.sum()
        last_row = [table.slice(len(table) - 1)]
        yield table


def _count_breaks(cells: pa.Table) -> np.ndarray:
    return np.sum([pc.count_substring(column, "\n").fill_null(0) for column in cells.columns], axis=0)


def _head(file: TextFile, n_skipped: int) -> list[str]:
    """The first lines, of which opening comments do not count towards the limit."""
    lines: list[str] = []
    limit = HEAD_ROWS
    for block in file.blocks(_HEAD_BYTES):
        for line in block.after(n_skipped).data.splitlines(keepends=True):
            if line.startswith((b"#", b"\n")) and len(lines) + HEAD_ROWS == limit < _MOST_COMMENTS:
                limit += 1
            lines.append(line.decode())
            if len(lines) == limit:
                return lines
        if len(lines) >= 10 and sum(map(len, lines[-5:])) > _HEAD_BYTES // 4:
            break
    return lines


def _quotes_pair_up(blocks: Iterable[Lines], head: Sequence[str], reading: Reading) -> bool:
    n_tabs = mode([len(cells) - 1 for _, cells in split_rows(head, "\t") if len(cells) > 1] or [0])
    try:
        return not any(quotes_swallow_rows(block.data, n_tabs) for block in _whole_records(blocks, "\t", reading))
    except (Invalid, TooLarge) as error:
        if error.code not in ("unclosed_quote", "cell_too_large"):
            raise
        return False


def _whole_records(blocks: Iterable[Lines], delimiter: str, reading: Reading) -> Iterator[Lines]:
    """Blocks that do not end inside a quoted cell, in the plain dialect that Arrow reads."""
    quoting = _Quoting(delimiter)
    rest = Lines(b"", 0)
    for block in blocks:
        data = quoting.plain(rest.data + block.data)
        block = Lines(data, rest.line if rest.data else block.line)
        end = len(data)
        while (open_quote := quoting.first_unclosed(data, end)) < end:
            end = data.rfind(b"\n", 0, open_quote) + 1
        rest = Lines(data[end:], block.line_at(end) if end < len(data) else 0)
        if end:
            yield Lines(data[:end], block.line)
        if len(rest.data) > 2 * reading.limits.max_cell_bytes + BLOCK_BYTES:
            closed = rest.data + b'"\n'
            if quoting.first_unclosed(closed, len(closed)) > len(rest.data):
                raise reading.cell_too_large(f"that opens with a quote on line {rest.line}")
            break
    if rest.data:
        line = quoted(rest.data.partition(b"\n")[0].decode())
        detail = f"A quote on line {rest.line} is not closed: {line}. Close it, or double it inside a quoted cell."
        raise Invalid("unclosed_quote", detail)


class _Quoting:
    def __init__(self, delimiter: str) -> None:
        self._delimiter = delimiter
        self._byte = _as_byte(delimiter).encode()
        gap = re.escape(self._byte)
        inside = rb'[^"]*+(?:""[^"]*+)*+"'  # Up to and with the closing quote.
        # Text after a closing quote is harmless on one line. Lines later, it shows that the first quote was a stray.
        closed = rb'(?<![^%b\n]")(?:%b(?= *[%b\n])|[^"\n]*+(?:""[^"\n]*+)*+")' % (gap, inside, gap)
        self._balanced = re.compile(rb'(?:[^"]*+"(?:%b|(?<=[^%b\n]")))*+[^"]*+' % (closed, gap))
        self._padded_cell = re.compile(rb'(?<![^%b\n]) *("%b|"[^"]*+\Z)' % (gap, inside))
        written = rb"[ \t]+" if delimiter == WHITESPACE else re.escape(delimiter.encode())
        self._cell_or_delimiter = re.compile(rb'("[^"\n]*+")|%b' % written)

    def plain(self, data: bytes) -> bytes:
        """With a one-byte delimiter, and no spaces before an opening quote."""
        if self._delimiter == WHITESPACE:
            data = b"\n".join(line.strip(b" \t") for line in data.split(b"\n"))
        if self._byte.decode() == _STAND_IN:
            data = self._cell_or_delimiter.sub(lambda found: found[1] or self._byte, data)
        if self._byte != b" " and b'"' in data and b' "' in data:
            data = self._padded_cell.sub(rb"\1", data)
        return data

    def first_unclosed(self, data: bytes, end: int) -> int:
        """The offset of a quote that opens a cell and is not closed before `end`; `end` if there is none."""
        match = self._balanced.match(data, 0, end) if b'"' in data else None
        return match.end() if match else end


def _as_byte(delimiter: str) -> str:
    return delimiter if len(delimiter.encode()) == 1 else _STAND_IN


def _parse(delimiter: str, n_fields: int, width: int, block: Lines) -> pa.Table:
    """A table of `width` columns. Arrow parses the rows that have `n_fields`, and Python the others."""
    irregular: dict[int, str] = {}

    def set_aside(row: csv.InvalidRow) -> str:
        irregular[row.number - 1] = row.text
        return "skip"

    names = list(map(str, range(n_fields)))
    table = csv.read_csv(
        pa.BufferReader(block.data),
        csv.ReadOptions(column_names=names, use_threads=False, block_size=_piece_bytes(block.data)),
        csv.ParseOptions(
            delimiter=_as_byte(delimiter),
            newlines_in_values=b'"' in block.data,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        csv.ConvertOptions(
            check_utf8=False, column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
        ),
    )
    field_counts = np.full(len(table), min(n_fields, width))
    # Fields beyond the header count only if they are filled.
    for position in range(width, n_fields):
        lengths = pc.binary_length(pc.utf8_trim_whitespace(table[position])).fill_null(0)
        field_counts[np.asarray(lengths) > 0] = position + 1
    blanks = [pa.nulls(len(table), pa.string())] * (width - n_fields)
    table = table_of(table.columns[:width] + blanks)
    if irregular:
        rows = [next(split_rows([text], _as_byte(delimiter)))[1] for text in irregular.values()]
        padded = ([cell or None for cell in row[:width]] + [None] * (width - len(row)) for row in rows)
        extra = table_of([pa.array(cells, pa.string()) for cells in zip(*padded, strict=True)])
        extra_counts = [len(row) if any(map(tidy, row[width:])) else min(len(row), width) for row in rows]
        is_irregular = np.zeros(len(table) + len(rows), bool)
        is_irregular[list(irregular)] = True
        file_order = np.argsort(np.argsort(is_irregular, kind="stable"))
        table = pa.concat_tables([table, extra]).take(file_order)
        field_counts = np.concatenate([field_counts, extra_counts])[file_order]
    lines = _line_numbers(table, block)
    # Arrow gives a blank line as a row of empty cells. Few tables have either, and their first column tells.
    if table[0].null_count:
        field_counts[np.isin(lines, _blank_lines(block))] = 0
    return with_line_info(table, lines, field_counts)


def _piece_bytes(data: bytes) -> int:
    """Arrow parses a piece that stays in the processor's cache nearly twice as fast, but no row may be longer."""
    step = _PIECE_BYTES // 2
    short_rows = all(data.find(b"\n", start, start + step) >= 0 for start in range(0, len(data), step))
    return _PIECE_BYTES if short_rows and b'"' not in data else len(data) + 1


def _blank_lines(block: Lines) -> np.ndarray:
    ends = np.flatnonzero(np.frombuffer(block.data, np.uint8) == ord("\n"))
    return block.line + np.flatnonzero(np.diff(ends, prepend=-1) == 1)


def _line_numbers(table: pa.Table, block: Lines) -> np.ndarray:
    lines = block.line + np.arange(len(table))
    # Quoted cells may span lines.
    if b'"' in block.data and block.next_line > block.line + len(table):
        breaks = _count_breaks(table)
        lines += np.cumsum(breaks) - breaks
    return lines
