"""Terms and preprocessing, read back from the coefficients that they give."""

import numpy as np
import pytest

from tests.simulated import messy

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
