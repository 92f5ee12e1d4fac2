"""Errors that assume too much are replaced where the service chose the loss, and otherwise warned of."""

import numpy as np
import pytest

N = 600
PLAIN = {"features": ["x"], "penalty": "none", "cv": "none"}


def codes(report):
    return [each.code for each in report.warnings]


def test_the_default_loss_holds_its_level_where_the_variance_grows_as_the_square_of_the_mean(store):
    random = np.random.default_rng(0)
    x, years = random.random(N), np.exp(random.uniform(-2, 5, N))
    counts = {f"y{index}": random.poisson(years * np.exp(x) * random.gamma(2, 1 / 2, N)) for index in range(40)}
    table = store({"x": x, "years": years} | counts)

    def coverage(**spec):
        reports = [table.train(PLAIN | spec | {"target": name, "exposure": "years"}).report for name in counts]
        return np.mean([report.coefficients[1].ci[0] < 1 < report.coefficients[1].ci[1] for report in reports]), reports

    covered, reports = coverage()
    assert covered >= 0.85 > coverage(inference={"dispersion": "estimated"})[0]
    assert table.train(reports[0].spec.model_dump(by_alias=True)).report.coefficients == reports[0].coefficients


def test_declared_groups_that_share_their_errors_are_warned_of(fit):
    random = np.random.default_rng(0)
    firm = np.arange(N) % 40
    table = {"firm": firm, "x": random.normal(size=40)[firm], "y": random.normal(size=N)}
    spec = PLAIN | {"cv": {"type": "group", "column": "firm"}}
    assert "errors_too_small" not in codes(fit(table, **spec).report)
    table["y"] += random.normal(size=40)[firm]
    assert "errors_too_small" in codes(fit(table, **spec).report)
    assert "errors_too_small" not in codes(fit(table, **spec, inference={"cluster": "firm"}).report)


@pytest.mark.parametrize(("power", "warned"), [(0, False), (0.2, False), (1, True)])
def test_uneven_spread_is_warned_of_only_where_it_matters(fit, power, warned):
    random = np.random.default_rng(0)
    x = random.lognormal(0, 0.7, N)
    report = fit({"x": x, "y": x + x**power * random.normal(size=N)}, **PLAIN).report
    assert ("errors_too_small" in codes(report)) == warned


@pytest.mark.parametrize(
    "order", [{"split": {"time": "day", "test": 0.2}}, {"cv": {"type": "time_series", "column": "day"}}]
)
def test_errors_that_wander_in_a_declared_time_order_are_warned_of(fit, order):
    random = np.random.default_rng(0)
    day = random.permutation(N)
    x, noise = random.normal(size=(2, N))
    table = {"day": day, "x": x.cumsum()[day]}
    assert "errors_too_small" in codes(fit(table | {"y": noise.cumsum()[day]}, **PLAIN | order).report)
    assert "errors_too_small" not in codes(fit(table | {"y": noise}, **PLAIN | order).report)
