"""An entry of `features`: factors joined by `:`.

A factor is a column, or a power, log, root or date part of one, which is taken after filling and clipping. Any other is
an expression, which is computed first and then treated as a column. A compact term wraps its factors in its kind.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

from app.errors import Invalid
from app.features.expressions.parser import Parser, as_a_name
from app.features.expressions.tree import Expression, Node
from app.features.functions import AFTER_FILLING, DATE_PARTS
from app.features.kinds.registry import COMPACT_KINDS
from app.spec.columns import ColumnSchema, match_column

MAX_POWER = 30
_MAX_PIECES = 20
_POWER = re.compile(r"(.+?)\s*\^\s*([0-9]{1,6})", re.DOTALL)
_CALL = re.compile(r"(\w+)\s*\((.+)\)", re.DOTALL)
_OF_A_COLUMN = [*AFTER_FILLING, *DATE_PARTS]


class Atom(NamedTuple):
    column: str
    function: str | None = None
    power: int = 1
    expression: Expression | None = None
    """What `column` is computed by, unless it is the table's own."""
    kind: str | None = None
    """Of the compact term that it is a factor of."""


def parse_term(text: str, columns: Mapping[str, ColumnSchema], field: str = "features") -> tuple[Atom, ...]:
    if text in columns:
        return (Atom(text),)
    call = _CALL.fullmatch(text.strip())
    if call and call[1].lower() in COMPACT_KINDS and not match_column(text, columns):
        return _compact(call[1].lower(), parse_term(call[2].strip(), columns, field), field)
    parser = Parser(text, columns, field)
    atoms: list[Atom] = []
    try:
        while not atoms or parser.take(":"):
            atoms.append(_without_backticks(parser) or _as_atom(parser.expression()))
        parser.expect("")
    except Invalid as error:
        raise as_a_name(text, columns, field) or error from None
    if len(atoms) > _MAX_PIECES:
        raise Invalid("invalid_term", f"A term may have at most {_MAX_PIECES} factors.", field=field)
    if not all(1 <= atom.power <= MAX_POWER for atom in atoms):
        raise Invalid("invalid_term", f"A whole power in {text!r} must be from 1 to {MAX_POWER}.", field=field)
    return tuple(atoms)


def _compact(kind: str, atoms: tuple[Atom, ...], field: str) -> tuple[Atom, ...]:
    if any(atom.kind or atom.power > 1 or atom.function in AFTER_FILLING for atom in atoms):
        raise Invalid("invalid_term", f"{kind}() takes columns as they are, with no power, log or root.", field=field)
    return tuple(atom._replace(kind=kind) for atom in atoms)


def _without_backticks(parser: Parser) -> Atom | None:
    """A column's name wins over the syntax, so in the plain forms it needs no backticks, whatever it holds."""
    pieces = parser.text[parser.position :].split(":", _MAX_PIECES)
    for end in range(len(pieces), 0, -1):
        written = ":".join(pieces[:end])
        if atom := _plain_power(written.strip(), parser.columns):
            parser.position += len(written)
            return atom
    return None


def _plain_power(text: str, columns: Mapping[str, ColumnSchema]) -> Atom | None:
    if column := match_column(text, columns):
        return Atom(column)
    if (power := _POWER.fullmatch(text)) and (base := _plain_call(power[1], columns)):
        return base._replace(power=int(power[2]))
    return _plain_call(text, columns)


def _plain_call(text: str, columns: Mapping[str, ColumnSchema]) -> Atom | None:
    if column := match_column(text, columns):
        return Atom(column)
    call = _CALL.fullmatch(text)
    if call and call[1].lower() in _OF_A_COLUMN and (column := match_column(call[2].strip(), columns)):
        return Atom(column, call[1].lower())
    return None


def _as_atom(expression: Expression) -> Atom:
    """The plain forms mean the same with backticks."""
    node = expression.root
    power = 1
    if node.operation == "^" and _is_whole(node.arguments[1]):
        node, power = node.arguments[0], int(node.arguments[1].value or 0)
    if node.operation == "column":
        return Atom(str(node.value), None, power)
    if node.operation in _OF_A_COLUMN and node.arguments[0].operation == "column":
        return Atom(str(node.arguments[0].value), node.operation, power)
    return Atom(expression.text, expression=expression)


def _is_whole(node: Node) -> bool:
    return (
        node.operation == "constant" and isinstance(node.value, float) and node.value.is_integer() and node.value >= 0
    )
