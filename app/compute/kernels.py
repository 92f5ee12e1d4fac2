"""Loops that Numba compiles. That takes longer than a small table's whole fit, which so does not wait for it."""

import inspect
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

_SMALL = 50_000
"""Numbers in all of a call's arrays."""
_SECONDS_IN_PYTHON = 1.0
"""About what compiling a kernel takes, so that waiting longer could only be worse."""

KERNELS: list["Kernel"] = []
"""Of the modules that have been imported."""


class Kernel:
    """Runs as plain Python on small arrays, until it has been compiled here or by another process."""

    def __init__(self, function: Callable[..., Any], signature: str, *, reordered: bool, in_python: bool) -> None:
        self._function = function
        self._signature = signature
        self._reordered = reordered
        self._loaded = False
        self._seconds_left = _SECONDS_IN_PYTHON if in_python else 0
        self._lock = threading.Lock()

    @cached_property
    def _compiled(self) -> Any:
        from numba import njit  # Slow to import, and a server imports kernels that it never runs.

        return njit(cache=True, **_options(reordered=self._reordered))(self._function)

    def __call__(self, *arguments: Any) -> Any:
        if not self._loaded:
            if self._seconds_left > 0 and not self.suits(sum(map(np.size, arguments))):
                return self._interpret(arguments)
            self.load()
        return self._compiled(*arguments)

    def suits(self, size: int) -> bool:
        """Whether arrays of so many numbers should go to the compiled form, which may mean waiting for it."""
        return self._loaded or size > _SMALL or self.is_cached()

    def is_cached(self) -> bool:
        written = Path(inspect.getfile(self._function)).stat().st_mtime
        return any(index.stat().st_mtime >= written for index in self._indexes())

    def load(self) -> None:
        """From Numba's cache, or by compiling it. Arrays of other layouts are then converted, not compiled for."""
        with self._lock:
            if not self._loaded:
                self._compiled.compile(self._signature)
                self._compiled.disable_compile()
                self._loaded = True
                # Numba goes by the source's contents, and so keeps an index that a reinstall has made look stale.
                if not self.is_cached():
                    with suppress(OSError):
                        for index in self._indexes():
                            index.touch()

    def _indexes(self) -> Iterator[Path]:
        module = Path(inspect.getfile(self._function)).stem
        return Path(self._compiled.stats.cache_path).glob(f"{module}.{self._function.__name__}-*.nbi")

    @np.errstate(all="ignore")
    def _interpret(self, arguments: tuple[Any, ...]) -> Any:
        start = time.thread_time()
        result = self._function(*arguments)
        self._seconds_left -= time.thread_time() - start
        return result


def kernel(
    signature: str, *, reordered: bool = False, in_python: bool = True
) -> Callable[[Callable[..., Any]], Kernel]:
    """`reordered` lets sums be vectorised. Without `in_python`, even a small call waits for the compiler."""

    def register(function: Callable[..., Any]) -> Kernel:
        KERNELS.append(Kernel(function, signature, reordered=reordered, in_python=in_python))
        return KERNELS[-1]

    return register


def subroutine(*, reordered: bool) -> Any:
    """Lets kernels call a plain function. It is cached as part of each, and so only as often as their file changes."""
    from numba.extending import register_jitable

    return register_jitable(**_options(reordered=reordered))


def in_kernels_for(function: Callable[..., Any]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Kernels call the decorated function in place of `function`, which Numba cannot compile."""
    from numba.extending import overload

    def register(stand_in: Callable[..., Any]) -> Callable[..., Any]:
        overload(function, jit_options=_options(reordered=True), strict=False)(lambda *_: stand_in)
        return stand_in

    return register


def _options(*, reordered: bool) -> Any:
    return {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract"} if reordered else False}
