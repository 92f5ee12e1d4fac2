"""Adds up a scorecard's whole points, in NumPy and in SQL alike."""

from typing import Self

import numpy as np

from app.compute.arrays import Ints
from app.features.variables import Variables
from app.scoring.cards.axes import LevelsAxis, TermAxis
from app.scoring.cards.card import Card, CardTable
from app.scoring.model import Model
from app.scoring.sql.syntax import combine
from app.scoring.sql.variables import SqlVariables


class CardPoints:
    def __init__(self, card: Card, base: int, by_cell: Ints) -> None:
        self._card = card
        self._base = base
        self._by_cell = by_cell

    @classmethod
    def of(cls, model: Model) -> Self | None:
        """None for a model that is no scorecard."""
        if model.points is None:
            return None
        return cls(Card(model), model.points.base, np.array(model.points.cells, np.int64))

    def totals(self, variables: Variables) -> Ints:
        """Each row's points. The variables have been encoded."""
        totals = np.full(variables.n_rows, self._base)
        for cells in self._card.cells(variables):
            totals += self._by_cell[cells]
        return totals

    def sql(self, variables: SqlVariables) -> str:
        parts = [self._table_sql(table, variables) for table in self._card.tables]
        return combine([str(self._base), *parts], "\n    + ")

    def _table_sql(self, table: CardTable, variables: SqlVariables) -> str:
        points = self._by_cell[table.cells].tolist()
        first, *others = (self._card.axes[place] for place in table.axes)
        if isinstance(first, LevelsAxis):
            known, new = points[: len(first.term.shares)], points[-1]
            return first.term.look_up_sql([*known, new], variables)
        assert isinstance(first, TermAxis)
        cell = first.sql(variables)
        for axis in others:
            assert isinstance(axis, TermAxis)
            cell = f"({cell} * {len(axis.levels)} + {axis.sql(variables)})"
        return variables.element(points, cell)
