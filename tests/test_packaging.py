import re
import subprocess
import tomllib

from app.settings import Settings
from tests.servers import ROOT
from tests.service import require


def test_each_lower_bound_is_the_version_that_is_tested():
    pinned = set((ROOT / "constraints.txt").read_text().lower().replace("_", "-").split())
    needed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert {re.sub(r"\[.*\]|,<.*", "", each).replace(">=", "==") for each in needed} - pinned == set()


def test_the_port_that_kubernetes_sets_for_a_service_is_ignored(monkeypatch):
    monkeypatch.setenv("BETAHAT_PORT", "tcp://10.96.0.7:80")
    assert Settings().port == 8000


def test_make_names_a_python_that_is_too_old(tmp_path):
    require("make")
    old = tmp_path / "python"
    old.write_text('#!/bin/sh\n[ "$1" = -V ] && echo Python 3.9.2\n')
    old.chmod(0o755)
    command = ["make", "-f", ROOT / "Makefile", ".venv/bin/pip", f"PYTHON={old}"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, "3.11 or later" in done.stdout, "is Python 3.9.2" in done.stdout) == (2, True, True)
