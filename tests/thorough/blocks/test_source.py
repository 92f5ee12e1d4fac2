"""What every mode owes its callers."""

import subprocess
import sys
import weakref

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow.fs import LocalFileSystem

from app.blocks.source import open_source
from app.errors import Invalid
from tests.thorough.blocks import table
from tests.thorough.blocks.table import DOTTED, LABELS, N_GROUPS, N_ROWS, NAMES, WEIGHTS, Block, X, spelt


@pytest.fixture(scope="module", params=["memory", "streamed", "dask"])
def source(request, stored):
    cluster = request.getfixturevalue("dask").cluster if request.param == "dask" else None
    with open_source(*stored, streamed=request.param == "streamed", threads=3, cluster=cluster) as opened:
        yield opened


@pytest.fixture(scope="module")
def expected(stored):
    with open_source(*stored, streamed=False, threads=1) as plain:
        return [table.sum_of_powers(plain, power) for power in range(4)]


def test_blocks_hold_every_row_in_order(source):
    blocks = list(source.blocks(NAMES, Block, {"weights": WEIGHTS}).map(table.itself))
    assert [block.first_row for block in blocks] == list(range(0, N_ROWS, 100))
    assert all(list(block.frame) == NAMES for block in blocks)
    assert np.array_equal(np.concatenate([block.frame["x"] for block in blocks]), X)
    assert np.array_equal(np.concatenate([block.frame["x.y"] for block in blocks]), DOTTED, equal_nan=True)
    assert [label for block in blocks for label in spelt(block.frame["label"])] == LABELS
    assert np.array_equal(np.concatenate([block.weights for block in blocks]), WEIGHTS)


def test_blocks_may_have_no_columns(source):
    blocks = list(source.blocks([], Block, {"weights": WEIGHTS}).map(table.itself))
    assert [block.frame for block in blocks] == [{}] * N_GROUPS
    assert sum(len(block.weights) for block in blocks) == N_ROWS


def test_whole_columns(source):
    assert source.column("count").tolist() == list(range(N_ROWS))
    assert np.array_equal(source.column("x.y"), DOTTED, equal_nan=True)
    assert spelt(source.column("label")) == LABELS


@pytest.mark.parametrize(("row", "first", "end"), [(0, 0, 100), (99, 0, 100), (100, 100, 200), (2649, 2600, 2650)])
def test_the_block_that_holds_a_row(source, row, first, end):
    start, frame = source.block_at(row, ["count"])
    assert (start, frame["count"].tolist()) == (first, list(range(first, end)))


def test_sums_are_the_same_to_the_last_bit(source, expected):
    assert table.sum_of_powers(source, 2) == expected[2]
    assert expected[2] == pytest.approx([WEIGHTS @ X**2, np.nansum(DOTTED)], rel=1e-13)


def test_spread_items_come_back_in_order(source, expected):
    assert list(source.spread(table.sum_of_powers, iter(range(4)))) == expected
    assert list(source.spread(table.sum_of_powers, [])) == []


@pytest.mark.parametrize(
    ("build", "per_row", "function"),
    [(table.refuse_late_rows, {}, table.itself), (Block, {"weights": WEIGHTS}, table.refuse_late_blocks)],
)
def test_the_first_error_in_row_order_arrives_intact(source, build, per_row, function):
    with pytest.raises(Invalid) as raised:
        list(source.blocks(NAMES, build, per_row).map(function))
    assert (raised.value.code, raised.value.detail, raised.value.field) == ("bad_value", "Row 1000 is bad.", "x")


@pytest.mark.parametrize("mode", ["memory", "streamed", "dask"])
def test_a_table_on_s3(request, s3, mode, expected):
    table.write_table(s3, f"betahat/{mode}.parquet")
    cluster = request.getfixturevalue("dask").cluster if mode == "dask" else None
    with open_source(s3, f"betahat/{mode}.parquet", streamed=mode == "streamed", threads=2, cluster=cluster) as opened:
        assert table.sum_of_powers(opened, 1) == expected[1]


@pytest.mark.parametrize(("streamed", "builds", "most_alive"), [(False, N_GROUPS, N_GROUPS), (True, 2 * N_GROUPS, 2)])
def test_streamed_blocks_are_built_each_pass_and_few_live_at_once(stored, streamed, builds, most_alive):
    alive, counts = weakref.WeakValueDictionary(), []

    def build(frame, first_row):
        alive[first_row] = block = Block(frame, first_row, WEIGHTS)
        counts.append(len(alive))
        return block

    with open_source(*stored, streamed=streamed, threads=2) as opened:
        blocks = opened.blocks(NAMES, build, {})
        assert [blocks.total(lambda _: 1) for _ in range(2)] == [N_GROUPS] * 2
        assert len(counts) == builds
        assert max(counts) <= most_alive
        del blocks
        assert not alive


def test_a_wide_table_keeps_its_columns_apart(tmp_path):
    values = {f"gene {number}": np.arange(3.0) + number for number in range(1200)}
    pq.write_table(pa.table(values), tmp_path / "wide.parquet")
    names = list(values)[::-1]
    with open_source(LocalFileSystem(), str(tmp_path / "wide.parquet"), streamed=False, threads=2) as opened:
        assert opened.column("gene 7").tolist() == [7, 8, 9]
        (frame,) = opened.blocks(names, lambda frame, _: frame, {}).map(table.itself)
    assert [(name, column[0]) for name, column in frame.items()] == [(name, values[name][0]) for name in names]


def test_dask_is_not_imported_without_a_cluster(stored):
    script = f"""
import sys
from pyarrow.fs import LocalFileSystem
from app.blocks.source import open_source
with open_source(LocalFileSystem(), {stored[1]!r}, streamed=False, threads=1):
    sys.exit("dask" in sys.modules or "distributed" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
