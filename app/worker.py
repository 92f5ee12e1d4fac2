"""Gives the job runner its kinds of job. Servers and `betahat worker` both run it."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from app import event_log
from app.jobs.runner import Runner
from app.services.analyses import analyses
from app.services.context import Context
from app.services.datasets import datasets
from app.services.operations import cleaning_up
from app.services.performance import performance
from app.services.retraining import retraining

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)


@contextmanager
def working(context: Context) -> Iterator[Runner]:
    """Runs jobs and clean-up until the block ends, and then drains."""
    runner = Runner(context, [datasets.kind(context), retraining.kind(context), analyses.kind(context)])
    runner.start()
    try:
        with cleaning_up(context, afterwards=performance.refresh):
            yield runner
    finally:
        runner.drain()


def work(context: Context) -> None:
    """Runs jobs until the process is told to stop."""
    event_log.configure(context.settings.log_level)
    stopped = threading.Event()
    for stop in STOP_SIGNALS:
        signal.signal(stop, lambda number, frame: stopped.set())
    with working(context):
        event_log.write("info", "The worker is waiting for jobs", {"database": context.database.place})
        stopped.wait()
