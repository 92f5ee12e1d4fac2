"""The seam between solvers and rows: map a pure function over row blocks and merge the results in order."""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import Any, Generic, Protocol, TypeVar

Block_co = TypeVar("Block_co", covariant=True)
Block = TypeVar("Block")
Result = TypeVar("Result")


class Blocks(Protocol[Block_co]):
    def map(self, function: Callable[..., Result], *arguments: Any) -> Iterator[Result]:
        """`function(block, *arguments)` for each block, in row order.

        The function may run in another thread or process, and more than once: it must be pure and importable.
        """
        ...

    def total(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """The sum of what `map` yields; see `add`."""
        ...


def add(left: Any, right: Any) -> Any:
    """Adds numbers, arrays, and tuples of them item by item."""
    if isinstance(left, tuple):
        return tuple(add(a, b) for a, b in zip(left, right, strict=True))
    return left + right


class MemoryBlocks(Generic[Block]):
    def __init__(self, blocks: Sequence[Block]) -> None:
        self._blocks = blocks

    def map(self, function: Callable[..., Result], *arguments: Any) -> Iterator[Result]:
        return (function(block, *arguments) for block in self._blocks)

    def total(self, function: Callable[..., Result], *arguments: Any) -> Result:
        return reduce(add, self.map(function, *arguments))
