"""Held-out errors of least squares without refitting, and mostly without reading a row."""

from dataclasses import dataclass

import numpy as np

from app.compute.arrays import EPSILON, Bools, Floats, Ints
from app.compute.collinearity import dependence
from app.compute.design import products
from app.compute.design.matrix import DesignBlock
from app.compute.design.moments import cell_sums, mean_gram
from app.compute.problem import Problem
from app.compute.solution import Path

_RELATIVE_ERROR = 1e-9
_PIECE_NUMBERS = 1 << 18


@dataclass(frozen=True)
class LeftOut:
    rows: Ints
    """Each training row's number in the dataset, ascending."""
    predicted: Floats
    """By the model fitted on the other rows; NaN where the identity does not hold."""
    holds: Bools
    """False for a row that all but decides a coefficient alone, such as the only row of a level. Refit for those."""


def held_out_squared_error(problem: Problem, path: Path) -> Floats | None:
    """(F, L): the weighted mean on each fold's test cells; NaN without any. None if the rows must be scored."""
    errors = np.empty(path.objective.shape)
    for index, fold in enumerate(problem.folds):
        error = squared_error(problem, index, fold.test, path.coefficients[index, :, 0])
        if error is None:
            return None
        errors[index] = error
    return errors


def squared_error(problem: Problem, fold: int, cells: Bools, coefficients: Floats) -> Floats | None:
    """The weighted mean over `cells` for (L, P) coefficients, if moments are at hand and give it to nine digits."""
    if cell_sums(problem.design, gram=False).gram is None:
        return None
    weight, gram = mean_gram(problem.design, cells)
    if not weight:
        return np.full(len(coefficients), np.nan)
    residual = np.column_stack([problem.to_base(fold, coefficients), np.full(len(coefficients), -1.0)])
    residual[:, 0] -= problem.design.y_shift
    error = np.vecdot(residual, residual @ gram)
    rounding = EPSILON * (np.abs(residual) @ np.sqrt(gram.diagonal())) ** 2
    return error if (rounding <= _RELATIVE_ERROR * error).all() else None


def leave_one_out(problem: Problem, fold: int, path: Path) -> LeftOut:
    """For the unpenalised fit `path.coefficients[fold, 0]`: leaving a row out divides its residual by 1 - leverage."""
    found = dependence(problem, fold)
    train = problem.folds[fold].train
    weight = cell_sums(problem.design, gram=False).weight[train].sum()
    base = np.vstack([problem.to_base(fold, path.coefficients[fold, 0]), found.whitening.base / np.sqrt(weight)])
    parts = list(problem.design.blocks.map(_fit_rows, train, base))
    rows, values = (np.hstack(arrays) for arrays in zip(*parts, strict=True))
    order = np.argsort(rows, kind="stable")
    y, residual, leverage = values[:, order]
    holds = 1 - leverage > np.clip(1e5 * found.error, 1e-8, 1e-2)
    return LeftOut(rows[order], y - residual / np.where(holds, 1 - leverage, np.nan), holds)


def _fit_rows(block: DesignBlock, train: Bools, base: Floats) -> tuple[Ints, Floats]:
    """The training rows' numbers, and their target, residual and leverage."""
    fitted, leverage = np.empty((2, len(block.y)))
    step = max(_PIECE_NUMBERS // len(base), 256)
    for start in range(0, len(block.y), step):
        rows = slice(start, start + step)
        scores = products.scores(block.take(rows), base)
        fitted[rows] = scores[0]
        leverage[rows] = np.einsum("kn,kn->n", scores[1:], scores[1:])
    residual = (block.y if block.offset is None else block.y - block.offset) - fitted
    if block.weights is not None:
        leverage *= block.weights
    kept = np.repeat(train, np.diff(block.bounds))
    return block.rows[kept], np.array([block.y, residual, leverage])[:, kept]
