"""A fitted model as tables, and how rows are read from them. Folds and served models both go through here."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from app.compute.additive.grids import Grid, Locator, Ruler
from app.compute.arrays import Floats, Ints

_VALUES_AT_ONCE = 1 << 15


@dataclass(frozen=True)
class EffectTable:
    grid: Grid
    effect: Floats
    """(outputs, nodes). Between knots it is interpolated, and beyond them it is flat."""
    trend: Floats | None = None
    """(outputs,): the slope with which a curve goes on beyond its knots instead."""


class Lookup:
    """Reads all the tables at once, so that one row costs little more than one table would."""

    def __init__(self, tables: Sequence[EffectTable], outputs: int) -> None:
        self._outputs = outputs
        self._n_tables = len(tables)
        rulers = list(dict.fromkeys(ruler for table in tables for ruler in table.grid))
        self._inputs = np.array([ruler.input for ruler in rulers], np.intp)
        self._locator = Locator(rulers)
        starts = np.cumsum([0, *(table.effect.shape[1] for table in tables)])
        # A row on a last node gives no weight to the next, but still reads it.
        padding = np.zeros((outputs, 1 + max((ruler.size for ruler in rulers), default=0)))
        self._effects = np.hstack([*(table.effect for table in tables), padding])
        groups = (_SameShaped(tables, starts, rulers, dimensions) for dimensions in (1, 2))
        self._groups = [group for group in groups if len(group.places)]
        self._trends = [
            (place, table.grid[0], table.trend) for place, table in enumerate(tables) if table.trend is not None
        ]

    def effects(self, x: Floats) -> Floats:
        """From inputs (inputs, n), with NaN for missing, to (outputs, tables, n)."""
        effects = np.empty((self._outputs, self._n_tables, x.shape[1]))
        lower, fraction = self._locator.locate(x[self._inputs])
        for group in self._groups:
            effects[:, group.places] = group.read(self._effects, lower, fraction)
        for place, ruler, trend in self._trends:
            beyond = x[ruler.input] - np.clip(x[ruler.input], ruler.knots[0], ruler.knots[-1])
            effects[:, place] += np.outer(trend, np.nan_to_num(beyond))
        return effects

    def total(self, x: Floats) -> Floats:
        """(outputs, n). Equal rows get equal totals, wherever they stand in a batch."""
        total = np.zeros((self._outputs, x.shape[1]))
        if not self._n_tables:
            return total
        step = 1 + max(_VALUES_AT_ONCE // (self._outputs * self._n_tables + 1), 255)
        for start in range(0, x.shape[1], step):
            # `cumsum` adds in one order whatever the shape, which `sum` does not.
            total[:, start : start + step] = self.effects(x[:, start : start + step]).cumsum(axis=1)[:, -1]
        return total


class _SameShaped:
    """The curves and labels, or the pairs."""

    def __init__(self, tables: Sequence[EffectTable], starts: Ints, rulers: list[Ruler], dimensions: int) -> None:
        self.places = np.flatnonzero([len(table.grid) == dimensions for table in tables])
        grids = [tables[place].grid for place in self.places.tolist()]
        numbers = {ruler: number for number, ruler in enumerate(rulers)}
        self._rulers = np.array([[numbers[ruler] for ruler in grid] for grid in grids]).T
        self._starts = starts[self.places, None]
        self._row_lengths = np.array([grid[-1].size for grid in grids])[:, None]

    def read(self, effects: Floats, lower: Ints, fraction: Floats) -> Floats:
        """Interpolates along the last ruler and then, for a pair, between two such lines."""
        along = fraction[self._rulers[-1]]

        def on_line(nodes: Ints) -> Floats:
            here = effects.take(nodes, axis=1)
            return here + along * (effects.take(nodes + 1, axis=1) - here)

        nodes = self._starts + lower[self._rulers[-1]]
        if len(self._rulers) == 1:
            return on_line(nodes)
        nodes += lower[self._rulers[0]] * self._row_lengths
        near = on_line(nodes)
        return near + fraction[self._rulers[0]] * (on_line(nodes + self._row_lengths) - near)
