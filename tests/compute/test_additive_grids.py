"""The three readers of an additive model's tables agree: the design matrix, the compiled pass and the lookup."""

import numpy as np
import pytest
from scipy.interpolate import RegularGridInterpolator

from app.compute.additive.grids import Ruler, count_nodes
from app.compute.additive.lookup import EffectTable, Lookup
from app.compute.additive.passes import loss_on_grids, node_weights
from app.compute.additive.reml import summed_loss
from app.compute.additive.rows import AdditiveRows
from app.compute.losses import make_loss

RANDOM = np.random.default_rng(0)
UNEVEN = Ruler(0, np.array([-1, -0.2, 0, 0.1, 0.7, 1.5]), labelled=False)
EVEN = Ruler(1, np.linspace(-1, 1, 9), labelled=False)
LABEL = Ruler(2, np.arange(3.0), labelled=True)
ONE_KNOT = Ruler(1, np.zeros(1), labelled=False)
GRIDS = [(UNEVEN,), (LABEL,), (ONE_KNOT,), (UNEVEN, EVEN), (LABEL, UNEVEN), (EVEN, LABEL)]


@pytest.fixture
def rows():
    """On knots, between them, beyond them, and missing."""
    x = np.array([RANDOM.normal(size=400).round(1), RANDOM.normal(size=400), RANDOM.integers(3, size=400)])
    x[RANDOM.random(x.shape) < 0.1] = np.nan
    return AdditiveRows(x, RANDOM.integers(3, size=400) * 1.0, RANDOM.random(400), np.ones(400), np.zeros((1, 400)))


def test_the_design_matrix_interpolates_as_scipy_does(rows):
    table = RANDOM.normal(size=(UNEVEN.size, EVEN.size))
    known = ~np.isnan(rows.x[:2]).any(axis=0)
    held = np.column_stack([rows.x[0].clip(-1, 1.5), rows.x[1].clip(-1, 1)])[known]
    expected = RegularGridInterpolator((UNEVEN.knots, EVEN.knots), table[:-1, :-1])(held)
    np.testing.assert_allclose((rows.placement.matrix([(UNEVEN, EVEN)]) @ table.ravel())[known], expected, atol=1e-12)


def test_the_compiled_pass_equals_the_design_matrix(rows):
    grids = [(), *GRIDS]
    matrix = rows.placement.matrix(grids)
    at_nodes = RANDOM.normal(size=(3, matrix.shape[1]))
    loss = make_loss("logistic", n_classes=3)
    for found, expected in zip(
        loss_on_grids(rows, loss, grids, at_nodes), summed_loss(rows, loss, matrix, at_nodes), strict=True
    ):
        np.testing.assert_allclose(found, expected, atol=1e-11)
    np.testing.assert_allclose(node_weights(rows, grids), rows.weights @ matrix, atol=1e-12)


def test_the_lookup_equals_the_design_matrix(rows):
    # A centred table has 0 on the nodes that no row has weight on.
    reached = [rows.placement.totals(grid, rows.weights[None]) > 0 for grid in GRIDS]
    tables = [
        EffectTable(grid, own * RANDOM.normal(size=(2, count_nodes(grid))))
        for grid, own in zip(GRIDS, reached, strict=True)
    ]
    expected = rows.placement.matrix(GRIDS) @ np.hstack([table.effect for table in tables]).T
    np.testing.assert_allclose(Lookup(tables, 2).total(rows.x), expected.T, atol=1e-12)
