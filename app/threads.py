"""The one way to map a function over threads, and a cached property that does not hold them up."""

import contextvars
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from typing import Any, Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class Lazy(Generic[Result]):
    """`functools.cached_property` without its lock, which in Python 3.11 lets only one thread compute at a time."""

    def __init__(self, compute: Callable[[Any], Result]) -> None:
        self._compute = compute

    def __get__(self, instance: Any, owner: type) -> Result:
        value = instance.__dict__[self._compute.__name__] = self._compute(instance)
        return value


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
