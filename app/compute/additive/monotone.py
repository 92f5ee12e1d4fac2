"""Holds a prediction monotone in some inputs, at every value of the others.

Between two knots of an input, the curve's step plus the least step of each of its pairs must not be negative.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.optimize import nnls

from app.compute.additive.centring import Centring, Tables
from app.compute.additive.descent import Hessian, LossFunction, penalised
from app.compute.additive.grids import shape_of
from app.compute.arrays import Floats, Ints

Direction = int | Ints
"""1 for increasing, and -1 for decreasing. A label has one for each step between its nodes, with 0 for a free one."""
Directions = Mapping[int, Direction]
"""By input."""

_NEWTON_STEPS = 6
_HALVINGS = 8
_MOST_CUTS = 60
_SLACK = 1e-7
_MARGIN = 1e-11
"""Both are shares of the largest effect. The margin keeps rounding from undoing a step of 0."""
_FLAT = 0.25
"""Of the spread that a curve would have without its constraint."""
_STANDARD_ERRORS = 2
"""By which that spread must exceed 0, for its loss to be worth a warning."""


def constrained(
    loss: LossFunction, centring: Centring, hessian: Hessian, start: Floats, directions: Directions, tolerance: float
) -> Floats:
    """Newton's method among the smooth components, with each step projected onto the constraints."""
    [root] = hessian.roots  # Only a model of one output can be monotone.
    # A move u changes the smooth coefficients by uR, and costs |u|² / 2. These are the tables for each unit of it.
    per_move = centring.tables(root, directions)
    objective = partial(penalised, loss, centring.components, hessian.penalties)

    def projected(coefficients: Floats) -> Floats:
        moved = coefficients.copy()
        moved[0, : len(root)] += _least_move(centring, centring.tables(moved, directions), per_move, directions) @ root
        return moved

    best = projected(start)
    if np.array_equal(best, start):
        return start
    least, gradient = objective(best)
    for _ in range(_NEWTON_STEPS):
        target = best.copy()
        target[0, : len(root)] -= (root @ gradient[0, : len(root)]) @ root
        step = projected(target) - best
        for _ in range(_HALVINGS):
            value, there = objective(best + step)
            if value < least + tolerance:
                break
            step /= 2
        if not value < least - tolerance:
            break
        best, least, gradient = best + step, value, there
    return best


def make_exact(centring: Centring, tables: Tables, directions: Directions) -> None:
    """Adds to each curve the little that the solver's tolerance left it short of."""
    margin = _MARGIN * max(np.abs(table).max() for table in tables.values())
    for index, direction in directions.items():
        if (index,) in tables:
            steps = _Steps.of(centring, tables, index, direction)
            shortfall = np.maximum(margin - steps.along(steps.worst())[0], 0)
            tables[index,][0, 1:-1] += np.cumsum(direction * shortfall)
            centring.move_mean(tables, (index,))


def flattened(centring: Centring, hessian: Hessian, dispersion: float, free: Tables, held: Tables) -> list[int]:
    """The inputs whose curves are beyond chance without the constraints, and all but flat with them."""
    variances = centring.variances(hessian)
    found = []
    for inputs in (inputs for inputs in held if len(inputs) == 1):
        share = centring.shares[inputs][:-1]
        free_spread, held_spread = (_spread(tables[inputs][0, :-1], share) for tables in (free, held))
        error = np.sqrt(dispersion * variances[inputs][0, :-1] @ share)
        if free_spread > _STANDARD_ERRORS * error and held_spread < _FLAT * free_spread:
            found.append(inputs[0])
    return found


def _spread(effect: Floats, share: Floats) -> float:
    mean = effect @ share / (share.sum() or 1)
    return float(np.sqrt((effect - mean) ** 2 @ share))


@dataclass(frozen=True)
class _Steps:
    """From each knot of an input to the next, signed so that they should not be negative."""

    curve: Floats
    """(k, steps)."""
    pairs: list[Floats]
    """(k, steps, 1 + the other input's nodes). The first of those is 0, so that the curve is monotone by itself."""

    @classmethod
    def of(cls, centring: Centring, tables: Tables, index: int, direction: Direction) -> "_Steps":
        [ruler] = centring.grids[index,]
        pairs: list[Floats] = []
        for pair in (inputs for inputs in tables if len(inputs) == 2 and index in inputs):
            grid = centring.grids[pair]
            side = pair.index(index)
            table = np.moveaxis(tables[pair].reshape(-1, *shape_of(grid)), 1 + side, 1)
            steps = np.diff(centring.refinement(grid[side], ruler)[:-1], axis=0) @ table
            pairs.append(np.reshape(direction, (-1, 1)) * np.pad(steps, [(0, 0), (0, 0), (1, 0)]))
        return cls(direction * np.diff(tables[index,][:, :-1]), pairs)

    def worst(self) -> list[Ints]:
        """For each pair and step, the other input's node at which it is least."""
        return [pair[0].argmin(axis=1) for pair in self.pairs]

    def along(self, nodes: list[Ints]) -> Floats:
        """(k, steps): the whole effect's steps, with each pair's other input at these nodes."""
        steps = np.arange(self.curve.shape[1])
        return sum((pair[:, steps, node] for pair, node in zip(self.pairs, nodes, strict=True)), self.curve)

    def after(self, move: Floats, per_move: "_Steps") -> "_Steps":
        pairs: list[Floats] = [
            pair + np.tensordot(move, change, 1) for pair, change in zip(self.pairs, per_move.pairs, strict=True)
        ]
        return _Steps(self.curve + move @ per_move.curve, pairs)


def _least_move(centring: Centring, tables: Tables, per_move: Tables, directions: Directions) -> Floats:
    """The shortest that meets the constraints. They are too many to list, so broken ones are added as they show."""
    held = [(index, direction) for index, direction in directions.items() if (index,) in tables]
    steps = [(_Steps.of(centring, tables, *each), _Steps.of(centring, per_move, *each)) for each in held]
    slack = _SLACK * max((np.abs(tables[index,]).max() for index, _ in held), default=0)
    move = np.zeros(len(per_move[()]))
    # Each column is a constraint: its change with each coordinate of the move, and then what that must make up.
    constraints = np.empty((len(move) + 1, 0))
    for _ in range(_MOST_CUTS):
        broken = np.hstack([constraints[:, :0], *_broken(steps, move, slack)])
        if not broken.size:
            break
        constraints = np.hstack([constraints, broken / np.linalg.norm(broken[:-1], axis=0)])
        # Least distance programming, by way of non-negative least squares (Lawson and Hanson, 1974, chapter 23).
        distance = constraints[-1].max()
        scaled = np.vstack([constraints[:-1], constraints[-1] / distance])
        weights = nnls(scaled, np.append(np.zeros(len(move)), 1), maxiter=50 * scaled.shape[1])[0]
        move = distance * (scaled[:-1] @ weights) / (1 - scaled[-1] @ weights)
    return move


def _broken(steps: list[tuple[_Steps, _Steps]], move: Floats, slack: float) -> Iterator[Floats]:
    """For each input, the constraints that still fail after `move`, as columns."""
    for unmoved, per_move in steps:
        moved = unmoved.after(move, per_move)
        nodes = moved.worst()
        broken = moved.along(nodes)[0] < -slack
        yield np.vstack([per_move.along(nodes), -unmoved.along(nodes)])[:, broken]
