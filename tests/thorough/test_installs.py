"""Betahat outside its checkout. No Docker engine is needed: the image's own commands run in a clean environment."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile

import httpx

from tests.servers import ROOT, answers, free_ports, running, wait_until
from tests.service import CHURN, CHURN_ROW, ok, require


def instructions(name):
    return re.findall(rf"^{name} (.*)", (ROOT / "Dockerfile").read_text(), re.MULTILINE)


def test_the_images_commands_install_serve_and_pass_the_health_check(tmp_path):
    source, prefix, (port,) = tmp_path / "source", tmp_path / "betahat", free_ports(1)
    source.mkdir()
    for *names, target in (line.split() for line in instructions("COPY") if not line.startswith("--from")):
        for name in names:
            if (ROOT / name).is_dir():
                shutil.copytree(ROOT / name, source / target, ignore=shutil.ignore_patterns("__pycache__"))
            else:
                shutil.copy(ROOT / name, source / target)
    for line in instructions("RUN"):
        if "/opt/betahat" in line:
            command = line.replace("/opt/betahat", str(prefix)).replace("python ", f"{sys.executable} ")
            subprocess.run(command, shell=True, cwd=source, check=True, env=os.environ | {"PIP_COMPILE": "0"})
    shutil.rmtree(source)

    settings = {"BETAHAT_PORT": str(port), "BETAHAT_DATA_DIR": str(tmp_path / "data"), "BETAHAT_API_KEY": "secret"}
    settings |= {"PATH": f"{prefix}/bin", "NUMBA_CACHE_DIR": str(tmp_path / "kernels"), "PYTHONPATH": ""}
    url = f"http://127.0.0.1:{port}"
    with (
        running(json.loads(instructions("CMD")[0]), tmp_path / "log", **settings),
        httpx.Client(base_url=url, headers={"Authorization": "Bearer secret"}, timeout=300, trust_env=False) as http,
    ):
        wait_until(lambda: answers(f"{url}/ready"), "the installed service")
        check = json.loads(instructions("HEALTHCHECK")[0].partition("CMD ")[2].replace("8000", str(port)))
        subprocess.run(check, env=settings, check=True)
        model = ok(http.post("/models?wait=200", files={"file": CHURN.read_bytes()}, data={"target": "churned"}), 201)
        assert ok(http.post("/predict", json={"model": model["id"], "rows": [CHURN_ROW]}))["predictions"] == ["yes"]
        for path in ("/", "/docs", "/openapi.json", f"/models/{model['id']}/report"):
            assert http.get(path).status_code == 200


def test_a_wheel_built_from_the_git_url_holds_every_committed_file(tmp_path):
    require("A git checkout", (ROOT / ".git").exists())
    subprocess.run(
        [sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", tmp_path, f"git+file://{ROOT}"], check=True
    )
    committed = subprocess.check_output(
        ["git", "ls-tree", "-r", "--name-only", "HEAD", "app", "alembic"], cwd=ROOT, text=True
    )
    expected = {re.sub("^alembic/", "app/store/alembic/", name) for name in committed.split()}
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert expected <= set(wheel.namelist())


def test_compose_is_valid_needs_a_key_and_publishes_only_the_api():
    require("docker-compose")
    command = ["docker-compose", "-f", ROOT / "docker" / "compose.yaml", "--profile", "*", "config", "--format", "json"]
    environment = {"PATH": os.environ["PATH"], "POSTGRES_PASSWORD": "p"}
    assert "BETAHAT_API_KEY" in subprocess.run(command, env=environment, capture_output=True, text=True).stderr
    services = json.loads(subprocess.check_output(command, env=environment | {"BETAHAT_API_KEY": "k"}))["services"]
    assert {name for name, service in services.items() if service.get("ports")} == {"api", "replica"}
