"""The reader's work in SQL: from a table's columns to numbers, times and tidy labels, by the rules of `tables/`."""

import unicodedata
from collections.abc import Collection, Iterable, Sequence
from itertools import count
from string import digits

from app.errors import Invalid
from app.scoring.sql.dates import as_iso
from app.scoring.sql.dialects import Dialect
from app.scoring.sql.syntax import NamedSteps, SqlStep, case, combine, source_column
from app.spec.columns import ColumnSchema
from app.tables.columns.numerals import CLOCK, FLAG_LETTERS, FLAGGED, numbers_among
from app.tables.columns.words import ALWAYS_MISSING, MISSING_WORDS, TRUTHS


class SqlCells:
    """Hands out expressions over the first stage of the statement, and collects in `selected` what that must hold.

    A number, a boolean or a time is null where it is missing.
    """

    def __init__(self, inputs: Sequence[ColumnSchema], dialect: Dialect) -> None:
        self.inputs = {column.name: column for column in inputs}
        self._aliases: dict[str, str] = {}
        self._dialect = dialect
        self.selected: dict[str, str] = {}
        self._readable: dict[str, str] = {}
        self.steps = NamedSteps("c")

    def require(self, name: str, condition: str) -> None:
        self._readable[name] = condition

    def readable(self) -> str | None:
        """Whether every cell that was asked for is of its column's kind, or missing. If not, `/predict` refuses."""
        return combine(list(self._readable.values()), "\n    AND ") if self._readable else None

    def text(self, name: str, levels: Collection[str]) -> str:
        column = source_column(name)
        return self._select(self._dialect.text(column, short_booleans=not {"true", "false"} & set(levels)))

    def label(self, name: str, texts: Sequence[str]) -> str:
        """As it would be stored, as far as it takes to tell it from `texts`. Null if it is missing."""
        spelling = self.inputs[name].spelling
        literal = self._dialect.literal
        text = self.text(name, texts)
        folded = self.casefold(text, [*spelling.labels, *(texts if spelling.fold_case else ())])
        merged = self.branches({key: literal(label) for key, label in spelling.labels.items()})
        exact = {each: literal(each) for each in texts} | dict.fromkeys(
            [*ALWAYS_MISSING, *spelling.missing_words], "NULL"
        )
        return case(text, self.branches(exact), case(folded, merged, folded if spelling.fold_case else text))

    def as_number(self, name: str) -> str:
        """Of any column but one of labels. A date is its days since 1970."""
        kind = self.inputs[name].type
        if kind == "datetime":
            return self._dialect.days(self.time(name, by_clock=False))
        return self._boolean(name) if kind == "boolean" else self._number(name)

    def _number(self, name: str) -> str:
        spelling = self.inputs[name].spelling
        cell = self._select(self._numeral(self.inputs[name]))
        value = self._seconds(cell) if spelling.unit == CLOCK else self._dialect.number(cell)
        number = self._unless_missing(name, cell, value)
        if sentinels := numbers_among(spelling.missing_words, spelling.decimal):
            return f"CASE WHEN {number} NOT IN ({', '.join(map(repr, sentinels))}) THEN {number} END"
        return number

    def _seconds(self, cell: str) -> str:
        """Of h:mm:ss, or of a plain number."""
        step = self._stepper()
        unsigned = step(f"SUBSTR({cell}, CASE WHEN SUBSTR({cell}, 1, 1) IN ('-', '+') THEN 2 ELSE 1 END)")
        rest = step(f"LTRIM({unsigned}, '{digits}')")
        hours = step(f"SUBSTR({unsigned}, 1, LENGTH({unsigned}) - LENGTH({rest}))")
        minutes = f"SUBSTR({rest}, 2, 2)"
        seconds = f"REPLACE(SUBSTR({rest}, 5), ',', '.')"
        is_clock = (
            f"LENGTH({hours}) < 5 AND {rest} LIKE ':__:__%' AND SUBSTR({seconds}, 3, 1) IN ('', '.')"
            f" AND LTRIM(SUBSTR({rest}, 2, 1) || SUBSTR({rest}, 5, 1), '012345') = ''"
            f" AND LTRIM({minutes} || SUBSTR({seconds}, 1, 2) || SUBSTR({seconds}, 4), '{digits}') = ''"
        )
        number = self._dialect.number
        sign = f"CASE WHEN {cell} LIKE '-%' THEN -1 ELSE 1 END"
        total = f"{sign} * (3600 * {number(hours)} + 60 * {number(minutes)} + {number(seconds)})"
        return step(case("", [(is_clock, total)], number(cell)))

    def _boolean(self, name: str) -> str:
        """1 or 0."""
        cell = self._select(self._dialect.text(source_column(name)))
        branches = [(f"'{word}'", f"{truth:d}.0") for word, truth in TRUTHS.items()]
        return self._unless_missing(name, cell, case(self._dialect.lower(cell), branches, "NULL"))

    def time(self, name: str, *, by_clock: bool) -> str:
        """As the model holds it, or else `by_clock`: as the clocks in the model's time zone show it."""
        spelling = self.inputs[name].spelling
        cell = self._select(self._dialect.date_text(source_column(name)))
        step = self._stepper()
        text = as_iso(step(self._dialect.lower(cell)), self.inputs[name], self._dialect, step)
        text = self._dialect.real_time(text, step)
        if spelling.timezone and spelling.zone and not by_clock:
            time = self._dialect.utc_time(text, spelling.timezone)
        else:
            time = self._dialect.clock_time(text, spelling.timezone)
        return self._unless_missing(name, cell, step(time))

    def branches(self, slots: dict[str, str]) -> list[tuple[str, str]]:
        """Levels are composed (NFC), and some systems write an accent apart from its letter."""
        spellings = {unicodedata.normalize("NFD", word): slot for word, slot in slots.items()} | slots
        return [(self._dialect.literal(word), slot) for word, slot in spellings.items()]

    def casefold(self, text: str, levels: Iterable[str]) -> str:
        """As far as it takes to find these folded levels."""
        written = " ".join(levels)
        others = {other for letter in written for other in (letter.upper(), letter.title()) if len(other) == 1}
        # These two fold to what is no other case of them.
        letters = sorted(other for other in {*others, "ß", "ς"} if not other.isascii() and other.casefold() in written)
        letters = [letter for letter in letters if letter != letter.casefold()]
        if len(letters) > self._dialect.max_nesting:
            detail = (
                f"This dialect cannot ignore the case of {len(letters)} letters beyond ASCII, as `fold_case` did. "
                "Export the model as JSON, or read the file again without `fold_case`."
            )
            raise Invalid("not_exportable", detail, field="dialect")
        text = self._dialect.lower(text)
        for letter in letters:
            text = f"REPLACE({text}, '{letter}', '{letter.casefold()}')"
        return text

    def _select(self, expression: str) -> str:
        alias = self._aliases.setdefault(expression, f"cell_{len(self._aliases)}")
        self.selected[alias] = expression
        return alias

    def _stepper(self) -> SqlStep:
        """Names each expression that it is given, one step later than the last."""
        numbers = count()
        return lambda expression: self.steps.name(next(numbers), expression)

    def _numeral(self, schema: ColumnSchema) -> str:
        """Text loses its unit. Its thousands separators go only where a decimal mark shows that they are such."""
        column = source_column(schema.name)
        spelling = schema.spelling
        as_written = text = self._dialect.numeral(column)
        if spelling.decimal == "." and spelling.unit is None:
            return as_written
        if spelling.unit == FLAGGED:
            text = f"RTRIM({text}, '{FLAG_LETTERS} ')"
        elif spelling.unit and spelling.unit != CLOCK:
            text = f"TRIM(REPLACE({text}, {self._dialect.literal(spelling.unit)}, ''))"
        if spelling.decimal == ".":
            plain = case("", [(f"{text} LIKE '%,___.%'", f"REPLACE({text}, ',', '')")], text)
        else:
            # A point alone may be either mark. The word that stands for it is no number.
            branches = [
                (f"{text} LIKE '%.___,%' OR {text} NOT LIKE '%.%'", f"REPLACE(REPLACE({text}, '.', ''), ',', '.')"),
                (f"{text} LIKE '%_.___'", "'ambiguous'"),
            ]
            plain = case("", branches, text)
        is_spelled = f"{self._dialect.is_text(column)} AND NOT {self._is_missing(schema.name, as_written)}"
        return case("", [(is_spelled, plain)], as_written)

    def _unless_missing(self, name: str, cell: str, value: str) -> str:
        self._readable[name] = f"({self._is_missing(name, cell)} OR ({value}) IS NOT NULL)"
        own_words = self.inputs[name].spelling.missing_words
        return case("", [(self._among(cell, own_words), "NULL")], value) if own_words else value

    def _is_missing(self, name: str, cell: str) -> str:
        as_typed = self._among(cell, [*ALWAYS_MISSING, *self.inputs[name].spelling.missing_words])
        return f"({as_typed} OR {self._among(self._dialect.lower(cell), sorted(MISSING_WORDS))})"

    def _among(self, text: str, words: Sequence[str]) -> str:
        return f"{text} IN ({', '.join(map(self._dialect.literal, words))})"
