"""From the columns of posted outcomes to a model's actual values, weights and exposures."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app.compute.arrays import Bools, Floats, Ints
from app.errors import Invalid, Notice
from app.features.encoding import Variable
from app.features.expressions.evaluation import evaluate
from app.features.expressions.parser import parse
from app.features.expressions.tree import Expression
from app.features.frame import Frame, from_arrow
from app.features.variables import class_indices, labels_of, numbers_of
from app.services.logs.parts import ARROW_TYPES, LoggedModel
from app.tables.columns.words import as_text


class Labelling:
    """The rows of a file that belong to one model's predictions, each beside its prediction."""

    def __init__(self, model: LoggedModel, sent: Mapping[str, pa.Array], rows: Ints, predictions: pa.Table) -> None:
        self.model = model
        self.warnings: list[Notice] = []
        self._rows = rows
        self._predictions = predictions
        self._sent = {name: array.take(rows) for name, array in sent.items()}
        shared = [name for name in model.stored_outcomes if name in model.stored_inputs]
        inputs = {name: predictions[model.stored_inputs[name]] for name in shared}
        self._as_predicted = {name: from_arrow(array) for name, array in inputs.items()}
        self._frame = dict(self._as_predicted)
        for name, array in self._sent.items():
            self._frame[name] = from_arrow(pc.coalesce(array, inputs[name]) if name in inputs else array)

    def outcomes(self) -> pa.Table:
        """Those that have a target."""
        model = self.model
        actual = self._actual()
        labelled = ~np.isnan(actual)
        columns = {name: self._predictions[name] for name in ("row", "recorded_at")}
        numbers = {"actual": actual, "weight": self._weights(labelled), "exposure_ratio": self._ratios(labelled)}
        columns |= {name: pa.array(values, from_pandas=True) for name, values in numbers.items()}
        for column in model.outcome_columns:
            array = self._sent.get(column.name, pa.nulls(len(actual), ARROW_TYPES[column.type]))
            if model.classes and column.name == model.target and array.type == pa.string():
                # `YES` is the class `yes`, and must not become another in a dataset.
                array = pa.array(map(as_text, model.classes)).take(columns["actual"].cast(pa.int64()))
            columns[model.stored_outcomes[column.name]] = array
        return pa.table(columns).filter(labelled)

    def _actual(self) -> Floats:
        name = self.model.target
        target = self._parsed(name)
        for column in target.inputs:
            if column not in self._frame:
                detail = f"The outcomes have no column {column!r}, which version {self.model.version}'s target needs."
                raise Invalid("missing_input", detail, field=column)
        classes = self.model.classes
        if classes is None:
            actual = self._numbers(name, self._frame)
            if not self.model.log_target:
                return actual
            self._refuse(actual <= 0, name, f"log({name}) needs a value above 0")
            return np.log(actual)
        labels = labels_of(Variable(column=name), evaluate(target, self._frame).column)
        actual = class_indices(labels, classes)
        unknown = np.isnan(actual) & (labels.codes >= 0)
        if unknown.any():
            place = unknown.argmax()
            label = labels.levels[labels.codes[place]]
            detail = f"Row {self._rows[place]} has the class {label!r:.100}, and the model knows only {classes[:20]}."
            raise Invalid("unknown_class", detail, field=name)
        return actual

    def _weights(self, labelled: Bools) -> Floats:
        name = self.model.weight
        if name and self._frame.keys() >= set(self._parsed(name).inputs):
            weights = self._numbers(name, self._frame)
            self._refuse(labelled & ~(weights >= 0), name, f"{name!r} needs a weight of 0 or more")
            return weights
        if name:
            message = f"The outcomes have no {name!r}, which weighted the training rows, so they count equally."
            self.warnings.append(Notice(code="unweighted", message=message, column=name))
        return np.full(len(labelled), np.nan)

    def _ratios(self, labelled: Bools) -> Floats:
        """Each row's exposure as it turned out, over the one that it was predicted for."""
        name = self.model.exposure
        if name is None:
            return np.ones(len(labelled))
        exposures = self._numbers(name, self._frame)
        self._refuse(labelled & ~(exposures > 0), name, f"{name!r} needs an exposure above 0")
        return exposures / self._numbers(name, self._as_predicted)

    def _parsed(self, text: str) -> Expression:
        return parse(text, {column.name: column for column in self.model.outcome_columns}, "model")

    def _numbers(self, text: str, frame: Frame) -> Floats:
        return numbers_of(Variable(column=text), evaluate(self._parsed(text), frame).column)

    def _refuse(self, bad: Bools, column: str, rule: str) -> None:
        if bad.any():
            raise Invalid("invalid_value", f"Row {self._rows[bad.argmax()]}: {rule}.", field=column)
