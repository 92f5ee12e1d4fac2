import json

from playwright.sync_api import expect

from tests.service import CHURN, CHURN_ROW


def test_from_upload_to_prediction_in_swagger_ui(sqlite_service, visit):
    page = visit(sqlite_service, "/docs")
    training = page.locator("#operations-Models-create_model")
    training.locator(".opblock-summary-control").click()
    training.get_by_label("Request content type").select_option("multipart/form-data")
    training.locator("input[type=file]").set_input_files(CHURN)
    expect(training.locator("tr[data-property-name=name] input[type=text]")).to_have_value("")
    for name, text in ("name", "from-docs"), ("target", "churned"):
        training.locator(f"tr[data-property-name={name}] input[type=text]").fill(text)
    training.get_by_role("button", name="Execute").click()
    expect(training.locator(".live-responses-table .response .response-col_status")).to_have_text("201")

    predicting = page.locator(".opblock", has=page.locator("[data-path='/predict']"))
    predicting.locator(".opblock-summary-control").click()
    predicting.locator("textarea").fill(json.dumps({"model": "from-docs", "rows": [CHURN_ROW]}))
    predicting.get_by_role("button", name="Execute").click()
    expected = sqlite_service.predict("from-docs", [CHURN_ROW])["probabilities"][0][1]
    expect(predicting.locator(".live-responses-table")).to_contain_text(str(expected))


def test_swagger_ui_opens_without_the_key_and_sends_it(keyed_service, key, visit):
    page = visit(keyed_service, "/docs")
    page.locator("button.authorize").click()
    page.locator(".auth-container input").fill(key)
    page.keyboard.press("Enter")
    page.locator(".close-modal").click()
    limits = page.locator("#operations-Operations-get_limits")
    limits.locator(".opblock-summary-control").click()
    limits.locator("button.execute").click()
    expect(limits.locator(".live-responses-table .response .response-col_status")).to_have_text("200")


def test_the_first_examples_run_as_they_stand(sqlite_service, visit):
    page = visit(sqlite_service, "/docs")
    expect(page.locator(".opblock").first).to_have_id("operations-Datasets-create_dataset")
    for name in ("Datasets-create_dataset", "Datasets-get_rows", "Models-create_model", "Predicting-predict"):
        operation = page.locator(f"#operations-{name}")
        operation.locator(".opblock-summary-control").click()
        operation.get_by_role("button", name="Execute").click()
        expect(operation.locator(".live-responses-table .response .response-col_status")).to_contain_text("20")
