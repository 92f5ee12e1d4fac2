"""The manual's Compose instructions and the image's health check, as far as they go without a Docker engine."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.servers import ROOT, free_ports
from tests.service import require


@pytest.fixture
def compose(tmp_path):
    """Follows the manual in a new shell, with `config` for `up`, and gives a profile's services."""
    require("docker-compose")
    (tmp_path / "docker").mkdir()
    shutil.copy(ROOT / "docker" / "compose.yaml", tmp_path / "docker")
    (script,) = re.findall(r"## Containers\n\n```sh\n(.*?)```", (ROOT / "docs/operations.md").read_text(), re.DOTALL)
    script = script.replace("docker compose", "docker-compose").replace("up --build", "config --format json")

    def services(profile):
        command = ["sh", "-ec", script.replace("single", profile)]
        return json.loads(subprocess.check_output(command, cwd=tmp_path, env={"PATH": os.environ["PATH"]}))["services"]

    return services


def test_repeating_the_instructions_keeps_the_password_and_the_key(compose, tmp_path):
    first = compose("single")
    assert len(first["postgres"]["environment"]["POSTGRES_PASSWORD"]) == 32
    assert compose("single") == first
    assert (tmp_path / "docker" / ".env").stat().st_mode & 0o077 == 0


def test_each_profile_has_its_own_database_and_pinned_images(compose):
    volumes = []
    for services in (compose("single"), compose("cluster")):
        urls = {service.get("environment", {}).get("BETAHAT_DATABASE_URL") for service in services.values()}
        (url,) = urls - {None}
        volumes.append(services[re.search("@(.*)/", url)[1]]["volumes"][0]["source"])
        assert all(re.search(r":\d", service["image"]) for service in services.values() if "image" in service)
    assert volumes == ["database", "cluster-database"]


def test_the_health_check_ignores_a_proxy(sqlite_service):
    check = json.loads(re.search(r"^HEALTHCHECK .*? CMD (.*)", (ROOT / "Dockerfile").read_text(), re.MULTILINE)[1])
    (closed,) = free_ports(1)
    environment = sqlite_service.environment | {"http_proxy": f"http://127.0.0.1:{closed}", "no_proxy": ""}
    subprocess.run([sys.executable, *check[1:]], env=environment, check=True)
