"""Betahat outside its checkout. No Docker engine is needed: the image's own commands run in a clean environment."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile

import httpx

from tests.servers import ROOT, answers, free_ports, running, wait_until
from tests.service import CHURN, CHURN_ROW, ok, require


def instructions(name):
    return re.findall(rf"^{name} (.*)", (ROOT / "Dockerfile").read_text(), re.MULTILINE)


def test_the_images_commands_install_and_serve_though_nothing_but_the_data_is_writable(tmp_path):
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
    settings |= {"PATH": f"{prefix}/bin", "HOME": "/nonexistent", "PYTHONPATH": ""}
    subprocess.run(["chmod", "-R", "a-w", prefix], check=True)
    # Root writes wherever it likes, until it gives up that capability.
    unprivileged = [shutil.which("setpriv"), "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    url = f"http://127.0.0.1:{port}"
    with (
        running([*unprivileged, *json.loads(instructions("CMD")[0])], tmp_path / "log", **settings),
        httpx.Client(base_url=url, headers={"Authorization": "Bearer secret"}, timeout=300, trust_env=False) as http,
    ):
        wait_until(lambda: answers(f"{url}/ready"), "the installed service")
        check = json.loads(instructions("HEALTHCHECK")[0].partition("CMD ")[2])
        subprocess.run(check, env=settings, check=True)
        model = ok(http.post("/models?wait=200", files={"file": CHURN.read_bytes()}, data={"target": "churned"}), 201)
        assert ok(http.post("/predict", json={"model": model["id"], "rows": [CHURN_ROW]}))["predictions"] == ["yes"]
        for path in ("/", "/docs", "/openapi.json", f"/models/{model['id']}/report"):
            assert http.get(path).status_code == 200
        (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
        (tmp_path / "examples").symlink_to(ROOT / "examples")
        subprocess.run(["python", "-c", example], cwd=tmp_path, env=settings | {"BETAHAT_URL": url}, check=True)
    assert (tmp_path / "data" / "kernels").is_dir()


def test_a_wheel_built_from_the_git_url_holds_every_committed_file(tmp_path):
    require("A git checkout", (ROOT / ".git").exists())
    subprocess.run(
        [sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", tmp_path, f"git+file://{ROOT}"], check=True
    )
    committed = subprocess.check_output(
        ["git", "ls-tree", "-r", "--name-only", "HEAD", "app", "alembic", "betahat"], cwd=ROOT, text=True
    )
    expected = {re.sub("^alembic/", "app/store/alembic/", name) for name in committed.split()}
    expected.remove("betahat/pyproject.toml")
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert expected <= set(wheel.namelist())


WITH_HTTPX_ALONE = """
import importlib.util, sys
from betahat import Client

assert not any(map(importlib.util.find_spec, ["app", "numpy", "pydantic", "rich"]))
model = Client(progress=True).train(sys.argv[1], "churned", name="alone")
assert "Cross-validated" in repr(model) and "Cross-validated" in model._repr_html_()
assert model.predict([{"plan": "basic", "tenure": 3, "monthly_fee": 29, "support_calls": 4}])["prediction"] == ["yes"]
line = Client().train([{"x": x, "y": 1 + 2 * x} for x in [3, 1, 4, 1, 5, 9, 2, 6]], "y", penalty="none")
assert [round(value, 6) for value in line.coefficients()["estimate"]] == [1, 2]
"""
WITHOUT_PYARROW = """
import importlib.util, sys
import pandas as pd, polars as pl
from betahat import Client

assert not importlib.util.find_spec("pyarrow")
client = Client()
expected = client.predict("alone", sys.argv[1]).probability_yes.tolist()
for frame in (
    pd.read_csv(sys.argv[1], dtype={"churned": "category"}),
    pl.read_csv(sys.argv[1], schema_overrides={"churned": pl.Enum(["no", "yes"])}),
):
    predicted = client.train(frame, "churned").predict(frame)
    assert predicted["prediction"].dtype == frame["churned"].dtype
    gap = abs(predicted["probability_yes"].to_numpy() - expected).max()
    assert gap < 1e-9, gap
"""


def test_the_client_installs_alone_and_works_with_and_without_frames(sqlite_service, tmp_path):
    require("A git checkout", (ROOT / ".git").exists())
    environment = os.environ | {"BETAHAT_URL": sqlite_service.url, "PYTHONPATH": "", "PIP_COMPILE": "0"}

    def python(*arguments):
        command = [tmp_path / "venv" / "bin" / "python", *arguments]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    (needed,) = tomllib.loads((ROOT / "betahat" / "pyproject.toml").read_text())["project"]["dependencies"]
    python("-m", "pip", "install", f"git+file://{ROOT}#subdirectory=betahat", needed.replace(">=", "=="))
    assert "\nRequires: httpx\n" in python("-m", "pip", "show", "betahat-client")
    python("-c", WITH_HTTPX_ALONE, CHURN)

    python("-m", "pip", "install", "-c", ROOT / "constraints.txt", ROOT / "betahat", "httpx", "pandas", "polars")
    python("-c", WITHOUT_PYARROW, CHURN)


def test_compose_is_valid_needs_a_key_and_publishes_only_the_api():
    require("docker-compose")
    command = ["docker-compose", "-f", ROOT / "docker" / "compose.yaml", "--profile", "*", "config", "--format", "json"]
    environment = {"PATH": os.environ["PATH"], "POSTGRES_PASSWORD": "p"}
    assert "BETAHAT_API_KEY" in subprocess.run(command, env=environment, capture_output=True, text=True).stderr
    services = json.loads(subprocess.check_output(command, env=environment | {"BETAHAT_API_KEY": "k"}))["services"]
    assert {name for name, service in services.items() if service.get("ports")} == {"api", "replica"}
    assert not [name for name, service in services.items() if "build" in service and "image" in service]
