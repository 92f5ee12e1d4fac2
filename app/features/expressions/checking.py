"""Builds each node from its arguments, and refuses those of the wrong kind with a ValueError that says why."""

import math
from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import pairwise

from app.errors import Invalid
from app.features.expressions import hints
from app.features.expressions.operators import ARITHMETIC, COMPARISONS, EXTREMES, LOGIC
from app.features.expressions.tree import Kind, Node
from app.features.functions import DATE_PARTS, FUNCTIONS, OF_TEXT
from app.spec.columns import ColumnSchema
from app.tables.columns.values import converter
from app.tables.columns.words import TRUTHS, as_text, labeller, tidy

CALLABLE = [*FUNCTIONS, *EXTREMES, "if", "missing", "C", "cut", "I", *DATE_PARTS, *OF_TEXT]
_KINDS: dict[str, Kind] = {"numeric": "number", "boolean": "condition", "datetime": "date"}
_WORDS = {"number": "a number", "condition": "a condition", "date": "a date", "text": "a label", "level": "a label"}
_NUMERIC = ("number", "condition")


def constant(value: float | str) -> Node:
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError("this number is too large")
    return Node("constant", "text" if isinstance(value, str) else "number", value=value)


class Checker:
    def __init__(self, columns: Mapping[str, ColumnSchema]) -> None:
        self._columns = columns

    def column(self, name: str) -> Node:
        return Node("column", _KINDS.get(self._columns[name].type, "text"), value=name)

    def apply(self, name: str, arguments: Sequence[Node]) -> Node:
        if name in EXTREMES and len(arguments) > 2:
            return reduce(lambda left, right: self.apply(name, [left, right]), arguments)
        if name == "negate" and arguments[0].operation == "constant" and isinstance(arguments[0].value, float):
            return constant(-arguments[0].value)
        if name in COMPARISONS or name in EXTREMES or name in ("in", "cut"):
            arguments = self._alike(arguments)
        elif name == "if":
            arguments = [*arguments[:1], *self._alike(arguments[1:])]
        elif name == "-" and "date" in (each.kind for each in arguments):
            arguments = self._alike(arguments)
        kind = _kind_of(name, arguments)
        zone = None
        if name in DATE_PARTS:
            spelling = self._columns[str(arguments[0].value)].spelling
            zone = spelling.timezone if spelling.zone else None
        return Node(name, kind, tuple(arguments), zone, 1 + max(each.depth for each in arguments))

    def _alike(self, arguments: Sequence[Node]) -> list[Node]:
        """Constants are read as the cells of the column beside them would be."""
        other = next((each for each in arguments if each.operation != "constant"), None)
        return [self._like(each, other) if other and each.operation == "constant" else each for each in arguments]

    def _like(self, given: Node, other: Node) -> Node:
        assert given.value is not None
        columns = (node for node in other.walk() if node.operation == "column" and node.kind == other.kind)
        schema = next((self._columns[str(node.value)] for node in columns), None)
        if other.kind == "date" and given.kind == "text" and schema:
            return Node("constant", "date", value=_days(str(given.value), schema))
        if other.kind == "condition" and str(given.value).lower() in TRUTHS and given.kind == "text":
            return Node("constant", "condition", value=float(TRUTHS[str(given.value).lower()]))
        if other.kind == "text" and other.operation == "column" and schema:
            text = tidy(as_text(given.value))
            if (label := labeller(schema.spelling)(text)) is None:
                raise ValueError(f"{text!r} is a missing value in {schema.name!r}. Test for it with missing()")
            return constant(label)
        return given


def _days(text: str, schema: ColumnSchema) -> float:
    try:
        days = converter(schema.respelled(date_format=None))(text)
    except Invalid:
        days = math.nan
    if math.isnan(days):
        raise ValueError(f"{text!r} is not a date such as '2024-03-25'")
    return days


def _kind_of(name: str, arguments: Sequence[Node]) -> Kind:
    kinds = [each.kind for each in arguments]
    if name in ARITHMETIC:
        return _of_arithmetic(name, kinds)
    if name in LOGIC:
        _require(f"`{name}`", kinds, ("condition",), "conditions, such as x > 0")
        return "condition"
    if name in ("==", "!=", "in"):
        _shared(f"`{name}`", kinds)
        return "condition"
    if name in COMPARISONS:
        _require(f"`{name}`", [_shared(f"`{name}`", kinds)], (*_NUMERIC, "date"), "numbers or dates")
        return "condition"
    return _of_call(name, arguments)


def _of_arithmetic(name: str, kinds: list[Kind]) -> Kind:
    if name == "-" and kinds == ["date", "date"]:
        return "number"
    if (name in "+-" and kinds == ["date", "number"]) or (name == "+" and kinds == ["number", "date"]):
        return "date"
    _require("arithmetic", kinds, _NUMERIC, "numbers")
    return "number"


def _of_call(name: str, arguments: Sequence[Node]) -> Kind:
    kinds = [each.kind for each in arguments]
    call = f"{name}()"
    if name == "cut":
        _check_edges(arguments)
        return "text"
    count = {"if": 3, "contains": 2, **dict.fromkeys(EXTREMES, 2)}.get(name, 1)
    if len(arguments) != count:
        hint = hints.FOR_ARGUMENTS.get(name, "")
        raise ValueError(f"{call} takes {count} argument{'s' * (count > 1)}, not {len(arguments)}. {hint}".strip())
    if name == "if":
        _require(call, kinds[:1], ("condition",), "a condition first, such as x > 0")
        return _shared(call, kinds[1:])
    if name in EXTREMES:
        _require(call, kinds, (*_NUMERIC, "date"), "numbers or dates")
        return _shared(call, kinds)
    if name in DATE_PARTS:
        if kinds != ["date"] or arguments[0].operation != "column":
            raise ValueError(f"{call} takes a column of dates. If this is one, read it again with `date_format`")
        return "number"
    if name in OF_TEXT:
        return _of_text(name, *arguments)
    if name == "C":
        _require(call, kinds, (*_NUMERIC, "text", "level"), "numbers or labels")
        return "text" if kinds == ["text"] else "level"
    if name in FUNCTIONS:
        _require(call, kinds, _NUMERIC, "a number")
        return "number"
    return "condition" if name == "missing" else kinds[0]


def _of_text(name: str, subject: Node, sought: Node | None = None) -> Kind:
    if (subject.operation, subject.kind) != ("column", "text"):
        raise ValueError(f"{name}() takes a column of text. If this is one, read it again with `types`")
    if sought is None:
        return "number"
    if (sought.operation, sought.kind) != ("constant", "text") or not sought.value:
        raise ValueError("contains() takes a column and then some text in quotes, as in contains(note, 'refund')")
    return "condition"


def _check_edges(arguments: Sequence[Node]) -> None:
    edges = arguments[1:]
    _require("cut()", [_shared("cut()", [each.kind for each in arguments])], ("number", "date"), "numbers or dates")
    values = [float(edge.value or 0) for edge in edges if edge.operation == "constant"]
    if not edges or len(values) < len(edges) or any(low >= high for low, high in pairwise(values)):
        raise ValueError("cut() takes a value and then edges that rise, as in cut(age, 18, 65)")


def _require(what: str, kinds: Sequence[Kind], allowed: Sequence[str], wanted: str) -> None:
    for kind in kinds:
        if kind not in allowed:
            raise ValueError(f"{what} takes {wanted}, and is given {_WORDS[kind]}")


def _shared(what: str, kinds: Sequence[Kind]) -> Kind:
    distinct = list(dict.fromkeys(kinds))
    if len(distinct) == 1:
        return distinct[0]
    if set(distinct) <= {*_NUMERIC, "level"}:
        return "number"
    raise ValueError(f"{what} is given both {_WORDS[distinct[0]]} and {_WORDS[distinct[1]]}")
