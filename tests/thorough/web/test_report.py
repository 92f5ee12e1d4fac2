import html
import json
import math
import re

from playwright.sync_api import expect

from tests.service import ok
from tests.thorough.web.tables import AWKWARD_INPUTS, IMAGE, SCRIPT


def test_it_opens_in_plain_words_and_stands_alone(sqlite_service, awkward_dataset, visit):
    model = sqlite_service.train(awkward_dataset, target="flag", features=AWKWARD_INPUTS)
    page = visit(sqlite_service, f"/models/{model['id']}/report")
    fitted, verdict = page.locator(".lead").all_inner_texts()
    assert fitted.startswith(f"This is a logistic regression that predicts whether “flag” is “{IMAGE}” from 5 inputs.")
    for rows in ("cv", "baseline"):
        assert f"gets {model['metrics'][rows]['accuracy']:.1%} right".replace(".0%", "%") in verdict
    expect(page.get_by_role("rowheader", name=SCRIPT)).to_be_visible()
    assert page.locator("script, link[rel=stylesheet], img:not([src^='data:'])").count() == 0
    drawn = page.evaluate("[...document.images].map((image) => image.naturalWidth > 0)")
    assert drawn == [True] * len(sqlite_service.get(f"/models/{model['id']}/plots")["items"])
    again = sqlite_service.post("/models", **json.loads(page.locator("pre").inner_text()))
    assert again["coefficients"] == model["coefficients"]


def test_a_tree_has_rules_and_its_warnings_come_before_its_plots(sqlite_service):
    table = {
        SCRIPT: [row % 10 for row in range(60)],
        "same": [1] * 60,
        "y": [row % 10 // 5 * 0.7 + row / 999 for row in range(60)],
    }
    model = sqlite_service.train(table, target="y", model={"type": "tree", "max_depth": 2}, cv="none")
    source = sqlite_service.http.get(f"/models/{model['id']}/report").text
    text = html.unescape(source)
    assert "<script" not in source
    assert "No rows were held out" in text
    assert len(model["rules"]) == 4
    assert all(rule in text for rule in model["rules"])
    assert text.index(model["warnings"][0]["message"]) < text.index("<h2>Plots")


def test_an_imported_model_has_a_report_without_curves(sqlite_service, binary):
    export = sqlite_service.get(f"/models/{binary['id']}/export")
    imported = ok(sqlite_service.http.post("/models/import", json=export))
    text = sqlite_service.http.get(f"/models/{imported['id']}/report").text
    assert 'alt="Coefficients"' in text
    assert 'alt="ROC curve"' not in text


def test_it_names_its_file_date_references_and_units(sqlite_service):
    table = {
        "plan": ["a", "b"] * 30,
        "y": [10 + n % 2 * 5 + n % 7 for n in range(60)],
    }
    model = sqlite_service.train(sqlite_service.upload(table, name="sales.csv")["id"], target="log(y)")
    text = html.unescape(sqlite_service.http.get(f"/models/{model['id']}/report").text)
    opening, rest = text.split("<h2>Plots")
    assert f"Trained {model['created_at'][:10]}" in opening
    assert "on sales.csv" in opening
    assert f"misses by a factor of {math.exp(model['metrics']['cv']['mae']):.2f} (" in opening
    assert re.search("Reference levels.*>plan<.*>a<", rest, re.DOTALL)
    assert "log_cosh" not in rest.split("<h2>Spec")[0]
