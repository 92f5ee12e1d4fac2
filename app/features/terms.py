"""The term language: `x`, `x^2`, `a:b` and `function(x)`. It is parsed, never evaluated."""

import re
from collections.abc import Collection
from typing import NamedTuple

from app.errors import Invalid
from app.features.functions import DATE_PARTS, FUNCTIONS
from app.spec.columns import match_column, unknown_column

MAX_POWER = 30
_MAX_PIECES = 20
_POWER = re.compile(r"(.+?)\s*\^\s*([0-9]{1,6})", re.DOTALL)
_CALL = re.compile(r"(\w+)\s*\((.+)\)", re.DOTALL)
_CALLABLE = [*FUNCTIONS, *DATE_PARTS]


class Atom(NamedTuple):
    column: str
    function: str | None = None
    power: int = 1


def parse_term(text: str, columns: Collection[str], field: str = "features") -> tuple[Atom, ...]:
    """The factors of a term. A column's name wins over syntax, so it may hold `:`, `^` or brackets."""
    if text in columns:
        return (Atom(text),)
    pieces = text.split(":", _MAX_PIECES)
    atoms = []
    while pieces:
        # The longest run of pieces that reads as one atom.
        for end in range(len(pieces), 0, -1):
            if atom := _parse_atom(":".join(pieces[:end]).strip(), columns):
                break
        else:
            raise _unknown(pieces[0].strip(), columns, field)
        if not 1 <= atom.power <= MAX_POWER:
            raise Invalid("invalid_term", f"The power in {text!r} must be from 1 to {MAX_POWER}.", field=field)
        atoms.append(atom)
        del pieces[:end]
    return tuple(atoms)


def _parse_atom(text: str, columns: Collection[str]) -> Atom | None:
    if column := match_column(text, columns):
        return Atom(column)
    if (power := _POWER.fullmatch(text)) and (base := _parse_call(power[1], columns)):
        return base._replace(power=int(power[2]))
    return _parse_call(text, columns)


def _parse_call(text: str, columns: Collection[str]) -> Atom | None:
    if column := match_column(text, columns):
        return Atom(column)
    call = _CALL.fullmatch(text)
    if call and call[1].lower() in _CALLABLE and (column := match_column(call[2].strip(), columns)):
        return Atom(column, call[1].lower())
    return None


def _unknown(text: str, columns: Collection[str], field: str) -> Invalid:
    if power := _POWER.fullmatch(text):
        text = power[1]
    if call := _CALL.fullmatch(text):
        function, argument = call.groups()
        if function.lower() in _CALLABLE:
            text = argument
        elif match_column(argument, columns):
            detail = f"There is no function {function!r}. Terms may use {', '.join(_CALLABLE)}."
            return Invalid("invalid_term", detail, field=field)
    return unknown_column(text, columns, field)
