import pytest
from pyarrow.fs import LocalFileSystem

from tests.thorough.blocks.table import write_table


@pytest.fixture(scope="session")
def stored(tmp_path_factory):
    place = LocalFileSystem(), str(tmp_path_factory.mktemp("table") / "table.parquet")
    write_table(*place)
    return place
