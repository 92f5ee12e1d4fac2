"""In a stored table, a column of numbers without gaps is a header and then its values, which need only be read."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from app.compute.arrays import Floats
from app.tables.storing import open_writer

_DTYPES = {"DOUBLE": np.dtype("<f8"), "INT64": np.dtype("<i8")}


def read_numbers(file: pa.NativeFile, group: pq.RowGroupMetaData, positions: Sequence[int]) -> dict[int, Floats]:
    """Those of a row group's columns of numbers that need no decoding. Mapping them would be no faster."""
    n_rows = group.num_rows
    header = _plain_header(n_rows)
    if header is None:
        return {}
    size = len(header) + 8 * n_rows
    columns = {}
    for position in positions:
        chunk = group.column(position)
        plain = chunk.total_compressed_size == size and chunk.compression == "UNCOMPRESSED"
        if plain and file.read_at(len(header), chunk.data_page_offset) == header:
            values = file.read_at(8 * n_rows, chunk.data_page_offset + len(header))
            columns[position] = np.frombuffer(values, _DTYPES[chunk.physical_type], n_rows).astype(float, copy=False)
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
