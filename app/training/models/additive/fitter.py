"""The fitter for additive models. Each fold chooses its own knots or edges, link, smoothing and pairs."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from app.compute.additive.axes import InputFacts
from app.compute.additive.components import Inputs
from app.compute.additive.fit import AdditiveFit, fit_additive
from app.compute.additive.grids import Ruler
from app.compute.additive.lookup import EffectTable, Lookup
from app.compute.additive.rows import AdditiveRows
from app.compute.additive.search import Wishes
from app.compute.arrays import Floats
from app.compute.design.matrix import DesignBlock
from app.compute.design.threads import Threads, blas_threads, one_blas_thread
from app.compute.links import Link, respond
from app.compute.losses import Loss, make_loss
from app.compute.steps.edges import choose_edges
from app.compute.steps.numbering import Edges
from app.features.encoding import Encoding
from app.progress import Tick, ticking
from app.scoring.predictors.additive import Additive, StoredAxis, StoredEffect
from app.spec.results import Fit
from app.training.data.designs import SharedDesign
from app.training.data.observations import Observations
from app.training.models.additive.pairs import wanted_pairs
from app.training.models.additive.rows import TrainingRows
from app.training.models.additive.sizes import FITS_AT_ONCE, SAMPLES_AT_ONCE
from app.training.models.fitter import Description, FoldFit, PathlessFitter
from app.training.models.fold_model import FoldModel, Sigmoids
from app.training.models.losses import loss_for
from app.training.models.monotone import directions, flattened, label_steps

_POWER_UNDER_A_LOG_LINK = 1.25
"""Of Tweedie's variance, between that of counts and that of amounts."""
_ADVICE = "Look for extreme values in the target, the weights or the offset"


@dataclass(frozen=True)
class AdditiveFoldModel:
    inputs: Callable[[DesignBlock], Floats]
    lookup: Lookup
    base: Floats
    loss: Loss
    gives_means: bool
    """Where each fold chooses its link, their outputs can be pooled only as predictions."""

    @property
    def link(self) -> Link:
        return "identity" if self.gives_means else self.loss.link

    @property
    def shape(self) -> tuple[int, int]:
        return 1, len(self.base)

    def at(self, points: slice) -> FoldModel:
        return self

    def curves(self, block: DesignBlock) -> Floats:
        """The scores without the offset."""
        return self.base[:, None] + self.lookup.total(self.inputs(block))

    def __call__(self, block: DesignBlock) -> Floats:
        z = self.curves(block)
        if block.offset is not None:
            z += block.offset
        return (respond(self.loss.link, z) if self.gives_means else z).reshape(*self.shape, -1)


class AdditiveFitter(PathlessFitter):
    _final: tuple[TrainingRows, AdditiveFit, Edges]

    def __init__(self, shared: SharedDesign, observed: Observations, chosen_loss: Loss | None = None) -> None:
        """`chosen_loss` settles what a spec without a loss leaves to each fit."""
        super().__init__(shared, observed)
        self._chosen_loss = chosen_loss

    def _fit_each(self, indices: Sequence[int], tick: Tick) -> Iterator[FoldFit]:
        groups = self.observed.groups.of_row if self.observed.groups else None
        # The final fit is last and takes longest, so it starts first.
        waiting = [(index, TrainingRows(self.shared, index, groups)) for index in reversed(indices)]
        # A fit is too many small steps for BLAS to share out, so folds run side by side. Those that pass over the
        # blocks again have all the cores for that.
        step = SAMPLES_AT_ONCE if all(rows.sampled_share == 1 for _, rows in waiting) else 1

        def side_by_side(threads: Threads) -> Iterator[FoldFit]:
            for start in range(0, len(waiting), step):
                samples = [(index, rows, *rows.sample()) for index, rows in waiting[start : start + step]]
                yield from threads.map(lambda each: self._fit(*each), samples)

        with closing(Threads(min(blas_threads(), FITS_AT_ONCE))) as threads, one_blas_thread():
            fits = list(ticking(side_by_side(threads), len(waiting), tick))
        yield from fits

    def fit_final(self, point: int, tick: Tick) -> FoldFit:
        """With a fold beside it, so that no core is idle."""
        assert self.shared.final is not None
        return self.fit_point(sorted({self.shared.final, 0}), point, tick)[-1]

    def describe(self, final: FoldFit, encoding: Encoding, calibration: Sigmoids | None) -> Description:
        rows, fitted, edges = self._final
        tables = self._tables(rows, fitted)
        weight, sizes = rows.total(_weighted_sizes, Lookup(list(tables.values()), len(fitted.base)))
        importances = dict(zip(tables, sizes.T / weight, strict=True))
        with one_blas_thread():
            errors = fitted.std_errors(tables)
        shares = fitted.shares(tables)
        edf = fitted.edf()
        stored = []
        for inputs in sorted(tables, key=lambda inputs: -importances[inputs].mean()):
            table = tables[inputs]
            stored.append(
                StoredEffect(
                    axes=[_stored_axis(ruler, edges) for ruler in table.grid],
                    effect=table.effect.tolist(),
                    std_error=_rounded(errors[inputs]),
                    share=shares[inputs].tolist(),
                    importance=importances[inputs].tolist(),
                    edf=edf[inputs],
                    trend=None if table.trend is None else table.trend.tolist(),
                )
            )
        loss = fitted.loss
        predictor = Additive(link=loss.link, bases=fitted.base.tolist(), effects=stored, calibration=calibration)
        fit = Fit(n_rows=self.shared.n_train(final.index), solver="reml", converged=fitted.converged, link=loss.link)
        fit.iterations = fitted.passes
        for name in ("delta", "theta") if self.spec.loss else ():
            setattr(fit, name, getattr(loss, name, None))
        notices = [flattened(self.spec, encoding.term_name(rows.terms[index])) for index in fitted.flattened]
        return Description(predictor, fit, _ADVICE, statistics={"edf": sum(edf.values())}, notices=notices)

    def _fit(self, index: int, rows: TrainingRows, sample: AdditiveRows, facts: list[InputFacts]) -> FoldFit:
        # A fit caches twelve times a sample's size on it, which must go with the fit and not with the batch.
        sample = replace(sample)
        layout = self.shared.candidate.layout
        signs = directions(self.spec, layout) | label_steps(self.spec, layout, self.shared.learned[index].levels)
        monotone = {rows.terms.index(term): sign for term, sign in signs.items()}
        wishes = Wishes(self._losses(index), wanted_pairs(self.spec, layout), monotone)
        edges: Edges = {}
        flat_curves = []
        if self.spec.model.shape == "steps":
            curves = fit_additive(sample, facts, wishes)
            most = self.spec.model.max_steps
            edges = choose_edges(sample, facts, curves, monotone, self._dates(rows), rows.shifts, most)
            flat_curves = curves.flattened
            rows = rows.in_steps(edges)
            sample, facts = rows.sample()
            if len(wishes.losses) > 1:
                # The edges were chosen under the curves' link, so the steps keep it.
                wishes = replace(wishes, losses=[curves.loss])
        fitted = fit_additive(sample, facts, wishes, None if rows.sampled_share == 1 else rows.total)
        if index == self.shared.final:
            # An input that its constraint has flattened gets no edges, so only its curve can tell.
            self._final = rows, replace(fitted, flattened=flat_curves or fitted.flattened), edges
        lookup = Lookup(list(self._tables(rows, fitted).values()), len(fitted.base))
        model = AdditiveFoldModel(rows.inputs, lookup, fitted.base, fitted.loss, self.spec.loss is None)
        return FoldFit(index, 0, model, fitted.converged)

    def _losses(self, index: int) -> list[Loss]:
        if self.spec.loss:
            return [loss_for(self.spec.model, self.observed.n_classes)]
        if self._chosen_loss:
            return [self._chosen_loss]
        y = self.observed.response.y[self.shared.cells.rows_in(self.shared.folds[index].train)]
        under_log_link = [make_loss("tweedie", {"power": _POWER_UNDER_A_LOG_LINK})] if 0 <= y.min() < y.max() else []
        return [make_loss("squared"), *under_log_link]

    def _tables(self, rows: TrainingRows, fitted: AdditiveFit) -> dict[Inputs, EffectTable]:
        if self.spec.model.shape == "curves":
            return fitted.tables(with_trend=self._dates(rows))
        return fitted.tables_within_rows()

    def _dates(self, rows: TrainingRows) -> list[int]:
        dates = self.shared.candidate.layout.dates
        return [index for index, term in enumerate(rows.terms) if term.factors and term.factors[0].variable in dates]


def _stored_axis(ruler: Ruler, edges: Edges) -> StoredAxis:
    if ruler.input in edges:
        return StoredAxis(input=ruler.input, edges=edges[ruler.input].tolist())
    return StoredAxis(input=ruler.input, knots=None if ruler.labelled else ruler.knots.tolist())


def _weighted_sizes(rows: AdditiveRows, lookup: Lookup) -> tuple[float, Floats]:
    return rows.weights.sum(), np.abs(lookup.effects(rows.x)) @ rows.weights


def _rounded(errors: Floats) -> list[list[float]]:
    """Their other digits would be a third of a stored model."""
    return [[float(f"{error:.4g}") for error in row] for row in errors.tolist()]
