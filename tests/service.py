"""Betahat in processes of its own, as a user would start it."""

import csv
import io
import os
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import httpx
import psutil
import pytest

from tests.servers import ROOT, answers, free_ports, wait_until

BETAHAT = Path(sys.executable).with_name("betahat")
CHURN = ROOT / "examples" / "churn.csv"
CHURN_ROW = {"plan": "basic", "tenure": 3, "monthly_fee": 29.0, "support_calls": 4}


def require(program, present=...):
    """Skips the test without it, unless REQUIRE_ALL_TESTS is set."""
    if not (shutil.which(program) if present is ... else present):
        (pytest.fail if os.environ.get("REQUIRE_ALL_TESTS") else pytest.skip)(f"{program} is not installed")


def as_csv(columns):
    text = io.StringIO()
    csv.writer(text).writerows([columns, *zip(*columns.values(), strict=True)])
    return text.getvalue()


def ok(reply, status=None):
    assert reply.status_code == status if status else reply.is_success, f"{reply.status_code}: {reply.text}"
    return reply.json()


def problem(reply, status, code):
    assert (reply.status_code, reply.json().get("code")) == (status, code), reply.text
    assert reply.headers["content-type"] == "application/problem+json"
    return reply.json()


class Service:
    """Keyword arguments are settings. `command` may be `worker`; `wait=False` returns before it answers."""

    def __init__(self, folder, *, command="serve", wait=True, environment=None, prefix=(), betahat=BETAHAT, **settings):
        (port,) = free_ports(1)
        self.url, self.log = f"http://127.0.0.1:{port}", folder / f"{port}.log"
        settings = {"data_dir": folder / "data", "port": port, "drain_seconds": 0, "job_niceness": 0} | settings
        self.data_dir = settings["data_dir"]
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith("BETAHAT_")}
        self.environment |= {f"BETAHAT_{name.upper()}": str(v) for name, v in settings.items() if v is not None}
        self.environment |= environment or {}
        key = {"Authorization": f"Bearer {settings['api_key']}"} if settings.get("api_key") else {}
        self.http = httpx.Client(base_url=self.url, headers=key, timeout=120, trust_env=False)
        self._betahat = betahat
        self._command = command
        with self.log.open("w") as log:
            self.process = psutil.Popen([*prefix, betahat, command], env=self.environment, stdout=log, stderr=log)
        if wait:
            self.wait_until_up()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        self.http.close()

    def wait_until_up(self):
        def up():
            assert self.process.poll() is None, self.log.read_text()
            return answers(f"{self.url}/ready") if self._command == "serve" else "waiting" in self.log.read_text()

        wait_until(up, "Betahat")

    def children(self):
        with suppress(psutil.Error):
            return self.process.children(recursive=True)
        return []

    def kill(self):
        for process in [self.process, *self.children()]:
            with suppress(psutil.Error):
                process.kill()
        self.process.wait()

    def run(self, *arguments):
        """Another `betahat` command with the same settings. Returns its output."""
        done = subprocess.run([self._betahat, *arguments], env=self.environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def get(self, path, **query):
        return ok(self.http.get(path, params=query))

    def post(self, path, **body):
        return ok(self.http.post(path, json=body, params={} if "predict" in path else {"wait": 100}))

    def upload(self, table, **options):
        """`table` is a path, text, bytes, or a dict of columns."""
        content = table.read_bytes() if isinstance(table, Path) else as_csv(table) if isinstance(table, dict) else table
        return ok(self.http.post("/datasets", content=content, params={"wait": 100, **options}), 201)

    def train(self, table, **spec):
        """`table` is a dataset's id, or anything that `upload` takes."""
        dataset = table if isinstance(table, str) and table.startswith("ds_") else self.upload(table)["id"]
        return ok(self.http.post("/models", json={"dataset": dataset, **spec}, params={"wait": 100}), 201)

    def predict(self, model, rows, **options):
        return self.post("/predict", model=model, rows=rows, **options)
