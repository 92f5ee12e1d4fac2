"""How many clusters, or rows, a sandwich error rests on, and what its test is then worth.

A sandwich adds up each cluster's squared score. Where a few clusters decide a coefficient, the fit passes close to
them, so that sum is both too small and noisy. Both follow from each cluster's share of the coefficient's leverage.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import orth
from scipy.special import fdtrc, fdtri

from app.compute.arrays import TINY, Bools, Floats, Ints
from app.compute.design import products
from app.compute.design.blocks import Blocks, in_batches
from app.compute.design.matrix import DesignBlock
from app.compute.design.pieces import pieces, weights_of
from app.compute.design.whitening import summed_row_products
from app.compute.inference.covariance import Estimate, Method, inverse_bread, leans_on

_LEVEL = 0.05
_TOO_OFTEN = 0.1
"""The usual test stands unless, at `_LEVEL`, it would reject a true null this often."""
_NEXT_TO_NOTHING = 0.2
"""A sandwich that is expected to show less than this share of the variance is no estimate of it."""
_FREQUENCIES = np.sqrt([2, 3, 5, 7])


@dataclass(frozen=True)
class Support:
    """For one way of clustering, or for single rows. All but `confined` are (P,)."""

    count: Floats
    """The effective number of clusters: how many of equal weight would say as much."""
    bias: Floats
    """The sandwich's expectation over the true variance."""
    df: Floats
    """Its degrees of freedom, by Satterthwaite's approximation."""
    confined: Floats
    """(r, t): orthonormal whitened directions that move only one or two clusters, or one row."""
    lacking: Bools
    """The coefficients that get no error."""


def misleads(bias: Floats | float, df: Floats | float, usual_df: float, n_tested: int = 1) -> Bools:
    """Whether the usual test of so many coefficients is far from its level."""
    critical = fdtri(n_tested, min(usual_df, 1e9), 1 - _LEVEL)
    return np.asarray(corrected_p_value(critical, bias, df, n_tested) > _TOO_OFTEN)


def corrected_p_value(f: Floats | float, bias: Floats | float, df: Floats | float, n_tested: int = 1) -> Floats:
    """Of Wald's F, taken as Hotelling's. It is NaN where more is tested than the degrees of freedom allow."""
    left = df - n_tested + 1
    return np.asarray(fdtrc(n_tested, left, f * bias * left / df))


@np.errstate(all="ignore")
def supports(
    blocks: Blocks[DesignBlock], estimate: Estimate, size: float, directions: Floats, method: Method
) -> list[Support]:
    """One for each way of clustering, else one for the rows. `directions` (r, P) are as in `JointCovariance`."""
    inverse = inverse_bread(blocks, estimate, size, with_pearson=False)[0] if _weighs_rows(estimate) else None
    loadings = directions if inverse is None else inverse @ directions
    found = []
    for clusters in method.ways:
        support = spread_support(blocks, estimate, loadings, clusters, method.kind)
        confined = confined_directions(blocks, estimate, size, clusters)
        found.append(replace(support, confined=confined, lacking=support.lacking | leans_on(confined, directions)))
    return found


@np.errstate(all="ignore")
def spread_support(
    blocks: Blocks[DesignBlock], estimate: Estimate, loadings: Floats, clusters: Ints | None, kind: str
) -> Support:
    """From how the leverage is spread alone. `loadings` (r, P) give each coefficient's pull on the whitened columns."""
    on_base = (loadings / np.maximum(np.abs(loadings).max(axis=0), TINY)).T @ estimate.whitening.base
    if clusters is None:
        count, bias, df = _worth(blocks.total(_powers_of_rows, estimate, on_base))
        # HC3 inflates each residual by as much as the fit has shrunk it, and by that again.
        bias = 1 / bias if kind == "hc3" else bias
    else:
        count, bias, df = _worth(_powers_of_clusters(blocks, estimate, on_base, clusters))
        bias = bias * (clusters.max() + 1) / clusters.max()
    return Support(count, bias, df, loadings[:, :0], bias < _NEXT_TO_NOTHING)


def _weighs_rows(estimate: Estimate) -> bool:
    """Whether each row's information is one number that the model predicts. Otherwise all rows count alike."""
    return estimate.loss.has_likelihood and len(estimate.base) == 1


def _information(estimate: Estimate, piece: DesignBlock) -> tuple[Floats, Floats]:
    """How many cases each row stands for, and the information in each of them."""
    case_weights = estimate.case_weights(piece)
    information = estimate.derivatives(piece)[1][0, 0] if _weighs_rows(estimate) else 1
    return estimate.unit * weights_of(piece) / case_weights, case_weights * information


def _powers(leverage: Floats, variance: Floats, cases: Floats) -> Floats:
    """The sums over clusters that `_worth` takes. The first two are (P, clusters)."""
    both = leverage * variance
    squares = leverage**2 @ cases, variance**2 @ cases, both @ cases
    return np.array([leverage @ cases, variance @ cases, *squares, both * leverage @ cases, both * variance @ cases])


def _worth(powers: Floats) -> tuple[Floats, Floats, Floats]:
    """The count, bias and degrees of freedom, from the clusters' shares s of the leverage and v of the variance.

    The fit takes from each cluster's score its share s of their sum, so the scores that the sandwich sees have the
    covariance C = M diag(v) M', with M = I - s1'. The bias is tr C, and the degrees of freedom are (tr C)² / tr C².
    """
    s, v = powers[:2]
    ss, vv, sv, ssv, svv = powers[2:] / [s * s, v * v, s * v, s * s * v, s * v * v]
    trace = np.maximum(1 - 2 * sv + ss, 0)
    trace_of_square = vv * (1 + 2 * ss) - 4 * svv + 2 * ssv - 2 * ss * sv + ss**2 / 2 + 2 * (sv - ss / 2) ** 2
    return 1 / vv, trace, np.maximum(trace**2 / trace_of_square, 1)


def _powers_of_rows(block: DesignBlock, estimate: Estimate, loadings: Floats) -> Floats:
    sums = np.zeros((7, len(loadings)))
    for piece in pieces(block, estimate.train, len(loadings)):
        cases, information = _information(estimate, piece)
        leverage = products.scores(piece, loadings) ** 2 * information
        sums += _powers(leverage, leverage, cases)
    return sums


def _powers_of_clusters(blocks: Blocks[DesignBlock], estimate: Estimate, loadings: Floats, clusters: Ints) -> Floats:
    """The more the errors of a cluster have in common, the more a large one outweighs the rest."""
    count = int(clusters.max()) + 1
    correlation = _correlation(*blocks.total(_residual_sums, estimate, clusters, count))
    parts = []
    for batch in in_batches(len(loadings), 2 * count):
        leverage, shared = blocks.total(_leverage_sums, estimate, loadings[batch], clusters, count)
        parts.append(_powers(leverage, (1 - correlation) * leverage + correlation * shared**2, np.ones(count)))
    return np.hstack(parts)


def _leverage_sums(block: DesignBlock, estimate: Estimate, loadings: Floats, clusters: Ints, count: int) -> Floats:
    sums = np.zeros((2, len(loadings), count))
    for piece in pieces(block, estimate.train, len(loadings)):
        cases, information = _information(estimate, piece)
        pulls = products.scores(piece, loadings) * np.sqrt(information)
        products.add_to_groups(sums[0], clusters[piece.rows], cases * pulls**2)
        products.add_to_groups(sums[1], clusters[piece.rows], cases * pulls)
    return sums


def _residual_sums(block: DesignBlock, estimate: Estimate, clusters: Ints, count: int) -> Floats:
    """For each cluster: its cases, and the sums of their Pearson residuals and of the squares of those."""
    sums = np.zeros((3, count))
    for piece in pieces(block, estimate.train):
        cases, information = _information(estimate, piece)
        residuals = estimate.slopes(piece)[0] * estimate.case_weights(piece) / np.sqrt(np.maximum(information, TINY))
        products.add_to_groups(sums, clusters[piece.rows], cases * np.vander(residuals, 3, increasing=True).T)
    return sums


def _correlation(cases: Floats, sums: Floats, squares: Floats) -> float:
    """Within clusters. Each counts once, since the fit leaves little of a large one's common error."""
    paired = cases >= 2
    if not paired.any() or not squares.any():
        return 0
    common = np.mean((sums**2 - squares)[paired] / (cases * (cases - 1))[paired])
    return float(np.clip(common / np.mean(squares / cases), 0, 0.99))


def confined_directions(blocks: Blocks[DesignBlock], estimate: Estimate, size: float, clusters: Ints | None) -> Floats:
    """Those of the base columns that the model spans, and that are 0 outside one row or two clusters."""
    base = estimate.whitening.base
    side = len(_FREQUENCIES)
    spreads = np.linalg.eigvalsh(blocks.total(_spread_sums, estimate, clusters).T.reshape(-1, side, side))[:, ::-1]
    columns = np.flatnonzero(spreads[:, 1 if clusters is None else 2] < 1e-12 * spreads[:, 0])
    if not len(columns):
        return np.empty((len(base), 0))
    picked = np.zeros((len(columns), base.shape[1]))
    picked[np.arange(len(columns)), columns] = 1
    with_all, with_own = blocks.total(summed_row_products, estimate.train, picked)
    whitened = base @ with_all.T / np.sqrt(size / estimate.unit * with_own.diagonal())
    spanned = np.vecdot(whitened.T, whitened.T) > 1 - 1e-6
    return orth(whitened[:, spanned], rcond=1e-6) if spanned.any() else whitened[:, :0]


def _spread_sums(block: DesignBlock, estimate: Estimate, clusters: Ints | None) -> Floats:
    """Each cluster has an arbitrary vector h. The rank of a column's sum of z² hh' counts its clusters, up to four."""
    sums = np.zeros((len(_FREQUENCIES) ** 2, block.width))
    for piece in pieces(block, estimate.train, len(sums)):
        vectors = np.sin(np.outer(_FREQUENCIES, 1.0 + (piece.rows if clusters is None else clusters[piece.rows])))
        sums += products.diagonal(piece, (vectors[:, None] * vectors).reshape(len(sums), -1))
    return sums
