"""Reads delimited text, block by block, into cells."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from app.errors import Invalid
from app.spec.reading import ReadOptions, TableLimits
from app.tables.columns.words import quoted, tidy
from app.tables.formats.dialect import WHITESPACE, find_delimiter, split_rows
from app.tables.formats.header import HEAD_ROWS, Row, find_layout
from app.tables.formats.raw_table import RawTable, cell_too_large, check_width
from app.tables.formats.text import BLOCK_BYTES, Block, TextFile
from app.tables.formats.trimming import Trimmer, with_places
from app.tables.parallel import in_threads

_HEAD_BYTES = 2**16
_SEP_LINE = re.compile(r'"?sep=([^"\n\0])"?[,;\t]*\n', re.IGNORECASE)
_R_DELIMITERS = (WHITESPACE, " ", "\t")
_STAND_IN = "\x1f"
"""The delimiter that Arrow is given in place of one that is not a single byte."""


def open_delimited(file: TextFile, options: ReadOptions, known: Sequence[str]) -> RawTable:
    n_skipped = options.skip_rows or 0
    lines = _head(file, n_skipped)
    if (start := "".join(lines[:3])).count("\0") * 5 > len(start):
        raise file.undecodable("The file")
    declared = _SEP_LINE.fullmatch(lines[0]) if lines else None
    if declared:
        lines[0] = "\n"
    delimiter = options.delimiter or (declared[1] if declared else find_delimiter(lines))
    head = [Row(n_skipped + above + 1, list(map(tidy, cells))) for above, cells in split_rows(lines, delimiter)]
    check_width(max((len(row.cells) for row in head), default=0), file.limits)
    quoted_lines = [number for number, line in enumerate(lines, n_skipped + 1) if line.startswith('"')]
    layout = find_layout(head, options, known, file.report, quoted_lines if delimiter in _R_DELIMITERS else ())
    file.report.read_as |= {"delimiter": delimiter, "encoding": file.encoding}
    # Wide rows come in larger blocks, since each column of each block has a fixed cost.
    size = BLOCK_BYTES * min(1 + layout.n_fields // 1000, 4)

    def read(positions: Sequence[int]) -> Iterator[pa.Table]:
        blocks = (block.after(layout.first_line - 1) for block in file.blocks(size))
        records = _whole_records(blocks, delimiter, file.limits)
        tables = in_threads(partial(_parse, delimiter, layout.n_fields, len(layout.headers)), records)
        for table in Trimmer(layout, options.skip_footer, file.report).trim(tables):
            yield table.select(positions)

    return RawTable(layout.headers, read)


def _head(file: TextFile, n_skipped: int) -> list[str]:
    lines: list[str] = []
    for block in file.blocks(_HEAD_BYTES):
        lines += [line.decode() for line in islice(block.after(n_skipped).data.splitlines(True), HEAD_ROWS)]
        if len(lines) >= HEAD_ROWS or (len(lines) >= 10 and sum(map(len, lines[-5:])) > _HEAD_BYTES // 4):
            break
    return lines[:HEAD_ROWS]


def _whole_records(blocks: Iterable[Block], delimiter: str, limits: TableLimits) -> Iterator[Block]:
    """Blocks that do not end inside a quoted cell, in the plain dialect that Arrow reads."""
    quoting = _Quoting(delimiter)
    rest = Block(b"", 0)
    for block in blocks:
        data = quoting.plain(rest.data + block.data)
        block = Block(data, rest.line if rest.data else block.line)
        end = len(data)
        while (open_quote := quoting.first_unclosed(data, end)) < end:
            end = data.rfind(b"\n", 0, open_quote) + 1
        rest = Block(data[end:], block.line_at(end) if end < len(data) else 0)
        if end:
            yield Block(data[:end], block.line)
        if len(rest.data) > 2 * limits.max_cell_bytes + BLOCK_BYTES:
            if quoting.first_unclosed(rest.data + b'"\n', len(rest.data) + 2) > len(rest.data):
                raise cell_too_large(f"that opens with a quote on line {rest.line}", limits)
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
        inside = rb'[^"]*+(?:""[^"]*+)*+"'
        # Text after a closing quote is harmless on one line. Lines later, it shows that the first quote was a stray.
        closed = rb'(?<![^%b\n]")(?:%b(?= *[%b\n])|[^"\n]*+(?:""[^"\n]*+)*+")' % (gap, inside, gap)
        self._balanced = re.compile(rb'(?:[^"]*+"(?:%b|(?<=[^%b\n]")))*+[^"]*+' % (closed, gap))
        self._padded = re.compile(rb'(?<![^%b\n]) *("%b|"[^"]*+\Z)' % (gap, inside))
        written = rb"[ \t]+" if delimiter == WHITESPACE else re.escape(delimiter.encode())
        self._foreign = re.compile(rb'("[^"\n]*+")|%b' % written)

    def plain(self, data: bytes) -> bytes:
        if self._delimiter == WHITESPACE:
            data = b"\n".join(line.strip(b" \t") for line in data.split(b"\n"))
        if self._byte.decode() == _STAND_IN:
            data = self._foreign.sub(lambda found: found[1] or self._byte, data)
        if self._byte != b" " and b'"' in data and b' "' in data:
            data = self._padded.sub(rb"\1", data)
        return data

    def first_unclosed(self, data: bytes, end: int) -> int:
        """The place of a quote that opens a cell and is not closed before `end`; `end` if there is none."""
        match = self._balanced.match(data, 0, end) if b'"' in data else None
        return match.end() if match else end


def _as_byte(delimiter: str) -> str:
    return delimiter if len(delimiter.encode()) == 1 else _STAND_IN


def _parse(delimiter: str, n_fields: int, width: int, block: Block) -> pa.Table:
    """Arrow takes the rows that have the usual number of fields, and hands back the others to be put in place."""
    irregular: dict[int, str] = {}

    def set_aside(row: csv.InvalidRow) -> str:
        irregular[row.number - 1] = row.text
        return "skip"

    names = list(map(str, range(n_fields)))
    table = csv.read_csv(
        pa.BufferReader(block.data),
        csv.ReadOptions(column_names=names, use_threads=False, block_size=len(block.data) + 1),
        csv.ParseOptions(
            delimiter=_as_byte(delimiter),
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        csv.ConvertOptions(
            check_utf8=False, column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
        ),
    )
    fields = np.full(len(table), min(n_fields, width))
    for position in range(width, n_fields):
        fields[np.asarray(pc.binary_length(pc.utf8_trim_whitespace(table[position])).fill_null(0)) > 0] = position + 1
    blanks = [pa.nulls(len(table), pa.string())] * (width - n_fields)
    table = pa.table([*table.columns[:width], *blanks], list(map(str, range(width))))
    if irregular:
        rows = [next(split_rows([text], _as_byte(delimiter)))[1] for text in irregular.values()]
        padded = ([cell or None for cell in row[:width]] + [None] * (width - len(row)) for row in rows)
        extra = pa.table([pa.array(cells, pa.string()) for cells in zip(*padded, strict=True)], table.column_names)
        set_apart = np.zeros(len(table) + len(rows), bool)
        set_apart[list(irregular)] = True
        order = np.argsort(np.argsort(set_apart, kind="stable"))
        table = pa.concat_tables([table, extra]).take(order)
        counts = [len(row) if any(map(tidy, row[width:])) else min(len(row), width) for row in rows]
        fields = np.concatenate([fields, counts])[order]
    return with_places(table, _line_numbers(table, block), fields)


def _line_numbers(table: pa.Table, block: Block) -> np.ndarray:
    lines = block.line + np.arange(len(table))
    if b'"' in block.data and block.line_at(len(block.data)) > block.line + len(table):
        breaks = sum(np.asarray(pc.count_substring(column, "\n").fill_null(0)) for column in table.columns)
        lines += np.cumsum(breaks) - breaks
    return lines
