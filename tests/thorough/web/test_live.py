"""The monthly routine of a live model, in the console."""

import re

from playwright.sync_api import expect

from tests.api.test_performance import customers
from tests.service import ok
from tests.thorough.web.pages import card, field, press

MARKUP = "_<img src=x onerror=alert(1)>"


def month(number, **changes):
    return customers(number, **changes).rename(columns={"age": MARKUP}).astype({"seen": str})


def choose(form, rows):
    content = rows.to_csv(index=False).encode()
    field(form, "file").set_input_files({"name": "rows.csv", "mimeType": "text/csv", "buffer": content})


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def has_focus(form):
    return form.evaluate("form => form.contains(document.activeElement)")


def test_the_routine_from_starting_a_log_to_going_back(sqlite_service, visit):
    service = sqlite_service
    dataset = service.upload(month(0, n=600).to_csv(index=False), name="routine rows")["id"]
    service.train(dataset, target="spent", name="routine", features=[MARKUP, "fee", "plan"])
    page = visit(service, "/#/models/routine:1?section=watch")
    log, over_time, history = (card(page, name) for name in ("Prediction log", "Over time", "Alias history"))
    field(log, "key").fill("id")
    field(log, "time").fill("seen")
    press(log, "Start the log")
    expect(over_time).to_contain_text("No prediction has been recorded yet")
    assert has_focus(log)

    changed = month(3, n=1200, slope=-1, older=1)
    for rows in month(1, n=300), changed:
        service.predict("routine", rows.drop(columns="spent").to_dict("records"))
    outcomes = card(page, "Post outcomes")
    changed.loc[len(changed), ["id", "spent"]] = MARKUP, 1
    choose(outcomes, changed[["id", "spent"]])
    press(outcomes, "Post")
    expect(outcomes).to_contain_text("1200 outcomes matched")
    expect(outcomes).to_contain_text(f"1 row whose key is not in the log, such as “{MARKUP}”")
    expect(log.locator("dd")).to_have_text(["1500", "1200", "80.0%", "0"])
    expect(over_time.get_by_label("Warnings")).to_contain_text("worse beyond chance")
    expect(over_time.get_by_label("Periods").locator("tbody th")).to_have_text(
        ["2026-03-01, v1degraded", "2026-01-01, v1"]
    )
    expect(over_time.get_by_label("What moved", exact=True).locator("tbody th").first).to_have_text(f"{MARKUP}shifted")
    expect(over_time.get_by_role("img")).to_be_visible()
    drawn = set(re.findall(">([^<]+)</text>", service.http.get("/logs/routine/plots/performance.svg").text))
    assert {"Degraded", "Shifted", "Held out in training", "2026-01", "2026-03"} <= drawn
    field(over_time, "by").select_option("week")
    expect(over_time.get_by_label("Periods")).to_contain_text("2026-03-02, v1")

    taking, retraining = card(page, "Append the labelled rows"), card(page, "Retrain")
    press(retraining, "Retrain")
    expect(retraining).to_contain_text("no labelled row that is new")
    press(taking, "Append")
    expect(taking).to_contain_text("routine rows now has 1800 rows")
    press(retraining, "Retrain")
    expect(retraining).to_contain_text("routine:2 did better than routine:1")
    expect(retraining).to_contain_text("It was promoted")
    expect(history).to_contain_text("routine@prod is routine:2")
    assert "did better than version 1, and was promoted" in service.http.get("/models/routine:2/report").text

    page.agrees = False
    with page.expect_event("dialog"):
        press(history, "Go back to routine:1")
    assert service.get("/aliases/routine/prod")["version"] == 2
    page.evaluate("reason => { window.prompt = () => reason }", MARKUP)
    press(history, "Go back to routine:1")
    expect(history).to_contain_text("routine@prod is routine:1")
    expect(history.locator("tbody tr").first).to_contain_text(MARKUP)
    assert has_focus(history)
    page.set_viewport_size({"width": 360, "height": 740})
    assert fits(page)

    page.agrees = True
    press(log, "Stop and delete the log")
    expect(over_time).to_be_hidden()
    assert has_focus(log)
    assert service.http.get("/logs/routine").status_code == 404
    retraining.get_by_role("link", name="routine:2").click()
    expect(page.locator('[data-slot="challenge"]')).to_contain_text("routine:2 did better than routine:1")


def test_a_read_key_sees_all_and_is_offered_no_writes(keyed_service, visit):
    service = keyed_service
    dataset = service.upload(month(0).to_csv(index=False))["id"]
    for version in 1, 2:
        service.train(dataset, target="tier", name="onlooked", features=["fee", "seen"])
        ok(service.http.put("/aliases/onlooked/prod", json={"model": f"onlooked:{version}"}))
    ok(service.http.put("/logs/onlooked", json={"key": "absent"}))
    service.predict("onlooked", month(1).to_dict("records"))
    page = visit(service, "/#/models/onlooked?section=watch")
    page.set_viewport_size({"width": 360, "height": 740})
    page.get_by_label("API key").fill(service.run("keys", "create", "--role", "read"))
    page.keyboard.press("Enter")
    expect(card(page, "Prediction log")).to_contain_text("400 predictions came without the key")
    expect(card(page, "Over time").get_by_role("img")).to_be_visible()
    expect(card(page, "Alias history").locator("tbody tr")).to_have_count(2)
    expect(page.locator('[data-slot="watch"] button:visible')).to_have_text(["Refresh", "PNG"])
    assert fits(page)


def test_a_file_is_appended_on_a_datasets_page(sqlite_service, visit):
    dataset = sqlite_service.upload(month(1).to_csv(index=False), name="growing")["id"]
    page = visit(sqlite_service, f"/#/datasets/{dataset}")
    press(page, "Append a file")
    form = card(page, "Append a file")
    expect(field(form, "file")).to_be_focused()
    choose(form, month(2).drop(columns="fee"))
    press(form, "Append")
    expect(form.get_by_role("alert")).to_contain_text("fee")
    choose(form, month(2))
    press(form, "Append")
    expect(page.locator('[data-slot="facts"]')).to_contain_text("800 rows")
    listed = sqlite_service.get("/datasets")["items"]
    assert [one["n_rows"] for one in listed if one["name"] == "growing"] == [800, 400]


def test_a_log_is_appended_to_its_models_dataset_and_not_to_a_namesake(sqlite_service, visit):
    service = sqlite_service
    first = service.upload(month(0, n=100).to_csv(index=False), name="data frame")["id"]
    service.train(first, target="spent", name="framed", features=["fee"])
    service.upload(month(1, n=50).to_csv(index=False), append_to=first)
    service.upload(month(2, n=70).to_csv(index=False), name="data frame")
    ok(service.http.put("/logs/framed", json={"key": "id"}))
    taking = card(visit(service, "/#/models/framed?section=watch"), "Append the labelled rows")
    press(taking, "Append")
    expect(taking).to_contain_text("now has 150 rows")
