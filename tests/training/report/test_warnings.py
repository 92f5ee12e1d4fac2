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
    assert warned(kelvin) == {("collinear", "x0")}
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


def notices(trained, code):
    return [notice for notice in trained.report.warnings if notice.code == code]


def test_each_set_of_dependent_inputs_has_one_warning(fit):
    table = numeric(90, 4)
    garage = np.tile(["none", "brick", "wood"], 30)
    kind = np.where(garage == "none", "none", np.repeat(["apart", "attached"], 45))
    table |= {"sum": table["x0"] + table["x1"], "twice": 2 * table["x2"], "garage": garage, "kind": kind}
    sets = [notice.columns for notice in notices(fit(table, **PLAIN), "collinear")]
    assert sorted(sets) == [["garage", "kind"], ["x0", "x1", "sum"], ["x2", "twice"]]


def test_many_columns_with_one_fault_share_a_warning(fit):
    constants = {f"c{index}": np.zeros(50) for index in range(11)}
    first, second = notices(fit(numeric(50, 2) | constants | {"id": np.arange(50)}), "column_skipped")
    assert (first.column, first.columns, second.column, second.columns) == ("c0", list(constants), "id", None)


def test_filling_and_pooling_are_reported_with_their_extent(fit):
    table = numeric(100, 2)
    table["x0"] = np.where(np.arange(100) < 37, None, table["x0"])
    table["g"] = np.repeat(list("abcde"), [40, 30, 10, 10, 10])
    trained = fit(table, preprocess={"max_levels": 2})
    assert "37 of 100" in notices(trained, "imputed")[0].message
    assert "3 of the 5 levels of 'g', with 30.0%" in notices(trained, "levels_pooled")[0].message
    assert warned(fit(table, preprocess={"missing": "drop"})) == {("rows_left_out", "x0")}


@pytest.mark.parametrize("target", ["sum", "log(sum)", "product"])
def test_a_few_columns_that_give_the_target_exactly_are_leakage(fit, target):
    table = {name: np.exp(column / 2) for name, column in numeric(100, 4).items()}
    table |= {"sum": table["x0"] + table["x1"], "product": table["x0"] * table["x1"]}
    trained = fit(table, target=target, features=["x0", "x1", "x2", "x3"])
    assert [notice.column for notice in notices(trained, "leakage")] == ["x0", "x1"]


@pytest.mark.parametrize("target", ["revenue", "total", "duration"])
def test_so_are_they_beside_zeros_refunds_gaps_and_large_values(fit, target):
    random = np.random.default_rng(0)
    price, fee, noise = random.gamma(3, 10, (3, 600))
    quantity = random.integers(-1, 9, 600)
    start = 1.7e9 + random.uniform(0, 1e8, 600)
    end = start + random.exponential(5, 600)
    table = {"price": price, "quantity": quantity, "start": start, "end": end, "noise": noise}
    table["fee"] = np.where(np.arange(600) % 100 == 0, None, fee)
    targets = {"revenue": price * quantity, "total": price + fee, "duration": end - start}
    named = {"revenue": {"price", "quantity"}, "total": {"price", "fee"}, "duration": {"start", "end"}}
    trained = fit(table | {"y": targets[target]}, features=list(table), cv="none")
    assert {notice.column for notice in notices(trained, "leakage")} == named[target]


@pytest.mark.parametrize(
    ("spec", "field"),
    [
        ({"model": {"quantile": 0.9}}, "model.quantile"),
        ({"model": {"max_depth": 3}}, "model.max_depth"),
        ({"model": {"type": "tree", "n_trees": 3}}, "model.n_trees"),
        ({"model": {"multiclass": "one_vs_rest"}}, "model.multiclass"),
        ({"penalty": {"type": "lasso", "l2": 0.1}}, "penalty.type"),
        ({"penalty": {"lambda": 0.1, "n_lambdas": 5}}, "penalty.n_lambdas"),
        ({"penalty": "ridge", "inference": {"covariance": "hc3"}}, "inference.covariance"),
        ({"solver": {"type": "gd", "momentum": 0.5}}, "solver.momentum"),
        ({"preprocess": {"degree": 3}, "tune": {"grid": {"preprocess.degree": [1, 2]}}}, "preprocess.degree"),
        ({"tune": {"grid": {"model.loss": ["huber", "absolute"], "preprocess.degree": [2, 3]}}}, None),
        ({"weight_type": "frequency"}, "weight_type"),
        ({"timezone": "Asia/Tokyo"}, "timezone"),
        ({"cv": {"type": "loo", "folds": 3}}, "cv.folds"),
        ({"model": {"quantile": 0.9}, "tune": {"metric": "quantile"}}, None),
        ({"model": {"max_depth": 3}, "tune": {"grid": {"model": ["linear", "tree"]}}}, None),
        ({"penalty": {"type": "lasso", "l1": 0.1}}, None),
        ({"penalty": "lasso", "tune": {"rule": "1se"}}, None),
    ],
)
def test_a_field_without_effect_is_named(fit, spec, field):
    trained = fit(numeric(60, 2), **spec)
    assert [f"`{field}`" in notice.message for notice in notices(trained, "field_ignored")] == [True] * bool(field)
    if field is None:
        assert not notices(fit(numeric(60, 2), **trained.report.spec.model_dump()), "field_ignored")


def test_an_empty_cell_of_an_interaction_is_named_once(fit):
    table = numeric(60, 2) | {"g": list("aab") * 20, "h": list("xyx") * 20}
    [notice] = notices(fit(table, features=["g", "h", "g:h"], penalty="none"), "collinear")
    assert "g=b:h=y" in notice.message
