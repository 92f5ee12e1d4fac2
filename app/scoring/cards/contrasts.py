"""What each cell of a card adds to the score of a row that has every axis at its base.

The model is asked for the scores of made-up rows, so it does not matter how it codes its labels or centres its effects.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import ndtri

from app.compute.additive.lookup import EffectTable, Lookup
from app.compute.arrays import Floats, Ints
from app.compute.steps.numbering import in_steps
from app.features.encoder import Encoded, model_matrix
from app.features.encoding import flag_of, own_terms
from app.features.kinds.numbers import product
from app.features.variables import Variables
from app.scoring.cards.axes import LabelAxis, LevelsAxis, StepAxis, TermAxis
from app.scoring.cards.card import Card, CardTable
from app.scoring.effects.margins import Margins
from app.scoring.predictors.additive import Additive, StoredEffect
from app.scoring.scorer import Scorer
from app.spec.results import Coefficient

if TYPE_CHECKING:
    from app.compute.inference.coefficients import JointCovariance

Levels = dict[int, Ints]
"""Made-up rows: their levels on some axes. On the others they are at the base."""
_ROUNDING = 1e-3
"""Standard errors are stored to four digits, so a direction that is weaker than this is only their rounding."""


class Contrasts:
    def __init__(self, card: Card, scorer: Scorer, bases: Sequence[int]) -> None:
        self._card = card
        self._columns = scorer.columns
        self._encoding = card.model.encoding
        self._bases = bases

    def effects(self) -> tuple[float, Floats]:
        """The score z at the bases, without any offset, and what each cell adds to it."""
        card = self._card
        score = self._score_function()
        base = score({})[0]
        effects = np.empty(card.n_cells)
        for table in card.tables:
            axis = card.axes[table.axes[0]]
            if isinstance(axis, LevelsAxis):
                values = np.pad(axis.term.values[0], (0, len(axis.levels) - len(axis.term.shares)))
                base += values[self._bases[table.axes[0]]]
            else:
                values = score(self._grid(table))
            effects[table.cells] = self._against_bases(values, table)
        slope, intercept = card.predictor.calibration[0] if card.predictor.calibration else (1, 0)
        return float(slope * base + intercept), slope * effects

    @np.errstate(all="ignore")
    def linear_margins(self, covariance: "JointCovariance", coefficients: Sequence[Coefficient]) -> Floats:
        """Half the width of each cell's interval. NaN where there is none, as for `fixed()` and `random()`."""
        spans = Margins(self._encoding, coefficients)
        margins = np.full(self._card.n_cells, np.nan)
        for table in self._term_tables():
            columns = model_matrix(self._encoded(self._grid(table)).groups, self._columns.column_map)
            gradients = np.pad(self._against_bases(columns, table), ((0, 0), (1, 0)))
            in_std_errors = [spans.in_std_errors(gradient[None]) for gradient in gradients]
            own = np.sqrt(covariance.variances(gradients)) * in_std_errors
            margins[table.cells] = np.where(gradients.any(axis=1), own, 0)
        return margins

    @np.errstate(all="ignore")
    def additive_margins(self, confidence: float) -> Floats:
        """From the errors of the centred effects, for the inputs that are in no pair."""
        predictor = self._card.predictor
        assert isinstance(predictor, Additive)
        paired = {axis for table in self._card.tables if len(table.axes) > 1 for axis in table.axes}
        terms = own_terms(self._encoding.terms)
        alone = {
            terms[table.grid[0].input]: EffectTable(table.grid, _variances(stored))
            for table, stored in zip(predictor.tables(self._encoding), predictor.effects, strict=True)
            if len(table.grid) == 1
        }
        margins = np.full(self._card.n_cells, np.nan)
        for table in self._term_tables():
            place = table.axes[0]
            axis = self._card.axes[place]
            if place in paired or not isinstance(axis, TermAxis):
                continue
            x = self._additive_inputs(self._grid(table), predictor)
            centred, uncentred = Lookup([alone[axis.term]], 2).total(x)
            base = self._bases[place]
            # A level that training never met has the average effect, which centring has made 0.
            variances = np.where(centred > 0, uncentred + uncentred[base], centred[base])
            # A missing value that training never met is filled in, and may so fall in the base's own step.
            nodes = x[terms.index(axis.term)]
            variances[(nodes == nodes[base]) | (np.arange(len(nodes)) == base)] = 0
            margins[table.cells] = ndtri((1 + confidence) / 2) * np.sqrt(variances)
        return margins

    def _score_function(self) -> Callable[[Levels], Floats]:
        predictor = self._card.predictor
        if isinstance(predictor, Additive):
            lookup = Lookup(predictor.tables(self._encoding), 1)
            return lambda levels: predictor.bases[0] + lookup.total(self._additive_inputs(levels, predictor))[0]
        scores = predictor.model_copy(update={"compact": [], "calibration": None}).scores(self._columns)
        return lambda levels: scores(self._encoded(levels), None)[0]

    def _term_tables(self) -> list[CardTable]:
        return [table for table in self._card.tables if isinstance(self._card.axes[table.axes[0]], TermAxis)]

    def _grid(self, table: CardTable) -> Levels:
        return dict(zip(table.axes, np.indices(table.shape).reshape(len(table.axes), -1), strict=True))

    def _against_bases(self, values: Floats, table: CardTable) -> Floats:
        """Differences along each axis in turn leave only what no smaller table holds."""
        grid = values.reshape(*table.shape, *values.shape[1:])
        for side, axis in enumerate(table.axes):
            grid = grid - grid.take([self._bases[axis]], axis=side)
        return grid.reshape(values.shape)

    def _on_axes(self, levels: Levels) -> Iterator[tuple[TermAxis, Ints | int]]:
        for place, axis in enumerate(self._card.axes):
            if isinstance(axis, TermAxis):
                yield axis, levels.get(place, self._bases[place])

    def _filled(self, n_rows: int) -> Variables:
        numbers = np.repeat([[1.0], *([each.fill] for each in self._encoding.numbers)], n_rows, axis=1)
        return Variables(numbers, np.zeros((len(self._encoding.labels), n_rows), np.int32))

    def _encoded(self, levels: Levels) -> Encoded:
        """As a linear model takes them."""
        variables = self._filled(_count_rows(levels))
        for axis, own in self._on_axes(levels):
            if isinstance(axis, StepAxis):
                variables.numbers[1 + axis.term.factors[0].variable] = axis.stand_ins[own]
            else:
                variables.slots[axis.term.labels[0]] = own
        return self._columns.encoder.encode(variables)

    def _additive_inputs(self, levels: Levels, predictor: Additive) -> Floats:
        """A step is known by the value of its term, such as a log, so these rows cannot go through the encoder."""
        places = {term: place for place, term in enumerate(own_terms(self._encoding.terms))}
        x = np.zeros((len(places), _count_rows(levels)))
        at_fills = self._filled(1)
        self._columns.encoder.encode(at_fills)
        for axis, own in self._on_axes(levels):
            if isinstance(axis, LabelAxis):
                x[places[axis.term]] = np.where(own < axis.n_slots, own, np.nan)
            elif isinstance(axis, StepAxis):
                values = axis.stand_ins
                if flag_of(axis.term) not in self._encoding.terms:
                    values[-1:] = product(axis.term.factors, at_fills)
                x[places[axis.term]] = values[own]
        return in_steps(x, predictor.edges)


def _variances(effect: StoredEffect) -> Floats:
    """(2, nodes): of each effect as it is stored, and as it was before the mean was taken from it.

    Those are taken for independent. With shares w, a variance v then became  v (1 - 2w) + Σ w² v.
    """
    centred, shares = np.square(effect.std_error[0]), np.array(effect.share)
    met = shares > 0
    centring = np.diag(1 - 2 * shares[met]) + shares[met] ** 2
    uncentred = np.zeros(len(shares))
    uncentred[met] = np.linalg.lstsq(centring, centred[met], rcond=_ROUNDING)[0]
    return np.array([centred, np.maximum(uncentred, 0)])


def _count_rows(levels: Levels) -> int:
    return max(map(len, levels.values()), default=1)
