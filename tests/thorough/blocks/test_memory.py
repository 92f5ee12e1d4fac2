"""A streamed job holds only a few numbers for each row."""

import tracemalloc

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow.fs import LocalFileSystem

from app.blocks.source import open_source
from app.spec.reading import ReadOptions, TableLimits
from app.tables.ingest import ingest
from tests.stored_table import StoredTable


def peak_of_training(folder, n_rows, task):
    random = np.random.default_rng(0)
    x = random.normal(size=n_rows)
    y = x + random.normal(size=n_rows)
    source, whole, split = (folder / f"{name}-{n_rows}.parquet" for name in ("source", "whole", "split"))
    pq.write_table(pa.table({"x": x, "y": np.exp(y) if task == "regression" else y > 0}), source)
    table = ingest(source, whole, ReadOptions(), TableLimits(), lambda *_: None)
    pq.write_table(pq.read_table(whole), split, row_group_size=20_000)
    with open_source(LocalFileSystem(), str(split), streamed=True, threads=1) as rows:
        tracemalloc.start()
        try:
            StoredTable(rows, table).train({"target": "y", "penalty": {"l2": 0.01}, "cv": {"folds": 2}})
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()


# The manual's figures, less a margin for what PyArrow holds, which is not traced.
@pytest.mark.parametrize(("task", "bytes_a_row"), [("regression", 58), ("classification", 88)])
def test_each_further_row_costs_what_the_manual_says(tmp_path, task, bytes_a_row):
    # The first run loads modules and kernels, which would count as memory.
    _, fewer, more = (peak_of_training(tmp_path, n_rows, task) for n_rows in (30_000, 400_000, 800_000))
    assert (more - fewer) / 400_000 < bytes_a_row
