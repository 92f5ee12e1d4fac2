"""From components to one table for each curve and pair, centred so that each says only what no simpler one can.

This is the functional ANOVA decomposition under the training rows' weights (Lengerich and others, 2020): a pair's
margins move into its two curves, and each curve's mean into the intercept.
"""

from collections.abc import Collection, Mapping

import numpy as np
from scipy.linalg import pinvh

from app.compute.additive.components import Component, Components, Inputs
from app.compute.additive.descent import Hessian
from app.compute.additive.grids import Grid, Ruler, count_nodes, refinement, shape_of
from app.compute.arrays import Floats

Tables = dict[Inputs, Floats]
"""Each is (k, nodes), for any k sets of coefficients. The intercept is the table of no inputs."""
_SETS_AT_ONCE = 128


def table_grids(components: Components) -> dict[Inputs, Grid]:
    """A curve has every knot of the pairs that its input is in, since their margins are moved into it."""
    grids: dict[Inputs, Grid] = {(): ()}
    for component in components.all:
        curves = [(ruler,) for ruler in component.grid]
        for grid in component.grid, *curves:
            inputs = tuple(ruler.input for ruler in grid)
            grids[inputs] = tuple(map(_finer, grids.get(inputs, grid), grid))
    return grids


def _finer(ruler: Ruler, other: Ruler) -> Ruler:
    return other if other.size > ruler.size else ruler


class Centring:
    """A linear map from coefficients to tables, which leaves every training row's score as it is."""

    def __init__(self, components: Components, shares: Mapping[Inputs, Floats]) -> None:
        """`shares` holds each node's share of the training weight, on the `table_grids`."""
        self.components = components
        self.grids = table_grids(components)
        self.shares = shares
        self._refinements: dict[tuple[Ruler, Ruler], Floats] = {}
        self._to_margins: Tables = {pair: _margin_solver(self._joint(pair)) for pair in self.grids if len(pair) == 2}

    def tables(self, coefficients: Floats, of_inputs: Collection[int] | None = None) -> Tables:
        """`coefficients` may stop after the smooth ones. With `of_inputs`, only tables that have one are right."""
        wanted = [key for key in self.grids if of_inputs is None or len(key) < 2 or set(key) & set(of_inputs)]
        tables: Tables = {inputs: np.zeros((len(coefficients), count_nodes(self.grids[inputs]))) for inputs in wanted}
        for component, columns in self.components:
            if component.inputs in tables and columns.start < coefficients.shape[1]:
                tables[component.inputs] += self._refined(component, component.to_nodes(coefficients[:, columns]))
        for inputs in sorted(tables, key=len, reverse=True):
            if len(inputs) == 2:
                self._move_margins(tables, inputs)
            elif inputs:
                self.move_mean(tables, inputs)
        return tables

    def variances(self, hessian: Hessian) -> Tables:
        """Of each node's effect, in units of the dispersion. For this map T, the diagonal of T H⁻¹ T' = (TR')(TR')'."""
        outputs = len(hessian.roots)
        variances: Tables = {inputs: np.zeros((outputs, count_nodes(grid))) for inputs, grid in self.grids.items()}
        components = self.components
        inflation = np.sqrt(components.by_column([each.design_effect for each in components.all]))
        for output, root in enumerate(hessian.roots):
            for start in range(0, len(root), _SETS_AT_ONCE):
                sets = root[start : start + _SETS_AT_ONCE] * inflation[: components.n_smooth]
                for inputs, table in self.tables(sets).items():
                    variances[inputs][output] += np.einsum("kn,kn->n", table, table)
        for component, inverse in components.of_local(hessian.local_inverse):
            at_nodes = component.to_nodes(inverse * component.design_effect)
            variances[component.inputs] += self._refined(component, at_nodes, power=2)
        return variances

    def refinement(self, coarse: Ruler, fine: Ruler) -> Floats:
        if (coarse, fine) not in self._refinements:
            self._refinements[coarse, fine] = refinement(coarse, fine)
        return self._refinements[coarse, fine]

    def move_mean(self, tables: Tables, inputs: Inputs) -> None:
        """From a curve to the intercept. A missing value that training never saw adds nothing."""
        share = self.shares[inputs]
        mean = tables[inputs] @ share[:, None] / share.sum()
        tables[()] += mean
        tables[inputs] -= mean
        if not share[-1]:
            tables[inputs][:, -1] = 0

    def _move_margins(self, tables: Tables, pair: Inputs) -> None:
        """Takes out the two curves that best fit the pair, after which its rows and columns average 0."""
        grid = self.grids[pair]
        joint = self._joint(pair)
        table = tables[pair].reshape(-1, *joint.shape)
        sums = np.hstack([np.einsum("kij,ij->ki", table, joint), np.einsum("kij,ij->kj", table, joint)])
        margins = np.split(sums @ self._to_margins[pair], [grid[0].size], axis=1)
        table -= margins[0][:, :, None] + margins[1][:, None, :]
        # A missing value or a level that training never saw adds nothing.
        if not joint[-1].any():
            table[:, -1] = 0
        if not joint[:, -1].any():
            table[:, :, -1] = 0
        for ruler, margin in zip(grid, margins, strict=True):
            curve = (ruler.input,)
            tables[curve] += margin @ self.refinement(ruler, self.grids[curve][0]).T

    def _joint(self, pair: Inputs) -> Floats:
        return self.shares[pair].reshape(shape_of(self.grids[pair]))

    def _refined(self, component: Component, values: Floats, power: int = 1) -> Floats:
        """From a component's nodes to those of its table. Independent variances take the weights to the `power` 2."""
        grid = self.grids[component.inputs]
        if grid == component.grid:
            return values
        refined = values.reshape(len(values), *shape_of(component.grid))
        refined = refined @ (self.refinement(component.grid[-1], grid[-1]) ** power).T
        if len(grid) == 2:
            refined = self.refinement(component.grid[0], grid[0]) ** power @ refined
        return refined.reshape(len(values), -1)


def _margin_solver(joint: Floats) -> Floats:
    """Inverts the normal equations for a row effect plus a column effect."""
    normal = np.block([[np.diag(joint.sum(axis=1)), joint], [joint.T, np.diag(joint.sum(axis=0))]])
    scale = np.divide(1, np.sqrt(np.diag(normal)), out=np.zeros(len(normal)), where=np.diag(normal) > 0)
    return scale[:, None] * pinvh(scale[:, None] * normal * scale, rtol=1e-9) * scale
