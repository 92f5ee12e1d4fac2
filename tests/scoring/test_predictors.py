"""Each stored kind of model, against values worked by hand."""

import pickle
import re
import sqlite3
from contextlib import closing
from typing import get_args

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, softmax

from app.errors import Invalid
from app.features.frame import Labels
from app.scoring.model import StoredPredictor
from app.scoring.sql_export import export_sql
from app.scoring.validation import check_model
from tests.scoring.support import (
    ADDITIVE,
    BOOSTED,
    FOREST,
    LINEAR,
    NETWORK,
    ROWS,
    SOFTMAX,
    THREE_CLASSES,
    TREE,
    TWO_CLASSES,
    WITH_OFFSET,
    load,
    predict,
)

EXAMPLES = {
    "linear": (LINEAR, [11, 13, 46]),
    "forest": (FOREST, [0.3, 0.45, 0.7]),
    "additive": (ADDITIVE, [8, 11, -1]),
    "boosting": (BOOSTED, [2.6, 2.9, 3.4]),
    "network": (NETWORK, [1, 3, 15]),
}
"""A regression of each kind, and what it predicts for `ROWS`."""
SOFTMAX_SCORES = np.array([[0, 0, 0], [0, 1, 0], [0, 2, 16]])


@pytest.fixture(params=[kind.model_fields["type"].default for kind in get_args(StoredPredictor)])
def example(request):
    return EXAMPLES[request.param]


def test_every_kind_passes_its_check_and_predicts(example):
    predictor, expected = example
    loaded = load(predictor)
    check_model(loaded.model, max_terms=3)
    assert predict(loaded, ROWS)["predictions"] == pytest.approx(expected)
    assert predict(loaded, [])["predictions"] == []


def test_every_kind_can_be_sent_to_another_process(example):
    predictor, expected = example
    scorer = pickle.loads(pickle.dumps(load(predictor).scorer))
    frame = {"x": np.array([5.0, 6, 7]), "k": Labels(np.array([1, 1, 0]), ["b", "a"])}
    assert scorer.predict(frame, 3).predicted == pytest.approx(expected)


def test_no_kind_predicts_where_a_term_has_no_value(example):
    reply = predict(load(example[0], function="log"), [{"x": 0, "k": "a"}, ROWS[0]], skip_bad_rows=True)
    assert [value is None for value in reply["predictions"]] == [True, False]


def test_every_kind_refuses_a_model_with_too_few_columns(example):
    model = load(example[0]).model
    reason = {
        "linear": "coefficients and means must have 1 value(s) each",
        "forest": "a tree splits on a column that is not among the model's 1",
        "boosting": "a tree splits on a column that is not among the model's 1",
        "additive": "an effect names an unknown input",
        "network": "must have a row of 1 weights for each bias",
    }[model.predictor.type]
    encoding = model.encoding.model_copy(update={"terms": model.encoding.terms[:1]})
    with pytest.raises(ValueError, match=re.escape(reason)):
        model.predictor.check(encoding, n_columns=1, n_classes=None)


@pytest.mark.parametrize(
    ("predictor", "positive"),
    [
        (LINEAR | {"link": "logit", "calibration": [[0.5, -6]]}, expit([-0.5, 0.5, 17])),
        (FOREST, [0.3, 0.45, 0.7]),
        (NETWORK | {"link": "logit"}, expit([1, 3, 15])),
    ],
)
def test_two_classes(predictor, positive):
    reply = predict(load(predictor, **TWO_CLASSES), ROWS)
    np.testing.assert_allclose(reply["probabilities"], [[1 - p, p] for p in positive])
    assert reply["predictions"] == ["yes" if p >= 0.5 else "no" for p in positive]


@pytest.mark.parametrize(
    ("link", "shares"), [("softmax", softmax(SOFTMAX_SCORES, axis=1)), ("one_vs_rest", expit(SOFTMAX_SCORES))]
)
def test_three_classes(link, shares):
    reply = predict(load(SOFTMAX | {"link": link}, **THREE_CLASSES), ROWS)
    np.testing.assert_allclose(reply["probabilities"], shares / shares.sum(axis=1, keepdims=True))
    assert reply["predictions"] == [10, 20, 30]


def test_an_infinite_score_is_no_probability():
    with pytest.raises(Invalid, match="too large"):
        predict(load(LINEAR | {"link": "logit"}, **TWO_CLASSES), [{"x": 1e308, "k": "a"}])


def test_an_interval_widens_away_from_the_centre():
    basis = {"sigma": 2, "df": 7, "centre": [5, 0, 0], "root": [[0.5, 0, 0, 0], [0, 1, 0, 0]]}
    reply = predict(load(LINEAR | {"interval": basis}), ROWS[:2], interval=0.9)
    expected = stats.t.interval(0.9, 7, loc=[11, 13], scale=2 * np.sqrt([1.25, 2.25]))
    np.testing.assert_allclose(reply["intervals"], np.transpose(expected))


def test_an_explanation_shares_a_product_equally_and_sums_to_the_score():
    reply = predict(load(**WITH_OFFSET), [{"x": 7, "k": "b", "o": 100}], explain=True)
    product = 3 * (7 - 2)
    contributions = {"x": 2 * (7 - 4) + product / 2, "k": 10 * (1 - 0.25) + product / 2, "o": 100}
    assert reply["explanations"] == [{"base": 1 + 8 + 2.5 + 6, "contributions": contributions}]
    assert reply["predictions"] == [17.5 + sum(contributions.values())]


def test_beyond_two_classes_the_predicted_class_is_explained():
    explanations = predict(load(SOFTMAX, **THREE_CLASSES), ROWS, explain=True)["explanations"]
    assert [each["class"] for each in explanations] == [10, 20, 30]
    sums = [each["base"] + sum(each["contributions"].values()) for each in explanations]
    assert sums == pytest.approx(SOFTMAX_SCORES.max(axis=1))


@pytest.mark.parametrize(
    ("predictor", "option"),
    [
        (FOREST, {"explain": True}),
        (NETWORK, {"interval": 0.9}),
        (LINEAR, {"interval": 0.9}),
        (LINEAR, {"threshold": 0.2}),
    ],
)
def test_an_option_that_the_model_lacks_is_refused(predictor, option):
    with pytest.raises(Invalid) as refusal:
        predict(load(predictor), ROWS, **option)
    assert (refusal.value.code, refusal.value.field) == ("option_not_applicable", *option)


@pytest.mark.parametrize(
    ("predictor", "expected"),
    [(LINEAR, [11, 13, 46, 14.5]), (FOREST | {"trees": [TREE]}, [0.1, 0.4, 0.9, 0.1])],
)
def test_sql_fills_and_averages(predictor, expected):
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE input (x REAL, k TEXT)")
        database.executemany("INSERT INTO input VALUES (:x, :k)", [*ROWS, {"x": None, "k": "new"}])
        found = database.execute(export_sql(load(predictor).scorer, "sqlite", "input")).fetchall()
    assert [value for (value,) in found] == pytest.approx(expected)


@pytest.mark.parametrize("predictor", [FOREST, NETWORK])
def test_sql_refuses_what_it_cannot_hold(predictor):
    with pytest.raises(Invalid, match="Export it as JSON"):
        export_sql(load(predictor).scorer, "sqlite", "input")
