"""A model's page says what each result is of, and asks before it does harm."""

import json
import re
import subprocess

import openpyxl
import pytest
from playwright.sync_api import expect

from tests.service import CHURN, require
from tests.thorough.web.pages import card, downloaded, field, press, section
from tests.thorough.web.tables import SCRIPT

HEADER, *ROWS = CHURN.read_text().splitlines()
# The table of first rows may have a hundred columns, and is meant to be scrolled.
CLIPPED_NUMBERS = """() => [...document.querySelectorAll("main :is(td, dd, .numeric)")].filter((cell) => {
  if (!cell.checkVisibility() || !/\\d/.test(cell.textContent)) return false;
  if (cell.closest("[aria-label='First rows']")) return false;
  const frame = (cell.closest(".scrolls") ?? document.body).getBoundingClientRect();
  return cell.getBoundingClientRect().right > frame.right + 1 || cell.scrollWidth > cell.clientWidth + 1;
}).map((cell) => cell.textContent)"""


def table_of(rows):
    return "\n".join([HEADER, *rows])


def test_each_analysis_is_listed_under_its_own_file_for_a_read_key_too(keyed_service, key, visit):
    model = keyed_service.train(CHURN, target="churned")
    only_pro = [row for row in ROWS if row.startswith("pro")][:60]
    moved, same = (
        keyed_service.upload(table_of(rows), name=name) for name, rows in (("may.csv", only_pro), ("june.csv", ROWS))
    )
    page = visit(keyed_service, f"/#/models/{model['id']}?section=watch")
    page.get_by_label("API key").fill(key)
    page.keyboard.press("Enter")
    page.get_by_role("combobox", name="Question").select_option("drift")
    for count, dataset in enumerate((moved, same), 1):
        field(card(page, "Check it on other rows"), "dataset").select_option(dataset["id"])
        press(page, "Run")
        expect(page.locator(".analysis")).to_have_count(count)
    expect(page.locator(".analysis").first).to_contain_text(re.compile("june.csv · 1000 rows.*No input has", re.DOTALL))

    assert keyed_service.http.delete(f"/datasets/{moved['id']}").is_success
    press(page, "Sign out")
    page.get_by_label("API key").fill(keyed_service.run("keys", "create", "--role", "read"))
    page.keyboard.press("Enter")
    page.get_by_text("may.csv (deleted) · 60 rows").click()
    plan = page.locator(".analysis").last.get_by_role("row", name="plan")
    expect(plan).to_contain_text(re.compile(r"shifted.*pro: from \d+\.\d% to 100.0%"))
    expect(page.get_by_role("button", name=re.compile("Run|Delete"))).to_have_count(0)
    section(page, "Judge it").get_by_role("button", name="more plots").click()
    expect(page.locator(".waiting:visible")).to_have_count(0)
    expect(page.get_by_role("img", name="Drift")).to_have_count(0)


def test_segments_sort_above_their_overall_row_and_deleting_them_keeps_the_focus(sqlite_service, binary, visit):
    items = sqlite_service.post(f"/models/{binary['id']}/analyses", type="segments", by="plan")["result"]["items"]
    page = visit(sqlite_service, f"/#/models/{binary['id']}")
    result = page.locator(".analysis").first
    by_auc = [one["segment"] for one in sorted(items, key=lambda one: one["metrics"]["auc"])]
    for order in (by_auc[::-1], by_auc):
        press(result, "AUC")
        expect(result.get_by_role("rowheader")).to_have_text([*order, "Overall"])
    page.agrees = True
    press(result, "Delete this analysis")
    expect(page.locator("[data-slot=judge]")).to_be_focused()


def test_an_effect_is_drawn_for_every_class_and_a_tree_is_not_offered_slopes(sqlite_service, awkward_dataset, visit):
    spec = {"target": "kind", "features": [SCRIPT], "cv": "none"}
    model = sqlite_service.train(awkward_dataset, model="additive", **spec)
    page = visit(sqlite_service, f"/#/models/{model['id']}?section=read")
    question = card(page, "Ask about its inputs").get_by_role("option")
    press(page, model["effects"][0]["term"])
    expect(card(page, "Effects").get_by_role("img")).to_have_count(3)
    expect(question).to_have_count(2)
    tree = sqlite_service.train(awkward_dataset, model="tree", **spec)
    page.goto(f"{sqlite_service.url}/#/models/{tree['id']}?section=read")
    expect(card(page, "Rules")).to_be_visible()
    expect(question).to_have_text(["Which inputs does it rely on?"])


def test_moving_prod_to_another_target_asks_first(sqlite_service, binary, visit):
    first, _ = (
        sqlite_service.train(binary["dataset"], target=target, name="mixed", cv="none")
        for target in ("tenure", "churned")
    )
    page = visit(sqlite_service, f"/#/models/{first['id']}?section=use")
    for page.agrees, version in (False, 2), (True, 1):
        with page.expect_event("dialog"):
            press(page, "Point it here")
        expect(page.get_by_text("mixed@prod")).to_have_count(int(page.agrees))
        assert sqlite_service.get("/models/mixed")["version"] == version
    assert "That predicts “churned” (no, yes), and this model “tenure”." in page.questions[0]
    press(page, "Remove mixed@prod")
    expect(card(page, "Aliases")).to_be_focused()


def test_versions_of_different_rows_are_compared_on_new_ones_however_many_models_follow(sqlite_service, visit):
    sqlite_service.train(table_of(ROWS[:300]), target="churned", name="monthly", features=["monthly_fee"])
    sqlite_service.train(table_of(ROWS[:600]), target="churned", name="monthly")
    later = sqlite_service.upload(table_of(ROWS[600:]), name="next.csv")
    page = visit(sqlite_service)
    # Pages of one model stand for more models than a page holds.
    page.route("**/models?status=ready&*", lambda route: route.continue_(url=route.request.url.replace("=1000", "=1")))
    page.get_by_role("link", name="Models").click()
    page.get_by_label("Second model").select_option("monthly:1")
    page.get_by_role("combobox", name="Dataset").select_option(later["id"])
    press(page, "Compare")
    expect(page.get_by_role("status")).to_contain_text(re.compile("monthly:2 is better.*on 400 rows"))


def test_scoring_a_file_counts_its_rows_and_says_what_is_wrong_with_them(sqlite_service, binary, visit, tmp_path):
    file = tmp_path / "new.csv"
    file.write_text("plan,tenure,monthly_fee,support_calls\ngold,9,29,2\ngold,9,29,2\npro,long,89,0\n")
    form = card(visit(sqlite_service, f"/#/models/{binary['id']}?section=use"), "Score a file")
    field(form, "file").set_input_files(file)
    press(form, "Download predictions")
    expect(form.get_by_role("alert")).to_contain_text(re.compile("Row 4: .*long.*“Bad rows”"))

    file.write_text(file.read_text().replace("long", "longer"))
    press(form, "Download predictions")
    expect(form.get_by_role("alert")).to_contain_text("has changed or moved since it was chosen")

    field(form, "file").set_input_files(file)
    form.get_by_label("Bad rows").select_option("Leave blank")
    downloaded(form, "Download predictions")
    expect(form.get_by_role("status")).to_contain_text("2 of 3 rows predicted. 1 left blank.")
    expect(form.get_by_label("Warnings")).to_contain_text(re.compile("Row 2: 'plan' is 'gold'.*covers 2 rows"))


@pytest.mark.parametrize(("style", "separator", "language"), [("1.5", ",", 1033), ("1,5", ";", 1031)])
def test_a_scored_file_opens_in_libreoffice(sqlite_service, binary, visit, tmp_path, style, separator, language):
    """The languages are Windows's codes for American English and for German, which has a decimal comma."""
    require("soffice")
    file = tmp_path / "new.csv"
    file.write_text("name,plan,tenure,monthly_fee,support_calls\nZoë,basic,9,29.125,2\n=1+1,pro,50,89.5,0\n")
    form = card(visit(sqlite_service, f"/#/models/{binary['id']}?section=use"), "Score a file")
    field(form, "file").set_input_files(file)
    form.get_by_label("Spreadsheet style").select_option(label=style)
    (tmp_path / "scored.csv").write_bytes(downloaded(form, "Download predictions"))
    profile = f"-env:UserInstallation={(tmp_path.parent / 'libreoffice').as_uri()}"
    reading = f"--infilter=CSV:{ord(separator)},34,76,1,,{language}"
    subprocess.run(
        ["soffice", profile, "--headless", reading, "--convert-to", "xlsx", "scored.csv"], cwd=tmp_path, check=True
    )
    names, *rows = openpyxl.load_workbook(tmp_path / "scored.xlsx").active.values
    opened = dict(zip(names, zip(*rows, strict=True), strict=True))
    expected = json.loads(sqlite_service.http.post(f"/predict?model={binary['id']}", content=file.read_bytes()).text)
    assert (opened["name"], opened["monthly_fee"]) == (("Zoë", "'=1+1"), (29.125, 89.5))
    assert opened["probability_yes"] == pytest.approx([yes for _, yes in expected["probabilities"]])


def test_no_number_is_clipped_on_a_phone(sqlite_service, regression, multiclass, binary, visit):
    sqlite_service.post(f"/models/{regression['id']}/analyses", type="segments", by="kind")
    sqlite_service.post(f"/models/{regression['id']}/analyses", type="drift", dataset=regression["dataset"])
    page = visit(sqlite_service)
    page.set_viewport_size({"width": 360, "height": 700})
    views = {"": "table", "models": "table", f"datasets/{regression['dataset']}": "table"}
    views[f"models/{regression['id']}"] = "tfoot"
    views[f"models/{regression['id']}?section=watch"] = "[aria-label=Drift]"
    for model in (multiclass, binary):
        views[f"models/{model['id']}"] = ".matrix"
    for model in (regression, multiclass, binary):
        views[f"models/{model['id']}?section=read"] = "[aria-label=Coefficients]"
    for view, last_to_come in views.items():
        page.goto("about:blank")
        page.goto(f"{sqlite_service.url}/#/{view}")
        if last_to_come in ("tfoot", "[aria-label=Drift]"):
            page.locator(".analysis > summary").first.click()
        expect(page.locator(last_to_come).first).to_be_visible()
        page.evaluate("document.querySelectorAll('details').forEach((details) => (details.open = true))")
        assert page.evaluate(CLIPPED_NUMBERS) == [], view
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, view
