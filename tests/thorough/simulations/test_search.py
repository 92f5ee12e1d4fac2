"""The coarse search that `penalty: auto` makes, against the whole path."""

import numpy as np
import pytest

from tests.simulated import numeric


def hidden_in_a_difference(n=150):
    """The signal is in the direction of least variance, so the held-out loss is level long before it falls."""
    table = numeric(n, 20, signal=0, binary=True)
    table["x1"] = table["x0"] + 0.01 * (2 * table["y"] - 1) + 0.005 * table["x1"]
    return table


TABLES = {
    "two classes": numeric(120, 25, signal=2, binary=True),
    "noise": numeric(120, 25, signal=0, binary=True),
    "late signal": hidden_in_a_difference(),
    "three classes": (table := numeric(150, 12, signal=2)) | {"y": np.digitize(table["y"], [-1, 1]).astype(str)},
}


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
def test_it_chooses_as_well_as_the_whole_path_and_stays_nested(fit, table):
    coarse, full = (fit(table, task="classification", penalty={"search": search}) for search in (None, "full"))
    assert coarse.cv.nested
    assert len(coarse.path.lambdas) == len(coarse.cv.candidates) < 30 < len(full.path.lambdas)
    chosen = full.path.lambdas.index(coarse.report.fit.lambda_)
    assert full.path.cv_mean[chosen] < 1.005 * min(full.path.cv_mean)
    assert coarse.report.metrics.cv["log_loss"] < 1.01 * full.report.metrics.cv["log_loss"]


def test_the_stored_spec_repeats_the_search(fit):
    table = TABLES["two classes"]
    first = fit(table).report
    assert (first.spec.penalty.type, first.spec.penalty.search) == ("ridge", "coarse")
    again = fit(table, **first.spec.model_dump()).report
    assert (again.coefficients, again.metrics) == (first.coefficients, first.metrics)


@pytest.mark.parametrize(("binary", "penalty"), [(True, "lasso"), (True, "ridge"), (False, "auto")])
def test_a_named_penalty_and_least_squares_keep_the_whole_path(fit, binary, penalty):
    assert len(fit(numeric(60, 10, binary=binary), penalty=penalty, cv={"nested": False}).path.lambdas) == 100
