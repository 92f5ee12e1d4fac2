"""The ways people write a date. Patterns find the fields and leave their ranges to the caller."""

import re
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any, NamedTuple

from app.errors import Invalid

_MONTH_NAMES = "january february march april may june july august september october november december"
MONTHS = {name[:size]: month for month, name in enumerate(_MONTH_NAMES.split(), 1) for size in (3, 9)} | {"sept": 9}
_WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*"
_NAMED_MONTH = rf"(?P<b>{'|'.join(sorted(MONTHS, reverse=True))})\.?"
_DIRECTIVES = {
    **{letter: rf"(?P<{letter}>[0-9]{{1,2}})" for letter in "mHMS"},
    "d": r"(?P<d>[0-9]{1,2})(?:st|nd|rd|th)?",
    "Y": r"(?P<Y>[0-9]{4})",
    "y": r"(?P<y>[0-9]{2})",
    "b": _NAMED_MONTH,
    "B": _NAMED_MONTH,
    "a": _WEEKDAY,
    "A": _WEEKDAY,
    "I": r"(?P<H>[0-9]{1,2})",
    "f": r"(?P<f>[0-9]{1,6})[0-9]*",
    "p": r"(?P<p>[ap])\.?m\.?",
    "z": r"(?P<z>Z|(?:UTC|GMT)?(?:(?P<sign>[-+])(?P<zH>[0-9]{2}):?(?P<zM>[0-9]{2})?)?)",
    "Z": r"(?P<Z>UTC|GMT|Z)",
    "%": "%",
}
_TIME = r"(?:(?:T|,? +| at )%H:%M(?::%S(?:[.,]%f)?)?(?:\s?%p)? ?%z)?"

SECONDS_A_DAY = 86_400
MICROSECONDS_A_DAY = 1_000_000 * SECONDS_A_DAY
ISO = "%Y-%m-%d"
POSIX_PIVOT = 1969
RUN_TOGETHER = re.compile("%[YydmHM]%[YydmMS]")
"""Where nothing separates a format's fields, as in 20240131, their widths must."""
_UNAMBIGUOUS = (
    "%Y/%m/%d", "%Y.%m.%d", "%Y年%m月%d日", "%Y-%b-%d", "%d %b %Y", "%d. %b %Y", "%d %b, %Y", "%d-%b-%Y",
    "%d/%b/%Y", "%d%b%Y", "%d-%b-%y", "%d %b %y", "%b %d, %Y", "%b %d %Y", "%b-%d-%Y",
    "%a, %d %b %Y", "%a %d %b %Y", "%a, %b %d, %Y", "%a %b %d %Y",
)  # fmt: skip
_DAY_FIRST = ("%d/%m/%Y", "%d.%m.%Y", "%d-%m-%Y", "%d. %m. %Y", "%d/%m/%y", "%d.%m.%y", "%d-%m-%y")
_ROUGHLY_A_DATE = re.compile(r"[0-9][-/.年] ?[0-9]{1,2}[-/.月] ?[0-9]|" + "|".join(MONTHS), re.IGNORECASE)
# Version and section numbers, such as 1.2.10, would otherwise pass for dates.
_DOTTED_NUMBER = re.compile(r"(?:[0-9]\.[0-9]{1,2}|[0-9]{2}\.[0-9])\.[0-9]{2}")


class DateFields(NamedTuple):
    """Of one date as integers, or of many as arrays."""

    year: Any
    month: Any
    day: Any
    microseconds: Any
    """From midnight, in UTC."""
    valid_time: Any
    offset: Any
    """In minutes from UTC. None if no zone is written."""


def _swap_order(date_format: str) -> str:
    return re.sub("%[dm]", lambda found: "%m" if found[0] == "%d" else "%d", date_format)


_MONTH_FIRST = tuple(map(_swap_order, _DAY_FIRST))


@lru_cache(256)
def is_day_first(date_format: str | None) -> bool | None:
    """None for a format that says nothing about how to read 03/04/2024."""
    order = re.findall("%([dmYy])", date_format or "")[:2]
    return order[0] == "d" if set(order) == {"d", "m"} else None


@lru_cache(256)
def pattern_of(date_format: str) -> re.Pattern[str]:
    """A format without a time of day also takes dates that have one."""
    expanded = date_format.replace("%F", ISO).replace("%T", "%H:%M:%S")
    template = re.escape(expanded).replace(r"%\-", "%")  # %-d reads like %d.
    if not re.search("%-?[HIT]", date_format):
        template += _TIME
    widths = "{2}" if RUN_TOGETHER.search(date_format) else "{1,2}"
    try:
        source = re.sub("%(.?)", lambda found: _DIRECTIVES[found[1]].replace("{1,2}", widths), template)
        pattern = re.compile(source, re.IGNORECASE)
    except (KeyError, re.error):
        pattern = None
    if pattern is None or not pattern.groupindex.keys() & {"Y", "y"}:
        known = " ".join(f"%{letter}" for letter in _DIRECTIVES)
        detail = f"{date_format!r} is not a date format such as '%d/%m/%Y'. Give a year, and any of {known} once."
        raise Invalid("invalid_date_format", detail, field="date_format")
    return pattern


def match_date(text: str, day_first: bool, preferred: str | None = None) -> tuple[str, re.Match[str]] | None:
    """The format that fits `text`, and where its fields are. `day_first` also reorders the preferred format."""
    if preferred:
        if is_day_first(preferred) not in (None, day_first):
            preferred = _swap_order(preferred)
        if match := pattern_of(preferred).fullmatch(text):
            return preferred, match
    if not _ROUGHLY_A_DATE.search(text) or _DOTTED_NUMBER.fullmatch(text):
        return None
    for date_format in (ISO, *(_DAY_FIRST if day_first else _MONTH_FIRST), *_UNAMBIGUOUS):
        if match := pattern_of(date_format).fullmatch(text):
            return date_format, match
    return None


def iso_date(days: float) -> str:
    """From days since 1970. Midnight is left off."""
    return (datetime(1970, 1, 1) + timedelta(days)).isoformat().removesuffix("T00:00:00")


def year_first(date_format: str) -> str | None:
    """The other way to read a format such as %d-%m-%y, whose first field could as well be the year."""
    found = re.fullmatch(r"%[dm](\W+)(%[dmb])(\W+)%y", date_format)
    return found and f"%y{found[1]}{found[2].replace('d', 'm')}{found[3]}%d"


def fields_of(match: re.Match[str], digits: Callable[[int, int], Any], pivot: int | None) -> DateFields:
    """`digits(start, end)` is the number written at that place."""
    found = {name: text for name, text in match.groupdict().items() if text}

    def number(name: str, default: int = 0) -> Any:
        return digits(*match.span(name)) if name in found else default

    earliest = pivot or POSIX_PIVOT
    year = number("Y") if "Y" in found else earliest + (number("y") - earliest) % 100
    month = MONTHS.get(found["b"].lower(), 0) if "b" in found else number("m", 1)
    hour, minute, second = number("H"), number("M"), number("S")
    valid_time = (hour < 24) & (minute < 60) & (second < 61)
    if "p" in found:
        hour = hour % 12 + (12 if found["p"].lower() == "p" else 0)
    zone = (number("zH") * 60 + number("zM")) * (-1 if found.get("sign") == "-" else 1)
    fraction = number("f") * 10 ** (6 - len(found.get("f", "")))
    seconds = (hour * 60 + minute - zone) * 60 + second
    offset = zone if found.keys() & {"z", "Z"} else None
    return DateFields(year, month, number("d", 1), seconds * 10**6 + fraction, valid_time, offset)
