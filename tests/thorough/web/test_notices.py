"""Wherever a page shows warnings, they are in sight and the notes are folded together."""

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.thorough.web.pages import card
from tests.thorough.web.tables import SCRIPT

ID_SKIPPED = "Column 'id' is left out"
CONSTANT_SKIPPED = f"Column {SCRIPT!r} is left out"


@pytest.fixture(scope="module")
def model(sqlite_service):
    """Two warnings of one code and two notes, on a dataset that has a warning and a note."""
    random = np.random.default_rng(0)
    a, b, c, noise = random.uniform(1, 9, (4, 200)).round(3)
    table = {
        "id": [f"{row:04}" for row in range(200)],
        SCRIPT: [1] * 200,
        "a": [None if row % 4 == 0 else value for row, value in enumerate(a)],
        "b": [None if row % 4 == 1 else value for row, value in enumerate(b)],
        "c": ["oops", *c[1:]],
        "y": a + b + noise,
    }
    return sqlite_service.train(table, target="y", exclude=["c"])


@pytest.mark.parametrize("path", ["/#/models/{id}", "/models/{id}/report"])
def test_a_models_warnings_come_first_and_its_notes_are_folded(sqlite_service, visit, model, path):
    page = visit(sqlite_service, path.format(**model))
    warning = page.locator(".warnings").get_by_text("'a' is missing in 50 of 200")
    fold = page.get_by_text("2 notes", exact=True)
    expect(warning).to_be_visible()
    assert warning.bounding_box()["y"] < fold.bounding_box()["y"]
    for hidden in ("'b' is missing in 50 of 200", ID_SKIPPED, CONSTANT_SKIPPED):
        expect(page.get_by_text(hidden)).to_be_hidden()

    fold.click()
    page.get_by_text("1 more like it").click()
    for shown in ("'b' is missing in 50 of 200", ID_SKIPPED, CONSTANT_SKIPPED):
        expect(page.get_by_text(shown)).to_be_visible()


def test_a_printed_report_has_its_notes_in_full(sqlite_service, visit, model):
    page = visit(sqlite_service, f"/models/{model['id']}/report")
    assert ID_SKIPPED not in page.locator("main").inner_text()
    page.emulate_media(media="print")
    assert ID_SKIPPED in page.locator("main").inner_text()


def test_a_datasets_notes_are_folded(sqlite_service, visit, model):
    page = visit(sqlite_service, f"/#/datasets/{model['dataset']}")
    expect(page.get_by_label("Warnings")).to_contain_text("'oops'")
    expect(page.get_by_text("has leading zeros")).to_be_hidden()
    page.get_by_text("1 note", exact=True).click()
    expect(page.get_by_text("has leading zeros")).to_be_visible()


def test_a_prediction_shows_its_warning(sqlite_service, visit, model):
    form = card(visit(sqlite_service, f"/#/models/{model['id']}?section=use"), "Try a prediction")
    form.get_by_label("a", exact=True).fill("500")
    form.page.keyboard.press("Enter")
    expect(form.get_by_label("Warnings")).to_contain_text("outside the training range")


def test_the_list_of_models_counts_warnings_and_not_notes(sqlite_service, visit, model):
    page = visit(sqlite_service, "/#/models")
    row = page.get_by_role("row").filter(has=page.locator(f'a[href="#/models/{model["id"]}"]'))
    titles = row.locator("xpath=ancestor::table").locator("thead th")
    expect(row).to_be_visible()
    expect(row.locator("th, td").nth(titles.all_inner_texts().index("Warnings"))).to_have_text("2")
