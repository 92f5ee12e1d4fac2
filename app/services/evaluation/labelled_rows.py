"""A dataset's rows that have a target, with a stored model's scores for them."""

from collections.abc import Iterator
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
class Labelled:
    variables: Variables
    offset: Floats | None
    scores: Scores


class LabelledRows:
    """Rows follow the policy of `/predict` with `skip_bad_rows`: whatever is left out has a warning."""

    def __init__(self, loaded: LoadedModel, rows: InputRows) -> None:
        self.loaded, self._model, self._rows = loaded, loaded.model, rows
        self._prediction = Prediction(loaded, PredictOptions(skip_bad_rows=True), "rows")
        self.n_read = 0

    def batches(self, chosen: Bools | None = None) -> Iterator[Labelled]:
        model, found = self._model, False
        weight = [] if model.weight is None or model.weight in model.inputs else [model.weight]
        for table in self._rows.read([*model.inputs, model.target, *weight], optional=[c.name for c in weight]):
            self.n_read += table.n_rows
            labelled = self._score(table, chosen)
            if len(labelled.scores.rows):
                found = True
                yield labelled
        if not found:
            causes = "".join(f" {notice.message}" for notice in self.notices()[:3])
            raise Invalid("too_few_rows", f"No row has both a target and a prediction.{causes}", field="dataset")

    def joined(self, chosen: Bools) -> Labelled:
        parts = list(self.batches(chosen))
        numbers, slots = (np.hstack([getattr(part.variables, name) for part in parts]) for name in ("numbers", "slots"))
        offsets = [part.offset for part in parts if part.offset is not None]
        offset = np.concatenate(offsets) if offsets else None
        return Labelled(Variables(numbers, slots), offset, pool([part.scores for part in parts]))

    def notices(self) -> list[Notice]:
        return self._prediction.warnings.notices()

    def _score(self, table: Conformed, chosen: Bools | None) -> Labelled:
        rows, warnings = table.first_row + np.arange(table.n_rows), self._prediction.warnings
        warnings.note_file(table.warnings)
        actual, weights = self._actual(table), self._weights(table)
        wanted = ~np.isnan(actual) if chosen is None else ~np.isnan(actual) & chosen[rows]
        if len(lacking := rows[np.isnan(actual)]):
            name = self._model.target.name
            message = f"{name!r} is missing or unreadable, so the row is not scored."
            warnings.add(Notice(code="rows_left_out", message=message, column=name), lacking, lacking[0])
        batch = replace(self.loaded.binder.bind_table(table).take(wanted), dataset_rows=rows[wanted])
        # Encoding fills missing values in place, and shuffling needs them as they came.
        variables = Variables(batch.variables.numbers.copy(), batch.variables.slots)
        predicted, sound = self._prediction.screened(batch)
        scores = Scores(rows[wanted], actual[wanted], predicted.predicted, None, predicted.log_odds)
        scores = replace(scores, weights=None if weights is None else weights[wanted])
        kept = replace(batch, variables=variables).take(sound)
        return Labelled(kept.variables, kept.offset, scores.take(sound))

    def _actual(self, table: Conformed) -> Floats:
        name, classes = self._model.target.name, self._model.classes
        variable, column = Variable(column=name), from_arrow(table.columns[name])
        if classes is None:
            values = numbers_of(variable, column)
            if self._model.smearing is None:
                return values
            _refuse(values <= 0, table, f"log({name}) needs values above 0")
            return np.log(values)
        labels = labels_of(variable, column)
        indices = np.array([*(match_label(level, classes) for level in labels.levels), None], float)[labels.codes]
        if (strange := np.isnan(indices) & (labels.codes >= 0)).any():
            label, row = labels.levels[labels.codes[strange.argmax()]], table.first_row + strange.argmax()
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
