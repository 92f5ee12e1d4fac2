"""The numbers that a model's prediction can be followed along, for a curve or a slope."""

from dataclasses import dataclass

from app.compute.arrays import Floats
from app.features.encoding import Variable
from app.features.variables import Variables, numbers_of
from app.scoring.model import Model
from app.scoring.what_if import WhatIf


@dataclass(frozen=True)
class Quantity:
    """An input, which moves all that is made from it; or else one of the encoding's numbers, which moves alone."""

    variable: Variable
    alone: int | None = None
    """Its index in `Encoding.numbers`."""

    @property
    def name(self) -> str:
        return self.variable.name

    def values(self, rows: WhatIf) -> Floats:
        return numbers_of(self.variable, rows.frame[self.variable.column])

    def set_to(self, rows: WhatIf, values: Floats) -> Variables:
        if self.alone is None:
            return rows.changed(self.variable.column, values)
        variables = rows.unchanged()
        variables.numbers[1 + self.alone] = values
        return variables


def quantities(model: Model) -> list[Quantity]:
    """A part of a date and a condition stand for themselves, since they move in steps with their inputs."""
    types = {column.name: column.type for column in model.inputs}
    found: dict[str, Quantity] = {}
    for index, variable in enumerate(model.encoding.numbers):
        expression = model.expressions.get(variable.column)
        if expression is None:
            inputs = [] if variable.part else [variable.column]
        elif expression.kind == "condition":
            inputs = []
        else:
            measured = (name for name in expression.inputs if types[name] in ("numeric", "datetime"))
            inputs = [name for name in measured if name not in expression.dated]
        for name in inputs:
            found.setdefault(name, Quantity(Variable(column=name)))
        if not inputs:
            found[variable.name] = Quantity(variable, index)
    return list(found.values())
