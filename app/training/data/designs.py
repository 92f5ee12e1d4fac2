"""Reads the rows for a round of fits: one design where they can share it, else one design each."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from app.compute.arrays import Floats, Ints
from app.compute.design.matrix import Design, Fold
from app.compute.resampling import Cells, coarsen
from app.errors import Invalid
from app.features.base_design import BaseDesign, folds_can_share
from app.features.encoder import Encoder
from app.features.frame import Source
from app.features.learning import Learned, Learner
from app.training.candidate import Candidate
from app.training.data.folds import FINAL, FitId, Round
from app.training.data.observations import Observations


@dataclass(frozen=True)
class SharedDesign:
    """Fits on one design. Its lists run in step."""

    candidate: Candidate
    design: Design
    encoder: Encoder
    cells: Cells
    cell_weights: Floats
    roles: list[FitId]
    folds: list[Fold]
    learned: list[Learned]
    widths: list[Ints]
    """How many columns each term has."""

    @property
    def final(self) -> int | None:
        """Where the final fit is, if it is here."""
        return len(self.roles) - 1 if self.roles[-1] == FINAL else None

    def inputs_of(self, fold: int, columns: Ints) -> list[str]:
        """The input columns behind some of a fold's columns. The constant has none."""
        terms = np.searchsorted(np.cumsum(self.widths[fold]), columns[columns > 0] - 1, side="right")
        return list(dict.fromkeys(name for term in terms for name in self.candidate.layout.term_columns[term]))


def read_batches(candidate: Candidate, fits: Round, rows: Observations, source: Source) -> Iterator[SharedDesign]:
    """The batch with the final fit comes first."""
    layout, preprocess = candidate.layout, candidate.spec.preprocess
    _check_weights(fits, rows)
    learner = Learner(source, preprocess, fits.cells, rows.response.weights)
    learned = learner.learn(layout, [part.train for part in fits.parts], drop_first=candidate.one_hot == "drop_first")
    if folds_can_share(layout, clipped=preprocess.clip is not None):
        yield _read(candidate, fits, learned, rows, source)
        return
    for index in reversed(range(len(learned))):
        cells, parts = coarsen(fits.cells, [fits.parts[index]])
        yield _read(candidate, Round(cells, [fits.roles[index]], parts), [learned[index]], rows, source)


def _check_weights(fits: Round, rows: Observations) -> None:
    if rows.response.weights is None:
        return
    cell_weights = fits.cells.tally(weights=rows.response.weights)[:, 0]
    for role, part in zip(fits.roles, fits.parts, strict=True):
        if not part.train @ cell_weights:
            detail = f"Every training row of fold {role.fold} has weight 0. Remove such rows, or set `cv` to 'none'."
            raise Invalid("invalid_folds", detail, field="cv")


def _read(
    candidate: Candidate, fits: Round, learned: list[Learned], rows: Observations, source: Source
) -> SharedDesign:
    base = BaseDesign(candidate.layout, learned)
    design = base.read(source, fits.cells, rows.response)
    columns, widths = zip(*base.maps(), strict=True)
    term_factors = _term_factors(candidate)
    folds = [
        Fold(part.train, part.test, own, np.append(0, np.repeat(term_factors, counts)), class_weights)
        for part, own, counts, class_weights in zip(
            fits.parts, columns, widths, _class_weights(candidate, fits, rows), strict=True
        )
    ]
    weights = rows.response.weights
    cell_weights = design.cell_rows.astype(float) if weights is None else fits.cells.tally(weights=weights)[:, 0]
    return SharedDesign(
        candidate, design, base.encoder, fits.cells, cell_weights, fits.roles, folds, learned, list(widths)
    )


def _term_factors(candidate: Candidate) -> Floats:
    """A term's penalty is multiplied by the factor of each column that it is made from."""
    given, layout = candidate.spec.penalty.factors, candidate.layout
    if not given:
        return np.ones(len(layout.terms))
    return np.array([np.prod([given.get(name, 1) for name in set(names)]) for names in layout.term_columns], float)


def _class_weights(candidate: Candidate, fits: Round, rows: Observations) -> list[Floats] | list[None]:
    """`balanced` gives each class that a fold has the same total weight."""
    if candidate.spec.class_weight is None or rows.n_classes is None:
        return [None] * len(fits.parts)
    classes = np.nan_to_num(rows.response.y).astype(np.intp)
    by_cell = fits.cells.tally(classes, rows.n_classes, rows.response.weights)
    totals = [part.train @ by_cell for part in fits.parts]
    return [total.sum() / np.count_nonzero(total) / np.where(total > 0, total, np.inf) for total in totals]
