"""Arrow and NumPy release the interpreter lock, so a few threads keep the cores busy."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice

import pyarrow as pa

from app.threads import Item, Result, map_ahead

_MAX_THREADS = 4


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
    worthwhile = worthwhile and len(first) == 2
    # Held only through an iterator, the first items are freed after use.
    items = chain(iter(first), rest)
    del first
    if not worthwhile:
        yield from map(function, items)
        return
    n_threads = min(pa.cpu_count(), _MAX_THREADS)
    with ThreadPoolExecutor(n_threads) as pool:
        yield from map_ahead(pool, function, items, ahead=max(n_threads, 2))
