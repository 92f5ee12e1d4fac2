"""The F test of all the features goes by the covariance that the coefficients' own tests use."""

import pytest
import statsmodels.formula.api as smf

from tests.training.test_counts_and_clusters import FRAME, SPEC, TABLE


@pytest.mark.parametrize(
    ("inference", "theirs"),
    [
        ({"covariance": "hc1"}, {"cov_type": "HC1"}),
        ({"cluster": "firm"}, {"cov_type": "cluster", "cov_kwds": {"groups": FRAME.firm}}),
    ],
)
def test_it_is_the_sandwichs(fit, inference, theirs):
    found = fit(TABLE, **SPEC, inference=inference).report.statistics
    expected = smf.ols("y ~ g + x", FRAME).fit(use_t=True, **theirs)
    assert (found["f_statistic"], found["f_p_value"]) == pytest.approx((expected.fvalue, expected.f_pvalue), rel=1e-5)


def test_one_treated_cluster_has_none(fit):
    found = fit(TABLE, **SPEC | {"features": ["firm == 3"]}, inference={"cluster": "firm"}).report.statistics
    assert found["f_p_value"] is None
