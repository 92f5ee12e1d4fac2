"""`words()` on texts whose truth is known."""

import numpy as np
import pyarrow.parquet as pq
import pytest
from pyarrow.fs import LocalFileSystem

from app.blocks.source import open_source
from app.errors import Invalid
from app.features.frame import Labels
from app.features.words import vocabulary
from app.features.words.tokens import MAX_CHARACTERS, words_in
from app.scoring.model import Model
from app.scoring.scorer import Scorer
from app.spec.reading import ReadOptions, TableLimits
from app.tables.ingest import ingest
from tests.service import as_csv
from tests.simulated import GOOD, reviews
from tests.stored_table import StoredTable

WORDS = {"features": ["words(text)"]}
BESIDE = {"features": ["x", "words(text)"]}


def predict(trained, text, **numbers):
    frame = {"text": Labels(np.arange(len(text)), list(text)), **numbers}
    return Scorer(Model.load(trained.model.model_dump_json())).predict(frame, len(text)).predicted


def coefficient(trained, term):
    return next(each for each in trained.report.coefficients if each.term == term)


def codes(trained):
    return [notice.code for notice in trained.report.warnings]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Don’t  miss ＦＲＥＥ £5!", ["don't", "miss", "free", "£", "5", "!"]),
        ("STRASSE Straße cafe\u0301", ["strasse", "strasse", "café"]),
        ("很好 コーヒーが ok", ["很", "好", "コーヒー", "が", "ok"]),
        ("नमस्ते दुनिया", ["नमस्ते", "दुनिया"]),
        ("อร่อย", ["อ", "ร่", "อ", "ย"]),
        ("a\0b \ud800", ["a", "b"]),
        (" " * MAX_CHARACTERS + "late", []),
    ],
    ids=range(7),
)
def test_text_is_split_in_any_script(text, words):
    assert words_in(text) == words


@pytest.mark.parametrize("model", ["linear", "additive"])
@pytest.mark.parametrize("task", ["regression", "binary", "multiclass"])
def test_the_stored_model_is_the_one_that_was_fitted_and_finds_the_words(fit, task, model):
    table = reviews(500, task=task)
    trained = fit(table, **BESIDE, model=model, cv={"folds": 2})
    served = predict(trained, table["text"], x=table["x"])
    np.testing.assert_allclose(served, trained.scores["train"].predicted, atol=1e-7)
    loss = "mse" if task == "regression" else "log_loss"
    without = fit(table, features=["x"], model=model, cv={"folds": 2})
    assert trained.report.metrics.cv[loss] < 0.8 * without.report.metrics.cv[loss]
    [term] = trained.model.predictor.compact
    item = term.effect_items(trained.model.classes, slice(4))[-1]
    raising = {word for word, effect in zip(item.values, item.effect, strict=True) if effect > 0}
    assert len(raising) == 2 and raising < set(GOOD)


@pytest.mark.parametrize("model", ["linear", "additive"])
def test_labels_whose_levels_differ_by_fold_and_shrunk_ones_go_with_words(fit, model):
    table = reviews(400) | {"colour": [f"c{row % 3 if row > 20 else row}" for row in range(400)]}
    table["shop"] = np.arange(400) // 10
    table["y"] = table["y"] + np.sin(table["shop"]) + (np.array(table["colour"]) == "c2")
    trained = fit(table, features=["x", "colour", "random(shop)", "words(text)"], model=model, cv={"folds": 2})
    colours = sorted(set(table["colour"]))
    colour = Labels(np.searchsorted(colours, table["colour"]), colours)
    served = predict(trained, table["text"], x=table["x"], colour=colour, shop=table["shop"].astype(float))
    np.testing.assert_allclose(served, trained.scores["train"].predicted, atol=1e-5)
    assert trained.report.metrics.cv["r2"] > 0.8


@pytest.mark.parametrize("spec", [{}, {"penalty": {"l1": 1e-9}}, {"solver": {"type": "adam"}}], ids=range(3))
def test_beyond_two_classes_a_number_is_fitted_again_beside_the_words(fit, spec):
    """A logit's slopes are too small for as long as another input is left out."""
    table = reviews(1000, task="multiclass")
    table["mood"] = [any(word in text for word in GOOD) for text in table["text"]]

    def slope(features):
        first, _, last = fit(table, features=features, cv="none", **spec).model.predictor.coefficients
        return last[0] - first[0]

    assert 1.6 * slope(["x"]) < slope(["x", "words(text)"]) < slope(["x", "mood"])


def test_text_that_separates_the_classes_leaves_other_text_in_doubt(fit):
    table = reviews(160, task="binary", signal=10)
    empty, good = predict(fit(table, **WORDS, cv="none"), ["", "superb"])
    assert 0.2 < empty < 0.8 and good > 0.99


@pytest.mark.parametrize("settings", [{"loss": "poisson"}, {"loss": "negative_binomial"}, {"loss": "huber"}])
def test_other_smooth_losses_take_words(fit, settings):
    report = fit(reviews(400, task="counts"), **BESIDE, model=settings, cv={"folds": 2}).report
    without = fit(reviews(400, task="counts"), features=["x"], model=settings, cv={"folds": 2}).report
    assert report.metrics.cv["mae"] < 0.9 * without.metrics.cv["mae"]


@pytest.mark.parametrize("task", ["regression", "binary"])
def test_useless_text_leaves_the_model_as_it_was(fit, task):
    table = reviews(400, task=task, signal=0)
    trained, without = fit(table, **BESIDE), fit(table, features=["x"])
    assert trained.report.coefficients == without.report.coefficients
    assert "words_unused" in codes(trained)
    assert np.ptp(predict(trained, ["", "superb", "refund"], x=np.zeros(3)), axis=0).max() == 0
    loss = "mse" if task == "regression" else "log_loss"
    assert trained.report.metrics.cv[loss] == pytest.approx(without.report.metrics.cv[loss], rel=0.02)


def test_text_that_only_repeats_a_number_does_not_shrink_it(fit):
    table = reviews(600, signal=0)
    table["text"] = [f"{text} {'high' if x > 0 else 'low'}" for text, x in zip(table["text"], table["x"], strict=True)]
    assert coefficient(fit(table, **BESIDE, cv="none"), "x").estimate == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("task", ["regression", "binary"])
def test_a_number_beside_useful_text_keeps_its_size_and_an_honest_error(fit, task):
    found = [coefficient(fit(reviews(800, task=task, seed=seed), **BESIDE, cv="none"), "x") for seed in range(5)]
    misses = np.array([(each.estimate - 1) / each.std_error for each in found])
    assert abs(misses.mean()) < 1.5 and np.abs(misses).max() < 3


def test_words_that_only_name_a_declared_group_are_not_learned(fit):
    random = np.random.default_rng(0)
    shop = np.arange(400) % 40
    names = ["".join(random.choice(list("abcdefghijklmnopqrstuvwxyz"), 8)) for _ in range(40)]
    table = {"shop": shop, "text": [names[each] for each in shop], "y": random.normal(size=40)[shop]}
    assert "words_unused" in codes(fit(table, **WORDS, cv={"type": "group", "column": "shop", "folds": 2}))
    assert "words_unused" not in codes(fit(table, **WORDS, cv="none"))


def test_unknown_words_add_nothing_and_misspelt_ones_count(fit):
    trained = fit(reviews(400), **WORDS, cv="none")
    empty, unknown, good, padded, misspelt = predict(trained, ["", "xylyl qoph", "superb", "qoph SUPERB", "superbb"])
    assert unknown == empty and padded == good
    assert misspelt - empty > 0.2 * (good - empty) > 0


def test_a_script_without_spaces(fit):
    random = np.random.default_rng(0)
    y = np.arange(200) % 2
    filler = list("我们今天在这家店里买了一个东西")
    text = ["".join([*random.choice(filler, 5), ["好不", "不好"][each], *random.choice(filler, 5)]) for each in y]
    trained = fit({"text": text, "y": y}, cv={"folds": 2})
    assert trained.report.metrics.cv["auc"] > 0.98
    assert set(trained.model.predictor.compact[0].effect_items(None, slice(2))[0].values) == {"好不", "不好"}


def test_the_vocabulary_is_bounded_and_has_only_training_rows(fit, monkeypatch):
    monkeypatch.setattr(vocabulary, "MAX_FEATURES", 50)
    table = reviews(400) | {"day": np.arange(400)}
    table["text"][300:] = [f"{text} future" for text in table["text"][300:]]
    trained = fit(table, **WORDS, split={"test": 0.25, "time": "day"}, cv="none")
    [term] = trained.model.predictor.compact
    assert len(term.words) == len(term.pieces) == 50 and "future" not in term.words
    served = predict(trained, table["text"][:300])
    np.testing.assert_allclose(served, trained.scores["train"].predicted, atol=1e-7)


def test_tuning_sees_the_words(fit):
    grid = {"features": [["x"], ["x", "words(text)"]]}
    penalty = {"type": "lasso", "n_lambdas": 4}
    report = fit(reviews(300), tune={"grid": grid}, penalty=penalty, cv={"folds": 2, "nested": False}).report
    assert report.selected["features"] == ["x", "words(text)"]


def test_leaving_one_out_refits_the_words(fit):
    report = fit(reviews(30, signal=3), **WORDS, cv="loo").report
    assert report.metrics.cv["mse"] > 1.2 * report.metrics.train["mse"]


def test_a_formula_and_two_columns(store):
    first, second = reviews(500), reviews(500, seed=1)
    table = {"a": first["text"], "b": second["text"], "y": first["y"] - first["x"] + second["y"] - second["x"]}
    report = store(table).train({"formula": "y ~ words(a) + words(b)", "cv": {"folds": 2}}).report
    assert {effect.term for effect in report.effects} == {"words(a)", "words(b)"}
    assert report.metrics.cv["r2"] > 0.7


def test_default_features_take_text_only_where_nothing_else_is_left(fit):
    table = reviews(100)
    [warning] = [each for each in fit(table, cv="none").report.warnings if each.code == "column_skipped"]
    assert "words(text)" in warning.message
    alone = fit(table, exclude=["x"], cv="none")
    assert alone.report.spec.features == ["words(text)"] and "column_skipped" not in codes(alone)


@pytest.mark.parametrize("spec", [{"formula": "y ~ ."}, {"target": "y", "model": "additive"}])
def test_text_alone_under_any_name(store, spec):
    table = reviews(200)
    report = store({"what (if any): said": table["text"], "y": table["y"]}).train(spec | {"cv": {"folds": 2}}).report
    assert report.metrics.cv["r2"] > 0.3


@pytest.mark.parametrize(
    "spec",
    [
        {"features": ["words(x)"]},
        {"features": ["words(text):x"]},
        {"features": ["words(text:x)"]},
        WORDS | {"model": "boosting"},
        WORDS | {"model": {"loss": "quantile"}},
    ],
)
def test_what_cannot_take_words_is_refused(store, spec):
    with pytest.raises(Invalid, match="words"):
        store(reviews(50)).plan({"target": "y"} | spec)


@pytest.mark.parametrize("mode", ["streamed", "dask"])
def test_every_mode_gives_the_same_model(request, tmp_path, mode):
    source, path = tmp_path / "source", tmp_path / "table.parquet"
    source.write_text(as_csv(reviews(500)))
    profile = ingest(source, path, ReadOptions(), TableLimits(), lambda *_: None)
    pq.write_table(pq.read_table(path), path, row_group_size=200)

    def held_out(**how):
        with open_source(LocalFileSystem(), str(path), threads=2, **how) as rows:
            return StoredTable(rows, profile).train({"target": "y", "cv": {"folds": 2}} | BESIDE).scores["cv"].predicted

    cluster = request.getfixturevalue("dask").cluster if mode == "dask" else None
    np.testing.assert_allclose(held_out(streamed=cluster is None, cluster=cluster), held_out(streamed=False), atol=1e-4)
