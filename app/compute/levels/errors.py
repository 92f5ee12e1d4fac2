"""Standard errors of the ordinary coefficients, in a fit that also has levels.

The bread is the Hessian that is left once the levels are eliminated, and a row's score is that of its columns with the
levels taken out. Degrees of freedom are counted as fixest counts them.
"""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, replace

import numpy as np

from app.compute.arrays import EPSILON, TINY, Bools, Floats, Ints
from app.compute.collinearity import Dependence, dependence
from app.compute.design import products
from app.compute.design.blocks import MappedBlocks
from app.compute.design.groups import Dense
from app.compute.design.matrix import DesignBlock
from app.compute.design.pieces import pieces, weights_of
from app.compute.design.whitening import Whitening
from app.compute.inference.clusters import clustered_meat
from app.compute.inference.coefficients import Inference, prediction_spread, tested, variances_of
from app.compute.inference.covariance import Covariance, Estimate, Method, leans_on
from app.compute.inference.precisions import Precisions
from app.compute.inference.support import Support, confined_directions, spread_support
from app.compute.levels.expansion import LevelScores
from app.compute.levels.fit import LevelFit, LevelSolver
from app.compute.losses import Loss, make_loss
from app.compute.problem import Problem
from app.compute.solution import Path

_INVOLVED = 1e-5
"""A coefficient with more than this part in a direction that vanishes is not estimable."""
_MOST_LEVERAGE = 1 - 1e-8


@dataclass(frozen=True)
class _RowScores:
    """Each row's part in the gradient, once the levels have followed the coefficients."""

    loss: Loss
    scores: LevelScores
    estimate: Estimate
    """For its training cells and weights."""
    to_base: Floats
    """(P, q)."""
    loadings: Floats
    """(K, K P, L): for each score, A'."""

    def pieces(self, block: DesignBlock) -> Iterator[tuple[DesignBlock, Floats, Floats]]:
        """Some rows, their scores z, and the (K, K P, n) derivatives of those in the coefficients."""
        outputs, size = len(self.loadings), len(self.to_base)
        for piece in pieces(block, self.estimate.train, outputs**2 * size):
            assert piece.levels is not None
            columns = piece.levels.scores(self.loadings.reshape(-1, piece.levels.width))
            columns = np.negative(columns, out=columns).reshape(outputs, outputs, size, -1)
            columns[np.diag_indices(outputs)] += products.scores(piece, self.to_base)
            yield piece, self.scores(piece), columns.reshape(outputs, outputs * size, -1)

    def __call__(self, block: DesignBlock) -> Iterator[tuple[Ints, Floats]]:
        for piece, z, columns in self.pieces(block):
            slopes = self.loss.gradient(piece.y, z) * (self.estimate.unit * weights_of(piece))
            yield piece.rows, np.einsum("kn,kpn->pn", slopes, columns)


class LevelErrors:
    def __init__(self, solver: LevelSolver, fit: LevelFit, loss: float, precisions: Precisions | None) -> None:
        """`fit` is the solver's last, and unpenalised. `loss` is its sum over the rows."""
        self._solver = solver
        self._sample = sample = solver.sample
        plain = solver.problem
        outputs = plain.loss.outputs
        self._expansion = solver.information()
        self._reduced = solver.reduced() if plain.loss.least_squares else solver.reduce(self._expansion)
        self._inverse = self._reduced.inverse(self._reduced.hessian)
        self._found = self._dependence(plain)
        self.problem = copy(plain)
        """The same, with the dependence of its columns once the levels are taken out."""
        self.problem.dependences = [dict.fromkeys((False, True), self._found)]

        self._rows = solver.rows.without_singletons()
        self._blocks = solver.blocks if self._rows is solver.rows else solver.blocks_of(self._rows)
        # A fixed term's constant is counted among the levels.
        self._n_columns = self._found.rank + solver.variances.edf.sum() / outputs
        self.df_residual = self._rows.count - self._n_columns - self._rows.fixed_parameters()
        self.dispersion = solver.variances.dispersion
        if solver.estimates_dispersion and not solver.terms.random.any():
            pearson = 2 * loss if plain.loss.least_squares else self._expansion.pearson
            self.dispersion = pearson / self.df_residual if self.df_residual > 0 else 0.0

        self._estimate = Estimate(
            make_loss("squared"),
            solver.weighing.train,
            np.zeros((1, plain.design.width)),
            None,
            dependence(plain, 0).whitening,
            sample.unit,
            sample.frequency,
            precisions,
        )
        loadings = self._reduced.loadings.reshape(-1, outputs, outputs * plain.size)
        self._row_scores = _RowScores(
            solver.loss,
            solver.scores(fit.coefficients, fit.effects),
            self._estimate,
            plain.to_base(0, np.eye(plain.size)),
            np.ascontiguousarray(np.moveaxis(loadings, 0, -1)),
        )

    def infer(self, path: Path, method: Method, confidence: float) -> Inference:
        """`path` holds the same fit."""
        solver = self._solver
        loss = solver.loss
        method = self._counted(method)
        df = self.df_residual if solver.estimates_dispersion else np.inf
        variance = np.full((loss.outputs, self.problem.size), np.nan)
        fits: list[Covariance] = []
        supports = []
        own_df = None
        has_errors = solver.weighing.class_weights is None and loss.has_std_errors and method.n_clusters != 1
        if self._found.rank and self.df_residual > 0 and has_errors:
            if loss.has_likelihood and method.classical:
                matrix = self._inverse * (self.dispersion if solver.estimates_dispersion else 1)
                own_df = self._satterthwaite() if solver.estimates_dispersion else None
            else:
                matrix = self._inverse @ self._meat(method) @ self._inverse
                supports = [self._support(clusters, method.kind) for clusters in method.ways]
            fits = self._whitened(matrix)
            directions = self.problem.scalings[0].to_original(self._found.root.T)
            rows = np.vstack([variances_of(directions, each) for each in fits])
            variance[-len(rows) :] = rows
        if self.df_residual <= 0:
            df = 0
        elif method.n_clusters:
            df = method.n_clusters - 1
        inference = tested(self.problem, path, variance, fits, supports, df=df, confidence=confidence, own_df=own_df)
        if not loss.least_squares or self.df_residual <= 0:
            return inference
        weight = self._sample.count * self._sample.precision
        spread = prediction_spread(solver.problem, np.sqrt(self.dispersion), self.df_residual, weight)
        return replace(inference, prediction=spread)

    def _counted(self, method: Method) -> Method:
        """Without the clusters that have only singletons and separated rows."""
        renumbered = []
        for clusters in method.clusters:
            of_row = clusters[self._rows.numbers]
            codes = np.full_like(clusters, -1)
            codes[self._rows.numbers] = (np.cumsum(np.bincount(of_row) > 0) - 1)[of_row]
            renumbered.append(codes)
        return replace(method, clusters=renumbered)

    def _dependence(self, plain: Problem) -> Dependence:
        scaling = plain.scalings[0]
        outputs = plain.loss.outputs
        hessian = np.einsum("kpkq->pq", self._reduced.hessian.reshape(outputs, plain.size, outputs, -1))
        used = hessian.diagonal() > 0
        values, own_vectors = np.linalg.eigh(hessian[np.ix_(used, used)])
        vectors = np.zeros((plain.size, len(values)))
        vectors[used] = own_vectors
        kept = values > self._reduced.floor
        null = vectors[:, ~kept]
        inestimable = ~used | (np.abs(null) > _INVOLVED).any(axis=1)
        inestimable[0] |= (np.abs(scaling.to_original(null.T)[:, 0]) > _INVOLVED).any()
        root = vectors[:, kept] * np.sqrt(self._sample.count * self._sample.precision / values[kept])
        whitening = Whitening(plain.to_base(0, root.T), 0) if kept.any() else Whitening(root.T, 0)
        return Dependence(int(kept.sum()), null, inestimable, root, whitening, np.zeros(plain.size), EPSILON)

    def _whitened(self, matrix: Floats) -> list[Covariance]:
        """From the covariance of the standardised coefficients: one for each of the loss's independent fits."""
        outputs = np.eye(self._solver.loss.outputs)
        from_columns = np.linalg.pinv(self._found.root)
        contrasts = (np.kron(own, from_columns) for _, _, own in self._solver.loss.independent_fits(outputs))
        return [Covariance(contrast @ matrix @ contrast.T) for contrast in contrasts]

    def _prior_part(self, term: int) -> Floats:
        """A' diag(strength) A: what a random term adds to the variance of the gradient, over the dispersion."""
        loadings = self._row_scores.loadings[:, :, self._solver.terms.of_level == term]
        return self._solver.variances.strengths[term] * (loadings @ loadings.mT).sum(axis=0)

    @np.errstate(invalid="ignore", divide="ignore")
    def _satterthwaite(self) -> Floats | None:
        """A coefficient that is learned between few levels has about as few degrees of freedom."""
        edf = self._solver.variances.edf
        if not edf.any() or self._solver.loss.outputs > 1:
            return None
        to_original = self.problem.scalings[0].to_original(np.eye(self.problem.size))
        pulls = self._inverse @ to_original
        total = np.vecdot(to_original.T, pulls.T)
        n_levels = self._solver.terms.totals(self._rows.level_weights > 0)
        within = total.copy()
        spread = np.zeros(len(total))
        for term in np.flatnonzero(edf).tolist():
            prior = self._prior_part(term)
            # In a balanced table the levels' mean square has edf / kept degrees of freedom, where `kept` is the share
            # of their means that shrinking keeps. The prior's part is that same share of what rests on the mean square.
            kept = (edf[term] + np.vdot(self._inverse, prior)) / n_levels[term]
            between = np.vecdot(pulls.T, pulls.T @ prior) / kept
            spread += between**2 * kept / edf[term]
            within -= between
        return np.maximum(total**2 / (spread + within.clip(0) ** 2 / self.df_residual), 1)

    def _meat(self, method: Method) -> Floats:
        terms = self._solver.terms
        count = self._rows.count
        row_scores = self._row_scores
        nested: Bools = np.zeros(len(terms.sizes), bool)
        if method.clusters:
            nested = np.logical_or.reduce([self._rows.nested_in(clusters) for clusters in method.clusters])
            # A random effect that lies within a cluster is part of that cluster's error, and so stays in its score.
            stays = (nested & terms.random)[terms.of_level]
            row_scores = replace(row_scores, loadings=row_scores.loadings * ~stays)
            size = row_scores.loadings.shape[1]
            meat = clustered_meat(self._blocks, row_scores, size, method.clusters, by_fewer=True)
            edf = self._solver.variances.edf[~nested].sum() / self._solver.loss.outputs
            meat *= (count - 1) / (count - self._found.rank - edf - self._rows.fixed_parameters(nested))
        elif method.kind == "hc3":
            pivots = (self._reduced.curvatures + self._reduced.shrinkage).reshape(len(terms.of_level), -1).T
            inverses = self._inverse * self._sample.precision, self._sample.precision / np.maximum(pivots, TINY)
            meat = self._blocks.total(_row_meat, row_scores, inverses)
        else:
            meat = self._blocks.total(_row_meat, row_scores, None) * count / self.df_residual
        meat *= self._sample.precision**2
        for term in np.flatnonzero(terms.random & ~nested).tolist():
            meat += self.dispersion * self._prior_part(term)
        return meat

    def _support(self, clusters: Ints | None, kind: str) -> Support:
        """The leverage is that of the columns less the levels. Whether one is confined to a cluster shows in itself."""
        plain = self._solver.problem
        scaling = plain.scalings[0]
        root = self._found.root
        blocks = MappedBlocks(self._blocks, _AsLeastSquares(self._row_scores, root))
        identity = Whitening(np.eye(root.shape[1]), root.shape[1])
        estimate = replace(self._estimate, base=np.zeros((1, root.shape[1])), whitening=identity)
        support = spread_support(blocks, estimate, scaling.to_original(root.T), clusters, kind)
        confined = confined_directions(self._blocks, self._estimate, self._sample.count, clusters)
        leaning = leans_on(confined, scaling.to_original(dependence(plain, 0).root.T))
        return replace(support, lacking=support.lacking | leaning)


@dataclass(frozen=True)
class _AsLeastSquares:
    """Makes a block of whitened columns and Pearson residuals, in which the last score stands for all."""

    row_scores: _RowScores
    root: Floats

    def __call__(self, block: DesignBlock) -> DesignBlock:
        assert block.levels is not None
        own = self.row_scores
        columns = products.scores(block, self.root.T @ own.to_base)
        columns -= block.levels.scores(self.root.T @ own.loadings[-1, -len(self.root) :])
        with np.errstate(all="ignore"):
            z = own.scores(block)
            residuals = -own.loss.gradient(block.y, z)[-1]
            if own.loss.has_likelihood and not own.loss.least_squares:
                roots = np.sqrt(np.maximum(own.loss.information(block.y, z)[-1], TINY))
                columns *= roots
                residuals /= roots
        return replace(block, groups=[Dense(columns)], y=residuals, offset=None, levels=None)


def _row_meat(block: DesignBlock, row_scores: _RowScores, inverses: tuple[Floats, Floats] | None) -> Floats:
    """Given the inverses of the bread and of each level's curvature (K, L), the meat is HC3's."""
    size = row_scores.loadings.shape[1]
    meat = np.zeros((size, size))
    estimate = row_scores.estimate
    for piece, z, columns in row_scores.pieces(block):
        cases = estimate.case_weights(piece)
        slopes = row_scores.loss.gradient(piece.y, z)
        if inverses is not None:
            assert piece.levels is not None
            information = row_scores.loss.information(piece.y, z) * cases
            # What several terms leave of a residual multiplies, exactly so in a balanced table.
            left = np.prod([1 - information * inverses[1][:, codes] for codes in piece.levels.codes], axis=0)
            leverage = 1 - left + information * np.einsum("kpn,kpn->kn", inverses[0] @ columns, columns)
            slopes = slopes * (leverage < _MOST_LEVERAGE) / np.maximum(1 - leverage, EPSILON)
        scores = np.einsum("kn,kpn->pn", slopes * np.sqrt(estimate.unit * weights_of(piece) * cases), columns)
        meat += scores @ scores.T
    return meat
