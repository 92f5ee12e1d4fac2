"""What serving asks of a kind of model. A new kind subclasses `Predictor` and joins `model.StoredPredictor`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from app.compute.arrays import Floats, Ints
from app.compute.links import Link
from app.errors import Invalid
from app.features.encoder import Encoded
from app.features.encoding import Encoding, Stored
from app.features.kinds.compact import CompactTerm
from app.features.kinds.registry import AnyCompactTerm
from app.features.model_columns import ModelColumns
from app.scoring.sql.syntax import combine
from app.scoring.sql.variables import SqlVariables

ScoreFunction = Callable[[Encoded, Floats | None], Floats]
"""From rows and their offset to the scores z (outputs, n). It can be pickled."""
EffectFunction = Callable[[Encoded, Ints], tuple[Floats, Floats]]
"""From rows and an output for each to that score's base (n,) and the effects (terms, n) of the encoder's `terms`."""
MarginFunction = Callable[[Encoded, float], Floats]
"""From rows and a confidence level to half the width of each row's prediction interval."""
RelationCheck = Callable[[Encoded], list[tuple[list[str], Ints]]]
"""From rows to the sets of inputs whose relation in training some of them break, each with those rows."""


class Predictor(Stored, ABC):
    """Most methods return functions, so that their arrays are built once for a model."""

    takes_offset: ClassVar[bool] = False

    @abstractmethod
    def output_link(self, n_classes: int | None) -> Link | None:
        """None when the scores are probabilities already."""

    @abstractmethod
    def scores(self, columns: ModelColumns) -> ScoreFunction:
        """A score is not finite in a row where a term has no value."""

    @abstractmethod
    def explain(self, columns: ModelColumns) -> EffectFunction | None:
        """None unless the score is a sum over terms."""

    @property
    def compact_terms(self) -> Sequence[CompactTerm]:
        return ()

    @property
    def has_slopes(self) -> bool:
        return True

    @property
    def typical_error(self) -> float | None:
        """The standard deviation that exact intervals give a typical new row's error, if the model has them."""
        return None

    def margins(self, columns: ModelColumns) -> MarginFunction | None:
        """None unless the model has prediction intervals."""
        return None

    def relation_check(self, columns: ModelColumns) -> RelationCheck | None:
        """None unless there are rows whose score the training rows left undetermined."""
        return None

    def unfilled(self, encoding: Encoding) -> Collection[int]:
        """The numeric variables whose missing values have an effect of their own, whatever they are filled with."""
        return ()

    @abstractmethod
    def sql(self, variables: SqlVariables) -> list[str]:
        """An expression for each score. Raises Invalid if SQL cannot hold the model."""

    @abstractmethod
    def check(self, encoding: Encoding, n_columns: int, n_classes: int | None) -> None:
        """Raises ValueError unless it fits a model with that many columns and classes."""

    @abstractmethod
    def row_cost(self, n_columns: int) -> int:
        """Roughly, the most multiplications that a row costs."""


class LinkedPredictor(Predictor):
    """z is a sum of effects and the offset, and a link makes the prediction of it."""

    takes_offset = True

    link: Link
    calibration: list[tuple[float, float]] | None = None
    """For each output, the slope and intercept that turn z into log-odds."""
    compact: list[AnyCompactTerm] = Field([], exclude_if=lambda terms: not terms)

    @property
    def compact_terms(self) -> Sequence[CompactTerm]:
        return self.compact

    def output_link(self, n_classes: int | None) -> Link:
        return self.link

    def finished(self, summed_effects: Callable[[Encoded], Floats]) -> ScoreFunction:
        calibration = np.array(self.calibration).T[:, :, None] if self.calibration else None
        return partial(_finished, summed_effects, self.compact, calibration)

    def finished_sql(self, effects: list[str], variables: SqlVariables, output: int) -> str:
        compact = [term.sql(variables, output) for term in self.compact]
        score = combine(effects + compact + variables.offset(), "\n    + ")
        if not self.calibration:
            return score
        slope, intercept = self.calibration[output]
        return f"{slope!r} * {score} + {intercept!r}"

    def check(self, encoding: Encoding, n_columns: int, n_classes: int | None) -> None:
        links = {None: ["identity", "log", "logit"], 2: ["logit"]}.get(n_classes, ["softmax", "one_vs_rest"])
        require(self.link in links, f"the link must be {' or '.join(links)}")
        if self.calibration is not None:
            fits = n_classes and len(self.calibration) == count_outputs(n_classes)
            require(fits, "calibration needs a pair for each class score")
        for term in self.compact:
            require(term.variables and len(term.means) == count_outputs(n_classes), f"{term.name} is incomplete")
            term.check(count_outputs(n_classes))


def _finished(
    summed_effects: Callable[[Encoded], Floats],
    compact: Sequence[CompactTerm],
    calibration: Floats | None,
    encoded: Encoded,
    offset: Floats | None,
) -> Floats:
    z = summed_effects(encoded)
    for term in compact:
        z += term.effects(encoded.variables.frame)
    if offset is not None:
        z += offset
    return z if calibration is None else calibration[0] * z + calibration[1]


class MatrixPredictor(Predictor):
    """Works on the model's columns as a plain matrix."""

    @abstractmethod
    def outputs(self, x: Floats) -> Floats:
        """From model columns (n, p) to scores (outputs, n)."""

    def scores(self, columns: ModelColumns) -> ScoreFunction:
        return partial(self._scores, columns)

    def explain(self, columns: ModelColumns) -> None:
        return None

    def sql(self, variables: SqlVariables) -> list[str]:
        detail = "SQL can hold a linear or an additive model, or a single tree, but not this. Export it as JSON."
        raise Invalid("not_exportable", detail, field="format")

    def _scores(self, columns: ModelColumns, encoded: Encoded, offset: Floats | None) -> Floats:
        z = np.hstack([self.outputs(x) for x in columns.matrices(encoded)])
        # A tree would still send a row somewhere when one of its terms has no value.
        z += np.where(columns.encoder.defined(encoded), 0, np.nan)
        return z if offset is None else z + offset


def count_outputs(n_classes: int | None) -> int:
    """A regression has one score, and so do two classes."""
    return n_classes if n_classes and n_classes > 2 else 1


def plain_link(n_classes: int | None) -> Literal["identity", "logit", "softmax"]:
    """Of scores that are a number, log-odds, or the logs of class probabilities."""
    return "identity" if n_classes is None else "logit" if n_classes == 2 else "softmax"


def require(holds: object, message: str) -> None:
    if not holds:
        raise ValueError(message)
