import pytest

from app.errors import Invalid
from app.scoring.requests.prediction import Prediction
from app.scoring.requests.tensors import as_table, as_tensors
from app.spec.inference_protocol import Tensor
from app.spec.prediction import PredictOptions
from tests.scoring.support import FOREST, ROWS, TWO_CLASSES, load


def tensor(name, shape, data):
    return Tensor(name=name, datatype="BYTES", shape=shape, data=data)


def outputs(loaded, rows, wanted=()):
    answer = Prediction(loaded, PredictOptions(), "inputs").answer(loaded.binder.bind_objects(rows, ()))
    return as_tensors(loaded.model, [answer], wanted)


@pytest.mark.parametrize(
    "tensors",
    [
        [tensor("k", [2], ["a", "b"]), tensor("x", [2, 1], [[1], [2]])],
        [tensor("all", [2, 2], [1, "a", 2, "b"])],
        [tensor("all", [2, 2], [[1, "a"], [2, "b"]])],
    ],
)
def test_columns_or_one_matrix_give_the_same_rows(tensors):
    names, rows = as_table(load().model, tensors)
    assert [dict(zip(names, row, strict=True)) for row in rows] == [{"x": 1, "k": "a"}, {"x": 2, "k": "b"}]


@pytest.mark.parametrize(
    ("tensors", "reason"),
    [
        ([tensor("x", [2], [1, 2]), tensor("k", [1], ["a"])], "a column of 2 rows"),
        ([tensor("all", [1, 3], [1, 2, 3])], "one tensor for all inputs"),
        ([tensor("all", [2, 2], [[1, "a"], [2]])], "not every row"),
        ([tensor("all", [2, 2], [1, "a"])], "its data has 2 value"),
    ],
)
def test_a_misshapen_tensor_is_refused(tensors, reason):
    with pytest.raises(Invalid, match=reason):
        as_table(load().model, tensors)


def test_a_classifier_gives_labels_and_flat_probabilities():
    labels, probabilities = outputs(load(FOREST, **TWO_CLASSES), ROWS)
    assert labels == {"name": "predict", "datatype": "BYTES", "shape": [3], "data": ["no", "no", "yes"]}
    assert probabilities["shape"] == [3, 2]
    assert probabilities["data"] == pytest.approx([0.7, 0.3, 0.55, 0.45, 0.3, 0.7])


def test_an_unknown_output_and_a_row_left_out_are_refused():
    with pytest.raises(Invalid, match="no output 'predict_proba'"):
        outputs(load(), ROWS, ["predict_proba"])
    with pytest.raises(Invalid, match="cannot leave a row out"):
        outputs(load(missing="drop"), [{"x": None, "k": "a"}])
