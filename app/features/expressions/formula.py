"""R's formulas, as another way to give `target`, `features`, `offset` and the intercept."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from app.errors import Invalid
from app.features.expressions.parser import MAX_DEPTH, Parser
from app.features.expressions.tree import Expression, quoted_name
from app.spec.columns import ColumnSchema

Product = tuple[str, ...]
"""Each factor is a column's exact name, or a call as it was written."""
_MAX_PRODUCTS = 50_000
_ARITHMETIC = "arithmetic in a formula goes inside I(), as in I(x / z) or I(x^2)"


@dataclass
class Expanded:
    target: str
    features: list[str] = field(default_factory=list)
    offset: str | None = None
    intercept: bool = True
    has_dot: bool = False
    named: set[str] = field(default_factory=set)
    """The factors that it names, whether to add them or to remove them."""


def expand_formula(text: str, columns: Mapping[str, ColumnSchema], dot: Sequence[str] = ()) -> Expanded:
    """`dot` has the columns that `.` stands for."""
    return _Formula(Parser(text, columns, "formula"), dot).expand()


def _name(expression: Expression) -> str:
    return str(expression.root.value) if expression.root.operation == "column" else expression.text


class _Formula:
    def __init__(self, parser: Parser, dot: Sequence[str]) -> None:
        self._parser = parser
        self._dot = dot
        self._expanded = Expanded(_name(parser.expression()))
        self._offsets: list[str] = []
        self._nesting = 0

    def expand(self) -> Expanded:
        self._parser.expect("~")
        products = self._sum()
        self._close("")
        self._expanded.features = list(map(self._as_feature, sorted(products, key=len)))
        self._expanded.offset = " + ".join(self._offsets) or None
        return self._expanded

    def _sum(self) -> list[Product]:
        parser = self._parser
        products: list[Product] = []
        sign = parser.take("-") or "+"
        while sign:
            if constant := parser.take("0", "1"):
                self._expanded.intercept = (constant == "1") == (sign == "+")
            elif sign == "+" and parser.ahead == "offset" and "offset" not in parser.columns:
                self._offset()
            elif sign == "+":
                products = _distinct([*products, *self._crossing()])
            else:
                removed = set(map(frozenset, self._crossing()))
                products = [product for product in products if frozenset(product) not in removed]
            sign = parser.take("+", "-") or ""
        return products

    def _offset(self) -> None:
        self._parser.take("offset")
        self._parser.expect("(")
        self._offsets.append(self._parser.expression().text)
        self._parser.expect(")")

    def _crossing(self) -> list[Product]:
        products = self._interaction()
        while self._parser.take("*"):
            others = self._interaction()
            products = _distinct([*products, *others, *self._crossed(products, others)])
        return products

    def _interaction(self) -> list[Product]:
        products = self._power()
        while self._parser.take(":"):
            products = self._crossed(products, self._power())
        return products

    def _power(self) -> list[Product]:
        """`(a + b + c)^2` is their products up to pairs. R would take `x^2` for `x` without a word."""
        parser = self._parser
        is_sum = parser.ahead in ("(", ".")
        products = base = self._factor()
        start = parser.position
        if parser.take("^"):
            order = parser.take(*"23456789")
            if order is None or not is_sum or len(base) == 1:
                raise parser.mistake(_ARITHMETIC, start)
            for _ in range(int(order) - 1):
                products = _distinct([*products, *self._crossed(products, base)])
        return products

    def _factor(self) -> list[Product]:
        parser = self._parser
        if parser.take("."):
            self._expanded.has_dot = True
            return [(name,) for name in self._dot]
        if parser.take("("):
            self._nesting += 1
            if self._nesting > MAX_DEPTH:
                raise parser.mistake(f"brackets may be at most {MAX_DEPTH} deep", parser.position)
            products = self._sum()
            self._close(")")
            self._nesting -= 1
            return products
        if parser.token.lastgroup == "number":
            raise parser.mistake(_ARITHMETIC, parser.position)
        name = _name(parser.expression(alone=True))
        self._expanded.named.add(name)
        return [(name,)]

    def _close(self, sign: str) -> None:
        if self._parser.ahead[:1] in tuple("/%<>=!^*"):
            raise self._parser.mistake(_ARITHMETIC, self._parser.position)
        self._parser.expect(sign)

    def _crossed(self, left: Sequence[Product], right: Sequence[Product]) -> list[Product]:
        if len(left) * len(right) > _MAX_PRODUCTS:
            raise Invalid("too_many_terms", f"The formula expands to over {_MAX_PRODUCTS:,} terms.", field="formula")
        return _distinct([tuple(dict.fromkeys(a + b)) for a, b in itertools.product(left, right)])

    def _as_feature(self, product: Product) -> str:
        if len(product) == 1:
            return product[0]
        needs_quotes = (name in self._parser.columns and not name.isidentifier() for name in product)
        return ":".join(quoted_name(name) if quote else name for name, quote in zip(product, needs_quotes, strict=True))


def _distinct(products: Sequence[Product]) -> list[Product]:
    first: dict[frozenset[str], Product] = {}
    for product in products:
        first.setdefault(frozenset(product), product)
    return list(first.values())
