"""A model is data: this is all that serving needs, and what an export holds."""

from collections.abc import Iterable
from functools import cached_property
from typing import Literal, Self

import orjson
from pydantic import Field, ValidationError

from app.features.encoding import Encoding, Stored, Variable
from app.features.expressions.parser import parse, parse_expression
from app.features.expressions.source import inputs_behind
from app.features.expressions.tree import Expression
from app.scoring.conformal import Conformal
from app.scoring.distributions import Distributions
from app.scoring.predictors.additive import Additive
from app.scoring.predictors.forest import Boosted, Forest
from app.scoring.predictors.linear import Linear
from app.scoring.predictors.network import Network
from app.scoring.stored_card import StoredCard, StoredPoints
from app.scoring.upgrades import upgrade
from app.spec.base import Label
from app.spec.columns import ColumnSchema
from app.spec.training import Task

StoredPredictor = Linear | Additive | Forest | Boosted | Network


class Where(Stored):
    """The condition that chose the training rows."""

    text: str
    columns: list[ColumnSchema]

    @property
    def expression(self) -> Expression:
        return parse(self.text, {column.name: column for column in self.columns}, "model")


class Model(Stored):
    format_version: Literal[1] = 1
    task: Task
    target: ColumnSchema
    smearing: float | None = None
    """Set when the model predicts the log of the target: exp(z) times this is on the target's own scale."""
    classes: list[Label] | None = None
    threshold: float | None = None
    inputs: list[ColumnSchema]
    """In the order of the model's `inputs`, the offset last, with the types that the dataset gave them."""
    computed: list[str] = []
    """Expressions of the inputs. The encoding and the offset name each as a column."""
    offset: str | None = None
    exposure: str | None = None
    """Its log is part of the offset."""
    null_intercept: float | None = None
    """With an offset: the intercept of the baseline, which has no other term."""
    weight: ColumnSchema | None = None
    other_columns: list[ColumnSchema] = []
    """What the target and the weight are computed from, where they are expressions."""
    where: Where | None = Field(None, exclude_if=lambda where: where is None)
    conformal: Conformal | None = None
    exact_in_doubt: bool = False
    """Whether the errors were found not to be normal and of one size, as exact intervals assume."""
    harmless_gaps: list[str] = []
    """Columns without which held-out rows were predicted just as well, so that a gap there widens no interval."""
    distributions: Distributions = {}
    """Of each input and each of the encoding's numbers, by name. A very wide model, or an older one, has none."""
    encoding: Encoding
    predictor: StoredPredictor = Field(discriminator="type")
    card: StoredCard | None = Field(None, exclude_if=lambda card: card is None)
    """Of a scorecard, and of a log link whose terms are all labels or steps."""

    @classmethod
    def load(cls, text: str) -> Self:
        """From stored JSON of any format. The present one is read directly, which takes half the time."""
        try:
            return cls.model_validate_json(text)
        except ValidationError:
            return cls.model_validate(upgrade(orjson.loads(text)))

    @property
    def n_classes(self) -> int | None:
        return None if self.classes is None else len(self.classes)

    @property
    def points(self) -> StoredPoints | None:
        return self.card.points if self.card else None

    @cached_property
    def expressions(self) -> dict[str, Expression]:
        inputs = {column.name: column for column in self.inputs}
        return {text: parse_expression(text, inputs, "model") for text in self.computed}

    @cached_property
    def _dates(self) -> set[str]:
        own = {column.name for column in self.inputs if column.type == "datetime"}
        return own | {text for text, each in self.expressions.items() if each.column_type == "datetime"}

    def is_date(self, variable: Variable) -> bool:
        """Whether it is a whole date, be that an input or computed."""
        return variable.part is None and variable.column in self._dates

    @property
    def variables(self) -> list[Variable]:
        compact = [variable for term in self.predictor.compact_terms for variable in term.variables]
        return [*self.encoding.numbers, *self.encoding.labels, *compact]

    @cached_property
    def features(self) -> list[str]:
        """The inputs that its terms are made from, which leaves out any that only the offset is."""
        used = set(self.inputs_behind(each.column for each in self.variables))
        return [column.name for column in self.inputs if column.name in used]

    def inputs_behind(self, names: Iterable[str]) -> list[str]:
        return inputs_behind(names, self.expressions)

    def reading_of(self, outcome: ColumnSchema) -> tuple[Expression, list[ColumnSchema]]:
        """How the target or the weight is computed, and from which of a table's columns."""
        known = {column.name: column for column in self.other_columns or [outcome]}
        expression = parse(outcome.name, known, "model")
        return expression, [known[name] for name in expression.inputs]
