import shutil
import subprocess
from contextlib import suppress

import psutil
import pytest

from tests.servers import wait_until
from tests.service import ok, require

QUICK = {"target": "churned", "features": ["tenure"], "cv": "none"}
SLOW = {"target": "churned", "model": {"type": "forest", "n_trees": 300}, "cv": "none"}
"""Long enough to be caught running."""
ENDLESS = {"target": "churned", "solver": {"type": "sgd", "max_iterations": 10**6, "learning_rate": 0.01}}

on_sqlite_only = pytest.mark.parametrize("engine_name", ["sqlite"])
"""For slow waits on processes. The statements behind them run on both databases in `tests/jobs`."""


def submit(service, dataset, spec):
    return ok(service.http.post("/models?wait=0", json={"dataset": dataset, **spec}), 202)["id"]


def wait_for_fitting(service, model):
    wait_until(lambda: service.get(f"/models/{model}")["stage"] == "fitting", "the fit to start")


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def wait_for_death(processes):
    wait_until(lambda: not any(map(is_alive, processes)), "processes to end")


def busiest_job(service):
    """Jobs are the children of the server's fork servers. They come and go while they are watched."""
    first_seen = {}
    worked = {}

    def one_has_worked():
        worked.clear()
        for child in service.children():
            with suppress(psutil.NoSuchProcess):
                if child.ppid() != service.process.pid:
                    seconds = sum(child.cpu_times()[:2])
                    worked[child] = seconds - first_seen.setdefault(child, seconds)
        return max(worked.values(), default=0) > 0.05

    wait_until(one_has_worked, "a job to work")
    return max(worked, key=worked.get)


def stored_files(service):
    return sorted(path.name.partition(".")[2] or path.name for path in service.data_dir.glob("files/*/*/*"))


def on_small_disk(folder):
    """A prefix for a command, which then has a disk of 4 MB to itself at `folder`."""
    folder.mkdir()
    script = f'mount -t tmpfs -o size=4m none {folder} && exec "$@"'
    mounting = ["unshare", "--mount", "--map-root-user", "sh", "-c", script, "sh"]
    require("A private tmpfs", shutil.which("unshare") and subprocess.run([*mounting, "true"]).returncode == 0)
    return mounting
