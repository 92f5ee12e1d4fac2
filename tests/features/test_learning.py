"""Each fold learns from its own training rows alone."""

import numpy as np
import pytest

from app.compute.resampling import Cells
from app.features.learning import Learner
from app.spec.training import Preprocess
from tests.simulated import messy


def learn(table, features, cell_of_row, trains, weights=None, **preprocess):
    """The stored encoding of each fold."""
    cells = Cells(np.array(cell_of_row), len(trains[0]))
    layout = table.layout(features, **preprocess)
    learner = Learner(table.source, Preprocess(**preprocess), cells, weights)
    folds = learner.learn(layout, np.array(trains), drop_first=True)
    return [learner.encoding(layout, *fold, table.profiles) for fold in zip(folds, np.array(trains), strict=True)]


@pytest.mark.parametrize(("missing", "centre"), [("mean", np.nanmean), ("median", np.nanmedian)])
def test_fills_clips_and_ranges_are_those_of_the_training_rows(store, missing, centre):
    columns, cell_of_row = messy(), np.arange(150) % 3
    encodings = learn(store(columns), ["a", "b"], cell_of_row, ~np.eye(3, dtype=bool), missing=missing, clip=0.1)
    for fold, encoding in enumerate(encodings):
        for number in encoding.numbers:
            seen = columns[number.column].astype(float)[cell_of_row != fold]
            assert number.fill == pytest.approx(centre(seen))
            assert number.clip == pytest.approx(np.nanquantile(seen, [0.1, 0.9]))
            assert number.range == (np.nanmin(seen), np.nanmax(seen))


@pytest.mark.parametrize(("missing", "centre"), [("mean", np.nanmean), ("median", np.nanmedian)])
def test_weights_count_as_repeated_rows(store, missing, centre):
    columns = messy()
    counts = columns["w"] - 1
    [encoding] = learn(store(columns), ["a", "shop"], [0] * 150, [[True]], counts * 1.0, missing=missing)
    assert encoding.numbers[0].fill == pytest.approx(centre(np.repeat(columns["a"].astype(float), counts)))
    _, rows = np.unique(np.repeat(columns["shop"], counts), return_counts=True)
    assert encoding.labels[0].shares == pytest.approx(rows / rows.sum())


@pytest.mark.parametrize(
    ("gaps", "preprocess", "rows_by_slot", "reference"),
    [
        (9, {}, {"a": 2, "b": 8, "c": 6, "d": 4}, 0),
        (10, {}, {"a": 2, "b": 8, "c": 6, "d": 4, "(missing)": 10}, 0),
        (10, {"max_levels": 2}, {"b": 8, "c": 6, "(other)": 6, "(missing)": 10}, 0),
        (0, {"max_levels": 2, "reference": {"k": "d"}}, {"b": 8, "d": 4, "(other)": 8}, 1),
    ],
)
def test_rare_levels_are_pooled_and_common_gaps_are_a_level(store, gaps, preprocess, rows_by_slot, reference):
    labels = np.repeat(["a", "b", "c", "d", "", "held out"], [2, 8, 6, 4, gaps, 30])
    table = store({"k": labels, "x": np.arange(len(labels))})
    [encoding] = learn(table, ["k"], np.where(labels == "held out", 1, 0), [[True, False]], **preprocess)
    [label] = encoding.labels
    rows = np.array(list(rows_by_slot.values()))
    assert (label.slot_names, label.reference) == (list(rows_by_slot), reference)
    assert label.shares == pytest.approx(rows / rows.sum())
