"""Products of labels are coded at full rank, and span all their cells."""

import itertools

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

CELLS = np.array(list(itertools.product("pqr", "st", "uvw")) * 4)
RANDOM = np.random.default_rng(0)
TABLE = dict(zip("abc", CELLS.T, strict=True)) | {"x": RANDOM.normal(size=72), "y": RANDOM.normal(size=72)}


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    "terms", ["a:b", "a + a:b", "a:b + b", "a + b + a:b", "a:b + a:c", "a + a:b:c", "x:a + x:b", "x + x:a:b", "a + x:a"]
)
def test_the_columns_span_what_patsys_do_and_no_more(fit, terms, intercept):
    spec = {"features": terms.split(" + "), "model": {"intercept": intercept}, "penalty": "none"}
    trained = fit(TABLE, **spec)
    theirs = smf.ols(f"y ~ {int(intercept)} + {terms}", pd.DataFrame(TABLE)).fit()
    assert len(trained.report.coefficients) == trained.report.statistics["rank"] == theirs.model.rank
    assert trained.scores["train"].predicted == pytest.approx(theirs.fittedvalues)


@pytest.mark.parametrize(
    ("terms", "names"),
    [
        (["b", "b:a"], ["b=t", "b=s:a=q", "b=s:a=r", "b=t:a=q", "b=t:a=r"]),
        (["b:a"], ["b=s:a=q", "b=s:a=r", "b=t:a=p", "b=t:a=q", "b=t:a=r"]),
    ],
)
def test_the_columns_are_those_of_r_less_the_first_cell(fit, terms, names):
    assert [each.term for each in fit(TABLE, features=terms, penalty="none").report.coefficients[1:]] == names
