"""The few expressions in which Postgres and SQLite differ.

A cell is first brought to the form that a CSV dump of its table would have, whatever the column's SQL type. From there
it is read as `/predict` reads that dump.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Literal

from app.errors import Invalid
from app.features.functions import DatePart
from app.scoring.sql.syntax import case, combine, quoted
from app.spec.base import Label
from app.tables.columns.dates import is_day_first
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

    def finite(self, number: str) -> str:
        """Null where it has overflowed. Postgres raises an error there instead."""
        return number

    @abstractmethod
    def element(self, values: Sequence[float], index: str) -> str:
        """Counted from 0. A CASE would be tried branch by branch, and would take Postgres minutes to compile."""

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
    def date_text(self, column: str, date_format: str | None) -> str:
        """As `text`, and year-first if it can be."""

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


class Postgres(Dialect):
    name = "postgres"
    greatest = "GREATEST"
    least = "LEAST"
    fence = "OFFSET 0"
    max_nesting = 200
    max_name_bytes = 63

    _NUMBER = r"^[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9]+)?$"
    _ZONED = r":[0-9.]+ ?(Z|UTC|GMT|[-+][0-9:]+)$"
    # The cast would read the order of day and month from a setting of the server.
    _CLEAR_DATE = r"^[0-9]{4}[-/.][0-9]|[A-Za-z]{3}.*[0-9]{4}"
    _ABBREVIATIONS = ("CET", "EET", "MET", "WET")

    def literal(self, value: Label) -> str:
        text = super().literal(value)
        # What a backslash means in a plain string depends on a setting of the server.
        return "E" + text.replace("\\", "\\\\") if isinstance(value, str) and "\\" in text else text

    def element(self, values: Sequence[float], index: str) -> str:
        return f"(CAST('{{{','.join(map(repr, values))}}}' AS double precision[]))[{index} + 1]"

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
        return f"CASE WHEN {numeral} ~ '{self._NUMBER}' THEN CAST({numeral} AS double precision) END"

    def lower(self, text: str) -> str:
        return f'LOWER({text} COLLATE "C")'

    def date_text(self, column: str, date_format: str | None) -> str:
        # JSON's form does not depend on the session's DateStyle.
        text = _trimmed_ascii(f"COALESCE(TO_JSON({column}) #>> '{{}}', '')")
        if (day_first := is_day_first(date_format)) is None:
            return text
        year_first = self.literal(r"\3-\2-\1" if day_first else r"\3-\1-\2")
        return f"REGEXP_REPLACE({text}, '^([0-9]{{1,2}})[-/.]([0-9]{{1,2}})[-/.]([0-9]{{4}})', {year_first})"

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
        return case(
            "", [(f"{text} !~ '{self._CLEAR_DATE}'", "NULL"), (f"{text} ~ '{self._ZONED}'", with_zone)], without_zone
        )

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

    def finite(self, number: str) -> str:
        return f"NULLIF(NULLIF({number}, 9e999), -9e999)"

    def element(self, values: Sequence[float], index: str) -> str:
        # It has no arrays, but finds a place in a blob at once.
        width = max(len(repr(value)) for value in values)
        blob = f"CAST('{''.join(repr(value).ljust(width) for value in values)}' AS BLOB)"
        return f"CAST(SUBSTR({blob}, ({index}) * {width} + 1, {width}) AS REAL)"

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

    def date_text(self, column: str, date_format: str | None) -> str:
        text = f"REPLACE(COALESCE(TRIM({column}), ''), '/', '-')"
        # SQLite takes a zone only as -08:00.
        zones = [
            (f"{text} GLOB '*:*[-+][0-9][0-9]'", f"{text} || ':00'"),
            (
                f"{text} GLOB '*:*[-+][0-9][0-9][0-9][0-9]'",
                f"SUBSTR({text}, 1, LENGTH({text}) - 2) || ':' || SUBSTR({text}, -2)",
            ),
        ]
        return case("", zones, text)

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
        # The functions would also take a bare number, or the word `now`.
        iso = f"CASE WHEN {text} GLOB '[0-9][0-9][0-9][0-9]-*' THEN strftime('%s', {text}) END"
        return f"({iso} + (strftime('%f', {text}) - strftime('%S', {text})))"

    def _has_zone(self, text: str) -> str:
        return f"({text} GLOB '*[Zz]' OR {text} GLOB '*:*[-+][0-9][0-9]:[0-9][0-9]')"

    def _offset(self, seconds: str, timezone: str, *, by_clock: bool) -> str:
        """SQLite knows no zones, so each change of the clocks is written out. After the last, it is null."""
        changes = offset_changes(timezone)
        if len(changes) == 1:
            return str(changes[0].before)
        ends = ((change.at + (max(change.before, change.after) if by_clock else 0), change) for change in changes)
        branches = [(f"moment < {end}", str(change.before)) for end, change in ends]
        return f"(SELECT {case('', branches, 'NULL')} FROM (SELECT {seconds} AS moment))"


DIALECTS: dict[DialectName, Dialect] = {"postgres": Postgres(), "sqlite": Sqlite()}
