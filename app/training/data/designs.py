"""Reads the rows for a round of fits: one design where they can share it, else one design each."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from app.compute.arrays import Bools, Floats, Ints
from app.compute.design.blocks import MappedBlocks
from app.compute.design.matrix import Design, DesignBlock, Fold
from app.compute.inference.precisions import Precisions
from app.compute.resampling import Cells, Part, coarsen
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
    """Fits on one design. Its lists run in step, and a fit is named by its index in them."""

    candidate: Candidate
    design: Design
    encoder: Encoder
    cells: Cells
    cell_weights: Floats
    """As the design has them, with the `precisions`."""
    scored_weights: Floats
    """Of each cell, as the metrics have them."""
    precisions: Precisions | None
    fits: list[FitId]
    folds: list[Fold]
    learned: list[Learned]
    widths: list[Ints]
    """How many columns each term has."""
    first_fold: int = 0
    """The encoder's number for the first fit."""

    @property
    def final(self) -> int | None:
        """The index of the final fit, if it is here."""
        return len(self.fits) - 1 if self.fits[-1] == FINAL else None

    def n_train(self, index: int) -> int:
        return int(self.design.cell_rows[self.folds[index].train].sum())

    def only(self, index: int) -> "SharedDesign":
        """One of the fits, on the same blocks."""
        return replace(
            self,
            fits=[self.fits[index]],
            folds=[self.folds[index]],
            learned=[self.learned[index]],
            widths=[self.widths[index]],
            first_fold=self.first_fold + index,
        )

    def with_offset(self, scores: Callable[[DesignBlock], Floats]) -> "SharedDesign":
        """With the (K, n) scores of terms that were fitted apart added to the offset. The rows are not read again."""
        design = self.design
        add = partial(DesignBlock.with_more_offset, scores=scores)
        blocks = MappedBlocks(design.blocks, add)
        design = replace(
            design, blocks=blocks, exact_blocks=lambda: MappedBlocks(self.design.exact_blocks(), add), cache={}
        )
        return replace(self, design=design)

    def test_weight(self, index: int) -> float:
        return float(self.folds[index].test @ self.scored_weights)

    def inputs_of(self, index: int, columns: Ints) -> list[str]:
        """The input columns behind some of a fit's columns. The constant has none."""
        terms = np.searchsorted(np.cumsum(self.widths[index]), columns[columns > 0] - 1, side="right")
        return list(dict.fromkeys(name for term in terms for name in self.candidate.layout.term_columns[term]))


def read_designs(candidate: Candidate, round_: Round, observed: Observations, source: Source) -> Iterator[SharedDesign]:
    """The design with the final fit comes first."""
    spec = candidate.spec
    if observed.common is not None:
        round_ = _on_own_rows(round_, observed.usable_by(candidate), observed.common)
    _check_weights(round_, observed)
    learner = Learner(source, spec.preprocess, round_.cells, observed.response.weights)
    training = [part.train for part in round_.parts]
    learned = learner.learn(candidate.layout, training, drop_first=spec.one_hot == "drop_first")
    if folds_can_share(candidate.layout, clipped=spec.preprocess.clip is not None):
        yield _read(candidate, round_, learned, observed, source)
        return
    for index in reversed(range(len(learned))):
        alone = Round([round_.fits[index]], *coarsen(round_.cells, [round_.parts[index]]))
        yield _read(candidate, alone, [learned[index]], observed, source)


def _on_own_rows(round_: Round, usable: Bools, common: Bools) -> Round:
    """Where candidates drop different rows, each trains on all that it can use, and is tested on those that all can."""
    cells = round_.cells
    of_row = cells.of_row.astype(np.int32)
    # Each cell's uncommon rows get a cell of their own.
    split = Cells(np.where(usable & (of_row >= 0), of_row + cells.count * ~common, -1), 2 * cells.count)
    parts = [Part(np.tile(part.train, 2), np.append(part.test, np.zeros_like(part.test))) for part in round_.parts]
    n_rows = split.tally()[:, 0]
    if not all(part.train @ n_rows for part in parts):
        detail = "Every training row of some fold lacks a value. Take 'drop' out of the grid, or use other folds."
        raise Invalid("invalid_folds", detail, field="cv")
    return Round(round_.fits, *coarsen(split, parts))


def _check_weights(round_: Round, observed: Observations) -> None:
    if observed.response.weights is None:
        return
    cell_weights = round_.cells.tally(weights=observed.response.weights)[:, 0]
    for fit, part in zip(round_.fits, round_.parts, strict=True):
        if not part.train @ cell_weights:
            detail = f"Every training row of fold {fit.fold} has weight 0. Remove such rows, or set `cv` to 'none'."
            raise Invalid("invalid_folds", detail, field="cv")


def _read(
    candidate: Candidate, round_: Round, learned: list[Learned], observed: Observations, source: Source
) -> SharedDesign:
    base = BaseDesign(candidate.layout, learned)
    precisions = _precisions(candidate, round_, observed)
    response = observed.response
    if precisions:
        given = 1 if response.weights is None else response.weights
        response = replace(response, weights=given * precisions.factors)
    design = base.read(source, round_.cells, response)
    column_maps, widths = zip(*base.maps(), strict=True)
    term_factors = _term_factors(candidate)
    class_weights = _class_weights(candidate, round_, observed)
    folds = []
    for index, part in enumerate(round_.parts):
        # The constant comes first, and is never penalised.
        factors = np.append(0, np.repeat(term_factors, widths[index]))
        folds.append(Fold(part.train, part.test, column_maps[index], factors, class_weights[index]))
    cell_weights, scored_weights = (
        design.cell_rows.astype(float) if weights is None else round_.cells.tally(weights=weights)[:, 0]
        for weights in (response.weights, observed.response.weights)
    )
    return SharedDesign(
        candidate,
        design,
        base.encoder,
        round_.cells,
        cell_weights,
        scored_weights,
        precisions,
        round_.fits,
        folds,
        learned,
        list(widths),
    )


def _precisions(candidate: Candidate, round_: Round, observed: Observations) -> Precisions | None:
    if not candidate.spec.exposure_power:
        return None
    assert observed.exposure is not None
    powers = observed.exposure**candidate.spec.exposure_power
    # The last part is the final fit's, if that is here.
    rows = np.flatnonzero(round_.cells.rows_in(round_.parts[-1].train))
    mean = float(np.average(powers[rows], weights=observed.truth(rows)[1]))
    return Precisions(powers / mean, mean)


def _term_factors(candidate: Candidate) -> Floats:
    """A term's penalty is multiplied by the factor of each column that it is made from."""
    given = candidate.spec.penalty.factors
    layout = candidate.layout
    if not given:
        return np.ones(len(layout.terms))
    return np.array([np.prod([given.get(name, 1) for name in set(names)]) for names in layout.term_columns], float)


def _class_weights(candidate: Candidate, round_: Round, observed: Observations) -> list[Floats] | list[None]:
    """`balanced` gives each class that a fold has the same total weight."""
    if candidate.spec.class_weight is None or observed.n_classes is None:
        return [None] * len(round_.parts)
    classes = np.nan_to_num(observed.response.y).astype(np.intp)
    by_cell = round_.cells.tally(classes, observed.n_classes, observed.response.weights)
    totals = [part.train @ by_cell for part in round_.parts]
    return [total.sum() / np.count_nonzero(total) / np.where(total > 0, total, np.inf) for total in totals]
