"""The values along one side of an effect's table, as a user would send them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from app.compute.arrays import Floats
from app.features.encoding import MISSING, LabelVariable
from app.features.expressions.tree import bin_names
from app.spec.effects import AxisType, AxisValues
from app.tables.columns.dates import MICROSECONDS_A_DAY
from app.tables.columns.words import as_text


@dataclass(frozen=True)
class TableAxis:
    type: AxisType
    values: AxisValues

    @classmethod
    def of_label(cls, label: LabelVariable) -> "TableAxis":
        return cls("categorical", [*label.slots])

    @classmethod
    def of_number(cls, knots: Floats, *, dated: bool, missing: bool) -> "TableAxis":
        values: AxisValues = list(_as_dates(knots) if dated else knots.tolist())
        return cls("datetime" if dated else "numeric", [*values, None] if missing else values)

    @classmethod
    def of_steps(cls, edges: Floats, *, dated: bool, missing: bool) -> "TableAxis":
        """As the label that `cut()` would make of them."""
        names = bin_names(_as_dates(edges) if dated else list(map(as_text, edges.tolist())))
        return cls("categorical", [*names, MISSING] if missing else [*names])


def item_fields(axes: list[TableAxis]) -> dict[str, Any]:
    values = [axis.values for axis in axes]
    return {"types": [axis.type for axis in axes], "values": values[0] if len(axes) == 1 else values}


def _as_dates(days: Floats) -> list[str]:
    """In ISO form, to the coarsest unit that loses nothing."""
    milliseconds = np.rint(days * (MICROSECONDS_A_DAY / 1000)).astype(np.int64).view("M8[ms]")
    unit = next(unit for unit in ("D", "s", "ms") if (milliseconds.astype(f"M8[{unit}]") == milliseconds).all())
    return milliseconds.astype(f"M8[{unit}]").astype(str).tolist()
