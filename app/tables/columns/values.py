"""Converts single JSON values by the rules that files follow, without building a table."""

import math
import re
from collections.abc import Callable
from datetime import date
from functools import partial
from typing import Any

import numpy as np

from app.errors import Invalid
from app.spec.columns import ColumnSchema, Spelling
from app.tables.columns.dates import MICROSECONDS_A_DAY, fields_of, is_day_first, match_date
from app.tables.columns.numerals import numbers_among, read_numeral, unit_fits
from app.tables.columns.words import LABEL_TYPES, TRUTHS, as_text, is_missing, labeller, tidy
from app.tables.columns.zones import as_trained

_EPOCH = date(1970, 1, 1).toordinal()
_BARE_NUMBER = re.compile(r"[-+]?[0-9.,]+([eE][-+]?[0-9]+)?")
_WANTED = {"numeric": "a number", "datetime": "a date such as 2024-01-31", "boolean": "true or false"}


def converter(column: ColumnSchema) -> Callable[[Any], Any]:
    """Numbers and dates (days since 1970) become floats, NaN if missing. The rest become labels, None if missing."""
    if column.type in LABEL_TYPES:
        label = labeller(column.spelling)
        return lambda value: label(_text(column, value))
    if column.type == "numeric":
        return partial(_to_number, column, numbers_among(column.spelling.missing_words, column.spelling.decimal))
    return partial({"datetime": _to_days, "boolean": _to_boolean}[column.type], column)


def takes_numbers_as_given(column: ColumnSchema) -> bool:
    """Not where a number, such as -999, may stand for a missing value."""
    return column.type == "numeric" and not any(map(_BARE_NUMBER.fullmatch, column.spelling.missing_words))


def wrong_kind(column: ColumnSchema, value: Any) -> str:
    wanted = _WANTED.get(column.type, "a label")
    return f"The column {column.name!r} takes {wanted}, not {value!r:.80}. Correct it, or leave it empty if missing."


def knows_no_zone(column: ColumnSchema) -> bool:
    """Whether a model's input holds times by some clock, and the model was not told which."""
    return column.type == "datetime" and not (column.spelling.zone or column.spelling.timezone)


def has_zone(column: ColumnSchema, value: Any) -> bool:
    if not isinstance(value, str) or ":" not in value:
        return False
    text = tidy(value)
    found = match_date(text, True, column.spelling.date_format)
    return found is not None and fields_of(found[1], lambda start, end: int(text[start:end]), None).offset is not None


def zone_unexpected(column: ColumnSchema) -> str:
    return (
        f"A time in {column.name!r} has a zone, and was taken in UTC, but the training times had none. Unless those "
        "were in UTC, leave the zone off, or train with `timezone`."
    )


def _text(column: ColumnSchema, value: Any) -> str:
    if value is None or (isinstance(value, float) and not math.isfinite(value)):
        return ""
    if not isinstance(value, str | int | float):
        raise Invalid("invalid_value", wrong_kind(column, value))
    return tidy(as_text(value))


def _to_number(column: ColumnSchema, sentinels: list[float], value: Any) -> float:
    if type(value) is not float:
        text = _text(column, value)
        if is_missing(text) or text in column.spelling.missing_words:
            return math.nan
        numeral = read_numeral(text)
        if numeral is None or not unit_fits(numeral.unit, column.spelling.unit):
            raise Invalid("invalid_value", wrong_kind(column, value))
        value = numeral.value(column.spelling.decimal)
    return value if math.isfinite(value) and value not in sentinels else math.nan


def _to_days(column: ColumnSchema, value: Any) -> float:
    text = _text(column, value)
    if is_missing(text) or text in column.spelling.missing_words:
        return math.nan
    day_first = is_day_first(column.spelling.date_format)
    days = _days(text, bool(day_first), column.spelling)
    if days is not None and day_first is not None:
        return days
    swapped = _days(text, not day_first, column.spelling)
    if days is None:
        days = swapped
    elif swapped not in (None, days):
        detail = f"The date {text!r} in {column.name!r} reads both day-first and month-first. Write it year-first."
        raise Invalid("invalid_value", detail)
    if days is None:
        raise Invalid("invalid_value", wrong_kind(column, value))
    return days


def _days(text: str, day_first: bool, spelling: Spelling) -> float | None:
    found = match_date(text, day_first, spelling.date_format)
    if found is None:
        return None
    _, match = found
    fields = fields_of(match, lambda start, end: int(text[start:end]), spelling.year_pivot)
    try:
        days = date(fields.year, fields.month, fields.day).toordinal() - _EPOCH
    except ValueError:
        return None
    time = days * MICROSECONDS_A_DAY + fields.microseconds
    if spelling.timezone:
        [time] = as_trained(np.array([time]), np.array([fields.offset is not None]), spelling)
    return float(time) / MICROSECONDS_A_DAY if fields.valid_time else None


def _to_boolean(column: ColumnSchema, value: Any) -> bool | None:
    text = _text(column, value)
    if is_missing(text) or text in column.spelling.missing_words:
        return None
    if text.lower() not in TRUTHS:
        raise Invalid("invalid_value", wrong_kind(column, value))
    return TRUTHS[text.lower()]
