"""A stored table with computed columns beside its own. They are made block by block, wherever the blocks are."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

from numpy.typing import NDArray

from app.compute.design.blocks import Blocks
from app.features.expressions.evaluation import evaluate
from app.features.expressions.tree import Expression
from app.features.frame import Built, Column, Frame, Item, Source

Expressions = Mapping[str, Expression]


def inputs_behind(names: Iterable[str], expressions: Expressions) -> list[str]:
    """The table's own columns that these are, or are computed from."""
    inputs = (expressions[name].inputs if name in expressions else [name] for name in names)
    return list(dict.fromkeys(chain.from_iterable(inputs)))


def with_computed(frame: Frame, expressions: Expressions) -> Frame:
    """An impossible value comes out as missing."""
    return {**frame, **{name: evaluate(expression, frame).column for name, expression in expressions.items()}}


@dataclass(frozen=True)
class ComputedSource:
    source: Source
    expressions: Expressions

    def column(self, name: str) -> Column:
        frame = {each: self.source.column(each) for each in inputs_behind([name], self.expressions)}
        return with_computed(frame, self._among([name]))[name]

    def block_at(self, row: int, names: Sequence[str]) -> tuple[int, Frame]:
        first, frame = self.source.block_at(row, inputs_behind(names, self.expressions))
        return first, with_computed(frame, self._among(names))

    def blocks(
        self, names: Sequence[str], build: Callable[..., Built], per_row: Mapping[str, NDArray[Any]]
    ) -> Blocks[Built]:
        inputs = inputs_behind(names, self.expressions)
        return self.source.blocks(inputs, partial(_build, build, self._among(names)), per_row)

    def spread(self, function: Callable[[Source, Item], Built], items: Iterable[Item]) -> Iterator[Built]:
        return self.source.spread(partial(_call, function, self.expressions), items)

    def _among(self, names: Sequence[str]) -> Expressions:
        return {name: self.expressions[name] for name in names if name in self.expressions}


def _build(build: Callable[..., Built], expressions: Expressions, frame: Frame, first_row: int, **slices: Any) -> Built:
    return build(with_computed(frame, expressions), first_row, **slices)


def _call(function: Callable[[Source, Item], Built], expressions: Expressions, source: Source, item: Item) -> Built:
    return function(ComputedSource(source, expressions), item)
