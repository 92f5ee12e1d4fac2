"""What serving asks of a kind of model. A new kind subclasses `Predictor` and joins `model.StoredPredictor`."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import ClassVar

import numpy as np

from app.compute.arrays import Floats, Ints
from app.compute.links import Link
from app.errors import Invalid
from app.features.encoder import Encoded
from app.features.encoding import Stored
from app.features.model_columns import ModelColumns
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
    has_slopes: ClassVar[bool] = True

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
    def has_exact_intervals(self) -> bool:
        return False

    def margins(self, columns: ModelColumns) -> MarginFunction | None:
        """None unless the model has prediction intervals."""
        return None

    def relation_check(self, columns: ModelColumns) -> RelationCheck | None:
        """None unless there are rows whose score the training rows left undetermined."""
        return None

    @abstractmethod
    def sql(self, variables: SqlVariables) -> list[str]:
        """An expression for each score. Raises Invalid if SQL cannot hold the model."""

    @abstractmethod
    def check(self, n_columns: int, n_classes: int | None) -> None:
        """Raises ValueError unless it fits a model with that many columns and classes."""

    @abstractmethod
    def row_cost(self, n_columns: int) -> int:
        """Roughly, the most multiplications that a row costs."""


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
        detail = "SQL can hold a linear model or a single tree, but not a forest or a network. Export it as JSON."
        raise Invalid("not_exportable", detail, field="format")

    def _scores(self, columns: ModelColumns, encoded: Encoded, offset: Floats | None) -> Floats:
        z = np.hstack([self.outputs(x) for x in columns.matrices(encoded)])
        # A tree would still send a row somewhere when one of its terms has no value.
        defined = np.isfinite(encoded.dense).all(axis=0)
        if encoded.values is not None:
            defined &= np.isfinite(encoded.values).all(axis=0)
        z += np.where(defined, 0, np.nan)
        return z if offset is None else z + offset


def count_outputs(n_classes: int | None) -> int:
    """A regression has one score, and so do two classes."""
    return n_classes if n_classes and n_classes > 2 else 1


def require(holds: object, message: str) -> None:
    if not holds:
        raise ValueError(message)
