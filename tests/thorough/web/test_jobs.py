"""The console does what its screen shows, and a whole job can be finished in it."""

import csv
import io
import json
import re

import pytest
from playwright.sync_api import expect

from tests.service import CHURN, as_csv, problem
from tests.simulated import numeric
from tests.thorough.web.pages import ENDLESS, card, downloaded, field, press, run_curl, section, trained


def test_train_applies_a_changed_reading_which_replaces_the_dataset_and_keeps_the_form(sqlite_service, visit):
    first = sqlite_service.upload(CHURN.read_text() + "total,1,1,1,no\n", name="changed.csv", na_values='["zzz"]')
    page = visit(sqlite_service, f"/#/datasets/{first['id']}")
    expect(page.get_by_label("Missing-value words")).to_have_value("zzz")
    page.get_by_label("Column to predict").select_option("tenure")
    page.get_by_label("Rows below the table").fill("1")
    page.get_by_label("Missing-value words").fill("")
    press(page, "Read again")
    expect(page.locator(".heading")).not_to_contain_text(first["id"])
    expect(page.get_by_label("Column to predict")).to_have_value("tenure")
    page.get_by_label("Type of support_calls").select_option("categorical")
    model = trained(page, sqlite_service)
    assert (model["target"], model["fit"]["n_rows"]) == ("tenure", 1000)
    assert {one["name"]: one["type"] for one in model["inputs"]}["support_calls"] == "categorical"
    (kept,) = (one for one in sqlite_service.get("/datasets", limit=1000)["items"] if one["name"] == "changed.csv")
    options = sqlite_service.get(f"/datasets/{kept['id']}")["options"]
    assert options == {"skip_footer": 1, "types": {"support_calls": "categorical"}}


def test_train_another_starts_from_the_same_settings(sqlite_service, visit):
    spec = {
        "target": "plan",
        "name": "again",
        "exclude": ["Tenure"],
        "penalty": "ridge",
        "seed": 3,
        "split": {"test": 0.25},
    }
    first = sqlite_service.train(sqlite_service.upload(CHURN, name="plans.csv")["id"], **spec)
    page = visit(sqlite_service, f"/#/models/{first['id']}")
    page.get_by_role("link", name="Train another").click()
    expect(card(page, "Train a model")).to_contain_text("again:1 predicts “plan”")
    field(page, "model.type").select_option("tree")
    second = trained(page, sqlite_service)
    expected = spec | {"dataset": first["dataset"], "exclude": ["tenure"], "model": {"type": "tree"}}
    assert second["request"] == {name: value for name, value in expected.items() if name != "penalty"}
    page.get_by_role("link", name="Models").click()
    expect(page.get_by_role("row", name="again:2")).to_contain_text(re.compile("plan.*Decision tree.*plans.csv"))


def test_expressions_exposure_monotone_inputs_intervals_and_segments_need_no_json(sqlite_service, binary, visit):
    page = visit(sqlite_service, f"/#/datasets/{binary['dataset']}")
    page.get_by_label("Column to predict").select_option("support_calls")
    field(page, "model.type").select_option("additive")
    page.get_by_text("Inputs and rows").click()
    page.get_by_label("Extra terms").fill("plan == 'pro'\n")
    page.get_by_label("Exposure").select_option("monthly_fee")
    page.get_by_label("Only rows where").fill("monthly_fee > 0")
    page.get_by_role("group", name="Columns to leave out").get_by_label("churned").check()
    page.get_by_role("group", name="May only lower").get_by_label("tenure").check()
    model = trained(page, sqlite_service)
    assert (model["spec"]["exposure"], model["spec"]["monotone"]) == ("monthly_fee", {"tenure": "decreasing"})
    assert model["spec"]["features"] == ["plan", "tenure", "plan == 'pro'"]

    form = card(section(page, "Use it"), "Try a prediction")
    form.get_by_label("Interval").select_option("90%")
    press(form, "Predict")
    expect(form.get_by_role("status")).to_contain_text("interval")
    assert run_curl(form)["interval_method"] == "conformal"
    analysis = card(section(page, "Judge it"), "Look closer")
    analysis.get_by_label("Question").select_option("segments")
    press(analysis, "Run")
    result = page.locator(".analysis")
    expect(result.get_by_role("rowheader")).to_have_text(["basic", "plus", "pro", "Overall"])
    expect(result.get_by_alt_text("Segments")).to_be_visible()


def test_a_comparison_on_training_rows_names_no_winner_and_goes_when_its_inputs_change(sqlite_service, binary, visit):
    sqlite_service.train(binary["dataset"], target="churned", name="honest")
    sqlite_service.train(binary["dataset"], target="churned", name="flattered", model="forest", cv="none")
    page = visit(sqlite_service, "/#/models")
    page.get_by_label("First model").select_option("flattered:1")
    page.get_by_label("Second model").select_option("honest:1")
    press(page, "Compare")
    expect(page.get_by_role("status")).to_contain_text("cannot be compared fairly")
    expect(page.get_by_role("status")).not_to_contain_text("is better")
    page.get_by_label("Metric").select_option("f1")
    expect(page.get_by_role("status")).to_be_hidden()

    page.get_by_role("combobox", name="Dataset").select_option(binary["dataset"])
    press(page, "Compare")
    expect(page.get_by_role("status")).to_contain_text("cannot be compared fairly")
    expect(page.get_by_role("status")).not_to_contain_text("The difference is")


@pytest.mark.parametrize(("mark", "delimiter"), [("1.5", ","), ("1,5", ";")])
def test_the_pages_threshold_reaches_a_prediction_and_a_scored_file(
    sqlite_service, binary, visit, tmp_path, mark, delimiter
):
    page = visit(sqlite_service, f"/#/models/{binary['id']}")
    form = card(section(page, "Use it"), "Try a prediction")
    press(form, "Predict")
    expect(form.get_by_role("status")).to_contain_text("the model’s threshold of 0.5")
    section(page, "Judge it").get_by_role("textbox", name="Threshold").fill("0.4")
    section(page, "Use it")
    expect(form.get_by_role("status")).to_be_hidden()
    assert run_curl(form)["threshold"] == 0.4

    file = tmp_path / "new.csv"
    file.write_text("name,plan,tenure,monthly_fee,support_calls\nZoë,basic,9,29,2\n=1+1,pro,50,89,0\n")
    scoring = card(page, "Score a file")
    scoring.get_by_label("File to score").set_input_files(file)
    scoring.get_by_label("Spreadsheet style").select_option(label=mark)
    content = downloaded(scoring, "Download predictions")
    assert content.startswith(b"\xef\xbb\xbfname")
    rows = list(csv.DictReader(io.StringIO(content.decode("utf-8-sig")), delimiter=delimiter))
    expected = sqlite_service.http.post(
        f"/predict?model={binary['id']}&threshold=0.4", content=file.read_bytes()
    ).json()
    assert [(row["name"], row["tenure"]) for row in rows] == [("Zoë", "9"), ("'=1+1", "50")]
    assert [row["prediction"] for row in rows] == expected["predictions"] == ["yes", "no"]
    assert rows[0]["probability_yes"] == str(expected["probabilities"][0][1]).replace(".", mark[1])


def test_training_outlives_a_lost_reply_a_reload_and_a_lost_network(sqlite_service, binary, visit):
    page = visit(sqlite_service, f"/#/datasets/{binary['dataset']}")
    field(page, "name").fill("outlives")
    field(page, "model.type").select_option("forest")
    page.get_by_text("More options").click()
    field(page, "spec").fill(json.dumps(ENDLESS))
    page.route("**/models?wait=0", lambda route: (route.fetch(), route.abort()), times=1)
    press(page, "Train")
    expect(page.get_by_role("alert")).to_contain_text("did not answer")
    press(page, "Train")
    expect(page).to_have_url(re.compile("#/models/"))
    page.reload()
    expect(page.get_by_role("heading", name="outlives:1")).to_be_visible()
    expect(page.get_by_role("progressbar")).to_be_visible()
    page.context.set_offline(True)
    expect(page.get_by_role("status")).to_contain_text("Trying again")
    page.context.set_offline(False)
    press(page, "Cancel")
    expect(page.get_by_role("alert")).to_have_text("Cancelled.")
    assert len(sqlite_service.get("/models", name="outlives")["items"]) == 1
    page.get_by_role("link", name="Change the settings").click()
    expect(field(page, "model.type")).to_have_value("forest")


def test_leaving_during_an_upload_asks_first(sqlite_service, visit):
    page = visit(sqlite_service)
    held = []
    page.route("**/datasets?wait=0", lambda route: held.append(route))
    page.get_by_label("Drop a file here").set_input_files(CHURN)
    expect(page.get_by_role("progressbar")).to_be_visible()
    page.agrees = False
    with page.expect_event("dialog"):
        page.get_by_role("link", name="Models").click()
    assert "stops the upload" in page.questions[0]
    held[0].continue_()
    expect(page.get_by_role("heading", name="churn.csv")).to_be_visible()


def test_a_double_click_on_show_more_repeats_nothing(sqlite_service, visit):
    for number in range(51):
        sqlite_service.upload("a,b\n1,2\n", name=f"page {number}")
    page = visit(sqlite_service)
    press(page, "Show more")
    held = []
    page.route("**/datasets?cursor=*", lambda route: held.append(route))
    page.get_by_role("button", name="Show more").dblclick()
    expect(page.get_by_role("button", name="Show more")).to_be_disabled()
    (request,) = held
    request.continue_()
    expect(page.get_by_role("link", name="page 0", exact=True)).to_have_count(1)


def test_exporting_and_deleting(sqlite_service, visit):
    model = sqlite_service.train(CHURN, target="churned", name="doomed")
    sqlite_service.http.put("/aliases/doomed/prod", json={"model": "doomed:1"})
    page = visit(sqlite_service, f"/#/models/{model['id']}")
    exported = downloaded(card(section(page, "Use it"), "Export"), "Export as JSON")
    assert json.loads(exported) == sqlite_service.get("/models/doomed/export")
    assert b"AS prediction" in downloaded(card(page, "Export"), "Download SQL").replace(b'"', b"")
    page.agrees = True
    press(page, "Remove doomed@prod")
    expect(page.get_by_text("doomed@prod")).to_be_hidden()
    press(page, "Delete")
    expect(page.get_by_role("heading", name="Models", exact=True)).to_be_visible()
    page.goto(f"{sqlite_service.url}/#/datasets/{model['dataset']}")
    expect(card(page, "How it was read")).to_be_visible()
    press(page, "Delete")
    expect(page.get_by_role("heading", name="Start with a table")).to_be_visible()
    for path in (f"/models/{model['id']}", f"/datasets/{model['dataset']}"):
        problem(sqlite_service.http.get(path), 404, "not_found")


def test_finding_a_column_and_a_year_without_a_separator(sqlite_service, visit):
    table = numeric(30, 80) | {"Year Built": [1990 + n % 21 for n in range(30)]}
    page = visit(sqlite_service, f"/#/datasets/{sqlite_service.upload(as_csv(table))['id']}")
    page.get_by_label("Find a column").fill("yearb")
    rows = page.get_by_role("region", name="Columns").locator("tbody tr")
    expect(rows).to_have_text([re.compile("Year Built.*1990 to 2010")])


def test_a_read_key_is_offered_only_what_it_can_use(keyed_service, visit):
    model = keyed_service.train(CHURN, target="churned", name="shown")
    page = visit(keyed_service, f"/#/models/{model['id']}")
    page.get_by_label("API key").fill(keyed_service.run("keys", "create", "--role", "read"))
    page.keyboard.press("Enter")
    expect(card(page, "Metrics")).to_be_visible()
    views = {
        f"models/{model['id']}?section=use": "Aliases",
        f"datasets/{model['dataset']}": "First rows",
        "": "Datasets",
    }
    for view, heading in views.items():
        page.goto(f"{keyed_service.url}/#/{view}")
        expect(card(page, heading)).to_be_visible()
        expect(page.get_by_role("button", name=re.compile("^(Train|Delete|Run|Point it here|iris)$"))).to_have_count(0)
        expect(page.get_by_role("link", name="Train another")).to_have_count(0)
        expect(page.locator("td select:enabled")).to_have_count(0)


def test_a_phone_gets_plots_whose_text_can_be_read(sqlite_service, binary, visit):
    page = visit(sqlite_service)
    page.set_viewport_size({"width": 375, "height": 700})
    for path in (f"/#/models/{binary['id']}", f"/models/{binary['id']}/report"):
        page.goto(sqlite_service.url + path)
        image = page.get_by_alt_text("ROC curve")
        expect(image).not_to_have_js_property("naturalWidth", 0)
        # The smallest text is set in 9 points, which are 12 pixels.
        assert 12 * image.evaluate("image => image.clientWidth / image.naturalWidth") > 10
