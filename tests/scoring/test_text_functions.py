"""`length` and `contains`, at /predict and in SQL."""

import numpy as np
import pytest

from app.errors import Invalid
from app.features.expressions.parser import parse
from app.spec.columns import ColumnSchema
from tests.exported_sql import assert_equals_prediction

NOTES = ["a Refund, please", "100% fine", "1000 fine", "ÉTÉ chaud", "it's été", "no", "REFUNDS 100%", "日本語"]
SOUGHT = ["refund", "0% ", "été", "it's"]


def test_they_read_the_text_alike_at_predict_and_in_sql(sqlite_service, sql_database):
    def truth(note):
        return len(note) + sum(100 * 2**place * (word in note.lower()) for place, word in enumerate(SOUGHT))

    features = ["length(note)", *("contains(note, '{}')".format(word.upper().replace("'", "''")) for word in SOUGHT)]
    table = {"note": NOTES * 3, "y": list(map(truth, NOTES * 3))}
    model = sqlite_service.train(table, target="y", task="regression", features=features, penalty="none", cv="none")
    new = ["ReFuNd", "50% off", "500 off", " L'Été ", "It's a refund of 10% 日本"]
    rows = [{"note": note} for note in [*new, "", None]]
    reply = sqlite_service.predict(model["id"], rows)
    np.testing.assert_allclose(reply["predictions"][:-2], [truth(note.strip()) for note in new], atol=1e-6)
    assert_equals_prediction(sql_database.run_export(sqlite_service, model["id"], {"note": "text"}, rows), reply)


@pytest.mark.parametrize(
    "text", ["length(x)", "length('a')", "contains(note)", "contains(note, '')", "contains(note, note)"]
)
def test_other_arguments_are_refused(text):
    columns = {"x": ColumnSchema(name="x", type="numeric"), "note": ColumnSchema(name="note", type="text")}
    with pytest.raises(Invalid, match=r"\(\) takes"):
        parse(text, columns, "features")
