"""Terms and preprocessing, read back from the coefficients that they give."""

import numpy as np
import pytest

from app.errors import Invalid
from tests.simulated import FEATURES, messy, numeric

PLAIN = {"penalty": "none", "cv": "none"}


def estimates(trained):
    return {coefficient.term: coefficient.estimate for coefficient in trained.report.coefficients}


def test_planted_terms_are_recovered(fit):
    table = messy() | {"kind": np.tile(["p", "q"], 75)}
    b, q, year = table["b"], table["kind"] == "q", table["day"].astype("datetime64[Y]").astype(int) + 1970
    table["y"] = 1 + 2 * b**2 - 3 * np.log(b) + np.sqrt(b) + 4 * q + 0.5 * b * q + 0.25 * b + 0.1 * year
    found = estimates(fit(table, **PLAIN, features=["b", "b^2", "log(b)", "sqrt(B)", "kind", "b:kind", "year(day)"]))
    expected = {"b": 0.25, "b^2": 2, "log(b)": -3, "sqrt(b)": 1, "kind=q": 4, "b:kind=q": 0.5, "year(day)": 0.1}
    assert found == pytest.approx({"(intercept)": 1} | expected)


def test_date_parts_are_labels(fit):
    days = np.datetime64("2024-01-01") + np.arange(28)
    found = estimates(fit({"day": days, "y": np.arange(28) % 7 * 1.5}, **PLAIN, features=["weekday(day)"]))
    assert found == pytest.approx({"(intercept)": 0} | {f"weekday(day)={d}": 1.5 * (d - 1) for d in range(2, 8)})


@pytest.mark.parametrize(
    ("preprocess", "terms"),
    [
        ({}, ["k=b", "k=c", "k=d"]),
        ({"reference": {"k": "c"}}, ["k=a", "k=b", "k=d"]),
        ({"one_hot": "full"}, ["k=a", "k=b", "k=c", "k=d"]),
        ({"max_levels": 2}, ["k=b", "k=(other)"]),
        ({"degree": 0}, []),
    ],
)
def test_levels(fit, preprocess, terms):
    table = {"k": np.repeat(list("abcd"), [20, 15, 10, 5]), "y": np.arange(50) * 0.5}
    assert list(estimates(fit(table, **PLAIN, preprocess=preprocess)))[1:] == terms


@pytest.mark.parametrize(("missing", "fill"), [("mean", np.nanmean), ("median", np.nanmedian)])
def test_imputation_and_clipping_come_before_terms(fit, missing, fill):
    table = messy()
    a = table["a"].astype(float)
    by_hand = np.clip(np.where(np.isnan(a), fill(a), a), *np.nanquantile(a, [0.1, 0.9]))
    ours = fit(table, **PLAIN, features=["a"], preprocess={"missing": missing, "clip": 0.1, "degree": 2})
    assert list(estimates(ours).values()) == pytest.approx(np.polyfit(by_hand, table["y"], 2)[::-1])


def test_a_log_target_is_smeared_back(fit):
    table = messy(task="positive")
    trained = fit(table, **PLAIN, target="log(y)", features=["b"])
    residuals = np.log(table["y"]) - np.polyval(np.polyfit(table["b"], np.log(table["y"]), 1), table["b"])
    assert trained.model.smearing == pytest.approx(np.exp(residuals).mean())


def test_ids_text_dates_and_constants_are_skipped_with_a_reason(fit):
    table = messy() | {
        "customer_id": np.arange(150) * 7,
        "note": [f"note {i}" for i in range(150)],
        "one": np.ones(150),
    }
    report = fit(table).report
    assert {w.column for w in report.warnings if w.code == "column_skipped"} == {"customer_id", "note", "one", "day"}
    assert report.spec.features == ["a", "b", "colour", "w", "shop"]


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


@pytest.mark.parametrize(
    ("spec", "code", "words"),
    [
        ({"features": ["colur"]}, "unknown_column", "'colour'"),
        ({"features": ["__import__('os')"]}, "unknown_column", "no column"),
        ({"features": ["exp(b)"]}, "invalid_term", "log, sqrt"),
        ({"features": ["log(y)"]}, "invalid_term", "target"),
        ({"features": ["colour^2"]}, "invalid_term", "labels"),
        ({"model": {"loss": "poisson"}}, "invalid_value", "never negative"),
        ({"model": {"loss": "hinge"}}, "invalid_target", "continuous"),
        ({"target": "b", "weight": "y", "features": ["a"]}, "invalid_value", "cannot be negative"),
        ({"preprocess": {"missing": "error"}}, "missing_value", "'a'"),
        ({"preprocess": {"reference": {"colour": "rde"}}}, "unknown_level", "'red'"),
        ({"cv": {"type": "group", "column": "shop", "folds": 20}}, "invalid_folds", "there are 12"),
        ({"split": {"test": 0.001}}, "invalid_split", "150 rows"),
        ({"tune": {"grid": {"model.quantile": [0.5] * 40, "preprocess.degree": [1] * 30}}}, "invalid_grid", "1,200"),
        ({"tune": {"metric": "auc"}}, "unknown_metric", "rmse"),
        ({"model": "tree", "penalty": "lasso"}, "unsupported_combination", "linear models"),
    ],
)
def test_a_spec_that_makes_no_sense_is_refused_with_its_cause(fit, spec, code, words):
    with pytest.raises(Invalid) as refusal:
        fit(messy(), **{"features": FEATURES} | spec)
    assert (refusal.value.code, words in refusal.value.detail) == (code, True), refusal.value.detail


def test_separation_is_found_in_counts_and_in_columns_that_a_penalty_spares(fit):
    table = {"g": np.repeat(list("abc"), 12), "x": np.arange(36) % 5}
    for counts in ([0] * 12 + [1, 2, 0, 4] * 6, [1, 2, 0, 4] * 6 + [0] * 12):
        assert ("separation", "g") in warned(fit(table | {"y": counts}, **PLAIN, model={"loss": "poisson"}))
        assert ("penalty_added", None) in warned(fit(table | {"y": counts}, model={"loss": "poisson"}))
    wide_apart = table | {"y": np.round(np.exp(2 * table["x"]) / 50)}
    assert "separation" not in dict(warned(fit(wide_apart, **PLAIN, model={"loss": "poisson"})))
    penalty = {"type": "ridge", "lambda": 0.1, "factors": {"g": 0}}
    assert ("separation", "g") in warned(fit(table | {"y": [0, 1] * 12 + [1] * 12}, penalty=penalty))


def test_codes_that_never_repeat_are_ids_and_years_are_not(fit):
    table = {"year": np.arange(1990, 2020), "parcel": [f"0{i * 7}" for i in range(30)], "customerid": np.arange(30) * 3}
    assert fit(table | {"y": np.arange(30) % 7 * 0.5}).report.spec.features == ["year"]
