"""A fold's column map makes, of the shared base columns, what that fold would have encoded by itself."""

import numpy as np
import pytest

from app.compute.resampling import Cells
from app.errors import Invalid
from app.features.base_design import BaseDesign, Response, folds_can_share
from app.features.encoder import model_matrix
from app.features.kinds.numbers import unshifted
from app.features.learning import Learner
from app.features.model_columns import ModelColumns
from app.spec.training import Preprocess
from tests.simulated import messy


def share(table, features, n_rows, n_folds, **preprocess):
    """For each fold: its columns by way of the shared design, and its stored encoding."""
    cells, trains = Cells(np.arange(n_rows) % n_folds, n_folds), ~np.eye(n_folds, dtype=bool)
    layout = table.layout(features, **preprocess)
    assert folds_can_share(layout, clipped=False)
    learner = Learner(table.source, Preprocess(**preprocess), cells, None)
    folds = learner.learn(layout, trains, drop_first=True)
    base = BaseDesign(layout, folds)
    design = base.read(table.source, cells, Response(np.zeros(n_rows)))
    [block] = design.blocks.map(lambda block: block)
    for index, (fold, train) in enumerate(zip(folds, trains, strict=True)):
        matrix = model_matrix(unshifted(block.groups, design.shift), base.encoder.column_map(index)[0])
        yield matrix[np.argsort(block.rows)], learner.encoding(layout, fold, train, table.profiles)


def test_three_folds_worked_by_hand(store):
    table = store({"x": [1, 2, "", 4, 5, 9], "k": list("abaabc")})
    first, _, third = (matrix for matrix, _ in share(table, ["x", "k"], n_rows=6, n_folds=3))
    # The first fold trains on rows 1, 2, 4 and 5, and has all three levels.
    np.testing.assert_allclose(first, [[1, 0, 0], [2, 1, 0], [16 / 3, 0, 0], [4, 0, 0], [5, 1, 0], [9, 0, 1]])
    # The third trains on rows 0, 1, 3 and 4. It never sees c, which gets b's share of those rows.
    np.testing.assert_allclose(third, [[1, 0], [2, 1], [3, 0], [4, 0], [5, 1], [9, 0.5]])


@pytest.mark.parametrize(
    ("features", "preprocess"),
    [
        (["a", "colour", "log(b)"], {"degree": 3, "missing_indicators": True}),
        (["shop", "a", "b:colour", "colour:shop"], {"missing": "median", "max_levels": 4}),
        (["month(day)", "year(day):b", "w"], {"categorical": ["w"], "reference": {"w": 2}}),
    ],
)
def test_every_fold_gets_the_columns_of_its_own_encoding(store, features, preprocess):
    table = store(messy())
    frame = {name: table.source.column(name) for name in table.profiles}
    for shared, encoding in share(table, features, n_rows=150, n_folds=5, **preprocess):
        columns = ModelColumns(encoding)
        [own] = columns.matrices(columns.encoder.encode(columns.encoder.read(frame, np.arange(150))))
        np.testing.assert_allclose(shared, own, atol=1e-10)


def test_clipping_and_filling_inside_a_product_cannot_be_shared(store):
    table = store(messy())
    assert not folds_can_share(table.layout(["b"]), clipped=True)
    assert not folds_can_share(table.layout(["a:b"]), clipped=False)
    assert not folds_can_share(table.layout(["a:colour"]), clipped=False)


def test_an_overflowing_term_is_refused_at_its_first_row(store):
    with pytest.raises(Invalid, match="'x' is undefined or overflows in row 1"):
        list(share(store({"x": [1, 1e20, 1e20, 4]}), ["x^6"], n_rows=4, n_folds=2))
