"""R's formulas, as another way to give `target`, `features`, `offset` and the intercept.

Each means what it means in R, or is refused. The operators, loosest first, are `+ -`, `* /`, `%in%`, `:` and `^`.
Absorbed effects follow a `|`, as in fixest, and random intercepts are written `(1 | g)`, as in lme4.
"""

import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from app.errors import Invalid, Notice
from app.features.expressions.operators import EXTREMES
from app.features.expressions.parser import MAX_DEPTH, Parser
from app.features.expressions.tree import Expression, Node, as_operand
from app.features.kinds.registry import COMPACT_KINDS
from app.spec.columns import ColumnSchema

Product = tuple[str, ...]
"""Each factor is a column's exact name, or a call as it was written."""
_MAX_PRODUCTS = 50_000
_ARITHMETIC = "arithmetic in a formula goes inside I(), as in I(x / z) or I(x^2)"
_GROUPS = (
    "a group can have an intercept of its own, as in y ~ x + (1 | g) or y ~ x | g, but no random slope and no "
    "instrument. For a slope in each group, add x:factor(g). For either of two conditions, I(a or b)"
)
_RANDOM_INTERCEPT = re.compile(r"\s*\(\s*1\s*\|(?!\|)")
_QUOTED = re.compile(r"`[^`]*`|'[^']*'")


@dataclass
class Expanded:
    target: str
    intercept: bool
    features: list[str] = field(default_factory=list)
    offset: str | None = None
    has_dot: bool = False
    named: set[str] = field(default_factory=set)
    """The factors that it names, whether to add them or to remove them."""
    notices: list[Notice] = field(default_factory=list)


def expand_formula(
    text: str, columns: Mapping[str, ColumnSchema], dot: Sequence[str] = (), *, intercept: bool = True
) -> Expanded:
    """`dot` has the columns that `.` stands for. Without `intercept`, the formula cannot add one."""
    return _Formula(Parser(text, columns, "formula"), dot).expand(intercept=intercept)


class _Formula:
    def __init__(self, parser: Parser, dot: Sequence[str]) -> None:
        self._parser = parser
        self._dot = dot
        self._factors: dict[str, Expression] = {}
        self._names: dict[Node, str] = {}
        self._offsets: list[str] = []
        self._grouping: set[Product] = set()
        """What the terms of fixed(), random() and their like are made of."""
        self._absorbing = False
        self._nesting = 0
        self._removing = False
        self._expanded = Expanded(_name(self._expression()), intercept=True)

    def expand(self, *, intercept: bool) -> Expanded:
        self._parser.expect("~")
        products = sorted(self._sum(), key=len)
        if self._parser.take("|"):
            self._absorbing = True
            absorbed = self._wrapped("fixed")
            products += absorbed
            # They span the intercept, so labels keep their reference levels, as in fixest.
            self._expanded.intercept |= bool(absorbed)
        self._close("")
        expanded = self._expanded
        if expanded.has_dot:
            products = [product for product in products if product not in self._grouping]
        expanded.intercept &= intercept
        as_labels = self._conditions_without_margin(products)
        expanded.features = [self._as_feature(product, as_labels) for product in products]
        expanded.offset = " + ".join(self._offsets) or None
        expanded.named = set(self._factors)
        return expanded

    def _sum(self) -> list[Product]:
        parser = self._parser
        products: list[Product] = []
        sign = parser.take("+", "-") or "+"
        while sign:
            if sign == "+":
                products = _distinct([*products, *self._summand()])
            else:
                removed = set(map(frozenset, self._removed()))
                products = [product for product in products if frozenset(product) not in removed]
            sign = parser.take("+", "-") or ""
        return products

    def _summand(self) -> list[Product]:
        parser = self._parser
        start = parser.position
        if constant := parser.take("0", "1"):
            self._expanded.intercept = (constant == "1") != self._removing
            return []
        if parser.take("-"):
            if parser.ahead not in ("0", "1"):
                raise parser.mistake("R would ignore this. To remove a term, write a - b", start)
            return self._removed()
        if not self._removing and re.match(r"\s*offset\s*\(", parser.text[start:]):
            self._offset()
            return []
        return self._crossing()

    def _removed(self) -> list[Product]:
        self._removing = not self._removing
        products = self._summand()
        self._removing = not self._removing
        return products

    def _offset(self) -> None:
        self._parser.take("offset")
        self._parser.expect("(")
        # In R, an offset that is written twice counts once.
        if (text := self._expression().text) not in self._offsets:
            self._offsets.append(text)
        self._parser.expect(")")

    def _crossing(self) -> list[Product]:
        start = self._parser.position
        products = self._within()
        while sign := self._parser.take("*", "/"):
            others = self._within()
            if sign == "*":
                products = _distinct([*products, *others, *self._crossed(products, others)])
            else:
                self._note_if_like_a_ratio(_joined([*products, *others]), start)
                products = _distinct([*products, *self._crossed([_joined(products)], others)])
        return products

    def _within(self) -> list[Product]:
        products = self._interaction()
        while self._parser.take("%in%"):
            products = self._crossed(products, [_joined(self._interaction())])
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
        while self._absorbing and parser.take("^"):
            # In fixest, a^b has an effect for each combination.
            products = self._crossed(products, self._factor())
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
        if opening := _RANDOM_INTERCEPT.match(parser.text, parser.position):
            parser.position = opening.end()
            return self._bracketed("random")
        kind = parser.ahead
        if kind in COMPACT_KINDS and parser.text[parser.token.end() :].lstrip().startswith("("):
            parser.take(kind)
            parser.take("(")
            return self._bracketed(kind)
        if parser.take("("):
            return self._bracketed(None)
        if parser.token.lastgroup == "number" or parser.ahead == "!":
            raise parser.mistake(_ARITHMETIC, parser.position)
        expression = self._expression(alone=True)
        # However it is spaced, a call is one factor.
        name = self._names.setdefault(expression.root, _name(expression))
        self._factors[name] = expression
        return [(name,)]

    def _bracketed(self, kind: str | None) -> list[Product]:
        """The rest of a bracket that has been opened."""
        self._nesting += 1
        if self._nesting > MAX_DEPTH:
            raise self._parser.mistake(f"brackets may be at most {MAX_DEPTH} deep", self._parser.position)
        products = self._wrapped(kind) if kind else self._sum()
        self._close(")")
        self._nesting -= 1
        return products

    def _wrapped(self, kind: str) -> list[Product]:
        """A sum, each of whose terms becomes one of this kind. So a / b gives one for a and one for a:b."""
        if self._parser.ahead == "|":
            raise self._parser.mistake(_GROUPS, self._parser.position)
        # Within them a / b can only nest, so it needs no warning.
        n_notices = len(self._expanded.notices)
        products = self._sum()
        del self._expanded.notices[n_notices:]
        self._grouping.update(products)
        return [(f"{kind}({self._as_feature(product, set())})",) for product in products]

    def _expression(self, *, alone: bool = False) -> Expression:
        """Refuses the calls to which R gives another meaning."""
        start = self._parser.position
        expression = self._parser.expression(alone=alone)
        calls = set(re.findall(r"([\w.]+)\s*\(", _QUOTED.sub("", expression.text)))
        if "c" in calls:
            raise self._parser.mistake("in R, c() makes no labels. Write factor()", start)
        if calls & EXTREMES.keys() and _has_column_outside_extremes(expression.root):
            raise self._parser.mistake("in R, min() and max() are of all the rows. Write pmin() or pmax()", start)
        return expression

    def _close(self, sign: str) -> None:
        parser = self._parser
        if parser.ahead in ("|", "["):
            raise parser.mistake(_GROUPS, parser.position)
        if parser.ahead[:1] in tuple("/%<>=!^*&"):
            raise parser.mistake(_ARITHMETIC, parser.position)
        parser.expect(sign)

    def _crossed(self, left: Sequence[Product], right: Sequence[Product]) -> list[Product]:
        if len(left) * len(right) > _MAX_PRODUCTS:
            raise Invalid("too_many_terms", f"The formula expands to over {_MAX_PRODUCTS:,} terms.", field="formula")
        return _distinct([_joined(pair) for pair in itertools.product(left, right)])

    def _note_if_like_a_ratio(self, names: Product, start: int) -> None:
        if names and all(name in self._factors and self._factors[name].kind == "number" for name in names):
            written = self._parser.text[start : self._parser.position].strip()
            message = f"In a formula, {written!r} nests, as in R: a / b is a + a:b. To divide, write I({written})."
            self._expanded.notices.append(Notice(code="ambiguous_term", message=message, column=written))

    def _conditions_without_margin(self, products: Sequence[Product]) -> set[str]:
        """R takes a condition as a label. A 1 or 0 fits the same only if each of its terms is also there without it."""
        present = set(map(frozenset, products))
        if self._expanded.intercept:
            present.add(frozenset())
        computed = (name for name in self._factors if name not in self._parser.columns)
        conditions = {name for name in computed if self._factors[name].kind == "condition"}
        return {name for term in present for name in term & conditions if term - {name} not in present}

    def _as_feature(self, product: Product, as_labels: set[str]) -> str:
        def written(name: str) -> str:
            if name in as_labels:
                return f"C({name})"
            return as_operand(name) if len(product) > 1 and name in self._parser.columns else name

        return ":".join(map(written, product))


def _name(expression: Expression) -> str:
    return str(expression.root.value) if expression.root.operation == "column" else expression.text


def _has_column_outside_extremes(node: Node) -> bool:
    if node.operation in EXTREMES:
        return False
    return node.operation == "column" or any(map(_has_column_outside_extremes, node.arguments))


def _joined(products: Iterable[Product]) -> Product:
    return tuple(dict.fromkeys(name for product in products for name in product))


def _distinct(products: Sequence[Product]) -> list[Product]:
    """Nesting in what holds no term leaves an empty product, which is dropped."""
    first: dict[frozenset[str], Product] = {}
    for product in filter(None, products):
        first.setdefault(frozenset(product), product)
    return list(first.values())
