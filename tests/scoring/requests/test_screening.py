"""Which rows are refused, which are left out, and which get a warning."""

import pytest

from app.errors import Invalid
from app.scoring.requests.prediction import Prediction
from app.scoring.requests.replies import csv_reply
from app.spec.prediction import PredictOptions
from tests.scoring.support import WITH_OFFSET, load, predict

GOOD = {"x": 5, "k": "a", "o": 0}


def warned(reply):
    return [(warning["code"], warning["column"], warning["rows"]) for warning in reply["warnings"]]


@pytest.mark.parametrize(
    ("model", "odd", "prediction", "code"),
    [
        ({}, {"x": None}, 1 + 2 * 4, "imputed"),
        ({}, {"x": 11}, 1 + 2 * 11, "extrapolation"),
        ({}, {"k": None}, 11 + 25 / 4, "imputed"),
        ({}, {"k": "new"}, 11 + 25 / 4, "unseen_level"),
        ({"missing": "drop"}, {"k": None}, None, "not_predicted"),
        ({"missing": "drop"} | WITH_OFFSET, {"o": None}, None, "not_predicted"),
    ],
)
def test_an_odd_row_gets_a_warning(model, odd, prediction, code):
    reply = predict(load(**model), [GOOD, GOOD | odd])
    assert reply["predictions"] == [11, prediction]
    assert warned(reply) == [(code, *odd, [1])]


@pytest.mark.parametrize(
    ("model", "row", "code", "field"),
    [
        ({}, {"k": "a"}, "missing_input", "rows.1.x"),
        ({}, GOOD | {"x": "five"}, "invalid_value", "rows.1.x"),
        ({}, GOOD | {"x": 1e308}, "prediction_overflow", "rows.1"),
        ({"smearing": 1}, GOOD | {"x": 1000}, "prediction_overflow", "rows.1"),
        ({"function": "sqrt"}, GOOD | {"x": -1}, "impossible_value", "rows.1.x"),
        ({"missing": "error"}, GOOD | {"x": None}, "missing_value", "rows.1.x"),
        ({"unseen": "error"}, GOOD | {"k": "new"}, "unseen_level", "rows.1.k"),
        (WITH_OFFSET, GOOD | {"o": None}, "missing_value", "rows.1.o"),
    ],
)
def test_a_bad_row_fails_the_request_unless_it_is_skipped(model, row, code, field):
    loaded = load(**model)
    with pytest.raises(Invalid) as refusal:
        predict(loaded, [GOOD, row, row])
    assert (refusal.value.code, refusal.value.field) == (code, field)
    reply = predict(loaded, [GOOD, row, row], skip_bad_rows=True)
    assert reply["predictions"] == [*predict(loaded, [GOOD])["predictions"], None, None]
    assert [(code, rows) for code, _, rows in warned(reply)] == [("bad_row", [1, 2])]


def test_rows_are_numbered_across_batches_and_marked_in_a_csv_reply():
    loaded = load()
    prediction = Prediction(loaded, PredictOptions(keep="id"), "rows")
    rows = [GOOD | {"id": "=1+1"}, GOOD | {"id": "-2", "x": None}]
    answers = (prediction.answer(loaded.binder.bind_objects(rows, ["id"])) for _ in range(2))
    lines = b"".join(csv_reply(prediction, answers)).decode().splitlines()
    assert lines == ["id,prediction,warnings", *["'=1+1,11.0,", "-2,9.0,imputed(x)"] * 2]
    assert [notice.rows for notice in prediction.warnings.notices()] == [[1, 3]]
