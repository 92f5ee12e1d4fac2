"""An additive model's tables in SQL: a row is placed among the knots, and the values around it are interpolated.

Each list of numbers is written once, as an array. Postgres would spend minutes compiling a CASE with a branch for each.
"""

from app.compute.additive.grids import Ruler
from app.compute.additive.lookup import EffectTable
from app.compute.steps.numbering import Edges
from app.features.encoding import flag_of, own_terms
from app.scoring.sql.syntax import case, step_number
from app.scoring.sql.variables import SqlVariables


class SqlTables:
    def __init__(self, variables: SqlVariables, edges: Edges) -> None:
        self._edges = edges
        self._variables = variables
        self._dialect = variables.dialect
        self._terms = own_terms(variables.columns.encoding.terms)
        self._all_terms = set(variables.columns.encoding.terms)
        self._places: dict[Ruler, tuple[str, str | None]] = {}

    def read(self, table: EffectTable, output: int) -> str:
        # A row on a last node gives no weight to the next, but still reads it.
        values = [*table.effect[output].tolist(), *[0.0] * (table.grid[-1].size + 1 if len(table.grid) > 1 else 1)]
        corners: list[tuple[str, list[str]]] = [("", [])]
        for ruler in table.grid:
            lower, fraction = self._place(ruler)
            sides = (
                [(lower, [])] if fraction is None else [(lower, [f"(1 - {fraction})"]), (f"{lower} + 1", [fraction])]
            )
            corners = [
                (f"({index}) * {ruler.size} + {node}" if index else node, weights + own)
                for index, weights in corners
                for node, own in sides
            ]
        array = self._dialect.array(values)
        total = " + ".join(
            " * ".join([*weights, self._dialect.element("effects", index)]) for index, weights in corners
        )
        effect = f"(SELECT {total} FROM (SELECT {array} AS effects) AS listed)"
        if table.trend is None:
            return effect
        [ruler] = table.grid
        value = self._value(ruler.input)
        return f"({effect} + {table.trend[output].item()!r} * COALESCE({value} - {self._clipped(value, ruler)}, 0))"

    def _place(self, ruler: Ruler) -> tuple[str, str | None]:
        """The node at or below a row, and for a curve how far the row is towards the next."""
        if ruler.labelled:
            return self._variables.combined_slot(self._terms[ruler.input]), None
        if ruler.input in self._edges:
            return self._variables.later.name(1, self._step(ruler.input)), None
        if ruler not in self._places:
            position = self._variables.later.name(1, self._position(self._value(ruler.input), ruler.knots.tolist()))
            whole = self._dialect.whole(position)
            self._places[ruler] = (
                self._variables.later.name(2, f"{whole} - 1"),
                self._variables.later.name(2, f"{position} - {whole}"),
            )
        return self._places[ruler]

    def _step(self, index: int) -> str:
        value = self._value(index)
        return step_number(value, self._edges[index].tolist(), f"{value} IS NULL")

    def _position(self, value: str, knots: list[float]) -> str:
        """1 at the first knot, 2 at the second. Adding 1 rounds off a fraction so small that its products underflow."""
        dialect = self._dialect
        low, high = dialect.element("knots", "passed - 1"), dialect.element("knots", "passed")
        between = (
            f"(SELECT passed + ({value} - {low}) / ({high} - {low}) FROM ("
            f"SELECT knots, {dialect.count_passed(value, 'knots', knots)} AS passed "
            f"FROM (SELECT {dialect.array(knots)} AS knots) AS listed) AS placed)"
        )
        ends = [
            (f"{value} IS NULL", str(len(knots) + 1)),
            (f"{value} <= {knots[0]!r}", "1"),
            (f"{value} >= {knots[-1]!r}", str(len(knots))),
        ]
        return case("", ends, between)

    def _value(self, index: int) -> str:
        """Null where a missing value has an effect of its own."""
        term = self._terms[index]
        [value] = self._variables.factors_to_compare(term)
        if flag_of(term) in self._all_terms:
            [flag] = self._variables.factors_to_compare(flag_of(term))
            value = f"CASE WHEN {flag} = 0 THEN {value} END"
        return self._variables.later.name(0, value)

    def _clipped(self, value: str, ruler: Ruler) -> str:
        first, last = ruler.knots[[0, -1]].tolist()
        return f"{self._dialect.least}({self._dialect.greatest}({value}, {first!r}), {last!r})"
