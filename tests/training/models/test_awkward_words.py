"""`words()` on copied rows, and on text as keyboards and web pages leave it."""

import numpy as np
import pytest

from app.errors import Invalid
from app.features.words.tokens import words_in
from tests.simulated import reviews

WORDS = {"features": ["words(text)"]}


def codes(trained):
    return [notice.code for notice in trained.report.warnings]


def copied(table, times):
    return {name: list(values) * times for name, values in table.items()}


@pytest.mark.parametrize("features", [["words(text)"], ["x", "words(text)"]], ids=["alone", "beside"])
def test_copies_of_useless_text_are_not_learned(fit, features):
    table = copied(reviews(100, task="binary", signal=0), 3)
    trained = fit(table, features=features, cv={"folds": 3})
    assert {"copied_rows", "words_unused"} <= set(codes(trained))
    assert 0.5 < trained.report.metrics.cv["log_loss"] < 0.75


def test_copies_of_useful_text_are_learned(fit):
    trained = fit(copied(reviews(150), 2), **WORDS, cv={"folds": 2})
    assert "words_unused" not in codes(trained)
    assert 0.3 < trained.report.metrics.cv["r2"] < 0.8


def test_stock_phrases_are_not_copies(fit):
    random = np.random.default_rng(0)
    phrase = random.integers(0, 40, 400)
    table = {"text": [f"reply {each}" for each in phrase], "y": (random.random(400) < 0.1 + 0.8 * (phrase % 2)) * 1}
    assert not {"copied_rows", "words_unused"} & set(codes(fit(table, **WORDS, cv="none")))


@pytest.mark.parametrize(
    ("typed", "plain"),
    [("\u2764\ufe0f", "\u2764"), ("re\u00adfund", "refund"), ("re\u2060fund", "refund"), ("İSTANBUL", "istanbul")],
    ids=["emoji style", "soft hyphen", "word joiner", "dotted capital"],
)
def test_text_that_reads_the_same_has_the_same_words(typed, plain):
    assert words_in(typed) == [plain]


def test_a_space_without_width_still_parts_words():
    assert words_in("one\u200btwo") == ["one", "two"]


def test_words_inside_a_product_are_refused_with_the_reason(fit):
    with pytest.raises(Invalid, match="whole entry"):
        fit(reviews(30), features=["words(text):x"])


def test_words_are_learned_within_a_single_group(fit):
    table = reviews(300) | {"shop": np.arange(300) % 2}
    trained = fit(table, **WORDS, cv={"type": "group", "column": "shop", "folds": 2})
    assert trained.report.metrics.cv["r2"] > 0.3
