"""Real Postgres, Dask and S3 servers on loopback."""

import itertools
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
import psycopg

from app.blocks.connection import Cluster

ROOT = Path(__file__).parents[1]
NGINX = """
daemon off; pid nginx.pid; error_log stderr; %s
events {}
http {
    access_log off;
    client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path a; uwsgi_temp_path b; scgi_temp_path c;
    server { %s }
}
"""
S3_KEYS = {"AWS_ACCESS_KEY_ID": "betahat", "AWS_SECRET_ACCESS_KEY": "only-for-tests"}


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def wait_until(condition, what):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)


@contextmanager
def running(command, log, **environment):
    with log.open("w") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, cwd=log.parent, env=os.environ | environment)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


@contextmanager
def nginx(folder, server, main="master_process off;"):
    """`server` and `main` are the directives of those contexts."""
    (folder / "nginx.conf").write_text(NGINX % (main, server))
    with running(["nginx", "-p", folder, "-c", "nginx.conf"], folder / "nginx.log") as process:
        try:
            wait_until((folder / "nginx.pid").exists, "nginx")
            yield
        finally:
            # Its workers would outlive a kill.
            process.terminate()
            process.wait()


def postgres_binaries():
    """Debian keeps them off the PATH."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return found and Path(found).resolve().parent


class Postgres:
    """A throwaway cluster. Postgres refuses to run as root, so root runs it as `nobody`."""

    def __init__(self):
        (self.port,) = free_ports(1)
        self._folder, self._numbers = Path(tempfile.mkdtemp(prefix="betahat-postgres-")), itertools.count()
        self._user = "nobody" if os.geteuid() == 0 else None
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run("initdb", "--auth=trust", "--username=betahat", "--encoding=UTF8", "--no-locale", "--no-sync")
        self.start()

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories='' -c fsync=off"
        self._run("pg_ctl", "start", "--wait", "--log", self._folder / "log", "-o", options)

    def stop(self):
        self._run("pg_ctl", "stop", "--wait", "--mode=immediate")

    def close(self):
        if (self._folder / "data" / "postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self._folder)

    def new_database(self):
        name = f"test_{next(self._numbers)}"
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._url(name)

    def _url(self, database):
        return f"postgresql://betahat@127.0.0.1:{self.port}/{database}"

    def _run(self, program, *arguments):
        command = [postgres_binaries() / program, "-D", self._folder / "data", *arguments]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, user=self._user, cwd=self._folder)


@dataclass
class Dask:
    cluster: Cluster
    scheduler: subprocess.Popen
    workers: list[subprocess.Popen]


@contextmanager
def dask_cluster(directory, *, workers=2, tls=False, s3_keys=S3_KEYS, memory_limit="auto", variables=None):
    (port,) = free_ports(1)
    protocol = "tls" if tls else "tcp"
    cluster = Cluster(f"{protocol}://127.0.0.1:{port}", *(certificate(directory) if tls else ()), timeout=30)
    # Without its dashboard, each process still serves health and metrics routes, by default on every interface.
    options = ["--host", "127.0.0.1", "--protocol", protocol, "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    if tls:
        options += ["--tls-ca-file", cluster.tls_ca_file, "--tls-cert", cluster.tls_cert, "--tls-key", cluster.tls_key]
    worker = ["worker", cluster.scheduler, "--nthreads", "1", "--no-nanny", "--local-directory", directory]
    worker += ["--memory-limit", memory_limit]
    commands = [["scheduler", "--port", str(port)], *[worker] * workers]
    logs = [directory / f"dask-{number}.log" for number in range(len(commands))]
    environment = {"PYTHONPATH": str(ROOT), "OPENBLAS_NUM_THREADS": "1", "AWS_EC2_METADATA_DISABLED": "true"} | s3_keys
    environment |= variables or {}
    with ExitStack() as stack:
        processes = [
            stack.enter_context(running([sys.executable, "-m", "dask", *command, *options], log, **environment))
            for command, log in zip(commands, logs, strict=True)
        ]
        wait_until(lambda: "Scheduler at" in logs[0].read_text(), "the scheduler")
        wait_until(lambda: all("Registered to" in log.read_text() for log in logs[1:]), "the workers")
        yield Dask(cluster, processes[0], processes[1:])


def certificate(directory):
    """A self-signed certificate as its own authority, then itself and its key."""
    cert, key = directory / "cert.pem", directory / "key.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1 -subj /CN=dask"
    subprocess.run([*request.split(), "-out", cert, "-keyout", key], check=True, capture_output=True)
    return cert, cert, key


@contextmanager
def seaweed(directory):
    """Yields the S3 endpoint as host:port. It answers at once, but may hold back writes for its first 15 seconds."""
    names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    options = ports | {
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "dir": directory,
        "master.telemetry": "false",
        "master.peers": "none",
        "master.volumeSizeLimitMB": 64,
        "volume.max": 32,
        "s3": "true",
        "s3.port.iceberg": 0,
        "s3.localSocket": "s3.sock",
        "filer.localSocket": "filer.sock",
    }
    endpoint = f"127.0.0.1:{ports['s3.port']}"
    command = ["weed", "server", *(f"-{name}={value}" for name, value in options.items())]
    with running(command, directory / "weed.log", **S3_KEYS):
        wait_until(lambda: answers(f"http://{endpoint}/healthz"), "SeaweedFS")
        yield endpoint


def answers(url):
    try:
        # These servers have no TLS, and loading the trusted certificates for every poll would take a third of a core.
        return httpx.get(url, trust_env=False, verify=False).is_success
    except httpx.TransportError:
        return False
