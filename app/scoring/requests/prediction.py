"""A request's predictions, a batch of rows at a time. JSON, files, datasets and tensors all come through here."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from itertools import starmap
from typing import Any

import numpy as np

from app.compute.arrays import Bools, Floats, Ints
from app.errors import Invalid, Notice
from app.features.encoder import Encoded
from app.features.encoding import spell
from app.scoring.cards.points import CardPoints
from app.scoring.explain import Explainer
from app.scoring.model import Model
from app.scoring.predictors.base import MarginFunction
from app.scoring.requests.binding import Binder
from app.scoring.requests.intervals import DRAWS, Intervals, holding
from app.scoring.requests.reasons import reasons_of
from app.scoring.requests.screening import Batch, Finding, Screen, Warnings, not_estimable
from app.scoring.scorer import Predicted, Scorer
from app.spec.prediction import PredictOptions

Fields = dict[str, list[Any]]
"""The per-row fields of `Predictions`."""
Notices = list[tuple[Notice, Ints]]
"""Each with its rows in the batch."""

_BATCH_BYTES = 2**26
_BYTES_A_NUMBER = 24
"""In the encoder's arrays, with their temporaries."""
_BYTES_A_VALUE = 100
"""In a reply: as a Python object, and then as text."""


class LoadedModel:
    """All that can be worked out before a model's first row. Threads may share it."""

    def __init__(self, model_id: str, model: Model) -> None:
        self.id = model_id
        self.model = model
        self.scorer = Scorer(model)
        self.binder = Binder(self.scorer)
        self.screen = Screen(model)
        self.points = CardPoints.of(model)
        self.relation_check = model.predictor.relation_check(self.scorer.columns)
        for term in model.predictor.compact_terms:
            term.prepare()

    def __reduce__(self) -> tuple[Any, ...]:
        return LoadedModel, (self.id, self.model)

    @cached_property
    def explainer(self) -> Explainer | None:
        effects = self.model.predictor.explain(self.scorer.columns)
        return None if effects is None else Explainer(self.scorer, effects)

    @cached_property
    def margins(self) -> MarginFunction | None:
        return self.model.predictor.margins(self.scorer.columns)

    def steps_a_row(self, options: PredictOptions) -> int:
        """At most, which for an interval is where an input is missing."""
        return self._steps_a_score * (1 if options.interval is None else 1 + DRAWS)

    @cached_property
    def _steps_a_score(self) -> int:
        return self.model.predictor.row_cost(self.scorer.columns.column_map.shape[1])

    def rows_at_once(self, options: PredictOptions) -> int:
        """How many rows can be scored and written out together in bounded memory."""
        size = self._bytes_a_row + (self._bytes_an_explanation if options.explain or options.reasons else 0)
        size += 3 * _BYTES_A_VALUE * options.reasons
        if options.keep:
            size += sum(_BYTES_A_VALUE + 2 * len(name) for name in options.keep)
        return 1 + _BATCH_BYTES // size

    @cached_property
    def _bytes_a_row(self) -> int:
        encoding = self.model.encoding
        numbers = len(encoding.numbers) + len(encoding.labels) + len(encoding.terms)
        labels = [len(spell(label)) for label in self.model.classes or ()]
        return _BYTES_A_NUMBER * numbers + _BYTES_A_VALUE * (2 + len(labels)) + 4 * max(labels, default=0)

    @cached_property
    def _bytes_an_explanation(self) -> int:
        contributions = sum(_BYTES_A_VALUE + 2 * len(column.name) for column in self.model.inputs)
        return _BYTES_A_NUMBER * len(self.model.encoding.terms) + contributions


@dataclass(slots=True)
class Answer:
    fields: Fields
    notices: Notices
    scored: Predicted


class Prediction:
    """One request. `place` is the request's field that holds the rows."""

    def __init__(self, loaded: LoadedModel, options: PredictOptions, place: str) -> None:
        _check_options(loaded, options)
        self.loaded = loaded
        self.options = options
        self._place = place
        self.warnings = Warnings()
        self._model = loaded.model
        self._threshold = self._model.threshold if options.threshold is None else options.threshold
        self._rows_done = 0
        self._intervals = None
        if options.interval is not None:
            self._intervals = Intervals(loaded.scorer, loaded.margins, options.interval, options.interval_method)
            self.warnings.note_file(self._intervals.notices())

    def head(self) -> dict[str, Any]:
        """The reply's fields that do not depend on the rows."""
        if self._intervals:
            return {"model": self.loaded.id, "interval_method": self._intervals.method}
        if (classes := self._model.classes) is None:
            return {"model": self.loaded.id}
        threshold = self._threshold if len(classes) == 2 else None
        return {"model": self.loaded.id, "classes": classes, "threshold": threshold}

    def answers(self, batch: Batch) -> Iterator[Answer]:
        """For a batch of any size. There is always at least one."""
        return map(self.answer, batch.split(self.loaded.rows_at_once(self.options)))

    def answer(self, batch: Batch) -> Answer:
        """Raises Invalid at the first bad row, unless those are skipped."""
        # Intervals allow for the missing values, which scoring fills in.
        given = deepcopy(batch.variables) if self._intervals else batch.variables
        findings, encoded, scored = self._score(batch)
        predicted = scored.predicted
        if self._model.classes is None:
            ends = self._intervals.of(given, batch.offset, encoded, predicted) if self._intervals else None
            fields, numbers = self._values(predicted, ends)
            decided = None
        else:
            fields, decided = self._classes(predicted)
            numbers = predicted
        if self.loaded.points:
            fields["points"] = self.loaded.points.totals(encoded.variables).tolist()
        if self.options.explain:
            fields["explanations"] = self._explanations(encoded, batch.offset, decided)
        if self.options.reasons:
            assert self.loaded.explainer
            most = self.options.reasons
            fields["reasons"] = reasons_of(self._model, self.loaded.explainer, batch, encoded, predicted, most)
        finite = np.isfinite(numbers)
        notices: Notices = []
        if findings or np.count_nonzero(finite) < finite.size:
            notices, void = self._judge(batch, findings, numbers)
            for row in void.nonzero()[0].tolist():
                for values in fields.values():
                    values[row] = None
        if self.options.keep:
            fields["kept"] = batch.kept
        if batch.dataset_rows is not None:
            fields["rows"] = batch.dataset_rows.tolist()
        self._rows_done += len(predicted)
        return Answer(fields, notices, scored)

    def screened(self, batch: Batch) -> tuple[Predicted, Bools]:
        """Raw scores under the same policy as `answer`, and which rows have one."""
        parts = []
        void = []
        for piece in batch.split(self.loaded.rows_at_once(self.options)):
            findings, _, scored = self._score(piece)
            parts.append(scored)
            void.append(self._judge(piece, findings, scored.predicted)[1])
        return Predicted.joined(parts), ~np.concatenate(void)

    def _score(self, batch: Batch) -> tuple[list[Finding], Encoded, Predicted]:
        scorer = self.loaded.scorer
        # Screening comes first, since encoding fills the missing values in.
        findings = self.loaded.screen.inputs(batch)
        encoded = scorer.encoder.encode(batch.variables)
        if self.loaded.relation_check:
            findings += starmap(not_estimable, self.loaded.relation_check(encoded))
        return findings, encoded, scorer.score(encoded, batch.offset)

    def _values(self, predicted: Floats, intervals: Floats | None) -> tuple[Fields, Floats]:
        """A regression's fields, and all their numbers by row."""
        fields = {"predictions": predicted.tolist()}
        parts = [predicted]
        if self._model.smearing is not None:
            with np.errstate(over="ignore"):
                parts.append(np.exp(predicted) * self._model.smearing)
            fields["back_transformed"] = parts[-1].tolist()
        if intervals is not None:
            parts.append(intervals)
            fields["intervals"] = intervals.tolist()
            if self._model.smearing is not None:
                with np.errstate(over="ignore"):
                    # A skewed target's mean can lie above a narrow interval.
                    parts.append(holding(np.exp(intervals), parts[1]))
                fields["back_transformed_intervals"] = parts[-1].tolist()
        return fields, np.column_stack(parts) if len(parts) > 1 else predicted

    def _classes(self, predicted: Floats) -> tuple[Fields, Ints | None]:
        """A classifier's fields, and beyond two classes the index of each row's."""
        classes = self._model.classes or []
        probabilities = predicted.tolist()
        if predicted.ndim == 1:
            negative, positive = classes
            labels = [positive if p >= self._threshold else negative for p in probabilities]
            return {"predictions": labels, "probabilities": [(1 - p, p) for p in probabilities]}, None
        decided = predicted.argmax(axis=1)
        return {"predictions": [classes[i] for i in decided.tolist()], "probabilities": probabilities}, decided

    def _explanations(self, encoded: Encoded, offset: Floats | None, decided: Ints | None) -> list[Any]:
        explainer = self.loaded.explainer
        assert explainer
        outputs = np.zeros(encoded.variables.n_rows, np.intp) if decided is None else decided
        bases, contributions = explainer.explain(encoded, offset, outputs)
        explanations = [
            {"base": base, "contributions": dict(zip(explainer.inputs, row, strict=True))}
            for base, row in zip(bases.tolist(), contributions.T.tolist(), strict=True)
        ]
        for term in self._model.predictor.compact_terms:
            for name, rows in term.details(encoded.variables.frame, outputs).items():
                for explanation, items in zip(explanations, rows, strict=True):
                    explanation.setdefault(name, []).extend(items)
        if decided is not None:
            for explanation, index in zip(explanations, decided.tolist(), strict=True):
                explanation["class"] = (self._model.classes or [])[index]
        return explanations

    def _judge(self, batch: Batch, findings: list[Finding], numbers: Floats) -> tuple[Notices, Bools]:
        """Records the batch's warnings. Returns them, and which rows get no prediction."""
        failed = np.any(~np.isfinite(numbers), axis=tuple(range(1, numbers.ndim)))
        numbering = self._rows_done + np.arange(len(failed)) if batch.dataset_rows is None else batch.dataset_rows
        self.warnings.n_rows += len(failed)
        void = np.zeros_like(failed)
        for finding in findings:
            if finding.voids:
                void[finding.rows] = True
        if (unexplained := failed & ~void).any():
            findings = [*findings, *self.loaded.screen.failures(batch.variables.numbers, unexplained)]
        errors = [(finding, finding.about) for finding in findings if isinstance(finding.about, Invalid)]
        if errors and not self.options.skip_bad_rows:
            finding, error = min(errors, key=lambda pair: pair[0].rows[0])
            row = numbering[finding.rows[0]]
            field = ".".join(filter(None, [self._place, str(row), finding.column]))
            raise Invalid(error.code, f"Row {row}: {error.detail} `skip_bad_rows` passes over such rows.", field=field)
        void |= failed
        self.warnings.n_blank += int(np.count_nonzero(void))
        notices = []
        for finding in sorted(findings, key=lambda finding: finding.rows[0]):
            # That a row was filled in or is far out of range says nothing once it has no prediction.
            rows = finding.rows if finding.voids else finding.rows[~void[finding.rows]]
            if len(rows):
                notices.append((finding.notice, rows))
                self.warnings.add(finding.notice, numbering[rows], numbering[finding.rows[0]])
        return notices, void


def _check_options(loaded: LoadedModel, options: PredictOptions) -> None:
    if options.threshold is not None and loaded.model.n_classes != 2:
        raise Invalid("option_not_applicable", "`threshold` is for a model of two classes.", field="threshold")
    if (options.explain or options.reasons) and loaded.explainer is None:
        option = "explain" if options.explain else "reasons"
        detail = (
            f"`{option}` is for linear and additive models. A tree has `rules`, and any model a "
            "`permutation_importance` analysis."
        )
        raise Invalid("option_not_applicable", detail, field=option)
