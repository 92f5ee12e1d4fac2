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
        return await self.prepare_and_run(lambda: call)

    async def prepare_and_run(self, prepare: Callable[[], Callable[[], Result]]) -> Result:
        """`prepare` runs in this process when the task's turn comes, so it may use the database. It gives the call."""
        abandoned = threading.Event()

        def watch(share: float, stage: str) -> None:
            if abandoned.is_set():
                raise CancelledError

        try:
            running = self._threads.submit(lambda: self._children.run(partial(_call, prepare()), 1, watch))
            return await asyncio.wrap_future(running)
        finally:
            abandoned.set()


class Tasks:
    """A pool for each sort of task, so that a queue of one sort holds up no other."""

    def __init__(self, children: ChildPool, scoring_workers: int) -> None:
        self.scoring = TaskPool(children, scoring_workers)
        self.documents = TaskPool(children, 2)
        """Parses and writes large JSON, which would hold the server's interpreter lock throughout."""
        self.correlating = TaskPool(children, 1)
        self.drawing = TaskPool(children, 1)


def _call(call: Callable[[], Result], progress: Progress) -> Result:
    return call()
