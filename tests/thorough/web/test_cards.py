"""The console shows a scorecard and a rating table as the service gives them."""

from playwright.sync_api import expect

from tests.scoring.test_cards import policies
from tests.thorough.web.pages import card, press


def test_a_scorecard_is_shown_and_downloaded(sqlite_service, visit):
    model = sqlite_service.train(policies(), target="bad", features=["area", "age"], model="auto", scorecard={})["id"]
    table = sqlite_service.get(f"/models/{model}/scorecard")
    page = visit(sqlite_service, f"/#/models/{model}?section=read")
    shown = card(page, "Scorecard")
    expect(shown).to_contain_text(f"A row starts at {table['base']} points")
    points = [str(item["points"]).replace("-", "−") for item in table["items"]]
    expect(shown.locator("tbody td:last-child")).to_have_text(points)
    with page.expect_download() as download:
        press(shown, "Download as CSV")
    assert download.value.path().read_text().splitlines()[1] == f"(base),,,,,{table['base']}"


def test_a_log_link_shows_its_relativities_or_how_to_get_them(sqlite_service, visit):
    dataset = sqlite_service.upload(policies())["id"]
    for feature, expected in ("area", "95% interval"), ("age", "model.shape"):
        model = sqlite_service.train(dataset, target="claims", exposure="years", features=[feature])["id"]
        shown = card(visit(sqlite_service, f"/#/models/{model}?section=read"), "Rating table")
        press(shown, "Show the relativities")
        expect(shown).to_contain_text(expected)
