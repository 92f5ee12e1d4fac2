"""An additive model's tables in SQL: a row is placed among the knots, and the values around it are interpolated."""

from itertools import pairwise

from app.compute.additive.grids import Ruler
from app.compute.additive.lookup import EffectTable
from app.features.term_values import flag_of, own_terms
from app.scoring.sql.syntax import case
from app.scoring.sql.variables import SqlVariables


class SqlTables:
    def __init__(self, variables: SqlVariables) -> None:
        self._variables = variables
        self._dialect = variables.dialect
        self._terms = own_terms(variables.columns.encoding.terms)
        self._all_terms = set(variables.columns.encoding.terms)
        self._places: dict[Ruler, tuple[str, str | None]] = {}

    def read(self, table: EffectTable, output: int) -> str:
        # A row on a last node gives no weight to the next, but still reads it.
        values = [*table.effect[output].tolist(), *[0.0] * (table.grid[-1].size + 1 if len(table.grid) > 1 else 1)]
        corners: list[tuple[str, list[str]]] = [("0", [])]
        for ruler in table.grid:
            lower, fraction = self._place(ruler)
            sides = (
                [(lower, [])] if fraction is None else [(lower, [f"(1 - {fraction})"]), (f"{lower} + 1", [fraction])]
            )
            corners = [
                (node if index == "0" else f"({index}) * {ruler.size} + {node}", weights + own)
                for index, weights in corners
                for node, own in sides
            ]
        parts = [" * ".join([*weights, self._dialect.element(values, index)]) for index, weights in corners]
        if table.trend is not None:
            [ruler] = table.grid
            value = self._value(ruler.input)
            parts.append(f"{table.trend[output].item()!r} * COALESCE({value} - {self._clipped(value, ruler)}, 0)")
        return f"({' + '.join(parts)})"

    def _place(self, ruler: Ruler) -> tuple[str, str | None]:
        """The node at or below a row, and for a number how far the row is towards the next."""
        if ruler.labelled:
            return self._variables.combined_slot(self._terms[ruler.input]), None
        if ruler not in self._places:
            value = self._value(ruler.input)
            knots = ruler.knots.tolist()
            below = [(f"{value} < {knot!r}", str(node)) for node, knot in enumerate(knots[1:])]
            node = case("", [(f"{value} IS NULL", str(len(knots))), *below], str(len(knots) - 1))
            within = [
                (f"{value} < {high!r}", f"({value} - {self._dialect.real(repr(low))}) / {high - low!r}")
                for low, high in pairwise(knots)
            ]
            fraction = case("", [(f"{value} <= {knots[0]!r}", "0"), *within], "0")
            self._places[ruler] = self._variables.later(1, node), self._variables.later(1, fraction)
        return self._places[ruler]

    def _value(self, index: int) -> str:
        """Null where a missing value has an effect of its own."""
        term = self._terms[index]
        [value] = self._variables.factors(term)
        if flag_of(term) in self._all_terms:
            [flag] = self._variables.factors(flag_of(term))
            value = f"CASE WHEN {flag} = 0 THEN {value} END"
        return self._variables.later(0, value)

    def _clipped(self, value: str, ruler: Ruler) -> str:
        first, last = ruler.knots[[0, -1]].tolist()
        return f"{self._dialect.least}({self._dialect.greatest}({value}, {first!r}), {last!r})"
