"""A file of long texts is read in the memory of a small job."""

import io

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.service import as_csv


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_three_thousand_cells_of_sixty_kilobytes(start_service, kind):
    columns = {"text": [f"{n % 2900} " + "résumé ok" * 5500 + f" {n % 2900}" for n in range(3000)], "y": range(3000)}
    file = io.BytesIO()
    if kind == "csv":
        file.write(as_csv(columns).encode())
    else:
        pq.write_table(pa.table(columns), file)
    dataset = start_service(job_memory="600MiB").upload(file.getvalue())
    assert (dataset["status"], dataset["n_rows"], dataset["columns"][0]["n_unique"]) == ("ready", 3000, 2900)
