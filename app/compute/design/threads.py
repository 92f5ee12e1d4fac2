"""Runs blocks, or folds, side by side on a job's cores."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack
from functools import cache

from threadpoolctl import ThreadpoolController

from app.threads import Item, Result, map_ahead


class Threads:
    """A pool that one caller drives. Whole blocks divide among cores better than BLAS divides a thin product."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._pool = ThreadPoolExecutor(count, thread_name_prefix="block")
        self._open_maps = 0
        self._blas_limit = ExitStack()

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        if len(items) == 1 or self._count == 1:
            return (function(item) for item in items)
        return self._side_by_side(function, items)

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
        self._blas_limit.close()

    def _side_by_side(self, function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        # BLAS is held to one thread. Several maps may be open at once, so the last to end lifts the limit.
        if not self._open_maps:
            self._blas_limit.enter_context(one_blas_thread())
        self._open_maps += 1
        try:
            yield from map_ahead(self._pool, function, items, ahead=self._count)
        finally:
            self._open_maps -= 1
            if not self._open_maps:
                self._blas_limit.close()


def one_blas_thread() -> AbstractContextManager[object]:
    """Small factorisations wait longer for other threads than they compute, most of all on a busy machine."""
    return _blas().limit(limits=1)


def blas_threads() -> int:
    """The cores that this job has been given."""
    return max((library.num_threads for library in _blas().lib_controllers), default=1)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
