"""The policy of a prediction: which rows are refused, which are left out, and which get a warning."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from app.compute.arrays import Bools, Floats, Ints
from app.errors import Invalid, Notice, severity_of_share, warnings_first
from app.features.encoding import LabelVariable, NumberVariable, Variable
from app.features.frame import Frame, is_missing
from app.features.functions import FUNCTIONS
from app.features.kinds.compact import CompactTerm
from app.features.variables import ABSENT, UNSEEN, Variables, labels_of
from app.scoring.model import Model
from app.spec.columns import SheetRows
from app.tables.columns.dates import SECONDS_A_DAY, iso_date
from app.tables.conform import BadCells
from app.tables.sheet_rows import with_sheet_rows
from app.wording import listed

_A_LITTLE = 0.25
"""Of the training range."""
_MOST_ROWS_LISTED = 10_000
_LARGEST = np.finfo(float).max


@dataclass(slots=True)
class Finding:
    """Something about one input in some rows of a batch. The text speaks of the first of them."""

    rows: Ints
    column: str | None
    about: Invalid | Notice
    """An error makes the rows bad: they fail the request, unless it skips bad rows."""

    @property
    def voids(self) -> bool:
        """Whether the rows get no prediction."""
        return isinstance(self.about, Invalid) or self.about.code == "not_predicted"

    @property
    def notice(self) -> Notice:
        if isinstance(self.about, Notice):
            return self.about
        return Notice(code="bad_row", message=f"{self.about.detail} There is no prediction.", column=self.column)


@dataclass(slots=True)
class Batch:
    """Rows bound to a model's inputs, from JSON or from a table."""

    variables: Variables
    offset: Floats | None
    label_at: Callable[[LabelVariable, int], Any]
    """A row's value, for a message."""
    value_at: Callable[[str, int], Any]
    """A row's input as it was read, where a date is a number of days."""
    unreadable: list[Finding] = field(default_factory=list)
    kept: list[dict[str, Any]] = field(default_factory=list)
    dataset_rows: Ints | None = None
    """Each row's number in its dataset, where some were passed over."""

    def take(self, rows: Ints) -> "Batch":
        """`rows` ascend."""
        found = (replace(each, rows=np.flatnonzero(np.isin(rows, each.rows))) for each in self.unreadable)
        return Batch(
            self.variables.take(rows),
            None if self.offset is None else self.offset[rows],
            lambda variable, row: self.label_at(variable, int(rows[row])),
            lambda name, row: self.value_at(name, int(rows[row])),
            [finding for finding in found if len(finding.rows)],
            [self.kept[row] for row in rows.tolist()] if self.kept else [],
            None if self.dataset_rows is None else self.dataset_rows[rows],
        )

    def split(self, size: int) -> Iterator["Batch"]:
        n_rows = self.variables.n_rows
        if n_rows <= size:
            yield self
            return
        for start in range(0, n_rows, size):
            yield self.take(np.arange(start, min(start + size, n_rows)))


class Screen:
    def __init__(self, model: Model) -> None:
        self._encoding = model.encoding
        self._compact = model.predictor.compact_terms
        self._unfilled = model.predictor.unfilled(model.encoding)
        self._offset = model.exposure or model.offset or ""
        self._is_date = model.is_date
        # The first range is that of the row of ones.
        ranges = [(1, 1), *(variable.range or (-_LARGEST, _LARGEST) for variable in model.encoding.numbers)]
        self._low, self._high = np.array(ranges, dtype=float).T[:, :, None]

    def inputs(self, batch: Batch) -> list[Finding]:
        numbers = batch.variables.numbers
        slots = batch.variables.slots
        findings = list(batch.unreadable)
        # NaN fails both comparisons, so ordinary rows cost one test.
        ordinary = numbers >= self._low
        ordinary &= numbers <= self._high
        if np.count_nonzero(ordinary) < ordinary.size:
            for index in np.flatnonzero((~ordinary).any(axis=1)).tolist():
                findings += self._numbers(index - 1, numbers[index], (~ordinary[index]).nonzero()[0])
        if slots.size and np.count_nonzero(slots < 0):
            for index in np.flatnonzero((slots < 0).any(axis=1)).tolist():
                findings += self._labels(self._encoding.labels[index], slots[index], batch)
        for term in self._compact:
            findings += self._compact_gaps(term, batch.variables.frame)
        if batch.offset is not None and len(rows := np.isnan(batch.offset).nonzero()[0]):
            findings.append(self._missing(self._offset, rows, filled_with=None))
        return findings

    def failures(self, encoded_numbers: Floats, failed: Bools) -> Iterator[Finding]:
        """Why the `failed` rows have no finite prediction. The numbers have been filled and clipped."""
        factors = (factor for term in self._encoding.terms for factor in term.factors)
        for function, index in sorted({(f.function, f.variable) for f in factors if f.function in FUNCTIONS}):
            domain = FUNCTIONS[function].domain
            if domain is None:
                continue
            variable = self._encoding.numbers[index]
            values = encoded_numbers[1 + index]
            impossible = domain.excludes(values)
            if len(rows := (impossible & failed).nonzero()[0]):
                needs = f"of {domain.low} or more" if domain.closed else f"above {domain.low}"
                term = f"{function}({variable.name})"
                detail = f"{variable.column!r} is {values[rows[0]]:g}, but {term} needs a value {needs}."
                yield Finding(rows, variable.column, Invalid("impossible_value", detail))
                failed = failed & ~impossible
        if failed.any():
            detail = "The prediction is too large to hold. Look for an input that is far out of range."
            yield Finding(failed.nonzero()[0], None, Invalid("prediction_overflow", detail))

    def _numbers(self, index: int, values: Floats, odd_rows: Ints) -> Iterator[Finding]:
        variable = self._encoding.numbers[index]
        missing = np.isnan(values[odd_rows])
        name = variable.column
        if index not in self._unfilled and len(rows := odd_rows[missing]):
            fill = self._shown(variable, variable.fill)
            yield self._missing(name, rows, f"the training {self._encoding.missing}, {fill}")
        if variable.range and len(rows := odd_rows[~missing]):
            yield from self._outside(variable, variable.range, values, rows)

    def _outside(
        self, variable: NumberVariable, bounds: tuple[float, float], values: Floats, rows: Ints
    ) -> Iterator[Finding]:
        """Some rows of any large table lie a little beyond the training rows, so only the far ones are a warning."""
        margin = _A_LITTLE * (bounds[1] - bounds[0])
        far = (values[rows] < bounds[0] - margin) | (values[rows] > bounds[1] + margin)
        for severity, own in (("warning", rows[far]), ("note", rows[~far])):
            if len(own):
                value, low, high = (self._shown(variable, number) for number in (values[own[0]], *bounds))
                message = f"{variable.name!r} is {value}, outside the training range of {low} to {high}."
                notice = Notice(code="extrapolation", severity=severity, message=message, column=variable.column)
                yield Finding(own, variable.column, notice)

    def _shown(self, variable: NumberVariable, value: float) -> str:
        if self._is_date(variable):
            # An expression can give a day that no calendar has.
            with suppress(OverflowError):
                return iso_date(round(value * SECONDS_A_DAY) / SECONDS_A_DAY)
        return f"{value:g}"

    def _labels(self, variable: LabelVariable, slots: Ints, batch: Batch) -> Iterator[Finding]:
        name = variable.column
        if len(rows := (slots == ABSENT).nonzero()[0]):
            yield self._missing(name, rows, "the average effect of its levels")
        if len(rows := (slots == UNSEEN).nonzero()[0]):
            yield self._unseen([variable], batch.label_at(variable, int(rows[0])), rows, variable.levels[:10])

    def _compact_gaps(self, term: CompactTerm, frame: Frame) -> Iterator[Finding]:
        if (gaps := term.gaps(frame)) is None:
            return
        missing, unseen = gaps
        for variable in term.variables if len(missing) else ():
            if len(rows := np.intersect1d(missing, is_missing(frame[variable.column]).nonzero()[0])):
                yield self._missing(variable.column, rows, "the average effect of its levels")
        if len(unseen):
            labels = [labels_of(variable, frame[variable.column][unseen[:1]]) for variable in term.variables]
            values = tuple(each.levels[each.codes[0]] for each in labels)
            yield self._unseen(term.variables, values if len(values) > 1 else values[0], unseen, [])

    def _unseen(self, variables: list[Variable], value: Any, rows: Ints, examples: list[Any]) -> Finding:
        column = variables[0].column
        cause = f"{':'.join(each.name for each in variables)!r} is {value!r:.100}, which no training row had."
        if self._encoding.unseen == "average":
            message = f"{cause} It got the average effect."
            return Finding(rows, column, Notice(code="unseen_level", message=message, column=column))
        if examples:
            cause += f" Its levels include {', '.join(f'{level!r:.40}' for level in examples)}."
        return Finding(rows, column, Invalid("unseen_level", cause))

    def _missing(self, name: str, rows: Ints, filled_with: str | None) -> Finding:
        """`filled_with` is None for the offset, which is never filled."""
        if self._encoding.missing == "drop":
            message = f"{name!r} is missing, and the model was trained with `missing: drop`, so there is no prediction."
            return Finding(rows, name, Notice(code="not_predicted", message=message, column=name))
        if filled_with is None:
            detail = f"{name!r} is missing, and an offset or an exposure is never filled in. Give a value."
            return Finding(rows, name, Invalid("missing_value", detail))
        if self._encoding.missing == "error":
            detail = f"{name!r} is missing, and the model was trained with `missing: error`. Give a value."
            return Finding(rows, name, Invalid("missing_value", detail))
        message = f"{name!r} is missing, and got {filled_with}."
        return Finding(rows, name, Notice(code="imputed", message=message, column=name))


def not_estimable(inputs: list[str], rows: Ints) -> Finding:
    message = (
        f"No training row had such a combination of {listed(inputs)}, and the model cannot tell the effects apart, "
        "so the prediction is arbitrary. Check the row, or train with a ridge penalty."
    )
    return Finding(rows, inputs[0], Notice(code="not_estimable", message=message, column=inputs[0], columns=inputs))


@dataclass(slots=True)
class _Gathered:
    notice: Notice
    example: int
    """The row that the notice speaks of."""
    rows: Ints
    count: int = 0


class Warnings:
    """Gathers one warning per code and column over many batches, in bounded memory."""

    def __init__(self) -> None:
        self._of_file: dict[tuple[str, str | None], Notice] = {}
        """The file reader's warnings, which are passed on as they are."""
        self._found: dict[tuple[str, str | None], _Gathered] = {}
        self.n_rows = 0
        """That have been screened."""
        self.n_blank = 0
        """Of those, the rows that got no prediction."""
        self.sheet_rows: SheetRows = {}

    def add(self, notice: Notice, rows: Ints, example: int) -> None:
        found = self._found.setdefault((notice.code, notice.column), _Gathered(notice, example, rows[:0]))
        if notice.severity == "warning" and found.notice.severity == "note":
            found.notice, found.example = notice, example
        merged = np.union1d(found.rows, rows) if len(found.rows) else rows
        found.count += len(merged) - len(found.rows)
        found.rows = merged[:_MOST_ROWS_LISTED]

    def note_file(self, notices: Iterable[Notice]) -> None:
        for notice in notices:
            self._of_file.setdefault((notice.code, notice.column), notice)

    def note_unreadable(self, bad: BadCells, first_row: int) -> None:
        notice = Notice(code="unparsed_values", message=f"{bad.detail} It counts as missing.", column=bad.column)
        self.add(notice, first_row + bad.rows, first_row + bad.rows[0])

    def notices(self) -> list[Notice]:
        return warnings_first([*self._of_file.values(), *map(self._of_all_rows, self._found.values())])

    def as_json(self) -> list[dict[str, Any]]:
        return [notice.model_dump() for notice in self.notices()]

    def _of_all_rows(self, found: _Gathered) -> Notice:
        notice = found.notice
        row = with_sheet_rows(f"Row {found.example}", self.sheet_rows)
        message = f"{row}: {notice.message}"
        if found.count > 1:
            message += f" This warning covers {found.count:,} rows."
        if found.count > _MOST_ROWS_LISTED:
            message += f" `rows` lists the first {_MOST_ROWS_LISTED:,}; a CSV reply marks them all."
        severity = severity_of_share(found.count / self.n_rows) if notice.code == "imputed" else notice.severity
        return notice.model_copy(update={"message": message, "rows": found.rows.tolist(), "severity": severity})
