"""Reads JSON and JSON Lines."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import pyarrow as pa

from app.errors import Invalid, TooLarge
from app.spec.reading import ReadOptions, TableLimits
from app.tables.columns.raw_column import mixed
from app.tables.columns.words import as_text, quoted
from app.tables.formats.raw_table import RawTable, check_width, no_rows, rows_per_group
from app.tables.formats.text import TextFile

STARTS_LIKE_JSON = re.compile(rb'\s*(?:(?://|```)[^\n]*\n\s*)*(?:\[\s*(?:[\[{\]]|$)|\{\s*["}])')
"""Also under a comment or a code fence, so that these are named as the fault."""
_TWO_OBJECTS = re.compile(rb"\s*\{[^\n]*\}[ \t\r]*\n\s*\{")
_SHAPES = 'Send [{...}, ...], {"rows": [{...}]}, {"columns": [...], "data": [[...]]}, or one object a line.'
_PLAIN = {int: pa.int64(), float: pa.float64(), bool: pa.bool_(), str: pa.string()}
Record = dict[str, Any]


def open_json(file: TextFile, options: ReadOptions) -> RawTable:
    file.report.read_as["encoding"] = file.encoding
    if _TWO_OBJECTS.match(next(file.chunks())):
        return _open_lines(file)
    document = _parse(_whole_text(file), 1, file.limits)
    headers, columns = _columns_of(document, options, file.limits)
    check_width(len(headers), file.limits)
    if not columns or not columns[0]:
        raise no_rows()
    return RawTable(headers, lambda positions: iter([_table([columns[place] for place in positions])]))


def _whole_text(file: TextFile) -> bytes:
    blocks, size = [], 0
    for block in file.blocks():
        blocks.append(block.data)
        # The last line may have been given a line feed.
        if (size := size + len(block.data)) > file.limits.max_json_bytes + 1:
            detail = f"JSON is limited to {file.limits.max_json_bytes:,} bytes. Send JSON Lines, CSV or Parquet."
            raise TooLarge("json_too_large", detail)
    return b"".join(blocks)


def _open_lines(file: TextFile) -> RawTable:
    def batches() -> Iterator[list[Record]]:
        for block in file.blocks():
            lines = ((number, line) for number, line in enumerate(block.data.split(b"\n"), block.line) if line.strip())
            yield [_record(_parse(line, number, file.limits), f"line {number}", file.limits) for number, line in lines]

    keys: Record = {}
    for records in batches():
        keys |= dict.fromkeys(chain.from_iterable(records))
        check_width(len(keys), file.limits)
    headers = list(keys)

    def read(positions: Sequence[int]) -> Iterator[pa.Table]:
        size = rows_per_group(len(positions))
        for records in batches():
            for start in range(0, len(records), size):
                some = records[start : start + size]
                yield _table([[record.get(headers[place]) for record in some] for place in positions])

    return RawTable(headers, read)


def _without_repeats(pairs: list[tuple[str, Any]]) -> Record:
    record = dict(pairs)
    if len(record) < len(pairs):
        repeated = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise Invalid("invalid_json", f"An object has the key {quoted(repeated)} twice.")
    return record


# Unlike stricter parsers, this one takes the NaN that Python programs write, and integers of any length.
_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats)


def _parse(text: bytes, line: int, limits: TableLimits) -> Any:
    try:
        return _DECODER.decode(text.decode())
    except json.JSONDecodeError as error:
        detail = f"The JSON is not valid on line {line + error.lineno - 1}, column {error.colno}: {error.msg}."
        raise Invalid("invalid_json", detail) from None
    except ValueError:
        raise Invalid("invalid_json", "The JSON holds a number with thousands of digits.") from None
    except RecursionError:
        raise _too_deep(limits) from None


def _too_deep(limits: TableLimits) -> Invalid:
    return Invalid("json_too_deep", f"JSON may be nested at most {limits.max_json_depth} levels deep.")


def _columns_of(document: Any, options: ReadOptions, limits: TableLimits) -> tuple[list[str], list[Sequence[Any]]]:
    names, rows = options.columns, document
    if isinstance(document, dict):
        lists = {key: value for key, value in document.items() if isinstance(value, list)}
        tables = [key for key, value in lists.items() if key in ("rows", "data") or (value and type(value[0]) is dict)]
        if (
            key := "rows"
            if "rows" in tables
            else "data"
            if "data" in tables
            else tables[0]
            if len(tables) == 1
            else None
        ):
            names, rows = document.get("columns", names), document[key]
        elif lists and len(lists) == len(document) and len(set(map(len, lists.values()))) == 1:
            names, rows = list(lists), list(map(list, zip(*lists.values(), strict=True)))
        elif any(isinstance(value, list | dict) for value in document.values()):
            raise Invalid("invalid_rows", f"The JSON is not a table. {_SHAPES}")
        else:
            rows = [document]
    if rows and isinstance(rows[0], list):
        return _columns_of_lists(names, rows, options.header, limits)
    records = [_record(row, f"row {number}", limits) for number, row in enumerate(rows)]
    headers = list(dict.fromkeys(chain.from_iterable(records)))
    check_width(len(headers), limits)
    if len(headers) * len(records) > limits.max_json_bytes:
        raise TooLarge("json_too_large", "The rows have so few keys in common that the table would be too large.")
    return headers, [[record.get(header) for record in records] for header in headers]


def _columns_of_lists(
    names: Any, rows: list[Any], header: bool | None, limits: TableLimits
) -> tuple[list[str], list[Sequence[Any]]]:
    if names is None:
        has_header = all(isinstance(cell, str) for cell in rows[0]) if header is None else header
        names, rows = (rows[0], rows[1:]) if has_header else ([""] * len(rows[0]), rows)
    if not isinstance(names, list) or not all(isinstance(name, str | int) for name in names):
        raise Invalid("invalid_rows", f"`columns` is not a list of names. {_SHAPES}", field="columns")
    for number, row in enumerate(rows):
        if not isinstance(row, list) or len(row) != len(names):
            raise Invalid("invalid_rows", f"Row {number} is not a list of {len(names)} value(s), one for each column.")
        if not _is_flat(row):
            _check_depth(row, limits.max_json_depth - 1, limits)
    return list(map(str, names)), list(zip(*rows, strict=True))


def _is_flat(values: Any) -> bool:
    return {dict, list}.isdisjoint(map(type, values))


def _check_depth(value: Any, allowed: int, limits: TableLimits) -> None:
    if isinstance(value, dict | list):
        if allowed <= 0:
            raise _too_deep(limits)
        for inner in value.values() if isinstance(value, dict) else value:
            _check_depth(inner, allowed - 1, limits)


def _record(row: Any, place: str, limits: TableLimits) -> Record:
    if not isinstance(row, dict):
        raise Invalid("invalid_rows", f"The value on {place} is not an object. {_SHAPES}")
    if _is_flat(row.values()):
        return row
    _check_depth(row, limits.max_json_depth - 1, limits)
    return _without_repeats(list(_flattened(row, "")))


def _flattened(row: Record, prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in row.items():
        yield from _flattened(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]


def _table(columns: list[Sequence[Any]]) -> pa.Table:
    try:
        return pa.table(list(map(_array, columns)), list(map(str, range(len(columns)))))
    except UnicodeError:
        raise Invalid("invalid_json", "The JSON has a \\u escape that is only half of a character.") from None


def _array(values: Sequence[Any]) -> pa.Array:
    kinds = set(map(type, values)) - {type(None)}
    kind = _PLAIN.get(float if kinds == {int, float} else next(iter(kinds), str) if len(kinds) < 2 else list)
    if kind is not None:
        try:
            return pa.array(values, kind)
        except (OverflowError, pa.ArrowInvalid):
            pass  # Integers too long for the type are read from their digits.
    values = [None if type(value) is float and not math.isfinite(value) else value for value in values]
    texts = [None if value is None else _cell_text(value) for value in values]
    numbers = [
        value if type(value) is float or (type(value) is int and abs(value) < 2**53) else None for value in values
    ]
    return mixed(pa.array(texts, pa.string()), pa.array(numbers, pa.float64()))


def _cell_text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else as_text(value)
