"""The servers and set-ups that people already have."""

import os
import re
import ssl
import subprocess
import sys
from pathlib import Path
from urllib.parse import urljoin

import httpx
import psycopg
import pytest

from tests.servers import certificate, free_ports, nginx
from tests.service import BETAHAT, CHURN, CHURN_ROW, ok, problem, require


@pytest.mark.parametrize("slash", ["/", ""], ids=["prefix taken off", "prefix passed on"])
def test_behind_nginx_with_tls_and_a_prefix(start_service, tmp_path, slash):
    require("nginx")
    service = start_service(root_path="tools/betahat/", api_key="secret")
    (port,) = free_ports(1)
    trusted = ssl.create_default_context(cafile=certificate(tmp_path)[0])
    trusted.check_hostname = False
    server = f"""
        listen 127.0.0.1:{port} ssl; ssl_certificate cert.pem; ssl_certificate_key key.pem;
        location /tools/betahat/ {{ proxy_pass {service.url}{slash}; }}
    """
    base = f"https://127.0.0.1:{port}/tools/betahat/"
    with (
        nginx(tmp_path, server),
        httpx.Client(base_url=base, verify=trusted, trust_env=False, timeout=60) as http,
    ):
        for page in ("docs", ""):
            links = re.findall(r"""(?:src=|<link[^>]*href=|url: )["']([^"']+)""", http.get(page).text)
            addresses = [urljoin(base + page, link) for link in links]
            assert len(addresses) >= 4
            assert all(address.startswith(base) and http.get(address).is_success for address in addresses), addresses
        assert ok(http.get("openapi.json"))["servers"] == [{"url": "/tools/betahat"}]
        problem(http.get("models"), 401, "key_required")
        http.headers["Authorization"] = "Bearer secret"
        created = http.post("datasets", content=CHURN.read_bytes())
        assert ok(http.get(urljoin(base, created.headers["Location"]))) == created.json()
        assert list(http.get("v2/models/none").json()) == ["error"]
        assert http.delete("health").headers["Allow"] == "GET, HEAD"


def test_sqlite_without_returning(start_service, tmp_path):
    library = os.environ.get("OLD_SQLITE")
    require("An old SQLite, named by OLD_SQLITE,", library)
    # Under another name, so that the system's own still loads, for the newer symbols that Python links but never calls.
    renamed = tmp_path / "libsqlite3.so.9"
    renamed.write_bytes(Path(library).read_bytes().replace(b"libsqlite3.so.0", b"libsqlite3.so.9"))
    preloaded = {"LD_PRELOAD": str(renamed)}
    check = "import sqlite3; assert sqlite3.sqlite_version_info < (3, 35)"
    subprocess.run([sys.executable, "-c", check], env=preloaded, check=True)
    service = start_service(environment=preloaded)
    spec = {"dataset": service.upload(CHURN)["id"], "target": "churned", "name": "churn"}
    versions = [
        ok(service.http.post("/models", json=spec, headers={"Idempotency-Key": key}))["version"] for key in "aab"
    ]
    assert versions == [1, 1, 2]
    ok(service.http.put("/aliases/churn/prod", json={"model": "churn:1"}))
    assert service.predict("churn", [CHURN_ROW])["predictions"] == ["yes"]


def execute(url, *statements):
    with psycopg.connect(url, autocommit=True) as connection:
        for statement in statements:
            connection.execute(statement)


def test_postgres_in_sql_ascii_among_several_hosts(postgres, start_service):
    url = postgres.new_database().rpartition("/")[0]
    execute(f"{url}/postgres", "CREATE DATABASE plain ENCODING 'SQL_ASCII' TEMPLATE template0")
    (away,) = free_ports(1)
    service = start_service(database_url=url.replace("@", f"@127.0.0.1:{away},") + "/plain")
    model = service.train({"größe": [n % 7 for n in range(30)], "値": [n + n % 3 for n in range(30)]}, target="値")
    assert service.get(f"/models/{model['id']}")["inputs"][0]["name"] == "größe"


def test_a_database_that_turns_read_only_is_named_as_such(postgres, start_service):
    url = postgres.new_database()
    service = start_service(database_url=url)
    execute(
        url,
        f"ALTER DATABASE {url.rpartition('/')[2]} SET default_transaction_read_only = on",
        "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
        "WHERE datname = current_database() AND pid <> pg_backend_pid()",
    )
    for reply in (service.http.get("/ready"), service.http.post("/datasets", content="a,b\n1,2\n")):
        assert "read-only" in problem(reply, 503, "database_unavailable")["detail"]
    assert "in a read-only transaction" in service.log.read_text()


@pytest.mark.parametrize(
    ("statement", "change", "cause"),
    [
        ("CREATE ROLE visitor LOGIN", ("betahat@", "visitor:hunter2@"), "permission denied for schema"),
        ("CREATE TABLE alembic_version (version_num text)", ("", ""), "another application"),
        ("SELECT", ("/test", "/?options=-cdefault_transaction_read_only%3Don&dbname=test"), "read-only"),
        ("SELECT", ("/test", "/?no_such=1&dbname=test"), "no_such"),
        ("SELECT", ("betahat@127.0.0.1:", "betahat:hunter2@127.0.0.1:port"), "must be like"),
        ("SELECT", ("postgresql://", "mysql://"), "must be like"),
        ("SELECT", ("postgresql://", ""), "must be like"),
    ],
)
def test_a_database_that_cannot_be_used_stops_the_start_with_a_sentence(postgres, tmp_path, statement, change, cause):
    url = postgres.new_database()
    execute(url, statement)
    command = [BETAHAT, "serve", "--port", "0", "--data-dir", tmp_path, "--database-url", url.replace(*change)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    (line,) = done.stderr.splitlines()
    assert (done.returncode, cause in line, "hunter2" in line) == (1, True, False), line


def test_commands_name_their_store_and_warn_of_a_new_one(tmp_path):
    command = [BETAHAT, "keys", "create", "--role", "read"]
    first, second = (subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True) for _ in "12")
    place = tmp_path / "data" / "betahat.sqlite"
    assert first.stderr.startswith(f"WARNING: the database {place} was empty")
    assert second.stderr.startswith(f"Using the database {place}.")
    assert re.fullmatch(r"bh_\S+\n", first.stdout)


def test_cors_without_a_key_says_that_it_does_nothing(start_service):
    service = start_service(cors_origins="http://localhost:3000")
    refused = problem(service.http.get("/models", headers={"Origin": "http://localhost:3000"}), 403, "local_only")
    assert "BETAHAT_CORS_ORIGINS" in refused["detail"]
    assert "BETAHAT_CORS_ORIGINS has no effect" in service.log.read_text()
