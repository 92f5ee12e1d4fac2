"""A task is work that a request waits for, such as scoring a file. Unlike a job, it is not in the database."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from app.jobs.children import ChildPool
from app.progress import Progress

Result = TypeVar("Result")


class TaskPool:
    def __init__(self, children: ChildPool, workers: int) -> None:
        self._children = children
        self._threads = ThreadPoolExecutor(workers, thread_name_prefix="task")

    async def run(self, call: Callable[[], Result]) -> Result:
        """Runs `call` in a child, under a job's limits. Waiting holds no thread, and cancelling kills the child."""
        abandoned = threading.Event()

        def watch(share: float, stage: str) -> None:
            if abandoned.is_set():
                raise CancelledError

        try:
            running = self._threads.submit(self._children.run, partial(_call, call), threads=1, watch=watch)
            return await asyncio.wrap_future(running)
        finally:
            abandoned.set()


def _call(call: Callable[[], Result], progress: Progress) -> Result:
    return call()
