"""Which columns a default spec uses, and which specs are refused."""

import numpy as np
import pytest

from app.errors import Invalid
from tests.simulated import FEATURES, messy


def test_ids_text_dates_and_constants_are_skipped_with_a_reason(fit):
    table = messy() | {
        "customer_id": np.arange(150) * 7,
        "note": [f"note {i}" for i in range(150)],
        "one": np.ones(150),
    }
    report = fit(table).report
    assert {w.column for w in report.warnings if w.code == "column_skipped"} == {"customer_id", "note", "one", "day"}
    assert report.spec.features == ["a", "b", "colour", "w", "shop"]


@pytest.mark.parametrize(
    ("spec", "code", "words"),
    [
        ({"features": ["colur"]}, "unknown_column", "'colour'"),
        ({"features": ["__import__('os')"]}, "unknown_column", "no column"),
        ({"features": ["tan(b)"]}, "invalid_term", "log, log10, sqrt"),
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
        ({"model": "tree", "penalty": "lasso"}, "unsupported_combination", "use a linear model"),
    ],
)
def test_a_spec_that_makes_no_sense_is_refused_with_its_cause(fit, spec, code, words):
    with pytest.raises(Invalid) as refusal:
        fit(messy(), **{"features": FEATURES} | spec)
    assert (refusal.value.code, words in refusal.value.detail) == (code, True), refusal.value.detail


def test_codes_that_never_repeat_are_ids_and_years_are_not(fit):
    table = {"year": np.arange(1990, 2020), "parcel": [f"0{i * 7}" for i in range(30)], "customerid": np.arange(30) * 3}
    assert fit(table | {"y": np.arange(30) % 7 * 0.5}).report.spec.features == ["year"]
