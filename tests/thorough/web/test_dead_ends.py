"""What the console offers works, and what it says can be followed."""

import re

from playwright.sync_api import expect

from tests.service import CHURN, problem
from tests.thorough.web.pages import card, field, press

HEADER, *ROWS = CHURN.read_text().splitlines()


def test_a_row_is_named_as_a_spreadsheet_shows_it(sqlite_service, binary, visit, tmp_path):
    file = tmp_path / "titled.csv"
    file.write_text("Export\n\nplan,tenure,monthly_fee,support_calls\npro,9,29,2\n\npro,8,29,1\npro,long,89,0\n")
    form = card(visit(sqlite_service, f"/#/models/{binary['id']}?section=use"), "Score a file")
    field(form, "file").set_input_files(file)
    press(form, "Download predictions")
    expect(form.get_by_role("alert")).to_contain_text(re.compile("^Row 7: .*long"))
    field(form, "skip_bad_rows").select_option("true")
    press(form, "Download predictions")
    expect(form.get_by_label("Warnings")).to_contain_text(re.compile("Row 7: .*long"))


def test_a_request_that_was_refused_out_of_sight_is_not_a_version(sqlite_service, visit):
    rows = "".join(f"{n % 5},{n % 7 - (n == 0)}\n" for n in range(40))
    dataset = sqlite_service.upload(f"Visits\n\nx,y\n{rows}")["id"]
    spec = {"dataset": dataset, "name": "unseen", "target": "y", "model": {"loss": "poisson"}}
    problem(sqlite_service.http.post("/models", json=spec, params={"wait": 100}), 422, "invalid_value")
    page = visit(sqlite_service, "/#/models")
    page.get_by_text("made no model").click()
    expect(page.get_by_role("row", name="unseen")).to_have_text(re.compile("never negative, but row 4 has -1"))
    expect(page.get_by_role("link", name="unseen:1")).to_have_count(0)


def test_the_losses_on_offer_suit_the_target(sqlite_service, visit):
    rows = range(40)
    table = {"gain": [n / 3 - 2 for n in rows], "cost": [n / 3 for n in rows], "kind": ["a", "b"] * 20}
    page = visit(sqlite_service, f"/#/datasets/{sqlite_service.upload(table)['id']}")
    page.get_by_text("More options").click()
    offered = field(page, "model.loss").locator("[data-task]:enabled")
    expect(offered).to_have_text(["logistic", "focal", "exponential", "hinge"])
    field(page, "model.loss").select_option("focal")
    for_any_number = ["squared", "absolute", "huber", "log_cosh", "quantile"]
    page.get_by_label("Column to predict").select_option("gain")
    expect(offered).to_have_text(for_any_number)
    expect(field(page, "model.loss")).to_have_value("")
    page.get_by_label("Column to predict").select_option("cost")
    expect(offered).to_have_text([*for_any_number, "poisson", "tweedie", "negative_binomial"])


def test_a_version_with_more_rows_is_compared_on_those_without_another_file(sqlite_service, visit):
    sqlite_service.train("\n".join([HEADER, *ROWS[:300]]), target="churned", name="grown", features=["monthly_fee"])
    sqlite_service.train("\n".join([HEADER, *ROWS[:700]]), target="churned", name="grown")
    sqlite_service.upload({"unrelated": [1, 2, 3]})
    page = visit(sqlite_service, "/#/models")
    page.get_by_label("Second model").select_option("grown:1")
    press(page, "Compare")
    expect(page.get_by_role("status")).to_contain_text(re.compile("grown:2 is better.*on 400 rows"))


def test_judging_stays_short_on_a_phone_however_many_analyses_there_are(sqlite_service, binary, visit):
    sqlite_service.post(f"/models/{binary['id']}/analyses", type="segments", by="tenure")
    page = visit(sqlite_service)
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(f"{sqlite_service.url}/#/models/{binary['id']}")
    expect(page.get_by_role("img", name="Precision and recall")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollHeight") < 3500
