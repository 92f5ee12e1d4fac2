"""A curve that is all but straight goes on along its line, as far as one more knot beyond each end of the rows."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from app.compute.additive.components import Inputs
from app.compute.additive.lookup import EffectTable
from app.compute.arrays import Floats

_REACH = 1.0
"""Of the range of the training rows."""
_MOST_BEND = 0.1
"""The curve's greatest distance from its line, as a share of that line's rise."""
_MOST_LOG_GAIN = np.log(3)
"""Under a log link, all the curves together rise by no more than this beyond the rows."""


def slope_of(table: EffectTable, share: Floats) -> Floats:
    """For each output, that of the line that best fits a curve."""
    centred = _centred_knots(table, share)
    return table.effect[:, :-1] @ (share[:-1] * centred) / (share[:-1] @ centred**2 or 1)


def _centred_knots(table: EffectTable, share: Floats) -> Floats:
    [ruler] = table.grid
    return ruler.knots - share[:-1] @ ruler.knots / (share[:-1].sum() or 1)


def _is_straight(table: EffectTable, share: Floats) -> bool:
    """Two knots are a switch, and no line."""
    if len(table.grid) != 1 or table.grid[0].labelled or len(table.grid[0].knots) < 3:
        return False
    line = np.outer(slope_of(table, share), _centred_knots(table, share))
    bend = np.ptp(table.effect[:, :-1] - line, axis=1).max()
    return bool(bend < _MOST_BEND * np.ptp(line, axis=1).max())


def reaches(
    tables: dict[Inputs, EffectTable], shares: Mapping[Inputs, Floats], *, log_link: bool
) -> dict[Inputs, float]:
    """For each straight curve without a trend, how far it goes on, as a share of its range."""
    rises = {
        inputs: np.abs(slope_of(table, shares[inputs])).max() * np.ptp(table.grid[0].knots)
        for inputs, table in tables.items()
        if table.trend is None and _is_straight(table, shares[inputs])
    }
    reach = min(_REACH, _MOST_LOG_GAIN / sum(rises.values())) if log_link and rises else _REACH
    return dict.fromkeys(rises, reach)


def extended(table: EffectTable, share: Floats, reach: float) -> EffectTable:
    [ruler] = table.grid
    distance = reach * np.ptp(ruler.knots)
    knots = np.concatenate([ruler.knots[:1] - distance, ruler.knots, ruler.knots[-1:] + distance])
    rise = distance * slope_of(table, share)
    effect = with_ends(table.effect, table.effect[:, 0] - rise, table.effect[:, -2] + rise)
    return EffectTable((replace(ruler, knots=knots),), effect)


def extended_errors(errors: Floats, longer: EffectTable) -> Floats:
    """The slope's error is at most the sum of the two ends' errors, over the distance between them."""
    knots = longer.grid[0].knots
    growth = (errors[:, 0] + errors[:, -2]) * (knots[1] - knots[0]) / (knots[-2] - knots[1])
    return with_ends(errors, errors[:, 0] + growth, errors[:, -2] + growth)


def with_ends(values: Floats, first: Floats | float, last: Floats | float) -> Floats:
    """Along the last axis, where the missing value's node stays last."""
    return np.insert(np.insert(values, -1, last, axis=-1), 0, first, axis=-1)
