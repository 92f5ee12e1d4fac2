"""Warnings name their column, and are quiet on ordinary data."""

import numpy as np
import pytest

from tests.simulated import numeric

PLAIN = {"penalty": "none", "cv": "none"}


def warned(trained):
    return {(notice.code, notice.column) for notice in trained.report.warnings}


@pytest.mark.parametrize("binary", [False, True])
def test_ordinary_data_get_no_warning(fit, binary):
    assert warned(fit(numeric(300, 5, binary=binary))) == set()


def test_diagnostics_name_the_column(fit):
    table = numeric(200, 2, binary=True)
    told = table | {"outcome": table["y"] * 5 + np.linspace(0, 1, 200)}
    assert {("separation", "outcome"), ("leakage", "outcome")} <= warned(fit(told, penalty="none"))
    assert ("penalty_added", None) in warned(fit(told))
    partly = table | {"flag": np.where((table["y"] == 1) & (np.arange(200) % 5 == 0), "set", "clear")}
    assert {column for code, column in warned(fit(partly, **PLAIN)) if code == "separation"} == {"flag"}
    kelvin = fit(table | {"kelvin": table["x0"] + 273.15}, **PLAIN)
    assert warned(kelvin) == {("collinear", "x0"), ("collinear", "kelvin")}
    assert [c.std_error is None for c in kelvin.report.coefficients[1:]] == [True, False, True]
    assert {("rare_class", "y"), ("imbalanced", "y")} <= warned(fit(table | {"y": np.arange(200) % 40 == 0}))
    assert ("no_better_than_baseline", None) in warned(fit(numeric(200, 5, signal=0)))
    assert ("not_converged", None) in warned(fit(table, solver={"max_iterations": 1}))


def test_separation_is_found_in_counts_and_in_columns_that_a_penalty_spares(fit):
    table = {"g": np.repeat(list("abc"), 12), "x": np.arange(36) % 5}
    for counts in ([0] * 12 + [1, 2, 0, 4] * 6, [1, 2, 0, 4] * 6 + [0] * 12):
        assert ("separation", "g") in warned(fit(table | {"y": counts}, **PLAIN, model={"loss": "poisson"}))
        assert ("penalty_added", None) in warned(fit(table | {"y": counts}, model={"loss": "poisson"}))
    wide_apart = table | {"y": np.round(np.exp(2 * table["x"]) / 50)}
    assert "separation" not in dict(warned(fit(wide_apart, **PLAIN, model={"loss": "poisson"})))
    penalty = {"type": "ridge", "lambda": 0.1, "factors": {"g": 0}}
    assert ("separation", "g") in warned(fit(table | {"y": [0, 1] * 12 + [1] * 12}, penalty=penalty))
