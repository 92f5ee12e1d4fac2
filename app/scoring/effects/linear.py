"""A linear model's terms as tables. Terms of the same variables, such as a column's powers, make one."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import repeat
from typing import Any

import numpy as np

from app.compute.additive.grids import Placement, Ruler, shape_of
from app.compute.arrays import Floats
from app.features.encoding import LabelVariable, NumberVariable, Variable
from app.features.functions import MISSING_FLAG
from app.features.variables import Variables
from app.scoring.effects.axes import TableAxis, item_fields
from app.scoring.predictors.base import count_outputs
from app.scoring.scorer import Scorer
from app.spec.effects import EffectItem

_KNOTS_OF_A_BEND = 65


@dataclass(frozen=True)
class SampledRows:
    variables: Variables
    weights: Floats


@dataclass(frozen=True)
class _Group:
    places: list[int]
    """Of its terms, among the encoder's."""
    rulers: list[Ruler]
    """A ruler's input counts the numeric variables, and then the labels."""
    axes: list[TableAxis]

    @property
    def shape(self) -> list[int]:
        """A table of three sides cannot be read, and is left empty."""
        return [len(axis.values) for axis in self.axes] if len(self.axes) <= 2 else [0]


class LinearTables:
    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer
        self._encoding = scorer.model.encoding
        self._outputs = count_outputs(scorer.model.n_classes)
        effects = scorer.model.predictor.explain(scorer.columns)
        assert effects is not None
        self._explain = effects
        places: dict[tuple[int, ...], list[int]] = defaultdict(list)
        for place, term in enumerate(scorer.encoder.terms):
            labels = (len(self._encoding.numbers) + index for index in term.labels)
            places[tuple(sorted({*(factor.variable for factor in term.factors), *labels}))].append(place)
        self._groups = [self._group(variables, own) for variables, own in places.items()]

    def bases(self) -> Floats:
        encoded = self._scorer.encoder.encode(self._blank(self._outputs))
        return self._explain(encoded, np.arange(self._outputs))[0]

    def items(self, sample: SampledRows | None) -> list[EffectItem]:
        """Without a sample of the training rows they have no importance and no shares."""
        measured: Iterator[tuple[Any, Any]] = repeat((None, None))
        if sample:
            measured = self._measured(sample)
        tables = dict(self._tables())
        model = self._scorer.model
        items = []
        for (index, group), (importance, share) in zip(enumerate(self._groups), measured, strict=False):
            names = [self._variable(ruler.input).name for ruler in group.rulers]
            tabled = len(group.axes) <= 2
            for output, effect in enumerate(tables[index]):
                items.append(
                    EffectItem(
                        term=":".join(names),
                        axes=names,
                        inputs=model.inputs_behind(self._variable(ruler.input).column for ruler in group.rulers),
                        importance=None if importance is None else importance[output],
                        edf=None,
                        class_=model.classes[output] if model.classes and self._outputs > 1 else None,
                        **item_fields(group.axes) | ({} if tabled else {"values": None}),
                        effect=effect.reshape(group.shape).tolist() if tabled else None,
                        share=share,
                    )
                )
        return items

    def _variable(self, index: int) -> Variable:
        n_numbers = len(self._encoding.numbers)
        return self._encoding.numbers[index] if index < n_numbers else self._encoding.labels[index - n_numbers]

    def _group(self, variables: tuple[int, ...], places: list[int]) -> _Group:
        factors = [factor for place in places for factor in self._scorer.encoder.terms[place].factors]
        rulers = []
        axes = []
        for index in variables:
            variable = self._variable(index)
            if isinstance(variable, LabelVariable):
                rulers.append(Ruler(index, np.arange(len(variable.shares), dtype=float), labelled=True))
                axes.append(TableAxis.of_label(variable))
                continue
            assert isinstance(variable, NumberVariable)
            own = [factor for factor in factors if factor.variable == index]
            straight = all(factor.function in (None, MISSING_FLAG) and factor.power == 1 for factor in own)
            ends = variable.range or (variable.fill, variable.fill)
            knots = np.unique(np.linspace(*ends, 2 if straight and not variable.clip else _KNOTS_OF_A_BEND))
            rulers.append(Ruler(index, knots, labelled=False))
            missing = any(factor.function == MISSING_FLAG for factor in own)
            axes.append(TableAxis.of_number(knots, dated=self._scorer.model.is_date(variable), missing=missing))
        return _Group(places, rulers, axes)

    def _tables(self) -> Iterator[tuple[int, Floats]]:
        """Each group's (outputs, cells). Groups that share no variable are read from the same made-up rows."""
        waiting = dict(enumerate(self._groups))
        while waiting:
            taken: set[int] = set()
            batch = {}
            for index, group in list(waiting.items()):
                if taken.isdisjoint(inputs := [ruler.input for ruler in group.rulers]):
                    taken.update(inputs)
                    batch[index] = waiting.pop(index)
            variables = self._blank(max(math.prod(group.shape) for group in batch.values()))
            for group in batch.values():
                self._lay_out(group, variables)
            effects = self._effects(variables)
            for index, group in batch.items():
                yield index, effects[:, group.places, : math.prod(group.shape)].sum(axis=1)

    def _lay_out(self, group: _Group, variables: Variables) -> None:
        for ruler, nodes in zip(group.rulers, np.indices(group.shape).reshape(len(group.shape), -1), strict=False):
            if ruler.labelled:
                variables.slots[ruler.input - len(self._encoding.numbers), : len(nodes)] = nodes
            else:
                variables.numbers[1 + ruler.input, : len(nodes)] = np.append(ruler.knots, np.nan)[nodes]

    def _measured(self, sample: SampledRows) -> Iterator[tuple[list[float], Any]]:
        """Each group's importance for each output, and its table of shares."""
        weights = sample.weights / sample.weights.sum()
        numbers, slots = sample.variables.numbers[1:], sample.variables.slots
        placement = Placement(np.vstack([numbers, np.where(slots < 0, np.nan, slots)]))
        effects = self._effects(sample.variables)
        for group in self._groups:
            share = None
            if len(group.rulers) <= 2:
                grid = tuple(group.rulers)
                on_nodes = placement.totals(grid, weights[None]).reshape(shape_of(grid))
                share = on_nodes[tuple(map(slice, group.shape))].tolist()
            yield (np.abs(effects[:, group.places].sum(axis=1)) @ weights).tolist(), share

    def _blank(self, n_rows: int) -> Variables:
        numbers = np.repeat([[1.0], *([each.fill] for each in self._encoding.numbers)], n_rows, axis=1)
        return Variables(numbers, np.zeros((len(self._encoding.labels), n_rows), np.int32))

    @np.errstate(all="ignore")
    def _effects(self, variables: Variables) -> Floats:
        """(outputs, terms, n)."""
        encoded = self._scorer.encoder.encode(variables)
        n_rows = variables.n_rows
        return np.array([self._explain(encoded, np.full(n_rows, output))[1] for output in range(self._outputs)])
