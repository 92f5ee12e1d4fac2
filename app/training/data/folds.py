"""The folds that a spec asks for, and the rounds of fits that they call for."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from app.compute.arrays import Ints
from app.compute.resampling import Cells, DealtFolds, Folds, ForwardFolds, Part, coarsen, deal_groups, deal_rows
from app.errors import Invalid
from app.features.frame import Source
from app.spec.training import CvSpec
from app.training.data.copies import groups_among
from app.training.data.observations import Observations
from app.training.data.splits import Split, ranks_of

DEFAULT_FOLDS = 5
MAX_REFITS = 5000
FITS_A_ROUND = 64


class FitId(NamedTuple):
    """What a fit is for."""

    fold: int
    """The outer fold, numbered on through the repeats."""
    inner: bool = False
    """Whether it stands for the inner folds of that fold, which all share this id."""


FINAL = FitId(-1)
"""The fit on all training rows, which is tested on the validation rows."""


@dataclass(frozen=True)
class Round:
    """Fits that can share one reading of the rows. The final fit, where there is one, comes last."""

    fits: list[FitId]
    cells: Cells
    parts: list[Part]


@dataclass(frozen=True)
class Scheme:
    type: str
    nested: bool
    repeats: list[Cells]
    """For each repeat: the cells of `folds`, then one for the validation rows."""
    folds: Folds | None

    @property
    def n_folds(self) -> int:
        return 0 if self.folds is None else self.folds.count

    def fold_of_row(self, repeat: int) -> Ints:
        """The fold that tests each row, or -1."""
        assert self.folds is not None
        of_row = self.repeats[repeat].of_row
        # The two extra places are for the validation cell and for rows in no cell.
        return np.append(self.folds.fold_of_cell(), [-1, -1]).astype(of_row.dtype)[of_row]

    @property
    def outer_fits(self) -> list[FitId]:
        return [FitId(fold) for fold in range(self.n_folds * len(self.repeats))]

    def rounds(self, wanted: Collection[FitId]) -> Iterator[Round]:
        """The final fit is in the first round."""
        by_repeat: list[list[FitId]] = [[] for _ in self.repeats]
        for fit in sorted(set(wanted) - {FINAL}):
            by_repeat[fit.fold // self.n_folds].append(fit)
        count = sum(not fit.inner for fit in by_repeat[0])
        if count > MAX_REFITS:
            raise Invalid(
                "invalid_folds",
                f"These folds need {count:,} separate fits; the limit is {MAX_REFITS:,}. Use cv.type 'kfold'.",
                field="cv",
            )
        final_is_due = FINAL in wanted
        for cells, of_repeat in zip(self.repeats, by_repeat, strict=True):
            waiting = ((fit, part) for fit in of_repeat for part in self._parts(fit))
            while (taken := list(islice(waiting, FITS_A_ROUND))) or final_is_due:
                if final_is_due:
                    validation = np.arange(cells.count) == cells.count - 1
                    taken.append((FINAL, Part(~validation, validation)))
                    final_is_due = False
                fits, parts = zip(*taken, strict=True)
                yield Round(list(fits), *coarsen(cells, parts))

    def _parts(self, fit: FitId) -> list[Part]:
        assert self.folds is not None
        fold = fit.fold % self.n_folds
        parts = self.folds.inner(fold) if fit.inner else [self.folds.outer(fold)]
        # No fold uses the last cell, which holds the validation rows.
        return [Part(np.append(part.train, False), np.append(part.test, False)) for part in parts]


def make_scheme(
    cv: CvSpec,
    seed: int,
    observed: Observations,
    split: Split,
    source: Source,
    *,
    nested: bool,
    levels: Ints | None = None,
) -> Scheme:
    """With `cv.nested` unset, `nested` is a wish that is dropped if there are too few rows for it.

    Given the training rows' `levels`, random folds share out the rows of each, so that every fit knows it.
    """
    n_rows = int(split.train.sum())
    if cv.type == "none":
        return Scheme(cv.type, False, [_with_validation(np.zeros(n_rows, np.int16), 1, split)], None)
    # What is dealt into folds: rows, or the groups, times or copies that must stay whole.
    units = None if cv.column is None else ranks_of(source, cv.column, split.train, "cv.column", observed)
    strata = observed.strata(split.train) if cv.type == "stratified" else None
    if levels is not None:
        strata = levels if strata is None else strata.astype(np.int64) * (levels.max() + 1) + levels
    if observed.copies is not None and cv.type in ("kfold", "stratified"):
        units, strata = groups_among(observed.copies, split.train, strata)
    n_units = n_rows if units is None else int(units.max()) + 1
    count = _fold_count(cv, n_units)
    inner = cv.inner_folds if nested else 1
    folds: Folds
    if cv.type == "time_series":
        assert units is not None
        folds = ForwardFolds(n_units, count, inner, cv.gap)
        dealt = [folds.cell_of(units)]
        _check_gap(cv, folds, n_units)
    else:
        folds = DealtFolds(min(n_units, count * inner), count, inner)
        dealt = [
            _deal(cv.type, folds.n_cells, units, strata, n_rows, np.random.default_rng([seed, 1, repeat]))
            for repeat in range(cv.repeats)
        ]
    if nested and not folds.inner(0):
        if cv.nested:
            detail = (
                f"The first of {count} folds trains on too little to be cut into inner folds. Use more folds or rows."
            )
            raise Invalid("invalid_folds", detail, field="cv.nested")
        nested = False
    return Scheme(cv.type, nested, [_with_validation(cells, folds.n_cells, split) for cells in dealt], folds)


def _fold_count(cv: CvSpec, n_units: int) -> int:
    # The earliest block of a time series is never tested.
    untested = 1 if cv.type == "time_series" else 0
    most = n_units - untested
    count = n_units if cv.type in ("loo", "column") else cv.folds or min(DEFAULT_FOLDS, most)
    # Rows can always be dealt into fewer folds. With times or groups, fewer than were asked for is an error.
    if cv.column is None:
        count = min(count, most)
    least = 2 - untested
    if not least <= count <= most:
        what = "training rows" if cv.column is None else f"distinct values of {cv.column!r} in the training rows"
        count = max(count, least)
        raise Invalid(
            "invalid_folds",
            f"{count} folds need at least {count + untested} {what}, and there are {n_units}. "
            "Ask for fewer folds, or set `cv` to 'none'.",
            field="cv.folds",
        )
    return count


def _check_gap(cv: CvSpec, folds: Folds, n_times: int) -> None:
    if not folds.outer(0).train.any():
        detail = f"With {n_times} distinct times and {folds.count} folds, a gap of {cv.gap} leaves the first no rows."
        raise Invalid("invalid_folds", f"{detail} Use a smaller gap or fewer folds.", field="cv.gap")


def _deal(
    cv_type: str, n_cells: int, units: Ints | None, strata: Ints | None, n_rows: int, random: np.random.Generator
) -> Ints:
    if units is not None:
        return units if cv_type == "column" else deal_groups(units, n_cells, random, strata)
    if cv_type in ("interleaved", "loo"):
        return np.arange(n_rows, dtype=np.int32) % n_cells
    return deal_rows(n_rows, n_cells, strata, random)


def _with_validation(training_cells: Ints, count: int, split: Split) -> Cells:
    of_row = np.full(len(split.train), -1, np.min_scalar_type(-count - 1))
    of_row[split.train] = training_cells
    of_row[split.validation] = count
    return Cells(of_row, count + 1)
