"""The encoder's work in SQL: from a table's columns to variables, and from those to the factors of terms."""

import itertools
from collections.abc import Iterable, Sequence

from app.features.encoding import Factor, LabelVariable, Term, Variable
from app.features.functions import FUNCTIONS, MISSING_FLAG
from app.features.model_columns import ModelColumns
from app.features.variables import ABSENT
from app.scoring.sql.dialects import Dialect, case, identifier
from app.spec.columns import ColumnSchema
from app.tables.columns.words import ALWAYS_MISSING, TRUTHS, YES_NO

SOURCE = "source"
"""The table's alias. SQLite would take an unknown column for a string if it were not qualified."""
_BOOLEANS = {word: int(truth) for word, truth in TRUTHS.items() if word not in ("y", "n")}


class SqlVariables:
    """Hands out expressions over variables, and collects in `selected` the variables that they use."""

    def __init__(
        self, columns: ModelColumns, inputs: Sequence[ColumnSchema], offset: str | None, dialect: Dialect
    ) -> None:
        self.columns = columns
        self._encoding = columns.encoding
        self._slot_maps = columns.encoder.slot_maps
        self._inputs = {column.name: column for column in inputs}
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
        columns = [(term, slots) for term in encoding.terms for slots in itertools.product(*encoding.kept_slots(term))]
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
        column = source_column(variable.column)
        kind = self._inputs[variable.column].type
        if kind == "datetime":
            return self._dialect.dates[variable.part].format(column)
        if kind == "boolean":
            branches = [(f"'{word}'", f"{value}.0") for word, value in _BOOLEANS.items()]
            return case(f"LOWER(TRIM(CAST({column} AS text)))", branches, "NULL")
        return self._dialect.number.format(column)

    def _read_slot(self, variable: LabelVariable, index: int) -> str:
        slot_map = self._slot_maps[index]
        schema = self._inputs[variable.column]
        literal = self._dialect.literal
        average = str(slot_map.size - 1)
        unseen = average if self._encoding.unseen == "average" else "NULL"
        missing = average if self._fills else "NULL"
        if slot_map.missing != ABSENT:
            missing = str(slot_map.missing)
        if schema.type not in ("categorical", "text"):
            number = self._read_number(variable)
            levels = [
                (literal(int(level) if isinstance(level, bool) else level), str(slot))
                for level, slot in slot_map.slots.items()
                if not isinstance(level, str)
            ]
            return case("", [(f"({number}) IS NULL", missing)], case(number, levels, unseen))

        text = f"COALESCE(TRIM(CAST({source_column(variable.column)} AS text)), '')"
        words = {level: str(slot) for level, slot in slot_map.slots.items() if isinstance(level, str)}
        in_any_case = [
            (f"LOWER({literal(word)})", slot)
            for word, slot in words.items()
            if slot_map.fold_case or word.lower() in YES_NO
        ]
        words |= dict.fromkeys([*ALWAYS_MISSING, *schema.spelling.missing_words], missing)
        exact = [(literal(word), slot) for word, slot in words.items()]
        return case(text, exact, case(f"LOWER({text})", in_any_case, unseen))


def source_column(name: str) -> str:
    return f"{SOURCE}.{identifier(name)}"
