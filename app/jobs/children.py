"""Runs calls in warm child processes, each held to a job's memory and time, and killed when it is not wanted."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Pipe
from pathlib import Path
from typing import Any, TypeVar

import psutil

from app.errors import Invalid, Unavailable
from app.progress import Progress
from app.settings import Settings

Result = TypeVar("Result")

_TICK_SECONDS = 0.05
# An idle child keeps its heap, which spares the next job page faults, up to this share of a job's memory.
_IDLE_SHARE = 0.25
# On macOS a process may crash if it was forked after Accelerate had run.
_WARM_BEFORE_FORK = sys.platform != "darwin"


def crashed() -> Unavailable:
    detail = "The process that ran this job died before it finished. The machine may be short of memory."
    return Unavailable("job_crashed", detail)


class ChildPool:
    def __init__(self, warm_up: str, settings: Settings) -> None:
        """`warm_up` names a function, as `module:name`, to run before the first fork, and again if it gives False."""
        self._warm_up = warm_up
        self._settings = settings
        self._lock = threading.Lock()
        self._idle: list[_Child] = []
        self._server: _ForkServer | None = None

    def start(self) -> None:
        """Begins to warm up now, rather than at the first call."""
        with self._lock:
            self._running_server()

    def run(self, call: Callable[[Progress], Result], threads: int, watch: Progress) -> Result:
        """`call` and its result must pickle. `watch` gets the progress at every tick, and kills it by raising."""
        child = self._take()
        try:
            kind, value = self._supervise(child, call, threads, watch)
            reusable = child.memory() < _IDLE_SHARE * self._settings.job_memory
        except BaseException:
            child.kill()
            raise
        if reusable:
            self._idle.append(child)
        else:
            child.kill()
        if kind == "raised":
            raise value
        return value

    def close(self) -> None:
        with self._lock:
            self._stop_server()

    def _supervise(self, child: "_Child", call: Callable[..., Any], threads: int, watch: Progress) -> tuple[str, Any]:
        progress = (0.0, "starting")
        while not child.started(_TICK_SECONDS):
            watch(*progress)
        child.send((call, threads))
        deadline = time.monotonic() + self._settings.job_seconds
        while True:
            kind, value = child.receive(_TICK_SECONDS) or ("progress", progress)
            if kind in ("returned", "raised"):
                return kind, value
            if kind == "out_of_memory" or child.memory() > self._settings.job_memory:
                limit = self._settings.job_memory.human_readable()
                detail = f"The job needed more than {limit} of memory. Ask for less, or raise BETAHAT_JOB_MEMORY."
                raise Invalid("job_out_of_memory", detail)
            if time.monotonic() > deadline:
                limit = f"{self._settings.job_seconds:g} seconds"
                detail = f"The job ran for more than {limit}. Ask for less, or raise BETAHAT_JOB_SECONDS."
                raise Invalid("job_timed_out", detail)
            progress = value
            watch(*progress)

    def _take(self) -> "_Child":
        with self._lock:
            server = self._running_server()
            while self._idle:
                child = self._idle.pop()
                if child.is_waiting():
                    return child
                child.kill()
            return _Child(server)

    def _running_server(self) -> "_ForkServer":
        if self._server is None or self._server.has_died():
            self._stop_server()
            self._server = _ForkServer(self._warm_up, self._settings)
        return self._server

    def _stop_server(self) -> None:
        while self._idle:
            self._idle.pop().kill()
        if self._server:
            self._server.kill()
        self._server = None


def _tuning(settings: Settings) -> dict[str, str]:
    return {
        # Idle BLAS threads would otherwise spin for tens of milliseconds, on cores that other jobs want.
        "OPENBLAS_THREAD_TIMEOUT": "20",
        # glibc would hand each large array back to the system, and fresh pages cost more than the work done in them.
        "MALLOC_ARENA_MAX": "1",
        "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20),
        "MALLOC_TRIM_THRESHOLD_": str(int(_IDLE_SHARE * settings.job_memory / 2)),
        # One heap, so that NumPy can use what Arrow has freed.
        "ARROW_DEFAULT_MEMORY_POOL": "system",
    }


def _caches(settings: Settings) -> dict[str, str]:
    """Compiled kernels go beside their source, and the list of fonts into the home directory, where those allow it."""
    usual = {
        "NUMBA_CACHE_DIR": ("kernels", str(Path(__file__).parent)),
        "MPLCONFIGDIR": ("fonts", os.environ.get("HOME", "")),
    }
    folder = settings.data_dir.resolve()
    return {name: str(folder / own) for name, (own, place) in usual.items() if not os.access(place, os.W_OK)}


class _ForkServer:
    def __init__(self, warm_up: str, settings: Settings) -> None:
        self.socket, theirs = socket.socketpair()
        when = "before_fork" if _WARM_BEFORE_FORK else "after_fork"
        arguments = map(str, (theirs.fileno(), warm_up, settings.job_niceness, settings.log_level, when))
        environment = {**_tuning(settings), **_caches(settings), **os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
        with theirs:
            self._process = subprocess.Popen(
                # -P keeps an `app` in the working directory from shadowing this one.
                [sys.executable, "-P", "-m", "app.jobs.forkserver", *arguments],
                stdin=subprocess.DEVNULL,
                env=environment,
                pass_fds=[theirs.fileno()],
                process_group=0,
            )

    def has_died(self) -> bool:
        # It stays unreaped until `kill`, so that its id cannot pass to another process group meanwhile.
        with suppress(psutil.NoSuchProcess):
            return psutil.Process(self._process.pid).status() == psutil.STATUS_ZOMBIE
        return True

    def kill(self) -> None:
        """With all its children."""
        self.socket.close()
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()


class _Child:
    """Each method raises `crashed()` if it needs the process and finds it dead."""

    def __init__(self, server: _ForkServer) -> None:
        self._server = server
        # macOS may close a socket that is in transit, so ours stays open until the fork server has answered.
        self._pipe, self._theirs = Pipe()
        self._process: psutil.Process | None = None
        with suppress(OSError):
            socket.send_fds(server.socket, [b"+"], [self._theirs.fileno()])

    def started(self, timeout: float) -> bool:
        if self._process is None:
            if pid := self.receive(timeout):
                self._theirs.close()
                try:
                    self._process = psutil.Process(pid)
                except psutil.Error:
                    raise crashed() from None
            elif self._server.has_died():
                raise crashed()
        return self._process is not None

    def is_waiting(self) -> bool:
        """An idle child sends nothing, so its pipe is readable only once it has died."""
        return not self._pipe.poll()

    def send(self, message: Any) -> None:
        try:
            self._pipe.send(message)
        except OSError:
            raise crashed() from None

    def receive(self, timeout: float) -> Any:
        try:
            return self._pipe.recv() if self._pipe.poll(timeout) else None
        except (EOFError, OSError):
            raise crashed() from None

    def memory(self) -> int:
        """Resident bytes, less the pages of files, which the system can take back."""
        with suppress(psutil.Error):
            if self._process:
                usage = self._process.memory_info()
                return usage.rss - getattr(usage, "shared", 0)
        return 0

    def kill(self) -> None:
        self._pipe.close()
        self._theirs.close()
        if self._process:
            with suppress(psutil.Error):
                self._process.kill()
