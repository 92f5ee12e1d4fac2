"""Which rows a fit uses, and what it says of the others."""

import numpy as np
import pytest

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=100).round(2)
CLAIMS = RANDOM.poisson(1.5, 100)
COST = (CLAIMS * RANDOM.gamma(5, np.exp(X))).round(2)
TABLE = {
    "x": X.tolist(),
    "claims": CLAIMS.tolist(),
    "cost": COST.tolist(),
    "y": (COST / np.maximum(CLAIMS, 1)).tolist(),
    "note": ["late", "cancelled", None, "late"] * 25,
}
PLAIN = {"features": ["x"], "penalty": "none", "cv": "none"}


def left_out(trained):
    return [notice for notice in trained.report.warnings if notice.code == "rows_left_out"]


def test_where_counts_the_rows_that_it_loses_to_blanks(fit):
    trained = fit(TABLE, where="note != 'cancelled'", **PLAIN)
    [notice] = left_out(trained)
    assert (len(trained.scores["train"].rows), notice.severity, notice.rows[:2]) == (50, "warning", [2, 6])
    assert "25 of 100 rows" in notice.message

    advised = fit(TABLE, where=notice.message.partition("write ")[2].rstrip("."), **PLAIN)
    assert (len(advised.scores["train"].rows), left_out(advised)) == (75, [])


@pytest.mark.parametrize(
    ("target", "loss"), [("cost / claims", "gamma"), ("log(cost / claims)", None), ("log(y)", None), ("y", "gamma")]
)
def test_a_row_of_weight_0_needs_no_finite_target(fit, target, loss):
    spec = PLAIN | {"target": target, "weight": "claims", "model": {"loss": loss}}
    whole, filtered = (fit(TABLE, **spec, where=where).report for where in (None, "claims > 0"))
    for ours, theirs in zip(whole.coefficients, filtered.coefficients, strict=True):
        assert (ours.estimate, ours.std_error) == pytest.approx((theirs.estimate, theirs.std_error))


@pytest.mark.parametrize(("times", "warned"), [([1] * 40 + [2] * 60, True), (np.arange(100) // 7, False)])
def test_a_split_by_time_warns_when_ties_move_its_share_far(fit, times, warned):
    report = fit(TABLE | {"t": list(map(int, times))}, split={"time": "t", "test": 0.2}, **PLAIN).report
    messages = [notice.message for notice in report.warnings if notice.code == "uneven_split"]
    assert ["60% of the rows, not 20%" in message for message in messages] == [True] * warned
