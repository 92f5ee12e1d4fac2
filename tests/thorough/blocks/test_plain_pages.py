"""Columns that are read without decoding are the ones that PyArrow would give."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow.fs import LocalFileSystem

from app.blocks.parquet import RowGroups
from app.blocks.plain_pages import read_numbers
from app.features.frame import from_arrow
from app.tables.storing import open_writer


def awkward(n_rows):
    """The first three need no decoding. A gap shortens a page's values and lengthens its header, by about as much."""
    random = np.random.default_rng(n_rows)
    values = random.normal(size=n_rows)
    columns = {
        "floats": values,
        "whole": random.integers(-(2**62), 2**62, n_rows),
        "extremes": np.resize([-0.0, 5e-324, 1.7e308], n_rows),
        "times": pa.array(np.arange(n_rows) * 10**9, pa.timestamp("us")),
        "empty": pa.nulls(n_rows, pa.float64()),
    }
    for index in range(60):
        gaps = np.isin(np.arange(n_rows), random.integers(n_rows, size=1 + index % 3))
        columns[f"gaps {index}"] = pa.array(values, mask=gaps)
    return pa.table(columns)


def assert_read_as(table, path):
    groups = RowGroups(LocalFileSystem(), str(path))
    frame = groups.read(0, table.column_names)
    for name in table.column_names:
        expected = from_arrow(table[name]).tobytes()
        assert frame[name].tobytes() == groups.column(name).tobytes() == expected, name


@pytest.mark.parametrize("n_rows", [1, 2, 9, 63, 64, 500, 8192, 20_000])
def test_only_stored_numbers_without_gaps_skip_the_decoder(tmp_path, n_rows):
    table, path = awkward(n_rows), tmp_path / "table.parquet"
    with open_writer(path, table.schema) as writer:
        writer.write_table(table)
    assert_read_as(table, path)
    numbers = [position for position, name in enumerate(table.column_names) if name != "times"]
    assert list(read_numbers(str(path), pq.read_metadata(path).row_group(0), numbers)) == [0, 1, 2]


@pytest.mark.parametrize(
    "options",
    [
        {"data_page_version": "1.0"},
        {"data_page_version": "2.0"},
        {"compression": "snappy"},
        {"use_dictionary": True},
        {"use_byte_stream_split": True},
        {"write_statistics": True},
        {"max_rows_per_page": 100},
    ],
    ids=str,
)
def test_pages_that_were_written_otherwise_are_still_read_rightly(tmp_path, options):
    table, path = awkward(500), tmp_path / "table.parquet"
    pq.write_table(table, path, **{"compression": "none", "use_dictionary": False, "write_statistics": False} | options)
    assert_read_as(table, path)
