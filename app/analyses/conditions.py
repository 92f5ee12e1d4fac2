"""The conditions in a model's terms. A prediction jumps where one turns true, so each gets a contrast and no slope."""

from collections.abc import Iterator

from app.features.expressions.operators import ARITHMETIC, COMPARISONS
from app.features.expressions.tree import Node, as_operand
from app.scoring.model import Model
from app.tables.columns.dates import iso_date
from app.tables.columns.words import as_text

_INFIX = {*ARITHMETIC, *COMPARISONS, "and", "or"} - {"negate"}


def conditions(model: Model) -> dict[Node, str]:
    """Each with its name: as it was written if it is a whole term, and otherwise spelled out."""
    variables = [*model.encoding.numbers, *model.encoding.labels]
    own_columns = {variable.column for variable in variables}
    found = {}
    for variable in variables:
        expression = model.expressions.get(variable.column)
        if expression is None:
            continue
        for node in _outermost_conditions(expression.root):
            if expression.kind == "condition":
                found[node] = expression.text
            elif node.operation != "column" or node.value not in own_columns:
                found.setdefault(node, _spelled(node))
    return found


def sloping_columns(model: Model) -> set[str]:
    """The model's numbers and what they are made from, leaving out whatever acts only through conditions."""
    found: set[str] = set()
    for variable in model.encoding.numbers:
        expression = model.expressions.get(variable.column)
        inputs = [variable.column] if expression is None else list(_columns_outside_conditions(expression.root))
        if inputs:
            found.update([variable.column, *inputs])
    return found


def _outermost_conditions(node: Node) -> Iterator[Node]:
    if node.kind != "condition" or node.operation == "I":
        for argument in node.arguments:
            yield from _outermost_conditions(argument)
    elif node.operation != "constant":
        yield node


def _columns_outside_conditions(node: Node) -> Iterator[str]:
    if node.kind == "condition":
        return
    if node.operation == "column":
        yield str(node.value)
    for argument in node.arguments:
        yield from _columns_outside_conditions(argument)


def _spelled(node: Node) -> str:
    name = node.operation
    if name == "column":
        return as_operand(str(node.value))
    if name == "constant":
        assert node.value is not None
        value = iso_date(float(node.value)) if node.kind == "date" else node.value
        return repr(value) if isinstance(value, str) else as_text(value)
    operands = [f"({_spelled(each)})" if each.operation in _INFIX else _spelled(each) for each in node.arguments]
    if name in _INFIX:
        return f" {name} ".join(operands)
    if name == "in":
        return f"{operands[0]} in ({', '.join(operands[1:])})"
    if name in ("not", "negate"):
        return ("not " if name == "not" else "-") + operands[0]
    return f"{name}({', '.join(map(_spelled, node.arguments))})"
