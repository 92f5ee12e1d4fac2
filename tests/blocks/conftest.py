import importlib.util
import shutil

import pytest
from pyarrow.fs import LocalFileSystem, S3FileSystem

from tests.blocks.servers import S3_KEYS, dask_cluster, seaweed
from tests.blocks.table import write_table


def require(present, what):
    if not present:
        pytest.skip(f"{what} is not installed")


@pytest.fixture(scope="session")
def stored(tmp_path_factory):
    place = LocalFileSystem(), str(tmp_path_factory.mktemp("table") / "table.parquet")
    write_table(*place)
    return place


@pytest.fixture(scope="session")
def start_dask(tmp_path_factory):
    require(importlib.util.find_spec("distributed"), "Dask distributed")
    require(shutil.which("openssl"), "openssl")
    return lambda **options: dask_cluster(tmp_path_factory.mktemp("dask"), **options)


@pytest.fixture(scope="session")
def dask(start_dask):
    """Two workers behind TLS. Tests that kill something start their own."""
    with start_dask(tls=True) as running:
        yield running


@pytest.fixture(scope="session")
def s3_endpoint(tmp_path_factory):
    require(shutil.which("weed"), "SeaweedFS (weed)")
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
