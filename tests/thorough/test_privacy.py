"""Without a key: a real second user, a real nginx, and what is left on disk."""

import json
import os
import pwd
import shutil
import subprocess

import httpx
import pytest

from tests.servers import free_ports, nginx
from tests.service import CHURN, Service, problem, require

LENIENT_UMASK = ["sh", "-c", 'umask 0 && exec "$@"', "sh"]


@pytest.fixture(autouse=True)
def as_root():
    require("Root, to act as other users,", os.geteuid() == 0)
    require("curl")


@pytest.fixture(scope="module")
def two_processes(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("service"), processes=2, prefix=LENIENT_UMASK) as service:
        yield service


def curl(user, url, *options):
    """The problem's code, or None for a success."""
    command = [shutil.which("curl"), "--silent", "--globoff", "--noproxy", "*", *options, url]
    return json.loads(subprocess.check_output(command, user=user, cwd="/", env={})).get("code")


def test_another_user_is_refused_by_every_process(two_processes):
    for _ in range(10):
        assert curl("nobody", f"{two_processes.url}/datasets") == "local_only"
        assert curl("root", f"{two_processes.url}/datasets") is None


def test_a_port_that_the_owner_has_used_admits_nobody_else(start_service):
    service = start_service()
    (port,) = free_ports(1)
    # The server closes first, which leaves the caller's port free at once.
    options = ["--local-port", str(port), "--header", "Connection: close", "--ignore-content-length"]
    codes = [curl(user, f"{service.url}/datasets", *options) for user in ("root", "nobody", "root")]
    assert codes == [None, "local_only", None]


def test_an_ordinary_users_service_answers_that_user_and_root(start_service, tmp_path):
    require("setpriv")
    owner = pwd.getpwnam("nobody")
    # The checkout and Python may lie in root's home.
    reading = ["--inh-caps=+dac_override", "--ambient-caps=+dac_override", "--securebits=+no_setuid_fixup"]
    prefix = ["setpriv", f"--reuid={owner.pw_uid}", f"--regid={owner.pw_gid}", "--clear-groups", *reading]
    caches = {"HOME": str(tmp_path), "NUMBA_CACHE_DIR": str(tmp_path), "PYTHONDONTWRITEBYTECODE": "1"}
    service = start_service(prefix=prefix, environment=caches, training_workers=0, upload_workers=0)
    codes = [curl(user, f"{service.url}/datasets") for user in ("nobody", "root", "daemon")]
    assert codes == [None, None, "local_only"]


def test_a_key_admits_another_user(start_service):
    service = start_service(api_key="secret")
    assert curl("nobody", f"{service.url}/datasets", "--header", "Authorization: Bearer secret") is None


@pytest.mark.parametrize(
    ("user", "version", "refused"),
    [
        ("", "", ""),
        ("", "proxy_http_version 1.1;", "other users"),
        ("user root;", "proxy_http_version 1.0;", "a proxy"),
    ],
    ids=["default", "only its user gives it away", "the service's own user"],
)
def test_a_bare_nginx_is_refused(two_processes, tmp_path, user, version, refused):
    require("nginx")
    (port,) = free_ports(1)
    server = f"listen 127.0.0.1:{port}; location / {{ proxy_pass {two_processes.url}; {version} }}"
    with nginx(tmp_path, server, user):
        reply = httpx.get(f"http://127.0.0.1:{port}/datasets", trust_env=False)
    detail = problem(reply, 403, "local_only")["detail"]
    assert refused in detail
    assert "BETAHAT_API_KEY" in detail


def open_to_others(folder):
    return [path for path in (folder, *folder.rglob("*")) if path.stat().st_mode & 0o077]


def test_all_that_servers_and_jobs_create_is_the_owners_alone(two_processes):
    model = two_processes.train(CHURN, target="churned")
    two_processes.post("/datasets", **{"from": model["dataset"]})
    two_processes.run("import", CHURN)
    suffixes = {path.suffix for path in two_processes.data_dir.rglob("*")}
    assert suffixes >= {".sqlite", ".sqlite-wal", ".sqlite-shm", ".lock", ".parquet", ".db"}
    assert open_to_others(two_processes.data_dir) == []


@pytest.mark.parametrize("elsewhere", [False, True])
def test_a_store_that_all_could_read_is_closed_at_the_start(start_service, tmp_path, elsewhere):
    store = tmp_path / "store"
    store.mkdir()
    places = {"database_url": f"sqlite:///{store}/mine.db", "storage_url": store} if elsewhere else {"data_dir": store}
    with start_service(**places) as earlier:
        dataset = earlier.upload(CHURN)["id"]
    subprocess.run(["chmod", "-R", "go+rX", store], check=True)
    assert start_service(**places).get(f"/datasets/{dataset}/rows")["items"]
    assert open_to_others(store) == ([store] if elsewhere else [])
