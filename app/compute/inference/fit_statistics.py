"""Figures that describe a whole fit: its deviance, likelihood and information criteria, counted as R counts them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import chdtrc, fdtrc

from app.compute.arrays import EPSILON, TINY, Bools, Floats
from app.compute.collinearity import dependence, is_affordable
from app.compute.design import products
from app.compute.design.blocks import add
from app.compute.design.matrix import DesignBlock
from app.compute.design.moments import SampleSize, cell_sums, mean_gram
from app.compute.design.pieces import pieces, weights_of
from app.compute.inference.held_out import squared_error
from app.compute.inference.null_fit import NullSums, fit_intercept, null_sums
from app.compute.inference.precisions import Precisions, sample_of
from app.compute.losses import Loss
from app.compute.problem import Problem
from app.compute.solution import Path

Scoring = Callable[[DesignBlock], Floats]
"""From some rows to their scores, with the offset."""


@dataclass(frozen=True)
class WholeFit:
    """A fit that has more in it than the problem's columns. `path.objective` is then its mean loss."""

    scores: Scoring
    rank: float


@dataclass(frozen=True)
class _Counts(SampleSize):
    rank: float
    """NaN where it is not known, or is not the number of parameters."""


def statistics(
    problem: Problem,
    path: Path,
    *,
    penalised: bool,
    weight_type: str,
    quasi: bool = False,
    precisions: Precisions | None = None,
    whole: WholeFit | None = None,
) -> dict[str, int | float | None]:
    """For the last fold of `problem` and the last fit of `path`.

    A penalty leaves the deviances and the log-likelihood, and None for all that counts parameters. Least squares reads
    the rows once, for the Breusch-Pagan test, and not at all if it is penalised.
    """
    loss = problem.loss
    fold = problem.folds[-1]
    scores: Scoring
    if whole:
        scores, rank = whole.scores, whole.rank
    else:
        scores = partial(products.scores_with_offset, coefficients=problem.to_base(-1, path.coefficients[-1, -1]))
        rank = dependence(problem, -1).rank if not penalised and is_affordable(problem) else np.nan
    counts = _Counts(**vars(sample_of(problem.design, fold.train, weight_type, precisions)), rank=rank)
    found = {"rank": rank, "df_residual": counts.count - rank}
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        if loss.least_squares:
            has_penalty = penalised and not whole
            mean_square = _mean_square(problem, path, scores) if has_penalty else 2 * path.objective[-1, -1]
            found |= _least_squares(problem, scores, np.float64(mean_square), counts)
        elif loss.has_likelihood:
            found |= _generalised(problem, path, scores, counts, precisions, quasi=quasi)
    return {name: _reported(value, whole=name in ("rank", "df_residual")) for name, value in found.items()}


def _reported(value: float, *, whole: bool) -> int | float | None:
    if not np.isfinite(value):
        return None
    return int(value) if whole and value == int(value) else float(value)


def _criteria(log_likelihood: float, parameters: float, size: float) -> dict[str, float]:
    return {
        "log_likelihood": log_likelihood,
        "aic": 2 * parameters - 2 * log_likelihood,
        "bic": np.log(size) * parameters - 2 * log_likelihood,
    }


def _least_squares(problem: Problem, scores: Scoring, mean_square: np.float64, counts: _Counts) -> dict[str, float]:
    design = problem.design
    train = problem.folds[-1].train
    size = counts.count
    null_square = _null_mean_square(problem)
    intercepts = int(problem.intercept)
    df = np.float64(size - counts.rank)
    model_df = np.float64(counts.rank - intercepts)
    variance = mean_square * size / df if df > 0 else np.float64(np.nan)
    f_statistic = max(null_square - mean_square, 0) * size / model_df / variance if null_square else np.nan
    log_weights = 0.0
    if not counts.frequency:
        log_weights = cell_sums(design, gram=False).log_weight[train].sum() + size * np.log(counts.unit)
    log_likelihood = (log_weights - size * (np.log(2 * np.pi * mean_square) + 1)) / 2
    testable = df > 0 and model_df > 0 and mean_square > (16 * EPSILON) ** 2 * (null_square + design.y_shift**2)
    return {
        "deviance": size * mean_square * counts.precision,
        "null_deviance": size * null_square * counts.precision,
        **_criteria(log_likelihood, counts.rank + 1, size),
        "residual_std_error": np.sqrt(variance * counts.precision),
        "adjusted_r2": 1 - variance / (null_square * size / (size - intercepts)) if df > 0 else np.nan,
        "f_statistic": f_statistic,
        "f_p_value": fdtrc(model_df, df, f_statistic),
        "breusch_pagan_p": _breusch_pagan(problem, scores, counts, mean_square) if testable else np.nan,
    }


def _mean_square(problem: Problem, path: Path, scores: Scoring) -> float:
    train = problem.folds[-1].train
    from_moments = squared_error(problem, -1, train, path.coefficients[-1, -1])
    if from_moments is not None:
        return float(from_moments[0])
    weight, total, *_ = problem.design.blocks.total(_loss_sums, train, problem.loss, scores)
    return float(2 * total / weight)


def _null_mean_square(problem: Problem) -> float:
    design = problem.design
    train = problem.folds[-1].train
    if cell_sums(design, gram=False).gram is None:
        weight, first, second = design.blocks.total(_target_sums, train, design.y_shift)
        mean, square = first / weight, second / weight
    else:
        gram = mean_gram(design, train)[1]
        mean, square = gram[0, -1], gram[-1, -1]
    variance = max(square - mean**2, 0)
    return float(variance if problem.intercept else variance + (mean + design.y_shift) ** 2)


def _target_sums(block: DesignBlock, train: Bools, shift: float) -> Floats:
    sums = np.zeros(3)
    for piece in pieces(block, train):
        target = (piece.y if piece.offset is None else piece.y - piece.offset) - shift
        sums += np.vander(target, 3, increasing=True).T @ weights_of(piece)
    return sums


def _breusch_pagan(problem: Problem, scores: Scoring, counts: _Counts, mean_square: float) -> float:
    """Koenker's form: the observations times the R² of the squared residuals on the columns and a constant."""
    train = problem.folds[-1].train
    whitening = dependence(problem, -1).whitening
    # Weights that are not frequencies claim to even out the variances, so it is the weighted residuals that are tested.
    unit = None if counts.frequency else counts.unit
    sums, square = problem.design.blocks.total(_excess_sums, train, scores, unit, mean_square)
    share = counts.unit / counts.count
    mean = sums[0] * share
    projection = whitening.base @ sums * share
    explained = projection @ projection
    df = len(whitening.base) - 1
    if not problem.intercept:
        # Add the part of the constant that the columns do not span.
        constant = whitening.base @ cell_sums(problem.design, gram=False).first[train].sum(axis=0) * share
        outside = 1 - constant @ constant
        if outside > 1e-9:
            explained += (mean - constant @ projection) ** 2 / outside
            df += 1
    variance = square * share - mean**2
    if df < 1 or variance <= 1e-20:
        return np.nan
    return float(chdtrc(df, counts.count * max(explained - mean**2, 0) / variance))


def _excess_sums(
    block: DesignBlock, train: Bools, scores: Scoring, unit: float | None, mean_square: float
) -> tuple[Floats, float]:
    """With e = residual² / mean square - 1: the weighted sums of e times each base column, and of e²."""
    sums = np.zeros(block.width)
    square = 0.0
    for piece in pieces(block, train):
        excess = (piece.y - scores(piece)[0]) ** 2 / mean_square
        if piece.weights is not None and unit is not None:
            excess *= piece.weights * unit
        excess -= 1
        weighted = excess if piece.weights is None else excess * piece.weights
        sums += products.column_sums(piece, weighted[None])[0]
        square += float(weighted @ excess)
    return sums, square


def _generalised(
    problem: Problem, path: Path, scores: Scoring, counts: _Counts, precisions: Precisions | None, *, quasi: bool
) -> dict[str, float]:
    if path.estimate is not None:
        problem = problem.with_loss(problem.loss.with_estimate(float(path.estimate[-1, -1])))
    loss = problem.loss
    fold = problem.folds[-1]
    blocks = problem.design.blocks
    weight, total, response, offset = blocks.total(_loss_sums, fold.train, loss, scores)
    unit = counts.unit * counts.precision
    deviance = np.float64(2 * total * unit)
    null_loss = _null_loss(problem, loss.guess_intercept(response / weight) - offset / weight)

    estimated = loss.dispersion == "estimated"
    given_unit = unit / precisions.mean if precisions else unit
    dispersion = deviance / (weight * given_unit) if estimated else 1.0
    log_likelihood = -deviance / 2 / dispersion
    # A classifier that predicts every row exactly has a log-likelihood of 0.
    if not loss.classifies:
        log_likelihood += given_unit * blocks.total(_saturated, fold.train, loss, dispersion, precisions)
    free_outputs = loss.outputs - 1 if loss.link == "softmax" else loss.outputs
    parameters = counts.rank * free_outputs + int(estimated) + int(path.estimate is not None)
    if quasi:
        log_likelihood = np.float64(np.nan)
    found = {
        "deviance": deviance,
        "null_deviance": 2 * null_loss * unit,
        # With class weights the fit does not maximise this likelihood.
        **_criteria(log_likelihood, parameters if fold.class_weights is None else np.nan, counts.count),
    }
    if quasi or not loss.classifies:
        df = counts.count - counts.rank
        found["dispersion"] = unit * blocks.total(_pearson, fold.train, loss, scores) / df if df > 0 else np.nan
    return found


def _pearson(block: DesignBlock, train: Bools, loss: Loss, scores: Scoring) -> float:
    total = 0.0
    for piece in pieces(block, train):
        z = scores(piece)
        squares = loss.gradient(piece.y, z) ** 2 / np.maximum(loss.information(piece.y, z), TINY)
        total += float(squares[0] @ weights_of(piece))
    return total


def _loss_sums(block: DesignBlock, train: Bools, loss: Loss, scores: Scoring) -> tuple[float, float, Floats, float]:
    """The weight, and the weighted sums of the loss, the response and the offset."""
    weight = total = offset = 0.0
    response = np.zeros(loss.outputs)
    for piece in pieces(block, train, 8 * loss.outputs):
        weights = weights_of(piece)
        weight += weights.sum()
        total += float(loss.value(piece.y, scores(piece)) @ weights)
        response += loss.response(piece.y) @ weights
        if piece.offset is not None:
            offset += float(np.mean(piece.offset @ weights))
    return weight, total, response, offset


def _null_loss(problem: Problem, guess: Floats) -> float:
    """Of the model with only the offset and the intercept. Without an offset, `guess` is its optimum already."""
    sums_at = partial(problem.design.blocks.total, _null_sums, problem.folds[-1].train, problem.loss)
    return fit_intercept(sums_at, guess)[1] if problem.intercept else sums_at(np.zeros_like(guess))[0]


def _null_sums(block: DesignBlock, train: Bools, loss: Loss, intercept: Floats) -> NullSums:
    sums = 0.0, np.zeros(loss.outputs), np.zeros(loss.outputs)
    for piece in pieces(block, train, 8 * loss.outputs):
        sums = add(sums, null_sums(loss, piece.y, weights_of(piece), piece.offset, intercept))
    return sums


def _saturated(block: DesignBlock, train: Bools, loss: Loss, dispersion: float, precisions: Precisions | None) -> float:
    total = 0.0
    for piece in pieces(block, train):
        weights = weights_of(piece)
        if precisions is None:
            total += loss.saturated_log_likelihood(piece.y, weights, dispersion)
        else:
            factors = precisions.factors[piece.rows]
            total += loss.saturated_log_likelihood(piece.y, weights / factors, dispersion / precisions.mean / factors)
    return total
