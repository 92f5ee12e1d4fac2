"""A card is measured a block of rows at a time."""

import numpy as np
import pandas as pd
import pytest

from app.scoring.cards.card import Card
from app.scoring.cards.items import scorecard


def test_shares_and_rates_are_of_the_training_rows_though_whole_blocks_are_held_out(fit, monkeypatch):
    monkeypatch.setattr("app.tables.formats.detection.rows_per_group", lambda n_columns: 50)
    random, row = np.random.default_rng(0), np.arange(430)
    held = (row < 60) | ((row >= 140) & (row < 260)) | (row % 7 == 0) | (row >= 390)
    table = {
        "area": random.choice(["a", "b", "c"], len(row)),
        "part": np.where(held, "held", "fit"),
        "y": random.integers(0, 2, len(row)),
    }
    model = fit(table, features=["area"], scorecard={}, split={"column": "part", "test_values": ["held"]}).model
    items = [item for item in scorecard(Card(model), model.card).items if item.share]
    by_area = pd.DataFrame(table)[~held].groupby("area").y
    assert {item.level: item.share for item in items} == pytest.approx(dict(by_area.size() / (~held).sum()))
    assert {item.level: item.rate for item in items} == pytest.approx(dict(by_area.mean()))
