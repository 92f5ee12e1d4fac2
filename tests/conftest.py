import importlib.util
import os
import sqlite3
from contextlib import ExitStack, closing
from functools import cache

import psycopg
import pytest
from pyarrow.fs import S3FileSystem

from tests.exported_sql import SqlDatabase
from tests.servers import S3_KEYS, Postgres, dask_cluster, postgres_binaries, seaweed
from tests.service import CHURN, Service, require
from tests.stored_table import stored

# Tests run side by side, so each keeps to one core.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def postgres():
    require("Postgres", postgres_binaries())
    with closing(Postgres()) as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def engine_name(request):
    return request.param


@pytest.fixture
def new_database(request, engine_name):
    """Makes the URL of an empty database, which for SQLite is the default."""
    return request.getfixturevalue("postgres").new_database if engine_name == "postgres" else lambda: None


@pytest.fixture(scope="session")
def empty_postgres_database(postgres):
    return postgres.new_database()


@pytest.fixture
def sql_database(request, engine_name):
    """An empty database of each kind. Nothing is committed, so one Postgres database serves every test."""
    if engine_name == "sqlite":
        connection = sqlite3.connect(":memory:")
    else:
        connection = psycopg.connect(request.getfixturevalue("empty_postgres_database"))
    with closing(connection):
        yield SqlDatabase(engine_name, connection)


@pytest.fixture(scope="session")
def sqlite_service(tmp_path_factory):
    """For tests that the database has no bearing on."""
    with Service(tmp_path_factory.mktemp("service")) as running:
        yield running


@pytest.fixture(scope="session")
def postgres_service(postgres, tmp_path_factory):
    with Service(tmp_path_factory.mktemp("service"), database_url=postgres.new_database()) as running:
        yield running


@pytest.fixture
def service(request, engine_name):
    """A running server on each database, shared by the tests that leave it as they found it.

    A session fixture with parameters would be restarted whenever the parameter changes.
    """
    return request.getfixturevalue(f"{engine_name}_service")


@pytest.fixture
def churn(service):
    return _churn_on(service)


@cache
def _churn_on(service):
    return service.train(CHURN, target="churned", name="churn")


@pytest.fixture
def start_service(tmp_path):
    """Starts servers or workers of this test's own, by default on one data directory."""
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(Service(tmp_path, **settings))


@pytest.fixture
def store(tmp_path_factory):
    """Takes a dict of columns, and gives a `StoredTable`."""
    with ExitStack() as stack:
        yield lambda columns: stack.enter_context(stored(columns, tmp_path_factory.mktemp("table")))


@pytest.fixture
def fit(store):
    """Trains on a dict of columns in this process. The target is `y` unless another is given."""
    return lambda columns, **spec: store(columns).train({"target": "y"} | spec)


@pytest.fixture(scope="session")
def start_dask(tmp_path_factory):
    require("Dask distributed", importlib.util.find_spec("distributed"))
    require("openssl")
    return lambda **options: dask_cluster(tmp_path_factory.mktemp("dask"), **options)


@pytest.fixture(scope="session")
def dask(start_dask):
    """Two workers behind TLS. Tests that kill something start their own."""
    with start_dask(tls=True) as running:
        yield running


@pytest.fixture(scope="session")
def s3_endpoint(tmp_path_factory):
    require("weed")
    with seaweed(tmp_path_factory.mktemp("s3")) as endpoint:
        yield endpoint


@pytest.fixture(scope="session")
def s3(s3_endpoint):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        filesystem = S3FileSystem(
            access_key=S3_KEYS["AWS_ACCESS_KEY_ID"],
            secret_key=S3_KEYS["AWS_SECRET_ACCESS_KEY"],
            endpoint_override=s3_endpoint,
            scheme="http",
            region="us-east-1",
            allow_bucket_creation=True,
        )
        filesystem.create_dir("betahat")
        yield filesystem
