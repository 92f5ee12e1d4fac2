"""A model of words, from its request to every way of reading and serving it."""

import csv
import io

import numpy as np
import pytest

from betahat import Client
from tests.service import as_csv, ok, problem
from tests.simulated import BAD, GOOD, reviews

TEXTS = ["Superb parcel, superb w7 w8!", "a REFUND", "", None, "qoph"]
ROWS = [{"text": text, "x": 0} for text in TEXTS]


@pytest.fixture(scope="module")
def table():
    table = reviews(400)
    # Signs that mean something in HTML and to Matplotlib.
    table["text"][::5] = [f"{text} <$$" for text in table["text"][::5]]
    table["y"][::5] += 3
    return table


@pytest.fixture(scope="module")
def model(sqlite_service, table):
    return sqlite_service.train(table, target="y", features=["x", "words(text)"], cv={"folds": 2})


def test_the_words_of_an_explanation_sum_to_their_column(sqlite_service, model):
    reply = sqlite_service.predict(model["id"], ROWS, explain=True, interval=0.9)
    assert reply["warnings"] == []
    for prediction, explanation in zip(reply["predictions"], reply["explanations"], strict=True):
        parts = explanation["contributions"]
        assert explanation["base"] + sum(parts.values()) == pytest.approx(prediction)
        assert sum(each["contribution"] for each in explanation["words"]) == pytest.approx(parts["text"])
    good, bad, *empty = (explanation["words"] for explanation in reply["explanations"])
    assert (good[0]["input"], good[0]["word"], bad[0]["word"]) == ("text", "superb", "refund")
    assert good[0]["contribution"] > 0 > bad[0]["contribution"] and empty == [[], [], []]
    assert all(low < p < high for p, (low, high) in zip(reply["predictions"], reply["intervals"], strict=True))


def test_effects_come_a_page_at_a_time_each_way(sqlite_service, model):
    def page(**query):
        [item] = sqlite_service.get(f"/models/{model['id']}/effects", term="words(text)", **query)["items"]
        return item

    first, whole = page(), page(limit=10_000)
    assert len(first["values"]) == 100 < first["n_values"] == len(whole["values"])
    assert page(offset=95, limit=10)["values"] == whole["values"][95:105]
    assert page(offset=10**6)["values"] == []
    signs = dict(zip(first["values"][:20], np.sign(first["effect"]), strict=False))
    assert [signs[word] for word in (*GOOD, *BAD)] == [1, 1, 1, -1, -1, -1]
    problem(sqlite_service.http.get(f"/models/{model['id']}/effects?term=other"), 422, "unknown_column")
    assert [effect["term"] for effect in model["effects"]] == ["words(text)"] and model["coefficients"]


def test_files_tensors_and_an_imported_copy_answer_as_rows_do(sqlite_service, model):
    http = sqlite_service.http
    expected = sqlite_service.predict(model["id"], ROWS)["predictions"]
    file = as_csv({"text": TEXTS, "x": [0] * len(TEXTS)})
    scored = http.post(f"/models/{model['id']}/predict?explain=true", content=file, headers={"Accept": "text/csv"})
    assert [float(row["prediction"]) for row in csv.DictReader(io.StringIO(scored.text))] == pytest.approx(expected)
    inputs = [
        {"name": "text", "shape": [3], "datatype": "BYTES", "data": TEXTS[:3]},
        {"name": "x", "shape": [3], "datatype": "FP64", "data": [0, 0, 0]},
    ]
    reply = ok(http.post(f"/v2/models/{model['id']}/infer", json={"inputs": inputs}))
    assert reply["outputs"][0]["data"] == pytest.approx(expected[:3])
    copy = ok(http.post("/models/import", json=sqlite_service.get(f"/models/{model['id']}/export")))
    assert sqlite_service.predict(copy["id"], ROWS)["predictions"] == expected
    problem(http.get(f"/models/{model['id']}/export?format=sql"), 422, "not_exportable")


@pytest.mark.parametrize(
    ("field", "change"),
    [
        ("words", lambda words: words[1:]),
        ("pairs", lambda pairs: [[0, 10**6], *pairs[1:]]),
        ("sizes", lambda sizes: [-1, *sizes[1:]]),
        ("coefficients", lambda rows: rows * 2),
        ("variables", lambda variables: variables * 2),
    ],
)
def test_a_damaged_export_is_refused(sqlite_service, model, field, change):
    export = sqlite_service.get(f"/models/{model['id']}/export")
    [term] = export["model"]["predictor"]["compact"]
    term[field] = change(term[field])
    assert sqlite_service.http.post("/models/import", json=export).status_code == 422


def test_words_stay_text_in_the_plot_and_the_report(sqlite_service, model):
    plot = sqlite_service.http.get(f"/models/{model['id']}/plots/effect.svg").text
    assert "superb (" in plot and "&lt; (20%)" in plot and "$ $ (20%)" in plot
    report = sqlite_service.http.get(f"/models/{model['id']}/report").text
    assert "“refund”" in report and "“&lt;”" in report and "“<" not in report


@pytest.mark.parametrize("analysis", ["permutation_importance", "marginal_effects"])
def test_analyses_take_a_model_of_words(sqlite_service, model, analysis):
    assert sqlite_service.post(f"/models/{model['id']}/analyses", type=analysis)["status"] == "ready"


def test_no_whole_text_is_stored_and_new_texts_are_no_drift(sqlite_service, model, table):
    export = sqlite_service.http.get(f"/models/{model['id']}/export").text
    assert not any(text in export for text in table["text"])
    new = sqlite_service.upload(reviews(400, seed=1))["id"]
    drift = sqlite_service.post(f"/models/{model['id']}/analyses", type="drift", dataset=new)["result"]
    assert not any(each["shifted"] for each in drift["inputs"])


def test_the_client_gives_every_word(sqlite_service, model, monkeypatch):
    monkeypatch.setattr("betahat.client._PAGE", 150)
    [item] = sqlite_service.get(f"/models/{model['id']}/effects", term="words(text)", limit=10_000)["items"]
    with Client(sqlite_service.url) as client:
        own = client.model(model["id"])
        assert list(own.effects()["words(text)"]["words(text)"]) == item["values"]
        assert own.predict(ROWS[::-1], explain=True)["words"][4][0]["word"] == "superb"
        assert "words(text)" in repr(own)


@pytest.mark.parametrize("n_lost", [0, 40])
def test_an_interval_allows_for_text_that_is_lacking(sqlite_service, n_lost):
    table = reviews(400)
    table["text"][:n_lost] = [""] * n_lost
    model = sqlite_service.train(table, target="y", features=["x", "words(text)"], cv={"folds": 2})
    new = reviews(300, seed=1)
    for text in (None, "qoph"):
        rows = [{"text": text, "x": x} for x in new["x"].tolist()]
        low, high = np.transpose(sqlite_service.predict(model["id"], rows, interval=0.9)["intervals"])
        assert ((low < new["y"]) & (new["y"] < high)).mean() > 0.85


def test_an_interval_is_not_widened_where_empty_text_is_predicted_well(sqlite_service):
    table = reviews(400)
    table["text"][:80] = [""] * 80
    table["y"][:80] = table["x"][:80] + np.random.default_rng(1).normal(0, 0.5, 80)
    model = sqlite_service.train(table, target="y", features=["x", "words(text)"], cv={"folds": 2})
    [(low, high)] = sqlite_service.predict(model["id"], [{"text": None, "x": 0}], interval=0.9)["intervals"]
    assert high - low < 4
