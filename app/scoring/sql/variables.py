"""The encoder's work in SQL: from cells to variables, and from those to the factors of terms."""

from collections.abc import Iterable, Sequence

from app.features.encoding import Factor, Term, Variable
from app.features.expressions.source import Expressions
from app.features.functions import DATE_PARTS, FUNCTIONS, MISSING_FLAG
from app.features.model_columns import ModelColumns
from app.features.variables import ABSENT, SlotMap
from app.scoring.sql.cells import SqlCells
from app.scoring.sql.dialects import Dialect
from app.scoring.sql.expressions import SqlExpressions
from app.scoring.sql.syntax import NamedSteps, case
from app.spec.columns import ColumnSchema
from app.tables.columns.words import ALWAYS_MISSING, LABEL_TYPES, YES_NO

_DECADES = 220
"""A term stays within this many powers of ten of 1. The rest of a double's 308 are for its coefficient."""


class SqlVariables:
    """Hands out expressions over variables, and collects in `selected` the variables that they use."""

    def __init__(
        self,
        columns: ModelColumns,
        inputs: Sequence[ColumnSchema],
        computed: Expressions,
        offset: str | None,
        dialect: Dialect,
    ) -> None:
        self.columns = columns
        self._encoding = columns.encoding
        self._slot_maps = columns.encoder.slot_maps
        self.cells = SqlCells(inputs, dialect)
        self.expressions = SqlExpressions(self.cells, dialect)
        self._computed = computed
        self._offset = offset
        self.dialect = dialect
        self.selected: dict[str, str] = {}
        self._compared: list[str] = []
        self.later = NamedSteps("w")
        """Expressions of the variables."""

    def stages(self) -> list[dict[str, str]]:
        """From the table's cells to all that the scores read."""
        stages = [self.cells.selected, self.selected] if self.selected else []
        for added in self.later.columns():
            stages.append({name: name for name in stages[-1]} | added)
        return stages

    def requirements(self) -> list[str]:
        """What a row must meet to get a prediction."""
        encoding = self._encoding
        required = list(self._compared)
        # An expression with no finite value fails its row even where its coefficient is 0.
        for name in self._computed:
            self._read_computed(name)
        if not encoding.imputes:
            required += map(self._number, range(len(encoding.numbers)))
        if not encoding.imputes or encoding.unseen == "error":
            required += map(self._slot, range(len(encoding.labels)))
        factors = [factor for term in encoding.terms for factor in term.factors if factor.function in FUNCTIONS]
        required += map(self._before_power, factors)
        if readable := self.cells.readable():
            self.selected["readable"] = f"CASE WHEN {readable} THEN 1 END"
            required.append("readable")
        return [f"{value} IS NOT NULL" for value in dict.fromkeys(required)]

    def factors(self, term: Term) -> list[str]:
        """Each is null where it is so large, and 0 where it is so small, that their product could leave the range."""
        factors = []
        for factor in term.factors:
            value = self._before_power(factor)
            limit = 10 ** (_DECADES / len(term.factors) / factor.power)
            raised = value if factor.power == 1 else f"POWER({value}, {factor.power})"
            branches = [(f"ABS({value}) < {1 / limit:.1e}", "0"), (f"ABS({value}) < {limit:.1e}", raised)]
            factors.append(case("", branches, "NULL"))
        return factors

    def factors_to_compare(self, term: Term) -> list[str]:
        """A comparison would pass over a null, so a row that has one is failed instead."""
        if len(term.factors) == 1 and term.factors[0].power == 1:
            return [self._before_power(term.factors[0])]
        factors = self.factors(term)
        self._compared += factors
        return factors

    def combined_slot(self, term: Term) -> str:
        """Which of a coded term's base columns the row falls in."""
        first, *others = term.labels
        combined = self._slot(first)
        for index in others:
            combined = f"({combined} * {self._slot_maps[index].size} + {self._slot(index)})"
        return combined

    def element(self, values: Sequence[float], index: str) -> str:
        return self.dialect.element(self.dialect.array(values), index)

    def slot(self, variable: Variable, slot_map: SlotMap) -> str:
        """For a label that the encoding does not hold. A row fails where the model refuses the value."""
        name = f"level_{len(self.selected)}"
        self.selected[name] = self._read_slot(variable, slot_map)
        self._compared.append(name)
        return name

    def look_up(self, subject: str, branches: Sequence[tuple[str, str]], otherwise: str, sql_type: str) -> str:
        return self.dialect.look_up(subject, branches, otherwise, sql_type)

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
        factors = self.factors_to_compare(term)
        for index, slot in zip(term.labels, slots, strict=True):
            shares = self._encoding.labels[index].shares
            average = len(shares)
            factors.append(case(self._slot(index), [(str(slot), "1.0"), (str(average), repr(shares[slot]))], "0.0"))
        return " * ".join(factors)

    def _slot(self, index: int) -> str:
        """A label variable's slot. It is null where the model refuses the value."""
        name = f"slot_{index}"
        if name not in self.selected:
            self.selected[name] = self._read_slot(self._encoding.labels[index], self._slot_maps[index])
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
            value = f"{self.dialect.least}({self.dialect.greatest}({value}, {low!r}), {high!r})"
        return value if factor.function is None else FUNCTIONS[factor.function].guarded_sql(value)

    def _read_computed(self, name: str) -> str:
        computed = self.expressions.of(self._computed[name])
        self.cells.require(name, f"({computed.value} IS NOT NULL OR {computed.missing})")
        return computed.value

    def _read_number(self, variable: Variable) -> str:
        name = variable.column
        if name in self._computed:
            return self._read_computed(name)
        if variable.part is None:
            return self.cells.as_number(name)
        return self.dialect.date_part(DATE_PARTS[variable.part], self.cells.time(name, by_clock=True))

    def _read_slot(self, variable: Variable, slot_map: SlotMap) -> str:
        expression = self._computed.get(variable.column)
        literal = self.dialect.literal
        average = str(slot_map.size - 1)
        unseen = average if self._encoding.unseen == "average" else "NULL"
        missing = average if self._encoding.imputes else "NULL"
        if slot_map.missing != ABSENT:
            missing = str(slot_map.missing)
        if not (expression.kind == "text" if expression else self.cells.inputs[variable.column].type in LABEL_TYPES):
            number = self._read_number(variable)
            levels = [
                (literal(int(level) if isinstance(level, bool) else level), str(slot))
                for level, slot in slot_map.slots.items()
                if not isinstance(level, str)
            ]
            slot = self.dialect.look_up(number, levels, unseen, "double precision")
            return case("", [(f"({number}) IS NULL", missing)], slot)

        words = {level: str(slot) for level, slot in slot_map.slots.items() if isinstance(level, str)}
        if expression:
            label = self._read_computed(variable.column)
            return case("", [(f"{label} IS NULL", missing)], self._look_up(label, words, unseen))
        schema = self.cells.inputs[variable.column]
        text = self.cells.text(variable.column, words)
        folded = {word.casefold(): slot for word, slot in words.items()}
        if not slot_map.fold_case:
            folded = {word: slot for word, slot in folded.items() if word in YES_NO or word in schema.spelling.labels}
        words |= dict.fromkeys([*ALWAYS_MISSING, *schema.spelling.missing_words], missing)
        in_any_case = self._look_up(self.cells.casefold(text, folded), folded, unseen)
        return self._look_up(text, words, in_any_case)

    def _look_up(self, text: str, slots: dict[str, str], otherwise: str) -> str:
        return self.dialect.look_up(text, self.cells.branches(slots), otherwise, "text")
