"""Rewrites a date from its training format to ISO's, with the string functions that every dialect has.

No field is cast here, so no text can raise an error. Whether the day exists is for the dialect to check.
"""

import re
from string import ascii_lowercase, digits

from app.errors import Invalid
from app.scoring.sql.dialects import Dialect
from app.scoring.sql.syntax import SqlStep, case
from app.spec.columns import ColumnSchema
from app.tables.columns.dates import ISO, MONTHS, POSIX_PIVOT, RUN_TOGETHER

_USUAL_TIME = re.compile(r"(?:T|,? )%[HI]:%M(?::%S(?:\.%f)?)?(?: ?%p)?(?: ?%[zZ]|Z)?$")
"""The dialect reads such an ending itself."""


def as_iso(text: str, column: ColumnSchema, dialect: Dialect, step: SqlStep) -> str:
    """`text` is in lower case. If it is not in the format it stays as it is, since SQL's own dates are ISO."""
    written = column.spelling.date_format or ISO
    date_format = written.replace("%-", "%").replace("%F", ISO).replace("%T", "%H:%M:%S")
    # The dialect would take a format's plain letter Z for UTC, which matters once the model has a zone of its own.
    if not (column.spelling.timezone and re.search("[^%]Z$", date_format)):
        date_format = _USUAL_TIME.sub("", date_format)
    if re.search("%[IfpzZ%]", date_format):
        detail = (
            f"SQL cannot read dates such as {written!r}, which {column.name!r} has. "
            "Export the model as JSON, or train it on dates such as 2024-01-31 14:30."
        )
        raise Invalid("not_exportable", detail, field="format")
    reader = _Reader(text, date_format, dialect, step)
    for piece in filter(None, re.split("(%.)", date_format)):
        reader.take(piece)
    return step(reader.as_iso(text, column.spelling.year_pivot or POSIX_PIVOT))


class _Reader:
    """Takes the pieces of a format off the front of a text. What is left is null once a piece does not fit."""

    def __init__(self, text: str, date_format: str, dialect: Dialect, step: SqlStep) -> None:
        self._rest = text
        self._format = date_format
        self._dialect = dialect
        self._step = step
        self._fields: dict[str, str] = {}

    def take(self, piece: str) -> None:
        if piece in ("%a", "%A"):
            self._rest = f"LTRIM({self._rest}, '{ascii_lowercase}')"
        elif piece in ("%b", "%B"):
            self._named_month()
        elif piece.startswith("%"):
            self._number(piece[1])
        else:
            literal = self._dialect.literal(piece.encode().lower().decode())
            fits = f"SUBSTR({self._rest}, 1, {len(piece)}) = {literal}"
            self._rest = self._step(f"CASE WHEN {fits} THEN SUBSTR({self._rest}, {len(piece) + 1}) END")

    def as_iso(self, otherwise: str, pivot: int) -> str:
        field = ({"m": "'01'", "d": "'01'", "M": "'00'", "S": "'00'"} | self._fields).get
        year = field("Y")
        if short := field("y"):
            century = case("", [(f"{short} < '{pivot % 100:02}'", f"'{pivot // 100 + 1:02}'")], f"'{pivot // 100:02}'")
            year = f"{century} || {short}"
        iso = f"{year} || '-' || {field('m')} || '-' || {field('d')}"
        if hour := field("H"):
            iso += f" || ' ' || {hour} || ':' || {field('M')} || ':' || {field('S')}"
        all_digits = f"LTRIM({' || '.join(self._fields.values())}, '{digits}') = ''"
        fits = f"{all_digits} AND SUBSTR({self._rest}, 1, 1) IN ('', ' ', 't', ',')"
        return case("", [(fits, f"{iso} || REPLACE(LTRIM({self._rest}, ','), ' at ', ' ')")], otherwise)

    def _number(self, letter: str) -> None:
        width = 4 if letter == "Y" else 2
        rest = self._rest
        if letter not in "Yy" and not RUN_TOGETHER.search(self._format):
            has_two = f"LTRIM(SUBSTR({rest} || ' ', 2, 1), '{digits}') = ''"
            rest = self._step(case("", [(has_two, rest)], f"'0' || {rest}"))
        self._fields[letter] = f"SUBSTR({rest}, 1, {width})"
        self._rest = rest = f"SUBSTR({rest}, {width + 1})"
        if letter == "d" and re.search("%[bB]", self._format):
            is_ordinal = f"SUBSTR({rest}, 1, 2) IN ('st', 'nd', 'rd', 'th')"
            self._rest = self._step(case("", [(is_ordinal, f"SUBSTR({rest}, 3)")], rest))

    def _named_month(self) -> None:
        rest = self._rest
        after = f"LTRIM({rest}, '{ascii_lowercase}')"
        name = f"SUBSTR({rest}, 1, LENGTH({rest}) - LENGTH({after}))"
        numbers = [(f"'{each}'", f"'{number:02}'") for each, number in MONTHS.items()]
        self._fields["m"] = self._step(case(name, numbers, "NULL"))
        # A point may end a short name, unless the format has its own there.
        self._rest = after if re.search(r"%[bB]\.", self._format) else f"LTRIM({after}, '.')"
