"""A dataset's rows that have a target, with a stored model's scores for them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from app.compute.arrays import Bools, Floats
from app.compute.metrics.scores import Scores, pool
from app.errors import Invalid, Notice
from app.features.encoding import Variable
from app.features.expressions.evaluation import evaluate
from app.features.expressions.source import with_computed
from app.features.expressions.tree import Expression
from app.features.frame import Frame, from_arrow, join_frames, take_rows
from app.features.variables import class_indices, labels_of, numbers_of
from app.scoring.model import Model
from app.scoring.requests.prediction import LoadedModel, Prediction
from app.scoring.what_if import WhatIf
from app.services.predictions.inputs import InputRows
from app.spec.columns import ColumnSchema
from app.spec.prediction import PredictOptions
from app.tables.conform import Conformed
from app.tables.sheet_rows import refusing_with_sheet_rows


@dataclass(frozen=True)
class LabelledBatch:
    inputs: Frame
    offset: Floats | None
    scores: Scores


class LabelledRows:
    """Rows follow the policy of `/predict` with `skip_bad_rows`: whatever is left out has a warning."""

    def __init__(self, loaded: LoadedModel, rows: InputRows) -> None:
        self.loaded = loaded
        self._model = loaded.model
        self._rows = rows
        self._prediction = Prediction(loaded, PredictOptions(skip_bad_rows=True), "rows")
        self._target, self._target_columns = self._model.reading_of(self._model.target)
        self._weight: Expression | None = None
        self._weight_columns: list[ColumnSchema] = []
        if self._model.weight:
            self._weight, self._weight_columns = self._model.reading_of(self._model.weight)
        self.n_read = 0

    def batches(self, chosen: Bools | None = None) -> Iterator[LabelledBatch]:
        found = False
        needed = {column.name: column for column in [*self._model.inputs, *self._target_columns]}
        optional = {column.name: column for column in self._weight_columns if column.name not in needed}
        for table in self._rows.read([*needed.values(), *optional.values()], optional=optional):
            self.n_read += table.n_rows
            with refusing_with_sheet_rows(table.sheet_rows):
                labelled = self._score(table, chosen)
            if len(labelled.scores.rows):
                found = True
                yield labelled
        if not found:
            causes = "".join(f" {notice.message}" for notice in self.notices()[:3])
            raise Invalid("too_few_rows", f"No row has both a target and a prediction.{causes}", field="dataset")

    def sample(self, chosen: Bools) -> tuple[WhatIf, Scores]:
        parts = list(self.batches(chosen))
        scores = pool([part.scores for part in parts])
        return WhatIf(self.loaded.scorer, join_frames([part.inputs for part in parts]), len(scores.rows)), scores

    def notices(self) -> list[Notice]:
        return self._prediction.warnings.notices()

    def _score(self, table: Conformed, chosen: Bools | None) -> LabelledBatch:
        rows = table.first_row + np.arange(table.n_rows)
        frame: Frame = {name: from_arrow(column) for name, column in table.columns.items()}
        warnings = self._prediction.warnings
        warnings.note_file(table.warnings)
        warnings.sheet_rows = table.sheet_rows
        asked = np.ones(table.n_rows, bool) if chosen is None else chosen[rows]
        actual = self._actual(frame, asked, table.first_row)
        weights = self._weights(frame, asked & ~np.isnan(actual), table.first_row)
        if self._model.smearing is not None:
            counted = asked if weights is None else asked & (weights > 0)
            _refuse(counted & (actual <= 0), table.first_row, f"log({self._model.target.name}) needs values above 0")
            actual = np.log(np.where(actual > 0, actual, np.nan))
        wanted = asked & ~np.isnan(actual)
        if len(lacking := rows[asked & ~wanted]):
            name = self._model.target.name
            message = f"{name!r} is missing or unreadable, so the row is not scored."
            warnings.add(Notice(code="rows_left_out", message=message, column=name), lacking, lacking[0])
        batch = replace(self.loaded.binder.bind_table(table).take(np.flatnonzero(wanted)), dataset_rows=rows[wanted])
        predicted, sound = self._prediction.screened(batch)
        frame = take_rows(frame, wanted)
        scores = Scores(
            rows[wanted],
            actual[wanted],
            predicted.predicted,
            None if weights is None else weights[wanted],
            predicted.log_odds,
            exposures(self._model, frame),
        )
        inputs = {column.name: frame[column.name][sound] for column in self._model.inputs}
        return LabelledBatch(inputs, None if batch.offset is None else batch.offset[sound], scores.take(sound))

    def _actual(self, frame: Frame, asked: Bools, first_row: int) -> Floats:
        name = self._model.target.name
        classes = self._model.classes
        variable = Variable(column=name)
        column = evaluate(self._target, frame).column
        if classes is None:
            return numbers_of(variable, column)
        labels = labels_of(variable, column)
        indices = class_indices(labels, classes)
        unknown = np.flatnonzero(asked & np.isnan(indices) & (labels.codes >= 0))
        if len(unknown):
            label = labels.levels[labels.codes[unknown[0]]]
            row = first_row + unknown[0]
            detail = f"Row {row} has the class {label!r:.100} in {name!r}, and the model knows only {classes[:20]}."
            raise Invalid("unknown_class", detail, field="dataset")
        return indices

    def _weights(self, frame: Frame, labelled: Bools, first_row: int) -> Floats | None:
        if self._weight is None:
            return None
        name = self._weight.text
        if not all(each in frame for each in self._weight.inputs):
            message = f"The dataset has no {name!r}, which weighted the training rows, so its rows count equally."
            self._prediction.warnings.note_file([Notice(code="unweighted", message=message, column=name)])
            return None
        weights = numbers_of(Variable(column=name), evaluate(self._weight, frame).column)
        _refuse(labelled & ~(weights >= 0), first_row, f"Every row needs a weight of 0 or more in {name!r}")
        return weights


def exposures(model: Model, inputs: Frame) -> Floats | None:
    """As in `Scores`. Under a log link, an offset alone is the log of one."""
    if model.offset is None or model.predictor.output_link(model.n_classes) != "log":
        return None
    name = model.exposure or model.offset
    values = numbers_of(Variable(column=name), with_computed(inputs, model.expressions)[name])
    return values if model.exposure else np.exp(np.minimum(values, 700))


def _refuse(bad: Bools, first_row: int, rule: str) -> None:
    if bad.any():
        raise Invalid("invalid_value", f"{rule}, and row {first_row + bad.argmax()} has none.", field="dataset")
