"""Weighted, filtered and lopsided models, as the page, the report and the plots tell of them."""

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.thorough.web.test_plots import words_in

ROWS = 1200


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    income, age = random.normal(50_000, 10_000, ROWS), random.integers(18, 80, ROWS)
    z = (income - 50_000) / 5000 + (age > 60)
    return {
        "income": income,
        "age": age,
        "town": ["a", *(f"t{n % 30}" for n in range(1, ROWS))],
        "w": random.integers(1, 20, ROWS),
        "bought": np.where(z + random.logistic(size=ROWS) > 0, "yes", "no"),
        "kind": random.choice(["p", "q", "r"], ROWS),
        "spent": z + random.normal(size=ROWS) + 40 * (np.arange(ROWS) == 0),
    }


def test_the_page_the_report_and_the_plots_say_what_applies(sqlite_service, table, visit):
    spec = {"target": "bought", "features": ["income", "kind"], "weight": "w", "where": "age > 20"}
    model = sqlite_service.train(table, **spec)
    path = f"/models/{model['id']}"
    said = sqlite_service.get(f"{path}/plots")["conditions"]
    assert len(said) == 2
    expect(visit(sqlite_service, f"{path}/report").locator(".conditions li")).to_have_text(said)
    page = visit(sqlite_service, f"/#{path}?section=read")
    expect(page.locator(".condition")).to_have_text(said)
    expect(page.get_by_text("for the class “yes”, against “no”")).to_be_visible()
    rows = page.get_by_role("region", name="Coefficients").get_by_role("row")
    expect(rows.filter(has_text="income")).to_contain_text(f"{model['coefficients'][1]['odds_ratio']:.5f}")
    expect(rows.filter(has_text="kind=q").get_by_text("p", exact=True)).to_be_visible()
    lift = " ".join(words_in(sqlite_service, f"{path}/plots/lift.svg"))
    assert "Weighted by w; only where age > 20" in lift
    assert "Share of weight taken" in lift


def test_marginal_effects_lead_with_the_strongest_input_whatever_its_units(sqlite_service, table):
    model = sqlite_service.train(table, target="spent", features=["town", "income", "age > 60"])
    items = sqlite_service.post(f"/models/{model['id']}/analyses", type="marginal_effects")["result"]["items"]
    first, second, level, *_ = sorted(items, key=lambda one: -one["importance"])
    assert (first["term"], second["term"], level["reference"]) == ("income", "age > 60", "a")
    assert [first["spread"], second["spread"]] == pytest.approx([table["income"].std(), (table["age"] > 60).std()])
    drawn = words_in(sqlite_service, f"/models/{model['id']}/plots/marginal-effects.svg")
    assert next(words for words in drawn if ": " in words).startswith("income: ")


@pytest.mark.parametrize(
    ("target", "error"), [("spent", "Mean miss"), ("bought", "Share wrong"), ("kind", "Share wrong")]
)
def test_segments_show_error_and_the_caption_names_only_what_is_drawn(sqlite_service, table, target, error):
    path = f"/models/{sqlite_service.train(table, target=target, features=['income'])['id']}"
    sqlite_service.post(f"{path}/analyses", type="segments", by="town")
    [plot] = [one for one in sqlite_service.get(f"{path}/plots")["items"] if one["name"] == "segments"]
    drawn = words_in(sqlite_service, plot["svg"])
    assert error in drawn
    assert ("square" in plot["caption"]) == ("Predicted" in drawn) == (target != "kind")


def test_a_term_of_many_levels_is_drawn_with_those_beyond_its_first_page(sqlite_service):
    shops = [f"s{n:04}" for n in range(1500)] * 2 + ["zz"] * 500
    y = np.random.default_rng(0).normal(size=len(shops)) + 5 * (np.array(shops) == "zz")
    model = sqlite_service.train({"shop": shops, "y": y}, target="y", features=["random(shop)"], cv="none")
    assert "zz (14%)" in words_in(sqlite_service, f"/models/{model['id']}/plots/effect-1.svg")
