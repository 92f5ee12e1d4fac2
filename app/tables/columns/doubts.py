"""Readings that are possible and yet may not be what was meant. Each is put to the user, and none is acted on."""

import re
from datetime import UTC, datetime

import numpy as np

from app.spec.columns import ColumnProfile, words_of
from app.tables.columns.dates import POSIX_PIVOT, is_day_first
from app.tables.columns.survey import Survey
from app.tables.columns.words import as_text, quoted

_YEARS_AHEAD = 10
_DATE_WORDS = re.compile(r"\w*(?<!up)(?<!candi)date|datum|fecha|dob|born|timestamp|datetime")
_DATE_ENDINGS = ("day", "when", "time", "month", "week", "at", "on")
"""These name a date only as the last word: `order_day`, but not `day_sales`."""
_SERIALS = (10_000, 60_000)
"""The days from 1927 to 2064, as spreadsheets count them."""
_MILLISECONDS = (10**11, 4 * 10**12)
"""From 1973 to 2096, as pandas writes dates to JSON."""
_NINES = re.compile(r"-?9+(\.9+)?")
_MOST_STAND_INS = 3
_NEIGHBOURS = 10


def order_guessed(name: str, example: str, date_format: str) -> str:
    order = "day" if is_day_first(date_format) else "month"
    return (
        f"Dates in {name!r}, such as {quoted(example)}, read both day-first and month-first. They were read "
        f"{order}-first ({date_format}). Set `date_format` to confirm or change that."
    )


def years_guessed(name: str, survey: Survey, pivot: int | None) -> list[str]:
    """What is in doubt about years of two digits."""
    years = survey.short_years
    if not years:
        return []
    doubts = []
    # Most dates such as 25/03/24 can be read year-first, but are then scattered over more years.
    if survey.date_format is None and survey.year_first_years and len(survey.year_first_years) < len(years):
        doubts.append(
            f"Dates in {name!r} were read with the year last, but fall in fewer years if it comes first. Set "
            "`date_format`, such as to %y-%m-%d, to confirm or change that."
        )
    first, last = min(years), max(years)
    if pivot is None and (first < 2000 <= last or last > datetime.now(UTC).year + _YEARS_AHEAD):
        doubts.append(
            f"Two-digit years in {name!r} were read as {first} to {last}. Set `year_pivot`, the earliest year that "
            f"they can stand for ({POSIX_PIVOT} by default), to confirm or change that."
        )
    return doubts


def percentages_mixed(name: str, survey: Survey) -> str | None:
    if survey.unit != "%" or not survey.has_bare_fraction:
        return None
    return (
        f"{name!r} has fractions such as 0.12 among percentages such as 12%. All were read as written, so those two "
        "are a hundred times apart. Write them one way."
    )


def serials_suspected(column: ColumnProfile) -> str | None:
    """A spreadsheet cell that has lost its format shows a date as a count of days, and JSON may as milliseconds."""
    if column.type != "numeric" or column.spelling.unit or column.min is None or column.max is None:
        return None
    words = words_of(column.name)
    dated = any(map(_DATE_WORDS.fullmatch, words)) or any(word in _DATE_ENDINGS for word in words[-1:])
    if not dated or {"per", "to"} & set(words):
        return None
    if _MILLISECONDS[0] <= float(column.min) <= float(column.max) <= _MILLISECONDS[1]:
        return (
            f"{column.name!r} is read as numbers, but looks like milliseconds since 1970. For dates, write it as text, "
            "in pandas with date_format='iso'. If it is meant as numbers, set its type in `types`."
        )
    if not _SERIALS[0] <= float(column.min) <= float(column.max) <= _SERIALS[1]:
        return None
    day = np.datetime64("1899-12-30") + int(float(column.min))
    return (
        f"{column.name!r} is read as numbers, but looks like a spreadsheet's dates, in which {as_text(column.min)} is "
        f"{day}. If so, give the column a date format there and save it again. If not, set its type in `types`."
    )


def stand_ins(ordered: np.ndarray) -> list[float]:
    """Values such as -999, at either end of a sorted column, that recur and lie far from all the others."""
    return [*_at_end(ordered, _outermost(ordered, low=True)), *_at_end(ordered, _outermost(ordered, low=False))]


def _outermost(ordered: np.ndarray, *, low: bool) -> list[tuple[float, int]]:
    """The first distinct values from one end inwards, with their counts."""
    found: list[tuple[float, int]] = []
    while len(ordered) and len(found) < _MOST_STAND_INS + _NEIGHBOURS:
        value = ordered[0 if low else -1]
        cut = int(ordered.searchsorted(value, "right" if low else "left"))
        rest = ordered[cut:] if low else ordered[:cut]
        found.append((float(value), len(ordered) - len(rest)))
        ordered = rest
    return found


def _at_end(ordered: np.ndarray, outermost: list[tuple[float, int]]) -> list[float]:
    """Surveys use several codes side by side, such as 97, 98 and 99, or -1, -8 and -9."""
    # One stray value beyond them does not make them real.
    if len(outermost) > 1 and outermost[0][1] == 1 and _NINES.fullmatch(as_text(outermost[1][0])):
        outermost = outermost[1:]
    values = [value for value, _ in outermost]
    for count in range(min(_MOST_STAND_INS, len(values) - 2), 0, -1):
        suspects, others = values[:count], values[count : count + _NEIGHBOURS]
        gap = abs(suspects[-1] - others[0])
        steps = np.abs(np.diff(others))
        apart = gap >= abs(others[-1] - others[0]) and gap > 1.5 * steps.max()
        # A lone 9 is so often a true count or dose that it must recur more, and follow codes such as 1, 2, 3.
        if not (outermost[0][1] >= 5 and steps.max() <= 1 if suspects[0] == 9 else outermost[0][1] >= 2):
            continue
        if suspects[-1] < 0 <= others[0] and all(map(float.is_integer, suspects)):
            usual = suspects[0] == -1 or bool(_NINES.fullmatch(as_text(suspects[0])))
            if (usual and (suspects[0] <= -99 or gap > 1.5 * steps.min())) or (apart and len(others) > 3):
                return suspects
        if not apart:
            continue
        extent = abs(float(ordered[-1 if suspects[0] < others[0] else 0]) - others[0])
        nines = [_NINES.fullmatch(as_text(value)) or abs(value - suspects[0]) <= 2 for value in suspects]
        # Prices end in nines too.
        priced = sum(as_text(value).endswith("9") for value in others) * 2 > len(others)
        outer = abs(suspects[0]) > abs(others[0])
        if _NINES.fullmatch(as_text(suspects[0])) and all(nines) and outer and gap > extent / 4 and not priced:
            return suspects
    return []
