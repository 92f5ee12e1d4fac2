"""Ticks for long numbers. Matplotlib spaces its own as if no label had over four digits."""

from collections.abc import Sequence
from typing import Any

from matplotlib.ticker import AutoLocator, ScalarFormatter

from app.web.plots.labels import SEPARATED_FROM

# Matplotlib allows a tick three ems. A digit takes under two thirds of one.
_EMS_A_TICK = 3
_EMS_A_DIGIT = 0.64


class RoomyLocator(AutoLocator):
    def __call__(self) -> Sequence[float]:
        axis: Any = self.axis
        self.set_params(nbins="auto")
        longest = max((len(f"{tick:,.10g}") for tick in super().__call__()), default=0)
        fitting = axis.get_tick_space() * _EMS_A_TICK / (_EMS_A_DIGIT * longest + 1.2)
        self.set_params(nbins=min(max(int(fitting), 2), 9))
        return super().__call__()


class ThousandsFormatter(ScalarFormatter):
    def __call__(self, x: float, pos: int | None = None) -> str:
        plain = super().__call__(x, pos)
        low, high = self.axis.get_view_interval() if self.axis else (0, 0)
        if max(abs(low), abs(high)) < SEPARATED_FROM or self.get_offset() or "." in plain:
            return plain
        return self.fix_minus(f"{x:z,.0f}")
