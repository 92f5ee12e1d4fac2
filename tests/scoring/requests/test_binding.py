"""Rows reach a model's inputs by name, in whatever form they come."""

import numpy as np
import pyarrow as pa
import pytest

from app.errors import Invalid
from app.features.variables import ABSENT, UNSEEN
from app.tables.conform import Conformed
from tests.scoring.support import INPUTS, ROWS, WITH_OFFSET, load, predict

COLUMNS = {"k": ["b", None, "new"], "o": [7.0, 8.0, 9.0], "x": [1.5, None, 3.0]}
LISTS = list(zip(*COLUMNS.values(), strict=True))


@pytest.mark.parametrize(
    "bind",
    [
        lambda binder: binder.bind_objects([dict(zip(COLUMNS, row, strict=True)) for row in LISTS], ()),
        lambda binder: binder.bind_objects([{"K": k, "o": o, "X": x, "unused": []} for k, o, x in LISTS], ()),
        lambda binder: binder.bind_lists(list(COLUMNS), LISTS, ()),
        lambda binder: binder.bind_lists(list(COLUMNS), [[" b ", "7", "1.5"], ["", 8, "NA"], ["new", 9, 3]], ()),
        lambda binder: binder.bind_table(Conformed(0, 3, {name: pa.array(own) for name, own in COLUMNS.items()})),
    ],
    ids=["objects", "other spellings", "lists", "text", "table"],
)
def test_every_form_gives_the_same_variables(bind):
    batch = bind(load(**WITH_OFFSET).binder)
    np.testing.assert_array_equal(batch.variables.numbers, [[1, 1, 1], [1.5, np.nan, 3]])
    assert batch.variables.slots.tolist() == [[1, ABSENT, UNSEEN]]
    assert batch.offset.tolist() == [7, 8, 9]
    assert batch.unreadable == []


def test_a_number_that_stood_for_missing_in_training_still_does():
    inputs = [INPUTS[0] | {"spelling": {"missing_words": ["-999"]}}, INPUTS[1]]
    assert predict(load(inputs=inputs), [{"x": -999, "k": "a"}])["predictions"] == [1 + 2 * 4]


def test_kept_fields_come_back_as_typed_and_null_where_a_row_lacks_them():
    assert predict(load(), [ROWS[0] | {"ID": "007"}, ROWS[1]], keep="id")["kept"] == [{"id": "007"}, {"id": None}]


@pytest.mark.parametrize(
    ("columns", "data", "keep", "code", "field"),
    [
        (["x", "k"], [[1, "a"], [1]], (), "invalid_rows", "data.1"),
        (["x", "k", "x"], [], (), "duplicate_column", "columns"),
        (["x"], [], (), "missing_input", "columns"),
        (["x", "k"], [], ["id"], "unknown_column", "keep"),
    ],
)
def test_lists_that_do_not_fit_are_refused(columns, data, keep, code, field):
    with pytest.raises(Invalid) as refusal:
        load().binder.bind_lists(columns, data, keep)
    assert (refusal.value.code, refusal.value.field) == (code, field)
