"""The children's side. One process imports and compiles, then forks a warm child whenever its parent asks.

`multiprocessing` has a fork server too, but only one, and its children outlive a parent that is killed.
"""

import gc
import logging
import os
import pickle
import pkgutil
import signal
import socket
import sys
import threading
import time
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from threadpoolctl import ThreadpoolController

from app import event_log
from app.errors import BetahatError
from app.outages import internal_error

_REPORT_SECONDS = 0.1

logger = logging.getLogger("app.jobs.forkserver")


def main(descriptor: str, warm_up: str, niceness: str, log_level: str, when: str) -> None:
    # A service manager may signal every process at once. It is for the parent to decide when a job stops.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    os.nice(int(niceness))
    event_log.configure(log_level)
    early = when == "before_fork"
    warm = not early or _warmed(warm_up)
    libraries = ThreadpoolController()
    gc.freeze()
    # A wide table makes dozens of objects for each column, which the collector would walk while the caller waits.
    gc.set_threshold(1_000_000)
    parent = socket.socket(fileno=int(descriptor))
    try:
        # Each request for a child brings the descriptor of that child's pipe, and is answered there with its id.
        while pipes := socket.recv_fds(parent, 1, 1)[1]:
            warm = warm or _warmed(warm_up)
            with Connection(pipes[0]) as pipe:
                if (child := os.fork()) == 0:
                    parent.close()
                    if not early:
                        _warmed(warm_up)
                        libraries = ThreadpoolController()
                    _run_child(pipe, libraries)
                with suppress(OSError):
                    pipe.send(child)
    finally:
        # The socket closes however the parent ends. This process group holds this process and its children.
        os.killpg(0, signal.SIGKILL)


def _warmed(warm_up: str) -> bool:
    try:
        return pkgutil.resolve_name(warm_up)() is not False
    except Exception:
        logger.exception("Could not warm up")
        return True


def _run_child(pipe: Connection, libraries: ThreadpoolController) -> None:
    try:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        with suppress(OSError):
            # Should the machine run out of memory, Linux then kills a job rather than the server.
            Path("/proc/self/oom_score_adj").write_text("1000")
        while True:
            pipe.send(_outcome(pipe, pipe.recv_bytes(), libraries))
            gc.collect(generation=0)
    finally:
        os._exit(0)


def _outcome(pipe: Connection, request: bytes, libraries: ThreadpoolController) -> tuple[str, Any]:
    try:
        call, threads = pickle.loads(request)
        libraries.limit(limits=threads)
        return "returned", call(_Reporter(pipe))
    except BetahatError as error:
        return "raised", error
    except OSError as error:
        # A file may have gone with its resource, and only the parent can tell whether that is a fault.
        error.add_note(traceback.format_exc())
        return "raised", error
    except MemoryError:
        return "out_of_memory", None
    except Exception:
        logger.exception("A job raised an exception")
        return "raised", internal_error()


class _Reporter:
    """Passes on each new stage, and progress within one now and then. Any thread may call it."""

    def __init__(self, pipe: Connection) -> None:
        self._pipe = pipe
        self._lock = threading.Lock()
        self._stage = ""
        self._due = 0.0

    def __call__(self, share: float, stage: str) -> None:
        if stage != self._stage or time.monotonic() > self._due:
            with self._lock:
                self._stage = stage
                self._due = time.monotonic() + _REPORT_SECONDS
                self._pipe.send(("progress", (min(1.0, max(0.0, float(share))), stage)))


if __name__ == "__main__":
    main(*sys.argv[1:])
