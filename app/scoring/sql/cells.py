"""The reader's work in SQL: from a table's columns to numbers, times and tidy labels, by the rules of `tables/`."""

from collections.abc import Collection, Sequence

from app.scoring.sql.dialects import Dialect
from app.scoring.sql.syntax import case, combine, source_column
from app.spec.columns import ColumnSchema
from app.tables.columns.numerals import FLAGGED, numbers_among
from app.tables.columns.words import ALWAYS_MISSING, MISSING_WORDS, TRUTHS


class SqlCells:
    """Hands out expressions over the first stage of the statement, and collects in `selected` what that must hold.

    A number, a boolean or a time is null where it is missing.
    """

    def __init__(self, inputs: Sequence[ColumnSchema], dialect: Dialect) -> None:
        self.inputs = {column.name: column for column in inputs}
        self._aliases = {name: f"cell_{position}" for position, name in enumerate(self.inputs)}
        self._dialect = dialect
        self.selected: dict[str, str] = {}
        self._readable: dict[str, str] = {}

    def readable(self) -> str | None:
        """Whether every cell that was asked for is of its column's kind, or missing. If not, `/predict` refuses."""
        return combine(list(self._readable.values()), "\n    AND ") if self._readable else None

    def text(self, name: str, levels: Collection[str]) -> str:
        column = source_column(name)
        return self._select(name, self._dialect.text(column, short_booleans=not {"true", "false"} & set(levels)))

    def number(self, name: str) -> str:
        spelling = self.inputs[name].spelling
        cell = self._select(name, self._numeral(self.inputs[name]))
        number = self._unless_missing(name, cell, self._dialect.number(cell))
        if sentinels := numbers_among(spelling.missing_words, spelling.decimal):
            return f"CASE WHEN {number} NOT IN ({', '.join(map(repr, sentinels))}) THEN {number} END"
        return number

    def boolean(self, name: str) -> str:
        """1 or 0."""
        cell = self._select(name, self._dialect.text(source_column(name)))
        branches = [(f"'{word}'", f"{truth:d}.0") for word, truth in TRUTHS.items()]
        return self._unless_missing(name, cell, case(self._dialect.lower(cell), branches, "NULL"))

    def time(self, name: str, *, by_clock: bool) -> str:
        """As the model holds it, or else `by_clock`: as the clocks in the model's time zone show it."""
        spelling = self.inputs[name].spelling
        cell = self._select(name, self._dialect.date_text(source_column(name), spelling.date_format))
        if spelling.timezone and spelling.zone and not by_clock:
            return self._unless_missing(name, cell, self._dialect.utc_time(cell, spelling.timezone))
        return self._unless_missing(name, cell, self._dialect.clock_time(cell, spelling.timezone))

    def _select(self, name: str, expression: str) -> str:
        self.selected[self._aliases[name]] = expression
        return self._aliases[name]

    def _numeral(self, schema: ColumnSchema) -> str:
        """Text loses its unit. Its thousands separators go only where a decimal mark shows that they are such."""
        column = source_column(schema.name)
        spelling = schema.spelling
        as_written = text = self._dialect.numeral(column)
        if spelling.decimal == "." and spelling.unit in (None, FLAGGED):
            return as_written
        if spelling.unit not in (None, FLAGGED):
            text = f"TRIM(REPLACE({text}, {self._dialect.literal(spelling.unit or '')}, ''))"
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
