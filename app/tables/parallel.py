"""Arrow and NumPy release the interpreter lock, so a few threads keep the cores busy."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

import pyarrow as pa

Item = TypeVar("Item")
Result = TypeVar("Result")
_MAX_THREADS = 4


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
