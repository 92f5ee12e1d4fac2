"""CSV that a spreadsheet can open safely."""

import csv
import io
import re
from collections.abc import Iterable
from typing import Any

import orjson

# Some spreadsheets skip leading spaces, and some take the full-width signs for the plain ones.
_FORMULA = re.compile(r"[\t\r\n]|\s*[-=+@－＝＋＠]")
# Signed numbers, and the dashes of a missing value: an apostrophe would spoil them for the next reader.
_HARMLESS = re.compile(r" *(?:[-+][0-9.,]*[0-9]\.?(?:[eE][-+]?[0-9]+|%)?|--?) *")
_WRITTEN_AS_IS = frozenset({int, float, type(None)})


def csv_bytes(rows: Iterable[Iterable[Any]], *, decimal_comma: bool = False) -> bytes:
    """The values are JSON's. Text that would start a formula gets a leading apostrophe."""
    text = io.StringIO()
    safe = ([value if type(value) in _WRITTEN_AS_IS else _text(value) for value in row] for row in rows)
    if decimal_comma:
        safe = ([str(value).replace(".", ",") if type(value) is float else value for value in row] for row in safe)
    csv.writer(text, delimiter=";" if decimal_comma else ",").writerows(safe)
    return text.getvalue().encode()


def without_apostrophe(text: str) -> str:
    """A cell as it was before `csv_bytes` wrote it."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text, 1) else text


def _text(value: Any) -> str:
    if not isinstance(value, str):
        return orjson.dumps(value).decode()
    return f"'{value}" if _FORMULA.match(value) and not _HARMLESS.fullmatch(value) else value
