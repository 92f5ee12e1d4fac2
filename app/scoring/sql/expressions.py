"""An expression in SQL, each operation a column of a later step than its arguments.

A guard names its argument several times, so one nested statement would grow exponentially with the depth.
"""

import unicodedata
from dataclasses import dataclass

from app.features.expressions.evaluation import names_of_bins
from app.features.expressions.operators import ARITHMETIC, DECIDING, OPERATORS
from app.features.expressions.tree import Expression, Node
from app.features.functions import DATE_PARTS, FUNCTIONS, OF_TEXT
from app.scoring.sql.cells import SqlCells
from app.scoring.sql.dialects import Dialect
from app.scoring.sql.syntax import NamedSteps, case


@dataclass(frozen=True)
class SqlValue:
    value: str
    """Null where it is missing or impossible."""
    missing: str
    """A condition that is never null."""
    step: int = 0
    """The first after which it can be read."""


class SqlExpressions:
    def __init__(self, cells: SqlCells, dialect: Dialect) -> None:
        self._cells = cells
        self._dialect = dialect
        self._known: dict[tuple[Node, tuple[str, ...]], SqlValue] = {}
        self.steps = NamedSteps("e")

    def of(self, expression: Expression) -> SqlValue:
        constants = (node for node in expression.root.walk() if node.operation == "constant" and node.kind == "text")
        return self._of(expression.root, tuple(str(node.value) for node in constants))

    def _of(self, node: Node, texts: tuple[str, ...]) -> SqlValue:
        """`texts` are those that a label may be compared with."""
        if node.operation == "constant":
            assert node.value is not None
            literal = self._dialect.literal(node.value)
            return SqlValue(literal if node.kind == "text" else self._dialect.real(literal), "FALSE")
        if node.operation in ("C", "I"):
            return self._of(node.arguments[0], texts)
        if (node, texts) not in self._known:
            self._known[node, texts] = self._build(node, texts)
        return self._known[node, texts]

    def _build(self, node: Node, texts: tuple[str, ...]) -> SqlValue:
        if node.operation == "column" or node.operation in DATE_PARTS or node.operation in OF_TEXT:
            value = self._select(1, self._read(node, texts), node)
            return SqlValue(value, f"{value} IS NULL", 1)
        arguments = [self._of(argument, texts) for argument in node.arguments]
        step = 1 + max(argument.step for argument in arguments)
        missing = self._missing(node.operation, arguments)
        value = self._value(node, arguments)
        if node.operation in DECIDING:
            value = f"CASE WHEN NOT ({missing}) THEN {value} END"
        return SqlValue(self._select(step, value, node), self._select(step, f"({missing})"), step)

    def _select(self, step: int, expression: str, node: Node | None = None) -> str:
        return self.steps.name(step, self._dialect.real(expression) if node and node.kind != "text" else expression)

    def _read(self, node: Node, texts: tuple[str, ...]) -> str:
        if node.operation in DATE_PARTS:
            time = self._cells.time(str(node.arguments[0].value), by_clock=True)
            return self._dialect.date_part(DATE_PARTS[node.operation], time)
        if node.operation == "length":
            return f"LENGTH({self._cells.label(str(node.arguments[0].value), ())})"
        if node.operation == "contains":
            return self._contains(*(str(argument.value) for argument in node.arguments))
        name = str(node.value)
        return self._cells.label(name, texts) if node.kind == "text" else self._cells.as_number(name)

    def _contains(self, name: str, sought: str) -> str:
        """LIKE would take some characters for wildcards, and the dialects share no function that searches."""
        sought = unicodedata.normalize("NFC", sought).casefold()
        label = self._cells.label(name, ())
        text = self._cells.casefold(label, [sought])
        found = f"REPLACE({text}, {self._dialect.literal(sought)}, '') <> {text}"
        return case("", [(found, "1"), (f"{label} IS NOT NULL", "0")], "NULL")

    def _missing(self, name: str, arguments: list[SqlValue]) -> str:
        if name == "missing":
            return "FALSE"
        if name == "if":
            condition, if_true, if_false = arguments
            return case(condition.value, [("1", if_true.missing), ("0", if_false.missing)], condition.missing)
        return " OR ".join(dict.fromkeys(argument.missing for argument in arguments))

    def _value(self, node: Node, arguments: list[SqlValue]) -> str:
        name = node.operation
        first, *others = values = [argument.value for argument in arguments]
        if name in ARITHMETIC:
            return self._dialect.arithmetic(name, *values)
        if name in OPERATORS:
            return OPERATORS[name].sql.format(*values)
        if name in FUNCTIONS:
            return FUNCTIONS[name].guarded_sql(first)
        if name == "missing":
            return case("", [(arguments[0].missing, "1"), (f"{first} IS NOT NULL", "0")], "NULL")
        if name == "if":
            return case(first, list(zip("10", others, strict=True)), "NULL")
        if name == "in":
            return case("", [(f"{first} IN ({', '.join(others)})", "1"), (f"{first} IS NOT NULL", "0")], "NULL")
        bounds = [*(f"{first} <= {edge}" for edge in others), f"{first} IS NOT NULL"]
        return case("", list(zip(bounds, map(self._dialect.literal, names_of_bins(node)), strict=True)), "NULL")
