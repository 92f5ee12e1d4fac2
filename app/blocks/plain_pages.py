"""In a stored table, a column of numbers without gaps is a header and then its values, which need only be read."""

import os
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from app.compute.arrays import Floats
from app.tables.storing import open_writer

_DTYPES = {"DOUBLE": np.dtype("<f8"), "INT64": np.dtype("<i8")}


def read_numbers(path: str, group: pq.RowGroupMetaData, positions: Sequence[int]) -> dict[int, Floats]:
    """Those of a row group's columns of numbers that need no decoding. A memory map would be little faster."""
    n_rows = group.num_rows
    header = _plain_header(n_rows)
    if header is None:
        return {}
    size = len(header) + 8 * n_rows
    found = bytearray(len(header))
    columns = {}
    with Path(path).open("rb", buffering=0) as file:
        for position in positions:
            chunk = group.column(position)
            if chunk.total_compressed_size != size or chunk.compression != "UNCOMPRESSED":
                continue
            values = np.empty(n_rows, _DTYPES[chunk.physical_type])
            if os.preadv(file.fileno(), [found, values.data], chunk.data_page_offset) == size and found == header:
                columns[position] = values.astype(float, copy=False)
    return columns


@lru_cache
def _plain_header(n_rows: int) -> bytes | None:
    """What the writer puts before so many numbers, if none is missing. It is asked, so that no format is parsed here.

    None unless the values then follow as they are in memory.
    """
    values = np.arange(n_rows, dtype="<f8")
    table = pa.table([values], ["x"])
    sink = pa.BufferOutputStream()
    with open_writer(sink, table.schema) as writer:
        writer.write_table(table)
    file = sink.getvalue()
    chunk = pq.read_metadata(pa.BufferReader(file)).row_group(0).column(0)
    page = file.slice(chunk.data_page_offset, chunk.total_compressed_size).to_pybytes()
    return page[: -values.nbytes] if n_rows and page.endswith(values.tobytes()) else None
