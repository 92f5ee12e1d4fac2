"""The one way to repeat a step on a thread of its own."""

import logging
import math
import threading
import time
from collections.abc import Callable

from app.errors import Unavailable

_COMPLAIN_SECONDS = 60
"""A step may be tried many times a second."""

logger = logging.getLogger(__name__)


def repeat(purpose: str, step: Callable[[], None], seconds: float, stopped: threading.Event) -> None:
    """At once, and then after each pause of `seconds`, even if it fails. `purpose` follows "Could not" in the log."""

    def run() -> None:
        complained_at = -math.inf
        while not stopped.is_set():
            try:
                step()
            except Exception as error:
                if not stopped.is_set() and time.monotonic() > complained_at + _COMPLAIN_SECONDS:
                    complained_at = time.monotonic()
                    _complain(purpose, error)
            stopped.wait(seconds)

    threading.Thread(target=run, name=purpose, daemon=True).start()


def _complain(purpose: str, error: Exception) -> None:
    """An outage is no fault of the service's own."""
    level = logging.WARNING if isinstance(error, Unavailable | OSError) else logging.ERROR
    logger.log(level, "Could not %s, and will try again", purpose, exc_info=error)
