"""A linear model as its coefficients."""

import math
from functools import partial
from typing import Literal

import numpy as np
from pydantic import Field
from scipy.sparse import dok_array
from scipy.special import stdtrit

from app.compute.arrays import Floats, Ints
from app.features.encoder import Encoded
from app.features.encoding import Encoding, Stored
from app.features.model_columns import ModelColumns
from app.scoring.predictors.base import (
    EffectFunction,
    LinkedPredictor,
    MarginFunction,
    RelationCheck,
    ScoreFunction,
    count_outputs,
    require,
)
from app.scoring.sql.variables import SqlVariables


class IntervalBasis(Stored):
    """A prediction's variance is sigma² (1 + |root @ (1, x - centre)|²), x being the model's columns."""

    sigma: float
    df: float
    centre: list[float]
    root: list[list[float]]

    def check(self, n_columns: int) -> None:
        require(self.sigma >= 0 and self.df > 0, "the interval needs a sigma of 0 or more and a positive df")
        fits = len(self.centre) == n_columns and all(len(row) == 1 + n_columns for row in self.root)
        require(fits, f"the interval's centre and root must fit {n_columns} column(s)")


class Relation(Stored):
    """In every training row, these model columns times these weights added up to `total`, within `tolerance`."""

    inputs: list[str] = Field(min_length=1)
    """Those that it is mainly about."""
    columns: list[int]
    weights: list[float]
    total: float
    tolerance: float

    def check(self, n_columns: int) -> None:
        known = self.columns and 0 <= min(self.columns) <= max(self.columns) < n_columns
        require(known and len(self.weights) == len(self.columns), "a relation needs a weight for each of its columns")


class Linear(LinkedPredictor):
    """z = intercepts + coefficients @ x + offset, with a row of coefficients for each output."""

    type: Literal["linear"] = "linear"
    intercepts: list[float]
    coefficients: list[list[float]]
    means: list[float]
    """Of each model column over the training rows."""
    interval: IntervalBasis | None = None
    relations: list[Relation] = []
    """Among the columns of an unpenalised fit."""

    def scores(self, columns: ModelColumns) -> ScoreFunction:
        return self.finished(partial(columns.encoder.scores, self._base_coefficients(columns)))

    def explain(self, columns: ModelColumns) -> EffectFunction:
        """A term's effect is its value less its training mean, so the base is the mean training score."""
        terms = columns.encoding.terms
        term_of_column = np.repeat(np.arange(len(terms)), columns.widths)
        at_means = np.multiply(self.coefficients, self.means)
        term_means = np.array([np.bincount(term_of_column, row, len(terms)) for row in at_means])
        bases = np.add(self.intercepts, term_means.sum(axis=1))
        term_means = term_means[:, columns.encoder.places]
        coefficients = self._base_coefficients(columns)

        def effects(encoded: Encoded, outputs: Ints) -> tuple[Floats, Floats]:
            kinds = zip(columns.encoder.kinds, encoded.groups, coefficients, strict=True)
            found = np.vstack([kind.effects(group, of_kind, outputs) for kind, group, of_kind in kinds])
            return bases[outputs], found - term_means[outputs].T

        return effects

    @property
    def typical_error(self) -> float | None:
        basis = self.interval
        return None if basis is None else basis.sigma * math.sqrt(1 + len(basis.root) / basis.df)

    def margins(self, columns: ModelColumns) -> MarginFunction | None:
        basis = self.interval
        if basis is None:
            return None
        centre = np.array(basis.centre)
        root = np.reshape(basis.root, (-1, 1 + len(centre)))

        def margins(encoded: Encoded, level: float) -> Floats:
            leverages = [
                np.square(root[:, 0] + (x - centre) @ root[:, 1:].T).sum(axis=1) for x in columns.matrices(encoded)
            ]
            return -stdtrit(basis.df, (1 - level) / 2) * basis.sigma * np.sqrt(1 + np.concatenate(leverages))

        return margins

    def relation_check(self, columns: ModelColumns) -> RelationCheck | None:
        if not self.relations:
            return None
        sums = dok_array((len(self.relations), 1 + len(self.means)))
        for row, relation in enumerate(self.relations):
            sums[row, [0, *(1 + column for column in relation.columns)]] = [-relation.total, *relation.weights]
        on_base = columns.encoder.split((sums @ columns.column_map.T).toarray())
        tolerances = np.array([[relation.tolerance] for relation in self.relations])

        def check(encoded: Encoded) -> list[tuple[list[str], Ints]]:
            broken = np.abs(columns.encoder.scores(on_base, encoded)) > tolerances
            return [
                (self.relations[row].inputs, np.flatnonzero(broken[row])) for row in np.flatnonzero(broken.any(axis=1))
            ]

        return check

    def sql(self, variables: SqlVariables) -> list[str]:
        kinds = list(zip(variables.columns.encoder.kinds, self._base_coefficients(variables.columns), strict=True))
        scores = []
        for output in range(len(self.intercepts)):
            parts = [part for kind, of_kind in kinds for part in kind.sql(of_kind[output].tolist(), variables)]
            scores.append(self.finished_sql(parts, variables, output))
        return scores

    def check(self, encoding: Encoding, n_columns: int, n_classes: int | None) -> None:
        super().check(encoding, n_columns, n_classes)
        outputs = count_outputs(n_classes)
        require(len(self.intercepts) == len(self.coefficients) == outputs, f"it needs {outputs} output(s)")
        lengths = {len(row) for row in [*self.coefficients, self.means]}
        require(lengths == {n_columns}, f"coefficients and means must have {n_columns} value(s) each")
        if self.interval is not None:
            require(self.link == "identity", "only least squares has prediction intervals")
            self.interval.check(n_columns)
        require(len(self.relations) <= 3 * n_columns, "there are more relations than the columns can have")
        for relation in self.relations:
            relation.check(n_columns)

    def row_cost(self, n_columns: int) -> int:
        return n_columns * (n_columns if self.interval else len(self.intercepts) + len(self.relations))

    def _base_coefficients(self, columns: ModelColumns) -> list[Floats]:
        """(outputs, base columns) for each kind of term, so that labels are scored from their codes."""
        coefficients = np.column_stack([self.intercepts, self.coefficients])
        return columns.encoder.split((columns.column_map @ coefficients.T).T)
