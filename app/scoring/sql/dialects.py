"""The few expressions in which Postgres and SQLite differ.

A cell is first brought to the form that a CSV dump of its table would have, whatever the column's SQL type. From there
it is read as `/predict` reads that dump.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Literal

from app.errors import Invalid
from app.features.expressions.operators import ARITHMETIC
from app.features.functions import DatePart
from app.scoring.sql.syntax import SqlStep, case, combine, quoted
from app.spec.base import Label
from app.tables.columns.words import PADDING
from app.tables.columns.zones import offset_changes

DialectName = Literal["postgres", "sqlite"]


class Dialect(ABC):
    name: DialectName
    greatest: str
    least: str
    fence: str
    """Ends a subquery, so that the planner does not copy its expressions into every use."""
    max_nesting: int
    """Of calls within one another, beyond those that every statement has."""
    max_name_bytes: int | None = None
    """A longer name is cut short."""

    def literal(self, value: Label) -> str:
        if isinstance(value, bool):
            return "TRUE" if value else "FALSE"
        return quoted(value, "'") if isinstance(value, str) else repr(value)

    def largest(self, values: Sequence[str]) -> str:
        return combine(values, ", ", self.greatest) if len(values) > 1 else values[0]

    def real(self, number: str) -> str:
        """Whole numbers would be divided as such, and Postgres would keep decimals exact."""
        return f"CAST({number} AS double precision)"

    def look_up(self, subject: str, branches: Sequence[tuple[str, str]], otherwise: str, sql_type: str) -> str:
        """A CASE from constants of `sql_type`, of which there may be many, to whole numbers or NULL."""
        return case(subject, branches, otherwise)

    @abstractmethod
    def arithmetic(self, name: str, *arguments: str) -> str:
        """Null where it overflows, and 0 where it underflows."""

    @abstractmethod
    def whole(self, number: str) -> str:
        """The integer at or below a positive number."""

    @abstractmethod
    def array(self, values: Sequence[float]) -> str: ...

    @abstractmethod
    def element(self, array: str, index: str) -> str:
        """Counted from 0."""

    @abstractmethod
    def count_passed(self, value: str, array: str, rising: Sequence[float]) -> str:
        """How many of `rising`, which `array` holds, are at or below a value that is not below the first."""

    @abstractmethod
    def text(self, column: str, *, short_booleans: bool = False) -> str:
        """Trimmed, and empty for null. With `short_booleans`, Postgres's are `t` and `f`, as it dumps them."""

    @abstractmethod
    def is_text(self, column: str) -> str:
        """Whether the cell is text, rather than a number that only became text here."""

    @abstractmethod
    def numeral(self, column: str) -> str:
        """As `text`, but without loss of digits."""

    @abstractmethod
    def number(self, numeral: str) -> str:
        """Null unless it is a plain, finite number."""

    @abstractmethod
    def lower(self, text: str) -> str:
        """Of ASCII's letters alone, so that no locale has a say."""

    @abstractmethod
    def date_text(self, column: str) -> str:
        """As `text`, with SQL's own dates in ISO's form."""

    @abstractmethod
    def real_time(self, text: str, step: SqlStep) -> str:
        """From year-first text in lower case, to text that the database reads. Null unless there is such a time."""

    @abstractmethod
    def clock_time(self, text: str, timezone: str | None) -> str:
        """A time with a zone as the clocks in `timezone` (by default UTC) show it, and another as it is."""

    @abstractmethod
    def utc_time(self, text: str, timezone: str) -> str:
        """A time without a zone is taken to be in `timezone`."""

    @abstractmethod
    def days(self, time: str) -> str:
        """Since 1970."""

    @abstractmethod
    def date_part(self, part: DatePart, time: str) -> str: ...


_DAYS_OF_ANY_YEAR = "(0?[1-9]|1[0-2])-(0?[1-9]|1[0-9]|2[0-8])|(0?[13-9]|1[0-2])-(29|30)|(0?[13578]|1[02])-31"
_BY_FOUR = "(0[48]|[2468][048]|[13579][26])"
_DAY = f"((?!0000)[0-9]{{4}}-({_DAYS_OF_ANY_YEAR})|([0-9]{{2}}{_BY_FOUR}|{_BY_FOUR}00)-0?2-29)"
_MINUTES = ":[0-5][0-9](:[0-5][0-9]([.][0-9]+)?)?"
_ZONE = "(z|utc|gmt|[-+](0[0-9]|1[0-5])(:?[0-5][0-9]|:[0-5][0-9]:[0-5][0-9])?)"
_CLOCK = f"(([01]?[0-9]|2[0-3]){_MINUTES}( ?{_ZONE})?|(0?[0-9]|1[0-2]){_MINUTES} ?[ap]m( {_ZONE})?)"
_REAL_TIME = f"^{_DAY}((t| +){_CLOCK})?$"
"""Postgres can cast whatever matches this. Before version 16 it cannot be asked."""


class Postgres(Dialect):
    """It raises an error, which ends the query, on a bad cast and on overflow or underflow. So each has a guard."""

    name = "postgres"
    greatest = "GREATEST"
    least = "LEAST"
    fence = "OFFSET 0"
    max_nesting = 200
    max_name_bytes = 63

    _NUMBER = "^[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9]{1,3})?$"
    _ABBREVIATIONS = ("CET", "EET", "MET", "WET")

    def literal(self, value: Label) -> str:
        text = super().literal(value)
        # What a backslash means in a plain string depends on a setting of the server.
        return "E" + text.replace("\\", "\\\\") if isinstance(value, str) and "\\" in text else text

    def look_up(self, subject: str, branches: Sequence[tuple[str, str]], otherwise: str, sql_type: str) -> str:
        # On a large table it compiles the statement, which takes minutes for a few hundred branches.
        if found := [branch for branch in branches if branch[1] != "NULL"]:
            keys, results = (f"ARRAY[{', '.join(each)}]" for each in zip(*found, strict=True))
            place = f"ARRAY_POSITION(CAST({keys} AS {sql_type}[]), CAST({subject} AS {sql_type}))"
            otherwise = f"COALESCE(({results})[{place}], {otherwise})"
        return case(subject, [branch for branch in branches if branch[1] == "NULL"], otherwise)

    def arithmetic(self, name: str, *arguments: str) -> str:
        result = ARITHMETIC[name].sql.format(*arguments)
        if name in ("+", "-"):
            return case("", [(" AND ".join(f"ABS({each}) < 8e307" for each in arguments), result)], "NULL")
        if name in ("*", "/"):
            left, right = (f"LN(ABS(NULLIF({each}, 0)))" for each in arguments)
            size = f"{left} {'+' if name == '*' else '-'} {right}"
            return case("", [(f"{size} < -700", "0"), (f"{size} > 709.78", "NULL")], result)
        return result

    def whole(self, number: str) -> str:
        return f"CAST(FLOOR({number}) AS integer)"

    def array(self, values: Sequence[float]) -> str:
        return f"CAST('{{{','.join(map(repr, values))}}}' AS double precision[])"

    def element(self, array: str, index: str) -> str:
        return f"({array})[{index} + 1]"

    def count_passed(self, value: str, array: str, rising: Sequence[float]) -> str:
        return f"WIDTH_BUCKET({value}, {array})"

    def text(self, column: str, *, short_booleans: bool = False) -> str:
        text = f"CONCAT({column})" if short_booleans else f"COALESCE(CAST({column} AS text), '')"
        padding = "[" + "".join(f"\\u{ord(character):04x}" for character in PADDING) + "]+"
        in_general = f"REGEXP_REPLACE({text}, {self.literal(f'^{padding}|{padding}$')}, '', 'g')"
        return case("", [(f"OCTET_LENGTH({text}) = LENGTH({text})", _trimmed_ascii(text))], in_general)

    def is_text(self, column: str) -> str:
        return f"CAST(PG_TYPEOF({column}) AS text) IN ('text', 'character varying', 'character', 'money')"

    def numeral(self, column: str) -> str:
        return _trimmed_ascii(f"CONCAT({column})")

    def number(self, numeral: str) -> str:
        size = f"WIDTH_BUCKET(ABS(CAST({numeral} AS numeric)), ARRAY[1e-300, 1.797e308])"
        in_range = case(size, [("0", "0"), ("1", self.real(numeral))], "NULL")
        return f"CASE WHEN LENGTH({numeral}) < 400 AND {numeral} ~ '{self._NUMBER}' THEN {in_range} END"

    def lower(self, text: str) -> str:
        return f'LOWER({text} COLLATE "C")'

    def date_text(self, column: str) -> str:
        # JSON's form does not depend on the session's DateStyle.
        return _trimmed_ascii(f"COALESCE(TO_JSON({column}) #>> '{{}}', '')")

    def real_time(self, text: str, step: SqlStep) -> str:
        text = rf"REGEXP_REPLACE({text}, '^([0-9]{{4}})[/.]([0-9]+)[/.]', E'\\1-\\2-')"
        # Digits beyond microseconds would be rounded, perhaps to the next day.
        text = step(rf"REGEXP_REPLACE({text}, '([.][0-9]{{6}})[0-9]+', E'\\1')")
        return step(f"CASE WHEN {text} ~ '{_REAL_TIME}' THEN {text} END")

    def clock_time(self, text: str, timezone: str | None) -> str:
        return self._time(text, self._zone(timezone or "UTC"), f"CAST({text} AS timestamp)")

    def utc_time(self, text: str, timezone: str) -> str:
        return self._time(
            text, "'UTC'", f"CAST({text} AS timestamp) AT TIME ZONE {self._zone(timezone)} AT TIME ZONE 'UTC'"
        )

    def days(self, time: str) -> str:
        return f"CAST(EXTRACT(EPOCH FROM {time}) AS double precision) / 86400"

    def date_part(self, part: DatePart, time: str) -> str:
        return f"CAST(EXTRACT({part.postgres} FROM {time}) AS double precision)"

    def _time(self, text: str, zone: str, without_zone: str) -> str:
        with_zone = f"CAST({text} AS timestamptz) AT TIME ZONE {zone}"
        return case("", [(f"{text} ~ ':.*[-+zcg]'", with_zone)], without_zone)

    def _zone(self, timezone: str) -> str:
        if timezone in self._ABBREVIATIONS:
            detail = f"Postgres takes {timezone!r} for a fixed offset. Train with a `timezone` such as 'Europe/Paris'."
            raise Invalid("not_exportable", detail, field="dialect")
        return self.literal(timezone)


def _trimmed_ascii(text: str) -> str:
    return f"BTRIM({text}, E' \\t\\n\\r\\f\\x0b')"


class Sqlite(Dialect):
    """A time is its seconds since 1970."""

    name = "sqlite"
    greatest = "MAX"
    least = "MIN"
    fence = "LIMIT -1 OFFSET 0"
    max_nesting = 8

    _WIDTH = 24
    """The most characters that a number takes."""
    _TIME_REWRITES = (
        # It takes an hour only as two digits, and only of a 24-hour clock.
        ("??????????[ T][0-9]:*", "SUBSTR({0}, 1, 11) || '0' || SUBSTR({0}, 12)"),
        (
            "???????????[01][0-9]:*[AP]M*",
            "SUBSTR({0}, 1, 11) || PRINTF('%02d', SUBSTR({0}, 12, 2) % 12 + 12 * ({0} GLOB '*PM*'))"
            " || REPLACE(REPLACE(SUBSTR({0}, 14), 'AM', ''), 'PM', '')",
        ),
        # It takes a zone only as -08:00.
        ("*:*[-+][0-9][0-9]", "{0} || ':00'"),
        ("*:*[-+][0-9][0-9][0-9][0-9]", "SUBSTR({0}, 1, LENGTH({0}) - 2) || ':' || SUBSTR({0}, -2)"),
        # Digits beyond milliseconds would be rounded, perhaps to the next day.
        ("?" * 19 + ".[0-9][0-9][0-9]*", "SUBSTR({0}, 1, 23) || LTRIM(SUBSTR({0}, 24), '0123456789')"),
    )

    def arithmetic(self, name: str, *arguments: str) -> str:
        return f"NULLIF(NULLIF({ARITHMETIC[name].sql.format(*arguments)}, 9e999), -9e999)"

    def whole(self, number: str) -> str:
        return f"CAST({number} AS integer)"

    def array(self, values: Sequence[float]) -> str:
        # It has no arrays, but finds a place in a blob at once.
        return f"CAST('{''.join(repr(value).ljust(self._WIDTH) for value in values)}' AS BLOB)"

    def element(self, array: str, index: str) -> str:
        return f"CAST(SUBSTR({array}, ({index}) * {self._WIDTH} + 1, {self._WIDTH}) AS REAL)"

    def count_passed(self, value: str, array: str, rising: Sequence[float]) -> str:
        """Finds the group, and then the place in it. A deeper search would overflow the parser."""
        size = math.isqrt(len(rising))

        def first_above(counts: range, result: Callable[[int], str]) -> str:
            branches = [(f"{value} < {rising[count + counts.step - 1]!r}", result(count)) for count in counts[:-1]]
            return case("", branches, result(counts[-1]))

        def in_group(start: int) -> str:
            return first_above(range(start, min(start + size, len(rising) + 1)), str)

        return first_above(range(1, len(rising) + 1, size), in_group)

    def text(self, column: str, *, short_booleans: bool = False) -> str:
        return f"COALESCE(TRIM(CAST({column} AS text), CHAR({', '.join(str(ord(each)) for each in PADDING)})), '')"

    def is_text(self, column: str) -> str:
        return f"TYPEOF({column}) = 'text'"

    def numeral(self, column: str) -> str:
        return case("", [(self.is_text(column), f"TRIM({column}, CHAR(32, 9, 10, 13))")], f"COALESCE({column}, '')")

    def number(self, numeral: str) -> str:
        # A bare cast would read '' and 'NA' as zero.
        real = f"CAST({numeral} AS REAL)"
        return f"CASE WHEN CAST({numeral} AS NUMERIC) = {numeral} AND ABS({real}) < 9e999 THEN {real} END"

    def lower(self, text: str) -> str:
        return f"LOWER({text})"

    def date_text(self, column: str) -> str:
        return self.text(column)

    def real_time(self, text: str, step: SqlStep) -> str:
        text = step(f"REPLACE(REPLACE(REPLACE(UPPER({text}), '/', '-'), 'UTC', 'Z'), 'GMT', 'Z')")
        for pattern, rewritten in self._TIME_REWRITES:
            text = step(case("", [(f"{text} GLOB '{pattern}'", rewritten.format(text))], text))
        # Its functions would also take a bare number, the word `now`, the year 0, 30 February and the hour 24.
        day = f"SUBSTR({text}, 1, 10)"
        is_day = f"{text} >= '0001' AND DATE({day}, '+0 days') = {day}"
        is_clock = f"SUBSTR({text}, 11) GLOB '[ T]*:*' AND LTRIM(SUBSTR({text}, 12)) < '24'"
        return step(f"CASE WHEN {is_day} AND ({text} = {day} OR {is_clock}) THEN {text} END")

    def clock_time(self, text: str, timezone: str | None) -> str:
        seconds = self._seconds(text)
        if timezone is None:
            return seconds
        return (
            f"({seconds} + {case('', [(self._has_zone(text), self._offset(seconds, timezone, by_clock=False))], '0')})"
        )

    def utc_time(self, text: str, timezone: str) -> str:
        seconds = self._seconds(text)
        return (
            f"({seconds} - {case('', [(self._has_zone(text), '0')], self._offset(seconds, timezone, by_clock=True))})"
        )

    def days(self, time: str) -> str:
        return f"{time} / 86400.0"

    def date_part(self, part: DatePart, time: str) -> str:
        return part.sqlite.format(f"{time}, 'unixepoch'")

    def _seconds(self, text: str) -> str:
        return f"(strftime('%s', {text}) + (strftime('%f', {text}) - strftime('%S', {text})))"

    def _has_zone(self, text: str) -> str:
        return f"({text} GLOB '*Z' OR {text} GLOB '*:*[-+][0-9][0-9]:[0-9][0-9]')"

    def _offset(self, seconds: str, timezone: str, *, by_clock: bool) -> str:
        """SQLite knows no zones, so each change of the clocks is written out. After the last, it is null."""
        changes = offset_changes(timezone)
        if len(changes) == 1:
            return str(changes[0].before)
        ends = ((change.at + (max(change.before, change.after) if by_clock else 0), change) for change in changes)
        branches = [(f"moment < {end}", str(change.before)) for end, change in ends]
        return f"(SELECT {case('', branches, 'NULL')} FROM (SELECT {seconds} AS moment))"


DIALECTS: dict[DialectName, Dialect] = {"postgres": Postgres(), "sqlite": Sqlite()}
