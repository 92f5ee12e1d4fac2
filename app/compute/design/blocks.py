"""The seam between solvers and rows: map a pure function over row blocks and merge the results in order."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Generic, Protocol, TypeVar

Block_co = TypeVar("Block_co", covariant=True)
Block = TypeVar("Block")
Result = TypeVar("Result")

_NUMBERS_A_PASS = 2**22


class Blocks(Protocol[Block_co]):
    def map(self, function: Callable[..., Result], *arguments: Any) -> Iterator[Result]:
        """`function(block, *arguments)` for each block, in row order.

        The function may run in another thread or process, and more than once: it must be pure and importable.
        """
        ...

    def total(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """The sum of what `map` yields; see `add_up`."""
        ...


def add(left: Any, right: Any) -> Any:
    """Adds numbers, arrays, and tuples of them item by item."""
    if isinstance(left, tuple):
        return tuple(add(a, b) for a, b in zip(left, right, strict=True))
    return left + right


def add_up(results: Iterable[Result]) -> Result:
    """Adds neighbours in pairs, then those sums in pairs, and so on, holding one partial sum for each level.

    Runs of 2**k results can therefore be added up elsewhere first, and the result is the same to the last bit.
    """
    partial_sums: list[Result] = []
    for count, result in enumerate(results, start=1):
        while count % 2 == 0:
            result = add(partial_sums.pop(), result)
            count //= 2
        partial_sums.append(result)
    total = partial_sums.pop()
    while partial_sums:
        total = add(partial_sums.pop(), total)
    return total


def in_batches(count: int, size: int) -> list[slice]:
    """Which of `count` sums of `size` numbers to take in each pass. Every block in flight holds all of a batch."""
    step = max(_NUMBERS_A_PASS // size, 1)
    return [slice(start, start + step) for start in range(0, count, step)]


class MemoryBlocks(Generic[Block]):
    """Blocks at hand, visited one by one in the calling thread."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        self._blocks = blocks

    def map(self, function: Callable[..., Result], *arguments: Any) -> Iterator[Result]:
        return (function(block, *arguments) for block in self._blocks)

    def total(self, function: Callable[..., Result], *arguments: Any) -> Result:
        return add_up(self.map(function, *arguments))


class MappedBlocks(Generic[Block]):
    """Other blocks, each passed through a pure function wherever it is. Nothing is kept between passes."""

    def __init__(self, blocks: Blocks[Any], change: Callable[[Any], Block]) -> None:
        self._blocks = blocks
        self._change = change

    def map(self, function: Callable[..., Result], *arguments: Any) -> Iterator[Result]:
        return self._blocks.map(_on_changed, self._change, function, *arguments)

    def total(self, function: Callable[..., Result], *arguments: Any) -> Result:
        return self._blocks.total(_on_changed, self._change, function, *arguments)


def _on_changed(block: Any, change: Callable[[Any], Any], function: Callable[..., Result], *arguments: Any) -> Result:
    return function(change(block), *arguments)
