"""Arrow and NumPy release the interpreter lock, so a few threads keep the cores busy."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import Any, Generic, TypeVar

import pyarrow as pa

Item = TypeVar("Item")
Result = TypeVar("Result")
_MAX_THREADS = 4


class Lazy(Generic[Result]):
    """`functools.cached_property` without its lock, which in Python 3.11 lets only one thread compute at a time."""

    def __init__(self, compute: Callable[[Any], Result]) -> None:
        self._compute = compute

    def __get__(self, instance: Any, owner: type) -> Result:
        value = instance.__dict__[self._compute.__name__] = self._compute(instance)
        return value


def read_ahead(items: Iterator[Item]) -> Iterator[Item]:
    """Produces the next item in another thread while the caller works on this one."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item


def in_threads(function: Callable[[Item], Result], items: Iterable[Item], worthwhile: bool = True) -> Iterator[Result]:
    """Like `map`, working only a few items ahead so that memory stays bounded."""
    rest = iter(items)
    first = list(islice(rest, 2))
    if len(first) < 2 or not worthwhile:
        yield from map(function, chain(first, rest))
        return
    n_threads = min(pa.cpu_count(), _MAX_THREADS)
    with ThreadPoolExecutor(n_threads) as pool:
        pending: deque[Future[Result]] = deque(pool.submit(function, item) for item in first)
        first.clear()
        for item in rest:
            pending.append(pool.submit(function, item))
            if len(pending) > n_threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
