"""Writes a stored table's rows again, with some of them replaced."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa

from app.tables.columns.shapes import Indices
from app.tables.parts import Parts
from app.tables.storing import open_writer


def rewrite(old: Parts, new: pa.Table, places: Indices, destination: Path) -> None:
    """Each new row takes its place among the old ones. Those whose places are past the end follow in their order."""
    parquet = None
    with ExitStack() as closing:
        for table in _row_groups(old, new, places):
            parquet = parquet or closing.enter_context(open_writer(destination, table.schema))
            parquet.write_table(table.cast(parquet.schema, safe=False), row_group_size=len(table))


def _row_groups(old: Parts, new: pa.Table, places: Indices) -> Iterator[pa.Table]:
    for group in range(len(old)):
        rows = old.rows(group)
        table = pa.table(old.arrays(group, range(len(old.names))), old.names)
        within = (rows.start <= places) & (places < rows.stop)
        picked = np.arange(len(table))
        picked[places[within] - rows.start] = len(table) + np.arange(within.sum())
        # Whole numbers become floats if either side has fractions.
        yield pa.concat_tables([table, new.filter(within)], promote_options="permissive").take(picked)
    for batch in new.filter(places >= old.n_rows).to_batches():
        yield pa.Table.from_batches([batch])
