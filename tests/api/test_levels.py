"""A model with `fixed()` or `random()`, as it is served."""

import numpy as np
import pytest

from tests.exported_sql import assert_equals_prediction
from tests.service import ok, problem
from tests.simulated import as_rows

N_SHOPS = 400
LUCK = np.random.default_rng(0).normal(size=2 * N_SHOPS)


def sales(seed, first_shop=0):
    random = np.random.default_rng(seed)
    shop = first_shop + random.integers(N_SHOPS, size=2000)
    x, size = random.normal(size=2000), random.integers(2, size=2000)
    return {
        "shop": [f"s'{each}" for each in shop],
        "size": size,
        "x": x,
        "y": x + 2 * LUCK[shop] + random.normal(size=2000),
    }


@pytest.fixture(scope="module")
def shrunk(sqlite_service):
    return sqlite_service.train(sales(1), target="y")


def test_the_reply_is_small_and_the_levels_come_in_pages(sqlite_service, shrunk):
    assert [each["term"] for each in shrunk["coefficients"]] == ["(intercept)", "size", "x"]
    assert shrunk["variances"] == [{"term": "random(shop)", "std": pytest.approx(2, rel=0.1)}]
    assert len(str(shrunk)) < 8000
    pages = [
        sqlite_service.get(f"/models/{shrunk['id']}/effects", term="random(shop)", offset=offset, limit=300)["items"][0]
        for offset in (0, 300)
    ]
    effects = {name: effect for page in pages for name, effect in zip(page["values"], page["effect"], strict=True)}
    assert len(effects) == pages[0]["n_values"] == len(set(sales(1)["shop"]))

    rows = [{"shop": shop, "size": 0, "x": 0} for shop in ("s'7", "new")]
    reply = sqlite_service.predict(shrunk["id"], rows)
    intercept = shrunk["coefficients"][0]["estimate"]
    assert reply["predictions"] == pytest.approx([intercept + effects["s'7"], intercept])
    assert [(each["code"], each["rows"]) for each in reply["warnings"]] == [("unseen_level", [1])]


def test_the_report_has_the_variance(sqlite_service, shrunk):
    page = sqlite_service.http.get(f"/models/{shrunk['id']}/report").text
    assert "Spread of the levels" in page
    assert f"{shrunk['variances'][0]['std']:.4g}" in page


@pytest.mark.parametrize("method", ["exact", "conformal"])
@pytest.mark.parametrize("first_shop", [0, N_SHOPS], ids=["known levels", "new levels"])
def test_intervals_hold_their_level(sqlite_service, shrunk, method, first_shop):
    fresh = sales(2, first_shop)
    reply = sqlite_service.predict(shrunk["id"], as_rows(fresh), interval=0.9, interval_method=method)
    low, high = np.transpose(reply["intervals"])
    assert np.mean((low <= fresh["y"]) & (fresh["y"] <= high)) == pytest.approx(0.9, abs=0.035)


def test_sql_knows_combinations_of_levels(sqlite_service, sql_database):
    table = sales(1)
    table["shop"][:20] = [None] * 20
    model = sqlite_service.train(table, formula="y ~ x | shop^size", cv="none")["id"]
    rows = as_rows(sales(2))[:200] + [{"shop": shop, "size": size, "x": 1} for shop in (None, "new") for size in (1, 5)]
    result = sql_database.run_export(
        sqlite_service, model, {"shop": "text", "size": "integer", "x": "double precision"}, rows
    )
    assert_equals_prediction(result, sqlite_service.predict(model, rows))


@pytest.mark.parametrize("field", ["labels", "values", "errors", "fold_case"])
def test_an_import_whose_lists_disagree_is_refused(sqlite_service, shrunk, field):
    export = ok(sqlite_service.http.get(f"/models/{shrunk['id']}/export"))
    export["model"]["predictor"]["compact"][0][field].pop()
    problem(sqlite_service.http.post("/models/import", json=export), 422, "invalid_model")
