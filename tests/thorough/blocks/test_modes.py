"""The same spec gives the same model in memory, streamed and on Dask."""

import numpy as np
import pyarrow.parquet as pq
import pytest
from pyarrow.fs import LocalFileSystem

from app.blocks.source import open_source
from app.blocks.streamed import Room
from app.spec.reading import ReadOptions, TableLimits
from app.tables.ingest import ingest
from app.training.models.additive import sizes
from tests.service import as_csv
from tests.simulated import FEATURES, messy
from tests.stored_table import StoredTable

PATH = {"type": "elastic_net", "n_lambdas": 6}
DEGREES = {"preprocess.degree": [1, 2]}
SPECS = {
    "least squares": ("regression", {"penalty": "none", "inference": {"covariance": "hc3"}, "split": {"test": 0.2}}),
    "nested path": ("regression", {"penalty": PATH, "preprocess": {"missing": "median"}, "cv": {"folds": 3}}),
    "huber": ("regression", {"model": {"loss": "huber"}, "cv": "none"}),
    "logistic path": ("binary", {"penalty": PATH, "tune": {"metric": "auc"}, "cv": {"nested": False}}),
    "expressions": (
        "regression",
        {
            "target": "y / 2",
            "features": ["a / b", "cut(b, 1, 3)", "weekday(day)", "if(colour == 'red', b, 0)"],
            "where": "b < 6",
            "penalty": "none",
            "inference": {"cluster": ["shop", "day"]},
            "split": {"test": 0.2, "refit": True},
        },
    ),
    "counts": ("counts", {"model": {"loss": "negative_binomial"}, "exposure": "b + 1", "penalty": "none"}),
    "rates": ("counts", {"model": {"loss": "tweedie"}, "exposure": "b + 1", "inference": {"cluster": "shop"}}),
    "levels": (
        "counts",
        {"features": ["a", "b", "fixed(shop)", "random(day)"], "exposure": "b + 1", "inference": {"cluster": "shop"}},
    ),
    "grid": ("multiclass", {"penalty": {"l2": 0.1}, "tune": {"grid": DEGREES}, "cv": {"nested": False, "folds": 2}}),
}


def in_memory_and_in(mode, request, tmp_path, task, spec):
    source, whole, split = (tmp_path / name for name in ("source", "whole.parquet", "split.parquet"))
    source.write_text(as_csv(messy(900, task=task)))
    table = ingest(source, whole, ReadOptions(), TableLimits(), lambda *_: None)
    pq.write_table(pq.read_table(whole), split, row_group_size=200)
    asked = {"target": "y", "features": FEATURES, "weight": "w", **spec}

    def train(path, **how):
        with open_source(LocalFileSystem(), str(path), threads=2, room=Room(tmp_path, 2**30), **how) as rows:
            return StoredTable(rows, table).train(asked)

    cluster = request.getfixturevalue("dask").cluster if mode == "dask" else None
    return train(whole, streamed=False), train(split, streamed=cluster is None, cluster=cluster)


@pytest.mark.parametrize("mode", ["streamed", "dask"])
@pytest.mark.parametrize(("task", "sample_size"), [("binary", 500), ("positive", 5000)])
def test_every_mode_gives_the_same_additive_model(request, tmp_path, monkeypatch, mode, task, sample_size):
    monkeypatch.setattr(sizes, "_MOST_ROWS", sample_size)
    spec = {
        "model": {"type": "additive", "pairs": [["a", "colour"]]},
        "monotone": {"b": "decreasing"},
        "cv": {"folds": 2},
    }
    expected, found = in_memory_and_in(mode, request, tmp_path, task, spec)
    for on in ("train", "cv"):
        np.testing.assert_allclose(found.scores[on].predicted, expected.scores[on].predicted, rtol=1e-7)


@pytest.mark.parametrize("mode", ["streamed", "dask"])
@pytest.mark.parametrize(("task", "spec"), SPECS.values(), ids=SPECS)
def test_every_mode_gives_the_same_model(request, tmp_path, mode, task, spec):
    expected, found = (trained.report for trained in in_memory_and_in(mode, request, tmp_path, task, spec))
    for ours, theirs in zip(found.coefficients, expected.coefficients, strict=True):
        assert (ours.estimate, ours.std_error) == pytest.approx((theirs.estimate, theirs.std_error), abs=1e-8)
    assert found.warnings == expected.warnings
    name = "auc" if expected.classes else "mse"
    assert (found.metrics.cv or found.metrics.train)[name] == pytest.approx(
        (expected.metrics.cv or expected.metrics.train)[name]
    )
