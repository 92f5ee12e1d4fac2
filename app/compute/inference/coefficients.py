"""Standard errors, tests and intervals for the coefficients of an unpenalised fit."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import orth
from scipy.special import stdtr, stdtrit

from app.compute.arrays import TINY, Bools, Floats
from app.compute.collinearity import MAX_SIDE, dependence
from app.compute.inference.covariance import Covariance, Estimate, Method, covariance, leans_on
from app.compute.inference.precisions import Precisions, sample_of
from app.compute.inference.support import Support, corrected_p_value, misleads, supports
from app.compute.problem import Problem
from app.compute.solution import Path


@dataclass(frozen=True)
class PredictionSpread:
    """A new row's variance is sigma² (1 + |root @ (1, x - centre)|²), x being its columns after the constant."""

    sigma: float
    df: float
    centre: Floats
    """(p - 1,)."""
    root: Floats
    """(rank, p)."""


@dataclass(frozen=True)
class JointCovariance:
    """Of all of a fit's coefficients, in factors: on the original scale the matrix itself may cancel too much."""

    directions: Floats
    """(rank, P): each whitened column's original coefficients."""
    whitened: Covariance
    inestimable: Bools
    """(P,)."""

    def variance(self, gradient: Floats) -> float:
        """Of a function of the coefficients, by the delta method. `gradient` has a row for each free output."""
        if self._rests_on_inestimable(np.abs(gradient).max(axis=0)):
            return np.nan
        return self.whitened.of(self._whiten(gradient).reshape(-1, 1)).item()

    def variances(self, gradients: Floats) -> Floats:
        """The same for many functions of a fit with one output. `gradients` has a row for each function."""
        combinations = self._whiten(gradients).T
        [variances] = variances_of(combinations, self.whitened)
        lacking = self._rests_on_inestimable(np.abs(gradients))
        if self.whitened.confined is not None:
            lacking |= leans_on(self.whitened.confined, combinations)
        return np.where(lacking, np.nan, variances)

    def _whiten(self, gradients: Floats) -> Floats:
        # A fold's columns may be fewer than the problem's.
        return gradients @ self.directions[:, : gradients.shape[1]].T

    def _rests_on_inestimable(self, sizes: Floats) -> Bools:
        """`sizes` are of gradients, which lie along the last axis."""
        matters = sizes > 1e-9 * sizes.max(axis=-1, keepdims=True)
        return (matters & self.inestimable[: sizes.shape[-1]]).any(axis=-1)


@dataclass(frozen=True)
class Inference:
    """On the original scale, and NaN for what is not estimable or not defined.

    The first five are (K, P) like the coefficients. A multinomial model's rows are each class against the first, so
    its row 0 is NaN.
    """

    std_error: Floats
    statistic: Floats
    p_value: Floats
    low: Floats
    high: Floats
    vif: Floats
    """(P,)."""
    prediction: PredictionSpread | None
    """For least squares with rows to spare."""
    df: float
    """Of the t tests; infinite for z tests."""
    joint: JointCovariance | None
    """None without standard errors, and for the separate fits of one-vs-rest."""
    inestimable: Bools
    """(P,): the collinear columns."""
    supports: list[Support]
    """For a sandwich: of each way of clustering, or of the rows."""
    corrected: Bools
    """(supports, P): where so few clusters inform a coefficient that its p-value and interval allow for it."""


def infer(
    problem: Problem, path: Path, *, weight_type: str, method: Method, confidence: float, precisions: Precisions | None
) -> Inference | None:
    """For the last fold of `problem` and the last fit of `path`, which must be unpenalised and not separated.

    The result is None for more than `MAX_SIDE` coefficients. Class weights, or a loss without standard errors, leave
    only `vif`. Classical least squares reads no row.
    """
    loss = problem.loss
    fold = problem.folds[-1]
    scaling = problem.scalings[-1]
    coupled_outputs = loss.outputs - 1 if loss.link == "softmax" else 1
    if coupled_outputs * problem.size > MAX_SIDE:
        return None
    found = dependence(problem, -1)
    sample = sample_of(problem.design, fold.train, weight_type, precisions)
    size = sample.count
    df = np.inf if loss.dispersion == "fixed" and not method.quasi else size - found.rank
    directions = scaling.to_original(found.root.T)

    prediction = None
    if loss.least_squares and df > 0:
        weight = size * sample.precision
        prediction = prediction_spread(problem, float(np.sqrt(2 * path.objective[-1, -1] * weight / df)), df, weight)

    variance = np.full(path.coefficients.shape[2:], np.nan)
    fits = []
    found_supports = []
    if prediction and method.classical:
        unit_variance = prediction.sigma**2 / (size * sample.precision)
        fits = [Covariance(unit_variance * np.eye(found.rank))]
        variance[0] = unit_variance * np.square(directions).sum(axis=0)
    elif found.rank and df > 0 and fold.class_weights is None and loss.has_std_errors:
        if path.estimate is not None:
            loss = loss.with_estimate(float(path.estimate[-1, -1]))
        for own_loss, positive, base in loss.independent_fits(problem.to_base(-1, path.coefficients[-1, -1])):
            fit = Estimate(
                own_loss, fold.train, base, positive, found.whitening, sample.unit, sample.frequency, precisions
            )
            fits.append(covariance(problem.design.blocks, fit, sample, method))
        rows = np.vstack([variances_of(directions, each) for each in fits])
        variance[-len(rows) :] = rows
        # A kink's own sandwich takes the size of each row's score for known.
        if method.clusters or (loss.smooth and not (loss.has_likelihood and method.classical)):
            found_supports = supports(problem.design.blocks, fit, size, directions, method)
    if method.n_clusters and df > 0:
        df = method.n_clusters - 1
    inference = tested(problem, path, variance, fits, found_supports, df=df, confidence=confidence)
    return replace(inference, prediction=prediction)


def prediction_spread(problem: Problem, sigma: float, df: float, weight: float) -> PredictionSpread:
    """For the last fold, whose rows have this `weight` in all."""
    scaling = problem.scalings[-1]
    width = problem.folds[-1].columns.shape[1]
    root = (dependence(problem, -1).root.T / scaling.scale)[:, :width] / np.sqrt(weight)
    return PredictionSpread(sigma, df, scaling.centre[1:width], root)


def tested(
    problem: Problem,
    path: Path,
    variance: Floats,
    fits: list[Covariance],
    found_supports: list[Support],
    *,
    df: float,
    confidence: float,
    own_df: Floats | None = None,
) -> Inference:
    """From the coefficients' (K, P) variances, and their covariances. `own_df` (P,) takes the place of `df`."""
    loss = problem.loss
    scaling = problem.scalings[-1]
    found = dependence(problem, -1)
    directions = scaling.to_original(found.root.T)
    variance[:, found.inestimable] = np.nan
    for support in found_supports:
        variance[:, support.lacking] = np.nan

    estimate = scaling.to_original(path.coefficients[-1, -1]) if path.original is None else path.original[-1, -1]
    if loss.link == "softmax":
        estimate = estimate - estimate[0]
    std_error = np.sqrt(variance)
    with np.errstate(divide="ignore", invalid="ignore"):
        statistic = estimate / std_error
    test_df = df if own_df is None else own_df
    margin = -stdtrit(test_df, (1 - confidence) / 2) * std_error
    p_value = 2 * stdtr(test_df, -np.abs(statistic))
    corrected = np.array([misleads(each.bias, each.df, df) for each in found_supports], bool).reshape(-1, problem.size)
    for support, few in zip(found_supports, corrected, strict=True):
        bias, few_df = support.bias[few], support.df[few]
        p_value[:, few] = np.maximum(p_value[:, few], corrected_p_value(statistic[:, few] ** 2, bias, few_df))
        own_margin = -stdtrit(few_df, (1 - confidence) / 2) * std_error[:, few] / np.sqrt(bias)
        margin[:, few] = np.maximum(margin[:, few], own_margin)
    return Inference(
        std_error=std_error,
        statistic=np.where(np.isinf(statistic), np.nan, statistic),
        p_value=p_value,
        low=estimate - margin,
        high=estimate + margin,
        vif=_variance_inflation(problem),
        prediction=None,
        df=df,
        joint=_joint(directions, fits[0], found.inestimable, found_supports) if len(fits) == 1 else None,
        inestimable=found.inestimable,
        supports=found_supports,
        corrected=corrected,
    )


def _joint(directions: Floats, whitened: Covariance, inestimable: Bools, found: list[Support]) -> JointCovariance:
    """What has no error as a coefficient has none in a joint test or a marginal effect."""
    confined = []
    for support in found:
        # A coefficient may rest on next to one cluster though no column is confined to it.
        others = support.lacking & ~inestimable & ~leans_on(support.confined, directions)
        confined += [*support.confined.T, *(_moving_alone(directions)[others] if others.any() else ())]
    if confined:
        whitened = replace(whitened, confined=orth(np.column_stack(confined), rcond=1e-6))
    return JointCovariance(directions, whitened, inestimable)


def _moving_alone(directions: Floats) -> Floats:
    """(P, r): for each coefficient, the whitened direction of length 1 in which it moves and no other does."""
    moving = np.linalg.pinv(directions / np.maximum(np.linalg.norm(directions, axis=0), TINY))
    return moving / np.maximum(np.linalg.norm(moving, axis=1, keepdims=True), TINY)


def variances_of(directions: Floats, whitened: Covariance) -> Floats:
    """(m, P). Each row of `directions` is a whitened column's original coefficients."""

    def diagonal(matrix: Floats) -> Floats:
        outputs = [slice(start, start + len(directions)) for start in range(0, len(matrix), len(directions))]
        return np.array([(directions * (matrix[own, own] @ directions)).sum(axis=0) for own in outputs])

    variance = diagonal(whitened.matrix)
    # Two-way clustering can give a negative variance, which is none. One within rounding of 0 is 0.
    rounding = 1e-12 * np.abs(whitened.matrix).max() * np.square(directions).sum(axis=0)
    variance = np.where(variance < -rounding, np.nan, np.maximum(variance, 0))
    if whitened.unknown is not None:
        variance[diagonal(whitened.unknown) > 1e-9 * variance] = np.nan
    return variance


def _variance_inflation(problem: Problem) -> Floats:
    """1 / (1 - R²) of each column on the others, uncentred if there is no intercept."""
    found = dependence(problem, -1)
    scaling = problem.scalings[-1]
    mean_square = (np.hypot(scaling.std, scaling.mean - scaling.centre) / scaling.scale) ** 2
    vif = np.where(found.inestimable, np.nan, np.maximum(np.vecdot(found.root, found.root) * mean_square, 1))
    vif[0] = np.nan
    return vif
