"""Fits `words()` beside a linear or an additive model, through the offset.

1. The other terms are fitted as if there were no text.
2. Each column of text is fitted to what they leave, with a penalty of its own. One that does not help is left empty.
3. The other terms are fitted again, with the text's held-out scores as an offset. Its fitted scores would have taken
   up noise, and so would shrink both the coefficients and their errors.
4. Steps 2 and 3 are repeated once, since in step 1 the other terms took credit for some of what the text explains.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from app.compute.arrays import Bools, Floats, Ints
from app.compute.design.matrix import DesignBlock
from app.compute.design.pieces import pieces, weights_of
from app.compute.links import Link
from app.compute.losses import Loss
from app.compute.solvers.factored_ridge import N_FOLDS, RidgeRows, fit_ridge
from app.errors import Notice
from app.features.encoding import Encoding
from app.features.kinds.words import PlannedWords, Words
from app.features.words.corpus import Corpus
from app.features.words.vocabulary import Vocabulary
from app.progress import Tick, no_tick, ticking
from app.training.models.fitter import Description, Fitter, FoldFit
from app.training.models.fold_model import FoldModel, Sigmoids
from app.training.models.kind import ModelKind
from app.training.models.losses import loss_for

_STATISTICS_THAT_HOLD = ("residual_std_error", "breusch_pagan_p", "dispersion")
"""The others count parameters, or compare with a null model, and would do either without the words."""


@dataclass(frozen=True)
class WordsFoldModel:
    others: FoldModel
    scores: Floats
    """(outputs, rows of the table)."""

    @property
    def link(self) -> Link | None:
        return self.others.link

    @property
    def shape(self) -> tuple[int, int]:
        return self.others.shape

    def at(self, points: slice) -> FoldModel:
        return replace(self, others=self.others.at(points))

    def __call__(self, block: DesignBlock) -> Floats:
        return self.others(block) + _at_rows(self.scores, block)


@dataclass(frozen=True)
class _Joined:
    """One fit's words, and the fitter of its other terms."""

    scores: Floats
    terms: list[Words]
    """Only the final fit keeps them."""
    fitter: Fitter
    index: int
    """Of the fit, in that fitter's design."""


class WordsFitter(Fitter):
    _final: tuple[_Joined, FoldFit]
    """From `fit_final`. The fit is that of the other terms."""

    def __init__(self, alone: Fitter, kind: ModelKind) -> None:
        """`alone` fits the other terms."""
        super().__init__(alone.shared, alone.observed, alone.lambdas)
        self._alone = alone
        self._kind = kind
        layout = self.shared.candidate.layout
        self._has_other_terms = len(layout.terms) + len(layout.compact) > 1
        self._joined: dict[tuple[int, int], _Joined] = {}
        """By fit and point."""

    def fit_paths(self, points: Ints, tick: Tick) -> None:
        """A whole path shares the words of its first point."""
        self._alone.fit_paths(points, no_tick)
        for joined in self._join_all(range(len(self.shared.folds)), 0, tick):
            if joined.fitter is not self._alone:
                joined.fitter.fit_paths(points, no_tick)

    def path_model(self, index: int) -> FoldModel:
        joined = self._joined[index, 0]
        return WordsFoldModel(joined.fitter.path_model(joined.index), joined.scores)

    def final_path(self) -> Floats | None:
        return self._joined[len(self.shared.folds) - 1, 0].fitter.final_path()

    def fit_point(self, indices: Sequence[int], point: int, tick: Tick) -> list[FoldFit]:
        fits = []
        for index, joined in zip(indices, self._join_all(indices, point, tick), strict=True):
            [fit] = joined.fitter.fit_point([joined.index], point, no_tick)
            fits.append(replace(fit, index=index, model=WordsFoldModel(fit.model, joined.scores)))
        return fits

    def fit_final(self, point: int, tick: Tick) -> FoldFit:
        assert self.shared.final is not None
        [joined] = self._join_all([self.shared.final], point, tick)
        fit = joined.fitter.fit_final(point, no_tick)
        self._final = joined, fit
        return replace(fit, index=self.shared.final, model=WordsFoldModel(fit.model, joined.scores))

    def describe(self, final: FoldFit, encoding: Encoding, calibration: Sigmoids | None) -> Description:
        joined, fit = self._final
        description = joined.fitter.describe(fit, encoding, calibration)
        if not all(term.is_empty for term in joined.terms):
            held = {name: value for name, value in description.statistics.items() if name in _STATISTICS_THAT_HOLD}
            description = replace(description, statistics=held)
        predictor = description.predictor
        return replace(
            description,
            predictor=predictor.model_copy(update={"compact": [*predictor.compact_terms, *joined.terms]}),
            notices=[*description.notices, *(_unused(term) for term in joined.terms if term.is_empty)],
        )

    def _join_all(self, indices: Sequence[int], point: int, tick: Tick) -> list[_Joined]:
        waiting = [index for index in indices if (index, point) not in self._joined]
        fits = self._alone.fit_point(waiting, point, no_tick) if waiting else []
        for fit in ticking(fits, len(fits), tick):
            joined = self._join(fit)
            if joined.fitter is not self._alone and self._has_other_terms:
                [again] = joined.fitter.fit_point([joined.index], point, no_tick)
                joined = self._join(replace(again, index=fit.index))
            self._joined[fit.index, point] = joined
        return [self._joined[index, point] for index in indices]

    def _join(self, others: FoldFit) -> _Joined:
        """Fits the text to what `others` leave. If none helps, the other terms keep the fitter that they had alone."""
        index = others.index
        rows, weights, z = self._training_rows(others)
        has_constant = self.spec.model.intercept
        y = self.observed.response.y[rows]
        loss = self._loss(y, z, weights)
        fold = self._inner_folds(rows)
        scores = np.zeros((len(z), len(self.observed.response.y)))
        held_out = np.zeros_like(z)
        constant = np.zeros(len(z))
        terms = []
        for planned, corpus in self._corpora(index):
            vocabulary = Vocabulary.learn(corpus, rows, len(z))
            offset = z + held_out + constant[:, None]
            fit = fit_ridge(RidgeRows(*vocabulary.factors(rows), y, weights, offset, fold, has_constant), loss)
            if fit is None:
                terms.append(planned.empty(len(z)))
                continue
            coefficients = vocabulary.unscaled(fit.coefficients)
            own = vocabulary.scores(coefficients)
            scores += own
            held_out += fit.held_out
            constant += fit.constant
            if index == self.shared.final:
                terms.append(planned.fitted(vocabulary, coefficients, own[:, rows], weights, float(fit.held_out.std())))
        if not held_out.any():
            return _Joined(scores, terms, self._alone, index)
        # Rows that this fit does not train on were held out from all of the text's folds.
        offset = scores.copy()
        offset[:, rows] = held_out
        shared = self.shared.only(index).with_offset(partial(_at_rows, offset))
        return _Joined(scores, terms, self._kind.fitter(shared, self.observed, self.lambdas), 0)

    def _corpora(self, index: int) -> list[tuple[PlannedWords, Corpus]]:
        learned = zip(self.shared.candidate.layout.compact, self.shared.learned[index].compact, strict=True)
        return [(planned, corpus) for planned, corpus in learned if isinstance(planned, PlannedWords)]

    def _training_rows(self, fit: FoldFit) -> tuple[Ints, Floats, Floats]:
        """Those that have weight, ascending: their numbers, their weights with a mean of 1, and the fit's scores."""
        fold = self.shared.folds[fit.index]
        found = [piece for block in self.shared.design.blocks.map(_scored, fit.model, fold.train) for piece in block]
        rows, weights, z = (np.concatenate(each, axis=-1) for each in zip(*found, strict=True))
        if fold.class_weights is not None:
            weights = weights * fold.class_weights[self.observed.response.y[rows].astype(int)]
        order = np.argsort(rows)
        return rows[order], weights[order] / weights.mean(), z[:, order]

    def _loss(self, y: Floats, z: Floats, weights: Floats) -> Loss:
        loss = loss_for(self.spec.model, self.observed.n_classes)
        return loss.with_estimate(loss.estimate(y, z[0], weights) or 1) if loss.estimated_parameter else loss

    def _inner_folds(self, rows: Ints) -> Ints:
        """A declared group stays in one, and so do a row's copies, or words that only name them would seem to help."""
        together = self.observed.copies if self.observed.groups is None else self.observed.groups.of_row
        # A single group cannot be held out from itself.
        units = rows if together is None or not np.ptp(together[rows]) else together[rows]
        distinct, unit_of_row = np.unique(units, return_inverse=True)
        return np.random.default_rng(self.spec.seed).permutation(len(distinct))[unit_of_row] % N_FOLDS


def _scored(block: DesignBlock, model: FoldModel, cells: Bools) -> list[tuple[Ints, Floats, Floats]]:
    return [(piece.rows, weights_of(piece), model(piece)[0]) for piece in pieces(block, cells)]


def _at_rows(scores: Floats, block: DesignBlock) -> Floats:
    return scores[:, block.rows]


def _unused(term: Words) -> Notice:
    column = term.variables[0].column
    message = f"The words of {column!r} predict held-out rows no better than chance would, so they add nothing."
    return Notice(code="words_unused", message=message, column=column)
