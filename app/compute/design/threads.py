"""Runs blocks, or folds, side by side on a job's cores."""

import contextvars
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")


class Threads:
    """A pool that one caller drives. Whole blocks divide among cores better than BLAS divides a thin product."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._pool = ThreadPoolExecutor(count, thread_name_prefix="block")
        self._open_maps = 0
        self._blas_limit = ExitStack()

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        """Results in order. Work runs only a little ahead of the caller, which bounds the memory they take."""
        if len(items) == 1 or self._count == 1:
            return (function(item) for item in items)
        return self._side_by_side(function, items)

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
        self._blas_limit.close()

    def _side_by_side(self, function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        pending: deque[Future[Result]] = deque()
        with self._one_blas_thread():
            try:
                for item in items:
                    # The context carries the caller's np.errstate.
                    pending.append(self._pool.submit(contextvars.copy_context().run, function, item))
                    if len(pending) > self._count:
                        yield pending.popleft().result()
                while pending:
                    yield pending.popleft().result()
            finally:
                for future in pending:
                    future.cancel()

    @contextmanager
    def _one_blas_thread(self) -> Iterator[None]:
        # Maps that are read in step can end in any order, so the last to end lifts the limit.
        if not self._open_maps:
            self._blas_limit.enter_context(_blas().limit(limits=1))
        self._open_maps += 1
        try:
            yield
        finally:
            self._open_maps -= 1
            if not self._open_maps:
                self._blas_limit.close()


def blas_threads() -> int:
    """The cores that this job has been given."""
    return max((library.num_threads for library in _blas().lib_controllers), default=1)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
