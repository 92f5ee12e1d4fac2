"""How a column's training rows were spread. It is stored with the model, and so outlives the dataset."""

from collections.abc import Iterable
from typing import Self

import numpy as np
from pydantic import Field, NonNegativeInt, model_validator

from app.compute.arrays import Floats, Ints
from app.features.encoding import Encoding, Stored, Variable
from app.features.frame import Labels, Source
from app.features.variables import in_sort_order, labels_of, numbers_of
from app.spec.base import Label

MOST_LEVELS = 100
_N_BINS = 10


class NumberDistribution(Stored):
    deciles: list[float]
    """Nine values that rows had, which may repeat. Empty if no row had a value."""
    counts: list[NonNegativeInt]
    """Of the rows below the first decile if it repeats, then of the others up to each decile, then beyond the last."""
    n_missing: NonNegativeInt

    @classmethod
    def of(cls, values: Floats) -> Self:
        known = np.sort(values[~np.isnan(values)])
        places = np.arange(1, _N_BINS) * (len(known) - 1) // _N_BINS
        deciles = known[places] if len(known) else known
        counts = count_between(deciles, known)
        return cls(deciles=deciles.tolist(), counts=counts.tolist(), n_missing=len(values) - len(known))

    @model_validator(mode="after")
    def _has_a_count_for_each_bin(self) -> Self:
        if len(self.deciles) not in (0, _N_BINS - 1) or self.deciles != sorted(self.deciles):
            raise ValueError("there must be nine deciles in order, or none")
        if len(self.counts) != len(self.deciles) + 2:
            raise ValueError("the deciles must be two fewer than the counts")
        return self


class LabelDistribution(Stored):
    levels: list[Label] = Field(max_length=MOST_LEVELS)
    """The commonest."""
    counts: list[NonNegativeInt]
    """Of the rows of each level, and then of all other levels."""
    n_missing: NonNegativeInt
    n_single: NonNegativeInt
    """The levels that one row alone had. About as many new ones can be expected in as many new rows."""

    @classmethod
    def of(cls, labels: Labels) -> Self:
        # Ties would otherwise fall in the order of the whole table, test rows included.
        labels = in_sort_order(labels)
        counts = np.bincount(labels.codes[labels.codes >= 0], minlength=len(labels.levels))
        commonest = np.argsort(-counts, kind="stable")[: min(MOST_LEVELS, np.count_nonzero(counts))]
        return cls(
            levels=[labels.levels[index] for index in commonest],
            counts=[*counts[commonest].tolist(), int(counts.sum() - counts[commonest].sum())],
            n_missing=len(labels) - int(counts.sum()),
            n_single=int(np.count_nonzero(counts == 1)),
        )

    @model_validator(mode="after")
    def _has_a_count_for_each_level(self) -> Self:
        if len(self.counts) != len(self.levels) + 1:
            raise ValueError("the levels must be one fewer than the counts")
        return self


Distribution = NumberDistribution | LabelDistribution
Distributions = dict[str, Distribution]


def read_distributions(variables: Iterable[Variable], encoding: Encoding, source: Source, rows: Ints) -> Distributions:
    """By name. A column of numbers has levels if the model takes it only as labels."""
    numbers = {variable.name for variable in encoding.numbers}
    labels = {variable.name for variable in encoding.labels}
    found: Distributions = {}
    for variable in variables:
        column = source.column(variable.column)[rows]
        if variable.name not in numbers and (variable.name in labels or isinstance(column, Labels)):
            found[variable.name] = LabelDistribution.of(labels_of(variable, column))
        else:
            found[variable.name] = NumberDistribution.of(numbers_of(variable, column))
    return found


def count_between(deciles: Floats, ordered: Floats) -> Ints:
    """A value within rounding of a decile counts as equal to it."""
    if not len(deciles):
        return np.array([0, len(ordered)])
    rounding = 1e-13 * np.abs(deciles).max()
    # Were the rows below a very common value in its bin, a move from the one to the other would not show.
    below = np.searchsorted(ordered, deciles[0] - rounding) if deciles[0] == deciles[1] else 0
    return np.diff([0, below, *np.searchsorted(ordered, deciles + rounding, side="right"), len(ordered)])
