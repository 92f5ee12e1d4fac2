"""Reading a file again from the console, and training on the result."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.service import CHURN
from tests.thorough.web.pages import ENDLESS, card, field, open_id, press, trained


def open_upload(service, visit, table, name, **options):
    return visit(service, f"/#/datasets/{service.upload(table, name=name, **options)['id']}")


def read_again(page, service):
    earlier = open_id(page)
    press(page, "Read again")
    expect(page.locator(".heading")).not_to_contain_text(earlier)
    return service.get(f"/datasets/{open_id(page)}")


def named(service, name):
    return [one for one in service.get("/datasets", limit=1000)["items"] if (one["name"] or "").startswith(name)]


@pytest.mark.parametrize("typed", ["-999,0", "[-999]", "none, '-999,0',n.a."])
def test_a_missing_value_word_keeps_its_decimal_comma_and_may_be_in_brackets(sqlite_service, visit, typed):
    page = open_upload(sqlite_service, visit, "a;b\n1,5;0\n-999,0;1\n0;0\n2,5;1\n", "sentinel.csv")
    page.get_by_text("Reading options").click()
    page.get_by_label("Missing-value words").fill(typed)
    expect(page.get_by_text(re.compile("^Read as .*“-999(,0)?”"))).to_be_visible()
    assert [column["n_missing"] for column in read_again(page, sqlite_service)["columns"]] == [1, 0]


def test_settings_follow_renamed_columns_and_say_which_are_gone(sqlite_service, visit):
    rows = "".join(f"{n},{n % 5},{n % 7}\n" for n in range(30))
    page = open_upload(sqlite_service, visit, rows, "bare.csv", columns='["a", "b", "c"]')
    page.get_by_text("Inputs and rows").click()
    left_out = page.get_by_role("group", name="Columns to leave out")
    left_out.get_by_label("a", exact=True).check()
    page.get_by_label("Column names").fill("id, b, y")
    read_again(page, sqlite_service)
    expect(card(page, "Train a model")).to_contain_text("“c” is now “y”, “a” is now “id”")
    expect(left_out.get_by_label("id")).to_be_checked()
    expect(page.get_by_label("Column to predict")).to_have_value("y")

    page.get_by_label("Column names").fill("id, z, b")
    read_again(page, sqlite_service)
    expect(card(page, "Train a model")).to_contain_text("gone, and so are your settings for them: “y”")
    expect(page.get_by_label("Column to predict")).to_have_value("")


def test_a_labels_order_is_entered_and_can_then_be_held_monotone(sqlite_service, visit):
    page = open_upload(sqlite_service, visit, CHURN, "ordered.csv")
    page.get_by_label("Type of plan").select_option("ordered")
    page.get_by_label("Order of plan").fill("pro\nplus\nbasic")
    assert read_again(page, sqlite_service)["columns"][0]["spelling"]["order"] == ["pro", "plus", "basic"]
    expect(page.get_by_label("Order of plan")).to_have_value("pro\nplus\nbasic")
    page.get_by_text("Inputs and rows").click()
    page.get_by_role("group", name="May only raise").get_by_label("plan").check()
    assert trained(page, sqlite_service)["spec"]["monotone"] == {"plan": "increasing"}


def test_training_after_a_change_of_type_goes_on_when_the_page_is_closed(sqlite_service, visit):
    page = open_upload(sqlite_service, visit, CHURN, "left.csv")
    page.get_by_label("Type of support_calls").select_option("categorical")
    field(page, "model.type").select_option("linear")
    with page.expect_response("**/models?wait=0"):
        press(page, "Train")
    page.close()
    model = sqlite_service.get("/models/left", wait=100)
    assert {one["name"]: one["type"] for one in model["inputs"]}["support_calls"] == "categorical"
    assert [one["id"] for one in named(sqlite_service, "left.csv")] == [model["dataset"]]


def test_a_failed_reading_a_refusal_and_a_cancel_leave_nothing_behind(sqlite_service, visit):
    def expect_nothing_left():
        assert sqlite_service.get("/models", name="refused")["items"] == []
        assert [one["id"] for one in named(sqlite_service, "refused.csv")] == [open_id(page)]

    page = open_upload(sqlite_service, visit, CHURN, "refused.csv")
    page.set_viewport_size({"width": 360, "height": 600})
    page.get_by_label("Type of plan").select_option("numeric")
    press(page, "Train")
    expect(page.get_by_role("alert").filter(has_text="No cell of 'plan'")).to_be_in_viewport()
    expect_nothing_left()

    page.get_by_label("Type of plan").select_option("categorical")
    page.get_by_label("Type of support_calls").select_option("categorical")
    page.get_by_text("More options").click()
    field(page, "positive_class").fill("maybe")
    press(page, "Train")
    expect(field(page, "positive_class")).to_have_accessible_description(re.compile("maybe"))
    expect(page.get_by_label("Type of support_calls")).to_have_value("categorical")
    expect_nothing_left()

    field(page, "positive_class").fill("")
    page.get_by_label("Type of support_calls").select_option("numeric")
    field(page, "model.type").select_option("forest")
    field(page, "spec").fill(json.dumps(ENDLESS))
    press(page, "Train")
    press(page, "Cancel")
    expect(page.get_by_role("alert")).to_have_text("Cancelled.")
    expect_nothing_left()


def test_the_form_offers_only_the_losses_that_the_kind_takes_and_advice_is_in_its_words(sqlite_service, binary, visit):
    page = visit(sqlite_service, f"/#/datasets/{binary['dataset']}")
    page.get_by_text("More options").click()
    page.get_by_label("Loss").select_option("hinge")
    field(page, "model.type").select_option("additive")
    expect(page.get_by_label("Loss")).to_have_value("")
    field(page, "model.type").select_option("boosting")
    expect(page.get_by_label("Loss")).to_be_hidden()

    def in_words(message):
        script = """async (message) => {
          const { inWords } = await import("/console/common/messages.js");
          return inWords(message).map((part) => part.textContent ?? part).join("");
        }"""
        return page.evaluate(script, message)

    assert in_words("Set `threshold` to 'f1', or `on`.") == "Set “Threshold” to “Best F1”, or “Dataset”."
    assert "under “More of the spec, as JSON”" in in_words("Raise `solver.max_iterations`.")
    assert in_words("The row's 'row 5' in row 2.") == "The row's 'row 5' in row 4. The header counts as row 1."
