"""An old SQLite's parser takes less nesting, and its date functions differ."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from app.scoring.scorer import Scorer
from app.scoring.sql_export import export_sql
from tests.service import require

# Before 3.35 it has no maths functions of its own.
SCORE = """
import json, math, sqlite3, sys
query, rows = json.load(sys.stdin)
database = sqlite3.connect(":memory:")
database.create_function("EXP", 1, math.exp)
database.execute("CREATE TABLE input (day, lap, x, g)")
database.executemany("INSERT INTO input VALUES (?, ?, ?, ?)", rows)
print(json.dumps([sqlite3.sqlite_version_info, database.execute(query).fetchall()]))
"""


def score(query, rows, **environment):
    command = [sys.executable, "-c", SCORE]
    return json.loads(subprocess.check_output(command, input=json.dumps([query, rows]), text=True, env=environment))


def test_an_old_sqlite_scores_as_a_new_one(fit, tmp_path):
    library = os.environ.get("OLD_SQLITE")
    require("An old SQLite, named by OLD_SQLITE,", library)
    # Under another name, so that the system's own still loads, for the newer symbols that Python links.
    renamed = tmp_path / "libsqlite3.so.9"
    renamed.write_bytes(Path(library).read_bytes().replace(b"libsqlite3.so.0", b"libsqlite3.so.9"))
    x = np.random.default_rng(0).normal(size=300)
    rows = [
        [f"{1 + i % 28} {['Jan', 'May'][i % 2]} 2024 {i % 24}:30", f"0:{i % 60:02}:10", value, "pqr"[i % 3]]
        for i, value in enumerate(x.tolist())
    ]
    table = dict(zip(["day", "lap", "x", "g"], map(list, zip(*rows, strict=True)), strict=True))
    spec = {"features": [*table, "x / lap"], "model": {"type": "additive", "pairs": [["x", "lap"]]}, "cv": "none"}
    model = fit(table | {"y": ["abc"[int(3 * abs(v)) % 3] for v in x]}, timezone="Europe/Paris", **spec).model
    query = export_sql(Scorer(model), "sqlite", "input")
    rows.append(["30 Feb 2024", "0:01:10", 0.5, "p"])

    version, old = score(query, rows, LD_PRELOAD=str(renamed))
    _, new = score(query, rows)
    assert version < [3, 35]
    assert old == [pytest.approx(row) for row in new]
    assert [row[0] is None for row in old] == [False] * 300 + [True]
