"""Exports in every released format go on predicting what they did. Never edit these files; add one for a new format."""

import json
from pathlib import Path

import numpy as np
import pytest

from tests.service import ok


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).with_name("released").glob("*.json")), ids=lambda path: path.stem
)
def test_an_earlier_export_predicts_the_same(sqlite_service, path):
    saved = json.loads(path.read_text())
    model = ok(sqlite_service.http.post("/models/import", json=saved["export"]), 201)
    np.testing.assert_allclose(
        sqlite_service.predict(model["id"], saved["rows"])["probabilities"], saved["probabilities"]
    )
