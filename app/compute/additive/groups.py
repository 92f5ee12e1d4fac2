"""Rows of one declared group share some of their noise, so together they say less than as many other rows would.

How much less is a design effect: the variance of an estimate, over what it would be with independent rows. It is large
for an input that is constant within groups, and 1 for one that varies freely within them (Moulton, 1986):

    design effect = 1 + (that of a mean - 1) × the input's constancy within groups
"""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array
from scipy.stats import rankdata

from app.compute.arrays import TINY, Floats, Ints

_BINS = 4
"""Of equal counts, into which a number is cut to measure its constancy."""
_NAMES_THE_GROUPS = 0.9
"""A label does so above this constancy, and with more than this many levels for each group."""


class Groups:
    def __init__(self, codes: Ints, x: Floats, labelled: Sequence[bool]) -> None:
        self.labelled = labelled
        self.of_row = np.unique(codes, return_inverse=True)[1]
        self.count = int(self.of_row.max()) + 1
        self.members = csr_array((np.ones(len(codes)), (self.of_row, np.arange(len(codes)))))
        """(groups, n): 1 where a row is in a group."""
        self._constancy = np.array([self._constancy_of(*each) for each in zip(x, labelled, strict=True)])

    def constancy(self, inputs: Sequence[int]) -> float:
        """From 0, for an effect that varies freely within groups, to 1 for one that is constant in each."""
        return float(self._constancy[list(inputs)].prod())

    def design_effect(self, inputs: Sequence[int], of_a_mean: float) -> float:
        return 1 + (of_a_mean - 1) * self.constancy(inputs)

    def design_effect_of_a_mean(self, gradient: Floats, noise: Floats, left: float) -> float:
        """The groups' squared totals of (outputs, n) residuals, over the rows' own squares.

        `left` is the share of the groups' degrees of freedom that the fit has not used.
        """
        between = np.square(self.members @ gradient.T).sum()
        return max(float(between / left / max(noise.sum(), TINY)), 1)

    def _constancy_of(self, values: Floats, labelled: bool) -> float:
        """Kappa: how far beyond chance two rows of a group agree on the level, or the bin, that they fall in."""
        values = np.nan_to_num(values, nan=np.inf)
        bins = values if labelled else (rankdata(values) - 0.5) * _BINS // len(values)
        bins = np.unique(bins, return_inverse=True)[1]
        in_both = np.unique(self.of_row * len(bins) + bins, return_counts=True)[1]
        by_chance = _pairs(np.bincount(bins)) / _pairs(np.array([len(bins)]))
        agreeing = _pairs(in_both) / _pairs(np.bincount(self.of_row))
        constancy = max(agreeing - by_chance, 0) / max(1 - by_chance, TINY)
        # A label that names the groups is there to fit what their rows share, which is then no noise.
        if labelled and constancy > _NAMES_THE_GROUPS and bins.max() + 1 > _NAMES_THE_GROUPS * self.count:
            return 0
        return constancy


def _pairs(counts: Ints) -> float:
    """Of rows that share a set, for sets of these sizes."""
    return float(counts @ (counts - 1.0)) / 2
