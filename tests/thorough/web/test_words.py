"""A model of words in the console."""

from playwright.sync_api import expect

from tests.simulated import reviews
from tests.thorough.web.pages import card, press, section


def test_the_console_pages_the_words_and_explains_a_message(sqlite_service, visit):
    table = reviews(400)
    table["text"] = [text.replace("lovely", "<") for text in table["text"]]
    model = sqlite_service.train(table, target="y", features=["x", "words(text)"], cv="none")
    page = visit(sqlite_service, f"/#/models/{model['id']}?section=read")
    expect(page.get_by_role("region", name="Coefficients")).to_contain_text("x")

    press(page, "words(text)")
    words = page.get_by_role("region", name="words(text)")
    expect(words.get_by_role("rowheader", name="<", exact=True)).to_be_visible()
    press(page, "Show more")
    expect(words.get_by_role("rowheader")).to_have_count(100)
    press(page, "Show more")
    expect(words.get_by_role("rowheader")).to_have_count(200)

    form = card(section(page, "Use it"), "Try a prediction")
    form.get_by_label("text", exact=True).fill("w1 REFUND")
    page.keyboard.press("Enter")
    expect(form.get_by_role("region", name="Words").get_by_role("rowheader").first).to_have_text("refund")
