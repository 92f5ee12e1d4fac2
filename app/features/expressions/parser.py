"""The parser, by precedence climbing. It reads from a position, so that a term or a formula can hold expressions."""

import math
import re
from collections.abc import Mapping, Sequence

from app.errors import Invalid, suggest
from app.features.expressions import hints
from app.features.expressions.checking import CALLABLE, Checker, constant
from app.features.expressions.tree import Expression, Node
from app.spec.columns import ColumnSchema, match_column, unknown_column

MAX_LENGTH = 2000
MAX_DEPTH = 50

_TOKEN = re.compile(
    r"""\s*(?:
        (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?(?![\w.]))
      | (?P<word>\w[\w.]*)
      | (?P<quoted>`(?:[^`]|``)*`)
      | (?P<text>'(?:[^']|'')*')
      | (?P<sign>[=!<>]=|\*\*|%in%|\S)
      | (?P<end>\Z)
    )""",
    re.VERBOSE,
)
_R_ARGUMENTS = re.compile(r"\s*\([\w.\s]+,\s*(?:[\w.]+\s*=(?!=)|c\s*\(\s*-?(?:[0-9'\"]|Inf))")
"""As in `cut(x, breaks = 3)` and `cut(x, c(1, 2))`."""
# The higher the number, the tighter it binds.
_NOT, _COMPARISON, _NEGATION = 3, 4, 7
_BINDING = {
    "or": 1,
    "and": 2,
    **dict.fromkeys(("==", "!=", "<", "<=", ">", ">=", "in", "not"), _COMPARISON),
    **dict.fromkeys("+-", 5),
    **dict.fromkeys("*/", 6),
    "^": 8,
}
_CONSTANTS = {
    "pi": constant(math.pi),
    "true": Node("constant", "condition", value=1.0),
    "false": Node("constant", "condition", value=0.0),
}
_AS_IN_R = {"factor": "C", "as.factor": "C", "ifelse": "if", "is.na": "missing", "pmin": "min", "pmax": "max"}
_FUNCTIONS = {name.lower(): name for name in CALLABLE} | _AS_IN_R


class Parser:
    def __init__(self, text: str, columns: Mapping[str, ColumnSchema], field: str) -> None:
        self.text = text
        self.columns = columns
        self.position = 0
        self._field = field
        self._checker = Checker(columns)
        self._nesting = 0

    @property
    def token(self) -> re.Match[str]:
        """The next one. Its `lastgroup` is its sort."""
        token = _TOKEN.match(self.text, self.position)
        assert token is not None
        return token

    @property
    def ahead(self) -> str:
        return self.token[0].strip()

    def take(self, *signs: str) -> str | None:
        if (ahead := self.ahead) not in signs:
            return None
        self.position = self.token.end()
        return ahead

    def expect(self, sign: str) -> None:
        """The empty sign is the end."""
        if self.take(sign) is None:
            raise self.unexpected(f"`{sign}`" if sign else "an operator")

    def unexpected(self, wanted: str) -> Invalid:
        hint = hints.FOR_SIGNS.get(self.ahead)
        if hint is None and self.token.lastgroup in ("word", "number"):
            hint = "A name with spaces or signs in it needs backticks"
        return self.mistake(f"expected {wanted}" + (f". {hint}" if hint else ""), self.position)

    def mistake(self, problem: str, position: int, code: str = "invalid_term") -> Invalid:
        rest = self.text[position:].lstrip()
        place = f"at character {len(self.text) - len(rest) + 1} ({rest[:20]!r})" if rest else "at its end"
        return Invalid(
            code,
            f"In {self.text!r}, {place}: {problem.rstrip('.')}".rstrip() + "." * (problem[-1] != "?"),
            field=self._field,
        )

    def expression(self, *, alone: bool = False) -> Expression:
        """As much as reads as one from here. With `alone`, only a column or a call."""
        start = self.position
        if len(self.text) > MAX_LENGTH:
            raise self.mistake(f"an expression may have at most {MAX_LENGTH:,} characters", MAX_LENGTH)
        root = self._operand() if alone else self._climb(0)
        expression = Expression(self.text[start : self.position].strip(), root)
        if not expression.inputs:
            raise self.mistake("this uses no column, and so is the same in every row", start)
        return expression

    def _climb(self, floor: int) -> Node:
        """Takes in the operators that bind tighter than `floor`."""
        self._nesting += 1
        if self._nesting > MAX_DEPTH:
            raise self._too_deep()
        left = self._prefixed()
        compared = False
        while _BINDING.get(sign := self.ahead, 0) > floor:
            start = self.position
            if compared and _BINDING[sign] == _COMPARISON:
                raise self.mistake("comparisons do not chain. Join them with `and`", start)
            compared = _BINDING[sign] == _COMPARISON
            if sign in ("in", "not"):
                left = self._membership(left)
                continue
            self.take(sign)
            # A power groups from the right, and its exponent may be negative.
            left = self._apply(sign, [left, self._climb(_BINDING[sign] - (sign == "^"))], start)
        self._nesting -= 1
        return left

    def _prefixed(self) -> Node:
        start = self.position
        if self.take("not"):
            return self._apply("not", [self._climb(_NOT)], start)
        if self.take("-"):
            return self._apply("negate", [self._climb(_NEGATION)], start)
        return self._operand()

    def _membership(self, subject: Node) -> Node:
        start = self.position
        negated = self.take("not")
        self.expect("in")
        choices = self._arguments()
        if any(choice.operation != "constant" for choice in choices):
            raise self.mistake("`in` takes a list of numbers or texts", start)
        among = self._apply("in", [subject, *choices], start)
        return self._apply("not", [among], start) if negated else among

    def _operand(self) -> Node:
        start = self.position
        token = self.token
        written = self.ahead
        if self.take("("):
            inner = self._climb(0)
            self.expect(")")
            return inner
        if token.lastgroup in ("sign", "end"):
            raise self.unexpected("a number, a column or a function")
        self.position = token.end()
        if token.lastgroup == "word" and self.ahead == "(":
            return self._call(written, start)
        if token.lastgroup in ("word", "quoted"):
            return self._named(written, start)
        try:
            return constant(float(written) if token.lastgroup == "number" else written[1:-1].replace("''", "'"))
        except ValueError as error:
            raise self.mistake(str(error), start) from None

    def _call(self, written: str, start: int) -> Node:
        name = _FUNCTIONS.get(written.lower())
        if name is None:
            hint = hints.FOR_FUNCTIONS.get(written) or suggest(written, CALLABLE) or f"There are {', '.join(CALLABLE)}"
            raise self.mistake(f"there is no function {written!r}. {hint.strip()}", start)
        if name in hints.FOR_ARGUMENTS and _R_ARGUMENTS.match(self.text, self.position):
            raise self.mistake(f"{written}() takes no names and no c(). {hints.FOR_ARGUMENTS[name]}", start)
        return self._apply(name, self._arguments(), start)

    def _named(self, written: str, start: int) -> Node:
        name = written[1:-1].replace("``", "`") if written.startswith("`") else written
        if written in _CONSTANTS and name not in self.columns:
            return _CONSTANTS[written]
        if column := match_column(name, self.columns):
            return self._checker.column(column)
        if written in ("TRUE", "FALSE"):
            return _CONSTANTS[written.lower()]
        if self.token.lastgroup in ("word", "number") and self.ahead not in _BINDING:
            raise self.mistake(
                f"there is no column {name!r}. A name with spaces needs backticks", start, "unknown_column"
            )
        error = unknown_column(name, self.columns, self._field)
        if written == self.text.strip():
            raise error
        raise self.mistake(f"t{error.detail[1:]}", start, error.code)

    def _arguments(self) -> list[Node]:
        self.expect("(")
        arguments = [self._climb(0)]
        while self.take(","):
            arguments.append(self._climb(0))
        self.expect(")")
        return arguments

    def _apply(self, name: str, arguments: Sequence[Node], start: int) -> Node:
        try:
            node = self._checker.apply(name, arguments)
        except ValueError as error:
            raise self.mistake(str(error), start) from None
        if node.depth > MAX_DEPTH:
            raise self._too_deep()
        return node

    def _too_deep(self) -> Invalid:
        return self.mistake(f"an expression may be at most {MAX_DEPTH} operations deep", self.position)


def parse(text: str, columns: Mapping[str, ColumnSchema], field: str) -> Expression:
    """A column's name wins over the syntax, so it may hold anything. The expression is then that column alone."""
    if column := match_column(text, columns):
        return Expression(column, Checker(columns).column(column))
    try:
        expression = parse_expression(text, columns, field)
    except Invalid as error:
        raise as_a_name(text, columns, field) or error from None
    root = expression.root
    return Expression(str(root.value), root) if root.operation == "column" else expression


def parse_expression(text: str, columns: Mapping[str, ColumnSchema], field: str) -> Expression:
    parser = Parser(text, columns, field)
    expression = parser.expression()
    parser.expect("")
    return expression


def as_a_name(text: str, columns: Mapping[str, ColumnSchema], field: str) -> Invalid | None:
    """The error for text that is no expression, if it is more likely a slip for a name that has spaces or signs."""
    # As in `size (cm)`.
    if (call := re.fullmatch(r"\s*(\w+)\s*\(([^`]*)\)\s*", text)) and call[1].lower() not in _FUNCTIONS:
        is_name = not any(match_column(word, columns) for word in [call[2], *re.findall(r"\w+", call[2])])
    else:
        near = suggest(text, (name for name in columns if not name.isidentifier()))
        is_name = bool(near) and not re.search(r"\w\(|`", text)
    return unknown_column(text, columns, field) if is_name else None
