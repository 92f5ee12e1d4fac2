"""A job that is only just admitted must finish within its memory."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.service import problem
from tests.simulated import numeric


@pytest.mark.parametrize(
    ("n_rows", "n_inputs", "n_classes", "spec"),
    [
        (2_000_000, 3, 2, {"cv": {"folds": 2}}),
        (40_000, 3, 100, {"model": {"type": "boosting", "n_trees": 3}, "cv": {"folds": 2}}),
        (3000, 100, None, {"model": "additive"}),
        (3000, 3, 50, {"model": "forest", "cv": {"folds": 2}}),
    ],
)
def test_the_memory_that_a_refusal_names_is_enough(start_service, tmp_path, n_rows, n_inputs, n_classes, spec):
    table = numeric(n_rows, n_inputs)
    if n_classes:
        ranks = np.argsort(np.argsort(table["y"]))
        table["y"] = pa.array([f"class {number}" for number in range(n_classes)]).take(ranks * n_classes // n_rows)
    pq.write_table(pa.table(table), tmp_path / "table.parquet")
    with start_service(job_memory="250MiB") as small:
        spec = {"dataset": small.run("import", tmp_path / "table.parquet"), "target": "y", **spec}
        refusal = problem(small.http.post("/models", json=spec), 422, "not_enough_memory")
    needed = int(re.search(r"about ([\d,]+) MiB", refusal["detail"])[1].replace(",", ""))
    model = start_service(job_memory=f"{needed + 1}MiB").http.post("/models?wait=600", json=spec, timeout=660)
    assert (model.status_code, model.json().get("status")) == (201, "ready"), model.text
