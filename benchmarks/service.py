"""A Betahat service in processes of its own, and what its jobs use."""

import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import httpx
import psutil

Json = dict[str, Any]
BETAHAT = Path(sys.executable).with_name("betahat")
_RESET_PEAK = "5"


class Failure(Exception):
    """One benchmark cannot go on. The others still run."""


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def server(
    command: Sequence[str | Path], port: int, probe: str, environment: Mapping[str, str] | None = None
) -> Iterator[tuple[httpx.Client, psutil.Process]]:
    """Runs a command for the length of the block, which begins once the path `probe` answers."""
    with (
        tempfile.TemporaryFile("w+") as log,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=None, trust_env=False) as http,
        subprocess.Popen(command, env=environment, stdout=log, stderr=log) as process,
    ):
        try:
            while not _answers(http, probe):
                if process.poll() is not None:
                    log.seek(0)
                    raise Failure(f"{command[0]} stopped: {log.read()[-500:]}")
                time.sleep(0.02)
            yield http, psutil.Process(process.pid)
        finally:
            process.terminate()


def _answers(http: httpx.Client, path: str) -> bool:
    try:
        return http.get(path).is_success
    except httpx.TransportError:
        return False


@dataclass(frozen=True)
class Usage:
    result: Json
    seconds: float
    peak_memory: int
    bytes_read: int
    bytes_written: int


@dataclass(frozen=True)
class Service:
    http: httpx.Client
    process: psutil.Process
    environment: Mapping[str, str]

    def get(self, path: str) -> Json:
        return _body(self.http.get(path))

    def create(self, path: str, **request: Any) -> Json:
        """Posts, and waits until the work is done."""
        resource = _body(self.http.post(path, params={"wait": 600}, **request))
        while resource["status"] in ("queued", "running"):
            resource = self.get(f"{path}/{resource['id']}?wait=600")
        if resource["status"] != "ready":
            raise Failure(f"POST {path}: {resource['error']}")
        return resource

    def upload(self, path: Path) -> Json:
        with path.open("rb") as file:
            length = {"Content-Length": str(path.stat().st_size)}
            return self.create("/datasets", content=iter(partial(file.read, 2**20), b""), headers=length)

    def register(self, path: Path) -> str:
        """Imports a Parquet file that is too large to upload, and returns the dataset's id."""
        done = subprocess.run([BETAHAT, "import", path], env=self.environment, capture_output=True, text=True)
        if done.returncode or not (found := re.search(r"ds_\w+", done.stdout)):
            raise Failure(f"betahat import: {done.stderr[-500:]}")
        return found[0]

    def train(self, spec: Json) -> Json:
        return self.create("/models", json=spec)

    def watch(self, call: Callable[..., Json], *arguments: Any) -> Usage:
        """Samples the service's children during a call. The job ran in the one that worked hardest."""
        before = self._sample()
        for pid in before:
            with suppress(OSError):
                Path(f"/proc/{pid}/clear_refs").write_text(_RESET_PEAK)
        latest = dict(before)
        start = time.perf_counter()
        with ThreadPoolExecutor(1) as pool:
            outcome = pool.submit(call, *arguments)
            done = False
            while not done:
                done = bool(wait([outcome], 0.1).done)
                latest |= self._sample()
        elapsed = time.perf_counter() - start
        job = max(latest, key=lambda pid: latest[pid].cpu - before.get(pid, _Sample()).cpu)
        first, last = before.get(job, _Sample()), latest[job]
        return Usage(outcome.result(), elapsed, last.peak_memory, last.read - first.read, last.written - first.written)

    def _sample(self) -> dict[int, "_Sample"]:
        samples = {}
        for child in self.process.children(recursive=True):
            with suppress(psutil.Error, OSError):
                # The kernel's own high-water mark, which no brief peak can slip past.
                if peak := re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{child.pid}/status").read_text()):
                    cpu = sum(child.cpu_times()[:2])
                    traffic = child.io_counters()
                    samples[child.pid] = _Sample(cpu, 1024 * int(peak[1]), traffic.read_chars, traffic.write_chars)
        return samples


@dataclass(frozen=True)
class _Sample:
    cpu: float = 0
    peak_memory: int = 0
    read: int = 0
    written: int = 0


@contextmanager
def betahat(scratch: Path, variables: Mapping[str, str] = {}, **settings: object) -> Iterator[Service]:
    """A new service with an empty data directory, so that no benchmark inherits another's memory."""
    port = free_port()
    settings = {"data_dir": tempfile.mkdtemp(dir=scratch), "port": port, "log_level": "warning"} | settings
    environment = {name: value for name, value in os.environ.items() if not name.startswith("BETAHAT_")}
    environment |= {f"BETAHAT_{name.upper()}": str(value) for name, value in settings.items()}
    environment |= variables
    with server([BETAHAT, "serve"], port, "/ready", environment) as (http, process):
        yield Service(http, process, environment)


def _body(reply: httpx.Response) -> Json:
    if not reply.is_success:
        raise Failure(f"{reply.request.method} {reply.request.url.path}: {reply.text[:500]}")
    return reply.json()
