"""The one way to map a function over threads."""

import contextvars
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_ahead(
    pool: Executor, function: Callable[[Item], Result], items: Iterable[Item], ahead: int
) -> Iterator[Result]:
    """Results in order. Unlike `pool.map`, it runs only `ahead` items ahead of the caller, which bounds memory."""
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            # The context carries the caller's np.errstate.
            pending.append(pool.submit(contextvars.copy_context().run, function, item))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()
