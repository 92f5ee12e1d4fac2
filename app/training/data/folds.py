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
from app.training.data.observations import Observations
from app.training.data.splits import Split, ranks_of

DEFAULT_FOLDS = 5
MAX_REFITS = 5000
_FITS_A_ROUND = 64


class FitId(NamedTuple):
    """What a fit is for. Folds are numbered on through the repeats."""

    fold: int
    inner: bool = False


FINAL = FitId(-1)


@dataclass(frozen=True)
class Round:
    """Fits that can share one reading of the rows. The final fit, where there is one, comes last."""

    cells: Cells
    roles: list[FitId]
    parts: list[Part]


@dataclass(frozen=True)
class Scheme:
    type: str
    nested: bool
    repeats: list[Cells]
    """The cells of `folds`, then one for the validation rows."""
    folds: Folds | None

    @property
    def n_folds(self) -> int:
        return 0 if self.folds is None else self.folds.count

    def fold_of_row(self, repeat: int) -> Ints:
        """The fold that tests each row, or -1."""
        assert self.folds is not None
        of_row = self.repeats[repeat].of_row
        return np.append(self.folds.fold_of_cell(), [-1, -1]).astype(of_row.dtype)[of_row]

    @property
    def outer_roles(self) -> list[FitId]:
        return [FitId(fold) for fold in range(self.n_folds * len(self.repeats))]

    def rounds(self, roles: Collection[FitId]) -> Iterator[Round]:
        """An inner role stands for all the inner folds of its outer one. The final fit is in the first round."""
        by_repeat: list[list[FitId]] = [[] for _ in self.repeats]
        for role in sorted(set(roles) - {FINAL}):
            by_repeat[role.fold // self.n_folds].append(role)
        if (count := sum(not role.inner for role in by_repeat[0])) > MAX_REFITS:
            raise Invalid(
                "invalid_folds",
                f"These folds need {count:,} separate fits; the limit is {MAX_REFITS:,}. Use cv.type 'kfold'.",
                field="cv",
            )
        final = FINAL in roles
        for cells, of_repeat in zip(self.repeats, by_repeat, strict=True):
            fits = ((role, part) for role in of_repeat for part in self._parts(role))
            while (batch := list(islice(fits, _FITS_A_ROUND))) or final:
                if final:
                    training = np.arange(cells.count) < cells.count - 1
                    batch.append((FINAL, Part(training, ~training)))
                    final = False
                coarse, parts = coarsen(cells, [part for _, part in batch])
                yield Round(coarse, [role for role, _ in batch], parts)

    def _parts(self, role: FitId) -> list[Part]:
        assert self.folds is not None
        fold = role.fold % self.n_folds
        parts = self.folds.inner(fold) if role.inner else [self.folds.outer(fold)]
        return [Part(np.append(part.train, False), np.append(part.test, False)) for part in parts]


def make_scheme(cv: CvSpec, seed: int, rows: Observations, split: Split, source: Source, *, nested: bool) -> Scheme:
    """With `cv.nested` unset, `nested` is a wish that is dropped if there are too few rows for it."""
    n_rows = int(split.train.sum())
    if cv.type == "none":
        return Scheme(cv.type, False, [_with_validation(np.zeros(n_rows, np.int16), 1, split)], None)
    units = None if cv.column is None else ranks_of(source, cv.column, split.train, "cv.column")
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
            _deal(cv.type, folds.n_cells, units, rows, split, np.random.default_rng([seed, 1, repeat]))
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
    most = n_units - (cv.type == "time_series")
    count = n_units if cv.type in ("loo", "column") else cv.folds or min(DEFAULT_FOLDS, most)
    # Rows can always be dealt into fewer folds. Times and groups were counted on by whoever asked for that many.
    if cv.column is None:
        count = min(count, most)
    least = 1 if cv.type == "time_series" else 2
    if not least <= count <= most:
        what = "training rows" if cv.column is None else f"distinct values of {cv.column!r} in the training rows"
        needed = max(count, least) + n_units - most
        raise Invalid(
            "invalid_folds",
            f"{max(count, least)} folds need at least {needed} {what}, and there are {n_units}. "
            "Ask for fewer folds, or set `cv` to 'none'.",
            field="cv.folds",
        )
    return count


def _check_gap(cv: CvSpec, folds: Folds, n_times: int) -> None:
    if not folds.outer(0).train.any():
        detail = f"With {n_times} distinct times and {folds.count} folds, a gap of {cv.gap} leaves the first no rows."
        raise Invalid("invalid_folds", f"{detail} Use a smaller gap or fewer folds.", field="cv.gap")


def _deal(
    kind: str, n_cells: int, units: Ints | None, rows: Observations, split: Split, random: np.random.Generator
) -> Ints:
    if units is not None:
        return deal_groups(units, n_cells, random) if kind == "group" else units
    n_rows = int(split.train.sum())
    if kind in ("interleaved", "loo"):
        return np.arange(n_rows, dtype=np.int32) % n_cells
    return deal_rows(n_rows, n_cells, rows.strata(split.train) if kind == "stratified" else None, random)


def _with_validation(training_cells: Ints, count: int, split: Split) -> Cells:
    of_row = np.full(len(split.train), -1, np.min_scalar_type(-count - 1))
    of_row[split.train], of_row[split.validation] = training_cells, count
    return Cells(of_row, count + 1)
