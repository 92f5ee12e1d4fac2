"""Reads JSON and JSON Lines."""

import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from statistics import mode
from typing import Any

import pyarrow as pa

from app.errors import Invalid, TooLarge
from app.tables.columns.raw_column import MAX_EXACT_INTEGER, mixed_cells
from app.tables.columns.words import as_text, quoted
from app.tables.formats.raw_table import RawTable, Reading, no_rows, rows_per_group, table_of
from app.tables.formats.text import TextFile

STARTS_LIKE_JSON = re.compile(rb'\s*(?:(?://|```)[^\n]*\n\s*)*(?:\[\s*(?:[\[{\]]|$)|\{\s*["}])')
"""Also under a comment or a code fence, so that the error points at that."""
_TWO_OBJECTS = re.compile(rb"\s*\{[^\n]*\}[ \t\r]*\n\s*\{")
_ADVICE = 'Send [{...}, ...], {"rows": [{...}]}, {"columns": [...], "data": [[...]]}, or one object a line.'
_ARROW_TYPES = {int: pa.int64(), float: pa.float64(), bool: pa.bool_(), str: pa.string()}
JsonRow = dict[str, Any]
Columns = tuple[list[str], list[Sequence[Any]]]


def open_json(file: TextFile) -> RawTable:
    reading = file.reading
    reading.read_as["encoding"] = file.encoding
    if _TWO_OBJECTS.match(next(file.chunks())):
        return _open_lines(file)
    document = _parse(_whole_text(file), 1, reading.limits.max_json_depth)
    if isinstance(document, dict) and (frame := _from_nested_objects(document)):
        if not any(map(_are_row_numbers, (document, *document.values()))):
            message = (
                "The outer keys of the JSON were taken for the columns. If they name rows, send a list of objects."
            )
            reading.warn("doubtful_header", message)
        document = frame
    names, rows = _find_rows(document, reading.options.columns)
    if rows and isinstance(rows[0], list):
        headers, columns = _columns_of_lists(names, rows, reading)
    else:
        headers, columns = _columns_of_objects(rows, reading)
    reading.check_width(len(headers))
    if not columns or not columns[0]:
        raise no_rows()
    return RawTable(
        headers, lambda positions: iter([_table([columns[position] for position in positions])]), typed=True
    )


def _whole_text(file: TextFile) -> bytes:
    limit = file.reading.limits.max_json_bytes
    blocks = []
    size = 0
    for block in file.blocks():
        blocks.append(block.data)
        size += len(block.data)
        # The last line may have been given a line feed.
        if size > limit + 1:
            raise TooLarge("json_too_large", f"JSON is limited to {limit:,} bytes. Send JSON Lines, CSV or Parquet.")
    return b"".join(blocks)


def _open_lines(file: TextFile) -> RawTable:
    max_depth = file.reading.limits.max_json_depth

    def batches() -> Iterator[list[JsonRow]]:
        for block in file.blocks():
            lines = enumerate(block.data.split(b"\n"), block.line)
            yield [
                _record(_parse(line, number, max_depth), f"line {number}", max_depth)
                for number, line in lines
                if line.strip()
            ]

    keys: JsonRow = {}
    for records in batches():
        keys |= dict.fromkeys(chain.from_iterable(records))
        file.reading.check_width(len(keys))
    headers = list(keys)

    def read(positions: Sequence[int]) -> Iterator[pa.Table]:
        size = rows_per_group(len(positions))
        for records in batches():
            for start in range(0, len(records), size):
                group = records[start : start + size]
                yield _table([[record.get(headers[position]) for record in group] for position in positions])

    return RawTable(headers, read, typed=True)


def _without_repeats(pairs: list[tuple[str, Any]]) -> JsonRow:
    record = dict(pairs)
    if len(record) < len(pairs):
        repeated = mode(key for key, _ in pairs)
        raise Invalid("invalid_json", f"An object has the key {quoted(repeated)} twice.")
    return record


# Unlike stricter parsers, this one takes the NaN that Python programs write, and integers of any length.
_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats)


def _parse(text: bytes, line: int, max_depth: int) -> Any:
    try:
        return _DECODER.decode(text.decode())
    except json.JSONDecodeError as error:
        detail = f"The JSON is not valid on line {line + error.lineno - 1}, column {error.colno}: {error.msg}."
        raise Invalid("invalid_json", detail) from None
    except ValueError:
        raise Invalid("invalid_json", "The JSON holds a number with thousands of digits.") from None
    except RecursionError:
        raise _too_deep(max_depth) from None


def _too_deep(max_depth: int) -> Invalid:
    return Invalid("json_too_deep", f"JSON may be nested at most {max_depth} levels deep.")


def without_pandas_forms(request: dict[str, Any], sources: Iterable[str]) -> dict[str, Any]:
    """A request whose rows are as `DataFrame.to_json` wrote them, with `rows` or `data` in their place.

    `sources` are the fields that can give its rows. Its other fields are passed on.
    """
    if type(request.get("data")) is list:
        if type(request.get("schema")) is dict:
            return {"rows" if key == "data" else key: value for key, value in request.items() if key != "schema"}
        return {key: value for key, value in request.items() if key != "index"}
    if any(type(request.get(source, {})) is not dict for source in sources):
        return request
    frame = _from_nested_objects({key: value for key, value in request.items() if type(value) is dict})
    return {key: value for key, value in request.items() if type(value) is not dict} | frame if frame else request


def _from_nested_objects(document: dict[str, Any]) -> dict[str, Any] | None:
    """`{columns, data}` from what pandas writes by default, `{column: {row: value}}`, or from its transpose."""
    inner = list(document.values())
    if not inner or not all(type(each) is dict and each.keys() == inner[0].keys() for each in inner) or not inner[0]:
        return None
    if _are_row_numbers(document) and not _are_row_numbers(inner[0]):
        return {"columns": list(inner[0]), "data": [[row[name] for name in inner[0]] for row in inner]}
    if not all(_is_flat(column.values()) for column in inner):
        return None
    return {"columns": list(document), "data": [[column[row] for column in inner] for row in inner[0]]}


def _are_row_numbers(keys: Iterable[str]) -> bool:
    return all(key.isdigit() for key in keys)


def _find_rows(document: Any, names: list[str] | None) -> tuple[Any, list[Any]]:
    """The column names, which the document's own override, and the rows."""
    if not isinstance(document, dict):
        return names, document
    lists = {key: value for key, value in document.items() if isinstance(value, list)}
    with_objects = [key for key, value in lists.items() if value and type(value[0]) is dict]
    key = next((key for key in ("rows", "data") if key in lists), None)
    if key is None and len(with_objects) == 1:
        key = with_objects[0]
    if key:
        return document.get("columns", names), document[key]
    if len(lists) == len(document) and len(set(map(len, lists.values()))) == 1:  # A list for each column.
        return list(lists), list(map(list, zip(*lists.values(), strict=True)))
    if not _is_flat(document.values()):
        raise Invalid("invalid_rows", f"The JSON is not a table. {_ADVICE}")
    return names, [document]


def _columns_of_objects(rows: list[Any], reading: Reading) -> Columns:
    records = [_record(row, f"row {number}", reading.limits.max_json_depth) for number, row in enumerate(rows)]
    headers = list(dict.fromkeys(chain.from_iterable(records)))
    reading.check_width(len(headers))
    if len(headers) * len(records) > reading.limits.max_json_bytes:
        raise TooLarge("json_too_large", "The rows have so few keys in common that the table would be too large.")
    return headers, [[record.get(header) for record in records] for header in headers]


def _columns_of_lists(names: Any, rows: list[Any], reading: Reading) -> Columns:
    if names is None:
        has_header = reading.options.header
        if has_header is None:
            has_header = all(isinstance(cell, str) for cell in rows[0])
        names, rows = (rows[0], rows[1:]) if has_header else ([""] * len(rows[0]), rows)
    if not isinstance(names, list) or not all(isinstance(name, str | int) for name in names):
        raise Invalid("invalid_rows", f"`columns` is not a list of names. {_ADVICE}", field="columns")
    for number, row in enumerate(rows):
        if not isinstance(row, list) or len(row) != len(names):
            raise Invalid("invalid_rows", f"Row {number} is not a list of {len(names)} value(s), one for each column.")
        if not _is_flat(row):
            _check_depth(row, reading.limits.max_json_depth)
    return list(map(str, names)), list(zip(*rows, strict=True))


def _is_flat(values: Any) -> bool:
    return {dict, list}.isdisjoint(map(type, values))


def _check_depth(value: Any, max_depth: int, depth: int = 1) -> None:
    if isinstance(value, dict | list):
        if depth >= max_depth:
            raise _too_deep(max_depth)
        for inner in value.values() if isinstance(value, dict) else value:
            _check_depth(inner, max_depth, depth + 1)


def _record(row: Any, where: str, max_depth: int) -> JsonRow:
    if not isinstance(row, dict):
        raise Invalid("invalid_rows", f"The value on {where} is not an object. {_ADVICE}")
    if _is_flat(row.values()):
        return row
    _check_depth(row, max_depth)
    return _without_repeats(list(_flattened(row, "")))


def _flattened(row: JsonRow, prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in row.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _table(columns: list[Sequence[Any]]) -> pa.Table:
    try:
        return table_of(list(map(_array, columns)))
    except UnicodeError:
        raise Invalid("invalid_json", "The JSON has a \\u escape that is only half of a character.") from None


def _array(values: Sequence[Any]) -> pa.Array:
    kinds = (set(map(type, values)) - {type(None)}) or {str}
    if kinds == {int, float}:
        kinds = {float}
    if len(kinds) == 1 and (kind := _ARROW_TYPES.get(kinds.pop())):
        # Integers too long for the type are read from their digits.
        with suppress(OverflowError, pa.ArrowInvalid):
            return pa.array(values, kind)
    values = [None if type(value) is float and not math.isfinite(value) else value for value in values]
    texts = [None if value is None else _cell_text(value) for value in values]
    numbers = [
        value if type(value) is float or (type(value) is int and abs(value) < MAX_EXACT_INTEGER) else None
        for value in values
    ]
    return mixed_cells(pa.array(texts, pa.string()), pa.array(numbers, pa.float64()))


def _cell_text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else as_text(value)
