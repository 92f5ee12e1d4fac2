import json
import re
from pathlib import Path

from playwright.sync_api import expect
from typer.testing import CliRunner

from app.cli import cli
from tests.service import CHURN, CHURN_ROW, as_csv, problem
from tests.thorough.web.pages import ENDLESS, card, field, open_id, press, run_curl, section
from tests.thorough.web.tables import IMAGE, SCRIPT, SHELL, awkward


def upload_train_and_predict(page, service):
    page.get_by_label("Drop a file here").set_input_files(CHURN)
    expect(page.get_by_label("Column to predict")).to_have_value("churned")
    press(page, "Train")
    expect(page.get_by_alt_text("ROC curve")).not_to_have_js_property("naturalWidth", 0)
    form = card(section(page, "Use it"), "Try a prediction")
    form.get_by_label("plan").select_option(label=CHURN_ROW["plan"])
    for name in ("tenure", "monthly_fee", "support_calls"):
        form.get_by_label(name).fill(str(CHURN_ROW[name]))
    page.keyboard.press("Enter")
    expected = service.predict(open_id(page), [CHURN_ROW])
    expect(form.get_by_role("status")).to_contain_text(f"yes{expected['probabilities'][0][1]:.1%}")
    return expected


def test_from_upload_to_prediction(sqlite_service, visit):
    page = visit(sqlite_service)
    expected = upload_train_and_predict(page, sqlite_service)
    assert run_curl(card(page, "Try a prediction")) == expected


def test_the_command_line_takes_the_same_key(keyed_service, key):
    def refusal(given):
        asked = ["predict", "nothing", str(CHURN), "--url", keyed_service.url]
        return CliRunner().invoke(cli, asked, env={"BETAHAT_API_KEY": given}).stderr

    assert "key is read from BETAHAT_API_KEY" in refusal(None)
    assert "There is no model" in refusal(key)


def test_with_a_key(keyed_service, key, visit):
    page = visit(keyed_service)
    page.get_by_label("API key").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_label("API key")).to_have_accessible_description(re.compile("unknown or has been revoked"))
    page.get_by_label("API key").fill(key)
    page.keyboard.press("Enter")
    expected = upload_train_and_predict(page, keyed_service)
    assert run_curl(card(page, "Try a prediction"), BETAHAT_API_KEY=key) == expected
    with page.expect_download() as download:
        press(page, "Download report")
    assert "This is a logistic regression" in Path(download.value.path()).read_text(encoding="utf-8")
    press(page, "Sign out")
    page.reload()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()


def test_a_sample_and_two_corrections_of_type(sqlite_service, visit):
    page = visit(sqlite_service)
    press(page, "iris")
    for column in ("sepal width (cm)", "petal width (cm)"):
        choice = page.get_by_label(f"Type of {column}", exact=True)
        choice.select_option("categorical")
        earlier = open_id(page)
        press(page, "Read again")
        expect(page.locator(".heading")).not_to_contain_text(earlier)
    types = [column["type"] for column in sqlite_service.get(f"/datasets/{open_id(page)}")["columns"]]
    assert types[:4] == ["numeric", "categorical", "numeric", "categorical"]


def test_hostile_names_stay_text_from_a_dropped_file_to_a_shell(sqlite_service, visit):
    name, table = f"{SHELL}, {IMAGE}.csv", awkward()
    del table["amount"], table["kind"]
    page = visit(sqlite_service)
    files = page.evaluate_handle(
        "([text, name]) => { const data = new DataTransfer(); data.items.add(new File([text], name)); return data; }",
        [as_csv(table), name],
    )
    page.locator(".drop").dispatch_event("drop", {"dataTransfer": files})
    expect(page.get_by_role("heading", level=1)).to_contain_text("<img src=x onerror=")
    expect(page.get_by_role("columnheader", name=SCRIPT)).to_be_visible()
    press(page, "Train")
    form = card(section(page, "Use it"), "Try a prediction")
    form.get_by_label("__proto__").select_option(label=SHELL)
    form.get_by_label(SCRIPT).fill("3")
    press(form, "Predict")
    expect(form.locator("strong")).to_have_text(IMAGE)
    assert page.locator("main script, main img:not([src^='blob:'])").count() == 0
    reply = run_curl(form)
    assert reply["predictions"] == [IMAGE]
    assert "unseen_level" not in [warning["code"] for warning in reply["warnings"]]


def test_a_file_that_cannot_be_read_says_why_and_is_tried_again_from_its_kept_bytes(sqlite_service, visit, tmp_path):
    file = tmp_path / f"{SHELL}, 1.csv"
    file.write_bytes("café,y\n1,2\n3,4\n".encode("cp1252"))
    page = visit(sqlite_service)
    page.get_by_label("Drop a file here").set_input_files(file)
    expect(page.get_by_role("alert")).to_contain_text("Set “Encoding” to")
    failed = open_id(page)
    page.get_by_label("Encoding").fill("cp1252")
    press(page, "Read again")
    expect(page.get_by_role("columnheader", name="café")).to_be_visible()
    expect(page.get_by_label("Encoding")).to_have_value("cp1252")
    problem(sqlite_service.http.get(f"/datasets/{failed}"), 404, "not_found")
    page.get_by_label("Type of y").select_option("categorical")
    assert run_curl(card(page, "How it was read"))["options"] == {"encoding": "cp1252", "types": {"y": "categorical"}}


def test_messages_appear_beside_their_fields(sqlite_service, binary, visit):
    page = visit(sqlite_service, f"/#/datasets/{binary['dataset']}")
    field(page, "name").fill("Not a name")
    press(page, "Train")
    expect(field(page, "name")).to_have_accessible_description(re.compile("^Use lower-case letters"))
    expect(field(page, "name")).to_be_focused()
    field(page, "name").fill("")
    page.get_by_text("More options").click()
    field(page, "positive_class").fill("maybe")
    press(page, "Train")
    expect(field(page, "positive_class")).to_have_accessible_description(re.compile("maybe"))
    expect(field(page, "name")).not_to_have_attribute("aria-invalid", "true")

    page.goto(f"{sqlite_service.url}/#/models/{binary['id']}?section=use")
    field(page, "rows.0.tenure").fill("long")
    press(page, "Predict")
    expect(field(page, "rows.0.tenure")).to_have_accessible_description(re.compile("long"))
    page.goto(f"{sqlite_service.url}/#/models/nothing")
    expect(page.get_by_role("alert")).to_have_text("There is no model 'nothing'.")


def test_cancelling_stops_the_training(sqlite_service, binary, visit):
    page = visit(sqlite_service, f"/#/datasets/{binary['dataset']}")
    field(page, "name").fill("console-cancelled")
    page.get_by_text("More options").click()
    field(page, "model.type").select_option("forest")
    field(page, "spec").fill(json.dumps(ENDLESS))
    press(page, "Train")
    expect(page.get_by_role("progressbar")).to_be_visible()
    press(page, "Cancel")
    expect(page.get_by_role("alert")).to_have_text("Cancelled.")
    assert sqlite_service.get("/models", name="console-cancelled")["items"] == []


def test_the_matrix_follows_a_threshold_that_is_slid_typed_or_reset(sqlite_service, binary, visit):
    def expect_matrix(threshold):
        counts = sqlite_service.get(f"/models/{binary['id']}/confusion-matrix", threshold=threshold)
        expect(page.locator(".matrix tbody td")).to_have_text([str(counts[cell]) for cell in ("tn", "fp", "fn", "tp")])

    page = visit(sqlite_service, f"/#/models/{binary['id']}")
    typed = page.get_by_role("textbox", name="Threshold")
    for key, threshold in ("PageDown", 0.12), ("PageDown", 0.018), ("PageDown", 0.0025), ("ArrowLeft", 0.0024):
        page.get_by_role("slider").press(key)
        expect(typed).to_have_value(str(threshold))
    expect_matrix(0.0024)
    typed.fill("0,315")
    expect_matrix(0.315)
    typed.fill("31")
    expect(typed).to_have_accessible_description(re.compile("from 0 to 1"))
    press(page, "Reset")
    expect(typed).to_have_value("0.5")
    expect_matrix(0.5)


def test_a_multiclass_model_gets_a_slider_for_one_class(sqlite_service, multiclass, visit):
    page = visit(sqlite_service, f"/#/models/{multiclass['id']}")
    expect(page.locator(".matrix tbody td")).to_have_count(9)
    expect(page.get_by_role("slider")).to_be_hidden()
    field(page, "class").select_option(SCRIPT)
    expect(page.locator(".matrix tbody td")).to_have_count(4)
    expect(page.get_by_role("slider")).to_be_visible()


def test_comparing_two_versions_and_promoting_the_better(sqlite_service, binary, visit):
    for features in (None, ["monthly_fee"]):
        sqlite_service.train(binary["dataset"], target="churned", name="rivals", features=features)
    page = visit(sqlite_service, "/#/models")
    press(page, "Compare")
    expect(page.get_by_role("status")).to_contain_text("rivals:1 is better")
    page.get_by_role("link", name="rivals:1").press("Enter")
    page.agrees = True
    press(section(page, "Use it"), "Point it here")
    expect(card(page, "Aliases")).to_contain_text("rivals@prod → this model")
    assert sqlite_service.get("/models/rivals")["version"] == 1
    assert "also needs “plan”, “tenure”, “support_calls”" in page.questions[0]


def test_each_view_takes_the_focus(sqlite_service, multiclass, visit):
    page = visit(sqlite_service)
    views = {"": "Start", "models": "Models", "datasets/{dataset}": "Unnamed", "models/{id}": multiclass["id"]}
    for view, heading in views.items():
        page.goto(f"{sqlite_service.url}/#/{view.format_map(multiclass)}")
        expect(page.get_by_role("heading", level=1, name=heading)).to_be_focused()


def test_the_page_allows_only_its_own_files(sqlite_service):
    policy = sqlite_service.http.get("/").headers["content-security-policy"]
    assert policy.startswith("default-src 'none'; script-src 'self'; style-src 'self';")
    problem(sqlite_service.http.get("/console/page.py"), 404, "not_found")


def test_an_additive_models_page_leads_with_its_effects(sqlite_service, visit):
    model = sqlite_service.train(CHURN, target="churned", model="additive")
    page = visit(sqlite_service, f"/#/models/{model['id']}?section=read")
    strongest, *_, weakest = (effect["term"] for effect in model["effects"])
    expect(page.locator("figure img").nth(1)).to_have_attribute("alt", strongest)
    press(card(page, "Effects"), weakest)
    expect(card(page, "Effects").get_by_alt_text(weakest)).to_be_in_viewport(ratio=0.8)
