"""An additive model as its tables: z is a base plus an effect read from each."""

import math
from collections.abc import Collection
from functools import partial
from itertools import pairwise
from typing import Literal

import numpy as np
from pydantic import Field
from scipy.sparse import dok_array

from app.compute.additive.grids import Ruler
from app.compute.additive.lookup import EffectTable, Lookup
from app.compute.arrays import Floats, Ints
from app.compute.steps.numbering import Edges, in_steps
from app.features.encoder import Encoded, Encoder, term_values
from app.features.encoding import Encoding, Stored, Term, flag_of, own_terms
from app.features.model_columns import ModelColumns
from app.scoring.predictors.base import EffectFunction, LinkedPredictor, ScoreFunction, count_outputs, require
from app.scoring.sql.tables import SqlTables
from app.scoring.sql.variables import SqlVariables
from app.spec.training import MOST_STEPS

_TABLE_COST = 40
"""About how many multiplications take as long as reading one row from one table."""


class StoredAxis(Stored):
    """Its nodes are a number's knots or steps, or a label's slots, and then one for a missing value."""

    input: int = Field(ge=0)
    """Among the encoding's terms that are not flags, the numbers first."""
    knots: list[float] | None = None
    edges: list[float] | None = Field(None, max_length=MOST_STEPS - 1, exclude_if=lambda edges: edges is None)
    """Between its steps, each of which includes its upper edge."""


class StoredEffect(Stored):
    """Each list has a value for every node, the last axis varying fastest. The outer lists are of outputs."""

    axes: list[StoredAxis] = Field(min_length=1, max_length=2)
    effect: list[list[float]]
    std_error: list[list[float]]
    share: list[float]
    importance: list[float]
    edf: float
    trend: list[float] | None = None
    """The slope with which a date's curve goes on beyond its knots."""


class Additive(LinkedPredictor):
    type: Literal["additive"] = "additive"
    bases: list[float]
    effects: list[StoredEffect]

    @property
    def edges(self) -> Edges:
        axes = (axis for effect in self.effects for axis in effect.axes)
        return {axis.input: np.array(axis.edges) for axis in axes if axis.edges is not None}

    @property
    def has_slopes(self) -> bool:
        return not self.edges

    def scores(self, columns: ModelColumns) -> ScoreFunction:
        lookup = Lookup(self.tables(columns.encoding), len(self.bases))
        return self.finished(partial(_scores, columns.encoder, self.edges, lookup, np.array(self.bases)[:, None]))

    def explain(self, columns: ModelColumns) -> EffectFunction:
        """Each input of a pair gets half of it."""
        inputs = own_terms(columns.encoding.terms)
        lookup = Lookup(self.tables(columns.encoding), len(self.bases))
        places = {term: place for place, term in enumerate(columns.encoder.terms)}
        shares = dok_array((len(places), len(self.effects)))
        for index, effect in enumerate(self.effects):
            for axis in effect.axes:
                shares[places[inputs[axis.input]], index] += 1 / len(effect.axes)
        by_term = shares.tocsr()
        edges = self.edges

        def effects(encoded: Encoded, outputs: Ints) -> tuple[Floats, Floats]:
            x = in_steps(term_values(columns.encoder.kinds, encoded.groups), edges)
            found = np.empty((len(places), len(outputs)))
            for output in np.unique(outputs):
                found[:, outputs == output] = by_term @ lookup.effects(x[:, outputs == output])[output]
            return np.array(self.bases)[outputs], found

        return effects

    def unfilled(self, encoding: Encoding) -> Collection[int]:
        terms = set(encoding.terms)
        return {term.factors[0].variable for term in terms if term.factors and flag_of(term) in terms}

    def sql(self, variables: SqlVariables) -> list[str]:
        sql = SqlTables(variables, self.edges)
        tables = self.tables(variables.columns.encoding)
        return [
            self.finished_sql([repr(base), *(sql.read(table, output) for table in tables)], variables, output)
            for output, base in enumerate(self.bases)
        ]

    def check(self, encoding: Encoding, n_columns: int, n_classes: int | None) -> None:
        super().check(encoding, n_columns, n_classes)
        outputs = count_outputs(n_classes)
        require(len(self.bases) == outputs, f"it needs {outputs} output(s)")
        single = all(len(term.factors) + len(term.labels) == 1 for term in encoding.terms)
        require(single and len(set(encoding.terms)) == len(encoding.terms), "each term must be of one variable")
        require(all(label.reference is None for label in encoding.labels), "no label may have a reference")
        terms = own_terms(encoding.terms)
        edges = {index: own.tolist() for index, own in self.edges.items()}
        for effect in self.effects:
            for axis in effect.axes:
                require(axis.input < len(terms), "an effect names an unknown input")
                require(axis.edges == edges.get(axis.input), "an input needs the same edges in all its effects")
                if terms[axis.input].labels:
                    plain = axis.knots is None and axis.edges is None and effect.trend is None
                    require(plain, "a label has no knots, no edges and no trend")
                elif axis.edges is not None:
                    require(axis.knots is None and effect.trend is None, "steps have no knots and no trend")
                    require(all(a < b for a, b in pairwise(axis.edges)), "a number's edges must rise")
                else:
                    rising = axis.knots and all(0 < b - a < math.inf for a, b in pairwise(axis.knots))
                    require(rising, "a number's knots must rise")
            nodes = math.prod(_ruler(axis, terms, encoding).size for axis in effect.axes)
            sizes = {len(row) for row in [*effect.effect, *effect.std_error, effect.share]}
            require(sizes == {nodes}, f"an effect needs a value for each of its {nodes} nodes")
            counts = {len(rows) for rows in (effect.effect, effect.std_error, effect.importance)}
            require(counts == {outputs}, f"an effect needs {outputs} output(s)")
            if effect.trend is not None:
                require(len(effect.axes) == 1 and len(effect.trend) == outputs, "a trend is a slope for each output")

    def row_cost(self, n_columns: int) -> int:
        return _TABLE_COST * len(self.bases) * len(self.effects)

    def tables(self, encoding: Encoding) -> list[EffectTable]:
        terms = own_terms(encoding.terms)
        rulers: dict[tuple[float, ...], Ruler] = {}
        tables = []
        for effect in self.effects:
            # Tables that have the same knots share a ruler, so that a row is placed on it once.
            grid = (rulers.setdefault((a.input, *(a.knots or ())), _ruler(a, terms, encoding)) for a in effect.axes)
            trend = None if effect.trend is None else np.array(effect.trend)
            tables.append(EffectTable(tuple(grid), np.array(effect.effect), trend))
        return tables


def _ruler(axis: StoredAxis, terms: list[Term], encoding: Encoding) -> Ruler:
    if axis.knots is not None:
        return Ruler(axis.input, np.array(axis.knots), labelled=False)
    if axis.edges is not None:
        return Ruler(axis.input, np.arange(len(axis.edges) + 1, dtype=float), labelled=False)
    [label] = terms[axis.input].labels
    return Ruler(axis.input, np.arange(len(encoding.labels[label].shares), dtype=float), labelled=True)


def _scores(encoder: Encoder, edges: Edges, lookup: Lookup, bases: Floats, encoded: Encoded) -> Floats:
    # A table would still give an effect where a term, such as the log of -1, has no value.
    defined = encoder.defined(encoded)
    x = in_steps(term_values(encoder.kinds, encoded.groups), edges)
    return np.where(defined, bases + lookup.total(x if defined.all() else np.where(defined, x, 0)), np.nan)
