"""Work that a request waits for but that is not recorded, such as scoring a file. It needs no database."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from app.jobs.children import ChildPool, Progress

Result = TypeVar("Result")


class TaskPool:
    def __init__(self, children: ChildPool, at_once: int) -> None:
        self._children = children
        self._threads = ThreadPoolExecutor(at_once, thread_name_prefix="task")

    async def run(self, call: Callable[[], Result]) -> Result:
        """Runs `call` in a child, under a job's limits. Waiting holds no thread, and cancelling kills the child."""
        abandoned = threading.Event()

        def watch(share: float, stage: str) -> None:
            if abandoned.is_set():
                raise CancelledError

        try:
            return await asyncio.wrap_future(self._threads.submit(self._children.run, partial(_call, call), 1, watch))
        finally:
            abandoned.set()


def _call(call: Callable[[], Result], progress: Progress) -> Result:
    return call()
