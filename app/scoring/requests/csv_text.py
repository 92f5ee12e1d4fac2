"""CSV that a spreadsheet can open safely."""

import csv
import io
import re
from collections.abc import Iterable
from typing import Any

import orjson

# Some spreadsheets skip leading spaces, and some take the full-width signs for the plain ones.
_FORMULA = re.compile(r"[\t\r\n]|\s*[-=+@－＝＋＠]")
_SIGNED_NUMBER = re.compile(r" *[-+][0-9.,]*[0-9]\.?([eE][-+]?[0-9]+)? *")
_WRITTEN_AS_IS = frozenset({int, float, type(None)})


def csv_bytes(rows: Iterable[Iterable[Any]]) -> bytes:
    """Cells are JSON values. Text that would start a formula gets a leading apostrophe."""
    text = io.StringIO()
    csv.writer(text).writerows([cell if type(cell) in _WRITTEN_AS_IS else _text(cell) for cell in row] for row in rows)
    return text.getvalue().encode()


def _text(cell: Any) -> str:
    if not isinstance(cell, str):
        return orjson.dumps(cell).decode()
    return f"'{cell}" if _FORMULA.match(cell) and not _SIGNED_NUMBER.fullmatch(cell) else cell
