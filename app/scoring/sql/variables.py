"""The encoder's work in SQL: from cells to variables, and from those to the factors of terms."""

import unicodedata
from collections.abc import Iterable, Sequence

from app.errors import Invalid
from app.features.encoding import Factor, LabelVariable, Term, Variable
from app.features.functions import DATE_PARTS, FUNCTIONS, MISSING_FLAG
from app.features.model_columns import ModelColumns
from app.features.variables import ABSENT
from app.scoring.sql.cells import SqlCells
from app.scoring.sql.dialects import Dialect
from app.scoring.sql.syntax import case
from app.spec.columns import ColumnSchema
from app.tables.columns.words import ALWAYS_MISSING, LABEL_TYPES, YES_NO


class SqlVariables:
    """Hands out expressions over variables, and collects in `selected` the variables that they use."""

    def __init__(
        self, columns: ModelColumns, inputs: Sequence[ColumnSchema], offset: str | None, dialect: Dialect
    ) -> None:
        self.columns = columns
        self._encoding = columns.encoding
        self._slot_maps = columns.encoder.slot_maps
        self.cells = SqlCells(inputs, dialect)
        self._offset = offset
        self._dialect = dialect
        self._fills = self._encoding.missing in ("mean", "median")
        self.selected: dict[str, str] = {}

    def requirements(self) -> list[str]:
        """What a row must meet to get a prediction."""
        encoding = self._encoding
        required: list[str] = []
        if not self._fills:
            required += map(self._number, range(len(encoding.numbers)))
        if not self._fills or encoding.unseen == "error":
            required += map(self._slot, range(len(encoding.labels)))
        factors = [factor for term in encoding.terms for factor in term.factors if factor.function in FUNCTIONS]
        required += map(self._before_power, factors)
        if readable := self.cells.readable():
            self.selected["readable"] = f"CASE WHEN {readable} THEN 1 END"
            required.append("readable")
        return [f"{value} IS NOT NULL" for value in dict.fromkeys(required)]

    def factors(self, term: Term) -> list[str]:
        return [
            self._before_power(factor) if factor.power == 1 else f"POWER({self._before_power(factor)}, {factor.power})"
            for factor in term.factors
        ]

    def combined_slot(self, term: Term) -> str:
        """Which of a coded term's base columns the row falls in."""
        first, *others = term.labels
        combined = self._slot(first)
        for index in others:
            combined = f"({combined} * {self._slot_maps[index].size} + {self._slot(index)})"
        return combined

    def model_columns(self, indices: Iterable[int]) -> dict[int, str]:
        encoding = self._encoding
        columns = [(term, slots) for term in encoding.terms for slots in encoding.cells(term)]
        return {index: self._model_column(*columns[index]) for index in indices}

    def offset(self) -> list[str]:
        """What the offset adds to a sum: nothing if the model has none."""
        if self._offset is None:
            return []
        self.selected["offset_value"] = self._read_number(Variable(column=self._offset))
        return ["offset_value"]

    def _model_column(self, term: Term, slots: Sequence[int]) -> str:
        factors = self.factors(term)
        for index, slot in zip(term.labels, slots, strict=True):
            shares = self._encoding.labels[index].shares
            average = len(shares)
            factors.append(case(self._slot(index), [(str(slot), "1.0"), (str(average), repr(shares[slot]))], "0.0"))
        return " * ".join(factors)

    def _slot(self, index: int) -> str:
        """A label variable's slot. It is null where the model refuses the value."""
        name = f"slot_{index}"
        if name not in self.selected:
            self.selected[name] = self._read_slot(self._encoding.labels[index], index)
        return name

    def _number(self, index: int) -> str:
        self.selected[f"x_{index}"] = self._read_number(self._encoding.numbers[index])
        return f"x_{index}"

    def _before_power(self, factor: Factor) -> str:
        variable = self._encoding.numbers[factor.variable]
        raw = self._number(factor.variable)
        if factor.function == MISSING_FLAG:
            return f"CASE WHEN {raw} IS NULL THEN 1.0 ELSE 0.0 END"
        value = f"COALESCE({raw}, {variable.fill!r})"
        if variable.clip:
            low, high = variable.clip
            value = f"{self._dialect.least}({self._dialect.greatest}({value}, {low!r}), {high!r})"
        if factor.function is None:
            return value
        function = FUNCTIONS[factor.function]
        result = function.sql.format(value)
        if domain := function.domain:
            return f"CASE WHEN {value} {'>=' if domain.closed else '>'} {domain.low} THEN {result} END"
        return result

    def _read_number(self, variable: Variable) -> str:
        name = variable.column
        kind = self.cells.inputs[name].type
        if kind != "datetime":
            return self.cells.boolean(name) if kind == "boolean" else self.cells.number(name)
        if variable.part is None:
            return self._dialect.days(self.cells.time(name, by_clock=False))
        return self._dialect.date_part(DATE_PARTS[variable.part], self.cells.time(name, by_clock=True))

    def _read_slot(self, variable: LabelVariable, index: int) -> str:
        slot_map = self._slot_maps[index]
        schema = self.cells.inputs[variable.column]
        literal = self._dialect.literal
        average = str(slot_map.size - 1)
        unseen = average if self._encoding.unseen == "average" else "NULL"
        missing = average if self._fills else "NULL"
        if slot_map.missing != ABSENT:
            missing = str(slot_map.missing)
        if schema.type not in LABEL_TYPES:
            number = self._read_number(variable)
            levels = [
                (literal(int(level) if isinstance(level, bool) else level), str(slot))
                for level, slot in slot_map.slots.items()
                if not isinstance(level, str)
            ]
            return case("", [(f"({number}) IS NULL", missing)], case(number, levels, unseen))

        words = {level: str(slot) for level, slot in slot_map.slots.items() if isinstance(level, str)}
        text = self.cells.text(variable.column, words)
        folded = {word.casefold(): slot for word, slot in words.items()}
        if not slot_map.fold_case:
            folded = {word: slot for word, slot in folded.items() if word in YES_NO or word in schema.spelling.labels}
        words |= dict.fromkeys([*ALWAYS_MISSING, *schema.spelling.missing_words], missing)
        in_any_case = case(self._casefold(text, folded), self._branches(folded), unseen)
        return case(text, self._branches(words), in_any_case)

    def _branches(self, slots: dict[str, str]) -> list[tuple[str, str]]:
        """Levels are composed (NFC), and some systems write an accent apart from its letter."""
        spellings = {unicodedata.normalize("NFD", word): slot for word, slot in slots.items()} | slots
        return [(self._dialect.literal(word), slot) for word, slot in spellings.items()]

    def _casefold(self, text: str, levels: Iterable[str]) -> str:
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
