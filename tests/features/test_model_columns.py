"""A stored encoding's columns, against values worked by hand."""

import numpy as np

from app.features.encoding import Encoding, Factor, LabelVariable, NumberVariable, Term
from app.features.frame import Labels
from app.features.model_columns import ModelColumns

X = NumberVariable(column="x", fill=4, clip=(1, 9))
K = LabelVariable(column="k", levels=["a", "b"], pooled=["c", "d"], shares=[0.5, 0.3, 0.2], reference=0)
G = LabelVariable(column="g", levels=["no", "yes"], shares=[0.25, 0.75], reference=0)


def labels(*values):
    levels = [value for value in dict.fromkeys(values) if value is not None]
    return Labels(np.array([-1 if value is None else levels.index(value) for value in values]), levels)


def encode(terms, fold_case=(), **frame):
    """The model's columns, by name."""
    n_rows = len(next(iter(frame.values())))
    frame = {"x": np.ones(n_rows), "k": labels(*["a"] * n_rows), "g": labels(*["no"] * n_rows)} | frame
    encoding = Encoding(numbers=[X], labels=[K, G], terms=terms)
    columns = ModelColumns(encoding, fold_case)
    matrix = np.vstack(list(columns.matrices(columns.encoder.encode(columns.encoder.read(frame, np.arange(n_rows))))))
    return {name: column.tolist() for (name, _), column in zip(encoding.columns, matrix.T, strict=True)}


def test_a_number_is_filled_then_clipped_then_transformed():
    terms = [Term(factors=(Factor(variable=0, function="sqrt", power=3),)), Term.missing_flag(0)]
    assert encode(terms, x=np.array([-5, np.nan, 100])) == {"sqrt(x)^3": [1, 8, 27], "missing(x)": [0, 1, 0]}


def test_pooled_levels_share_a_column_and_unknown_ones_get_the_average():
    found = encode([Term(labels=(0,))], k=labels("a", "b", "c", "d", "new", None))
    assert found == {"k=b": [0, 1, 0, 0, 0.3, 0.3], "k=(other)": [0, 0, 1, 1, 0.2, 0.2]}


def test_a_product_has_a_column_for_each_combination_of_slots():
    term = Term(factors=(Factor(variable=0),), labels=(0, 1))
    found = encode([term], x=np.array([2.0, 3, 4]), k=labels("b", "c", "b"), g=labels("yes", "no", None))
    assert found == {"x:k=b:g=yes": [2, 0, 3], "x:k=(other):g=yes": [0, 0, 0]}


def test_yes_matches_in_any_case_and_other_levels_only_if_asked():
    terms = [Term(labels=(0,)), Term(labels=(1,), complete=True)]
    frame = {"k": labels("B"), "g": labels("YES")}
    assert encode(terms, **frame) == {"k=b": [0.3], "k=(other)": [0.2], "g=no": [0], "g=yes": [1]}
    assert encode(terms, fold_case=["k"], **frame)["k=b"] == [1]


def test_many_rows_of_many_levels_come_in_several_matrices():
    label = LabelVariable(column="k", levels=list(range(2000)), shares=[1 / 2000] * 2000)
    columns = ModelColumns(Encoding(numbers=[], labels=[label], terms=[Term(labels=(0,))]))
    rows = np.arange(1500)
    matrices = list(columns.matrices(columns.encoder.encode(columns.encoder.read({"k": rows * 1.0}, rows))))
    assert len(matrices) > 1
    assert np.concatenate([matrix.argmax(axis=1) for matrix in matrices]).tolist() == rows.tolist()
