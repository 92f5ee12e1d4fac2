"""A dataset's rows that have a target, with a stored model's scores for them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from app.compute.arrays import Bools, Floats
from app.compute.metrics.scores import Scores, pool
from app.errors import Invalid, Notice
from app.features.encoder import Variables
from app.features.encoding import Variable
from app.features.frame import from_arrow
from app.features.variables import labels_of, numbers_of
from app.scoring.requests.prediction import LoadedModel, Prediction
from app.services.predictions.inputs import InputRows
from app.spec.columns import match_label
from app.spec.prediction import PredictOptions
from app.tables.conform import Conformed


@dataclass(frozen=True)
class LabelledSample:
    variables: Variables
    offset: Floats | None
    scores: Scores


def join_sample(parts: Sequence[Variables], offsets: Sequence[Floats], scores: Scores) -> LabelledSample:
    numbers = np.hstack([part.numbers for part in parts])
    slots = np.hstack([part.slots for part in parts])
    return LabelledSample(Variables(numbers, slots), np.concatenate(offsets) if offsets else None, scores)


class LabelledRows:
    """Rows follow the policy of `/predict` with `skip_bad_rows`: whatever is left out has a warning."""

    def __init__(self, loaded: LoadedModel, rows: InputRows) -> None:
        self.loaded = loaded
        self._model = loaded.model
        self._rows = rows
        self._prediction = Prediction(loaded, PredictOptions(skip_bad_rows=True), "rows")
        self.n_read = 0

    def batches(self, chosen: Bools | None = None) -> Iterator[LabelledSample]:
        model = self._model
        found = False
        weight = [model.weight] if model.weight and model.weight not in model.inputs else []
        for table in self._rows.read([*model.inputs, model.target, *weight], optional=[c.name for c in weight]):
            self.n_read += table.n_rows
            labelled = self._score(table, chosen)
            if len(labelled.scores.rows):
                found = True
                yield labelled
        if not found:
            causes = "".join(f" {notice.message}" for notice in self.notices()[:3])
            raise Invalid("too_few_rows", f"No row has both a target and a prediction.{causes}", field="dataset")

    def joined(self, chosen: Bools) -> LabelledSample:
        parts = list(self.batches(chosen))
        offsets = [part.offset for part in parts if part.offset is not None]
        return join_sample([part.variables for part in parts], offsets, pool([part.scores for part in parts]))

    def notices(self) -> list[Notice]:
        return self._prediction.warnings.notices()

    def _score(self, table: Conformed, chosen: Bools | None) -> LabelledSample:
        rows = table.first_row + np.arange(table.n_rows)
        warnings = self._prediction.warnings
        warnings.note_file(table.warnings)
        actual = self._actual(table)
        weights = self._weights(table)
        wanted = ~np.isnan(actual)
        lacking = rows[~wanted]
        if chosen is not None:
            wanted &= chosen[rows]
        if len(lacking):
            name = self._model.target.name
            message = f"{name!r} is missing or unreadable, so the row is not scored."
            warnings.add(Notice(code="rows_left_out", message=message, column=name), lacking, lacking[0])
        batch = replace(self.loaded.binder.bind_table(table).take(np.flatnonzero(wanted)), dataset_rows=rows[wanted])
        # Encoding fills missing values in place, and shuffling needs them as they came.
        variables = Variables(batch.variables.numbers.copy(), batch.variables.slots)
        predicted, sound = self._prediction.screened(batch)
        if weights is not None:
            weights = weights[wanted]
        scores = Scores(rows[wanted], actual[wanted], predicted.predicted, weights, predicted.log_odds)
        kept = replace(batch, variables=variables).take(np.flatnonzero(sound))
        return LabelledSample(kept.variables, kept.offset, scores.take(sound))

    def _actual(self, table: Conformed) -> Floats:
        name = self._model.target.name
        classes = self._model.classes
        variable = Variable(column=name)
        column = from_arrow(table.columns[name])
        if classes is None:
            values = numbers_of(variable, column)
            if self._model.smearing is None:
                return values
            _refuse(values <= 0, table, f"log({name}) needs values above 0")
            return np.log(values)
        labels = labels_of(variable, column)
        # None becomes NaN: for a level that is no class, and, at the end, for a missing label's code of -1.
        indices = np.array([*(match_label(level, classes) for level in labels.levels), None], float)[labels.codes]
        unknown = np.flatnonzero(np.isnan(indices) & (labels.codes >= 0))
        if len(unknown):
            label = labels.levels[labels.codes[unknown[0]]]
            row = table.first_row + unknown[0]
            detail = f"Row {row} has the class {label!r:.100} in {name!r}, and the model knows only {classes[:20]}."
            raise Invalid("unknown_class", detail, field="dataset")
        return indices

    def _weights(self, table: Conformed) -> Floats | None:
        if self._model.weight is None:
            return None
        name = self._model.weight.name
        if name not in table.columns:
            message = f"The dataset has no {name!r}, which weighted the training rows, so its rows count equally."
            self._prediction.warnings.note_file([Notice(code="unweighted", message=message, column=name)])
            return None
        weights = numbers_of(Variable(column=name), from_arrow(table.columns[name]))
        labelled = np.array(table.columns[self._model.target.name].is_valid())
        _refuse(labelled & ~(weights >= 0), table, f"Every row needs a weight of 0 or more in {name!r}")
        return weights


def _refuse(bad: Bools, table: Conformed, rule: str) -> None:
    if bad.any():
        raise Invalid("invalid_value", f"{rule}, and row {table.first_row + bad.argmax()} has none.", field="dataset")
