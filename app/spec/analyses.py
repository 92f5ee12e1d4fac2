"""What an analysis is asked with."""

from typing import Annotated, Literal

from pydantic import Field

from app.spec.base import Strict
from app.spec.training import Count, NonNegative

Axis = Literal["degree", "lambda", "max_depth", "pairs"]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Metric = Annotated[str | None, Field(description="By default the one that the model is tuned by.")]


class EvaluationRequest(Strict):
    """Scores the model on another labelled dataset. Curve routes then take the analysis's id as `on`."""

    type: Literal["evaluation"]
    dataset: str


class DriftRequest(Strict):
    """Sets each input of another dataset against the training rows."""

    type: Literal["drift"]
    dataset: str


class LearningCurveRequest(Strict):
    """Refits the model's folds on growing shares of their rows."""

    type: Literal["learning_curve"]
    metric: Metric = None
    fractions: list[Annotated[float, Field(gt=0, le=1)]] = Field(
        [0.05, 0.1, 0.2, 0.35, 0.5, 0.75, 1], min_length=1, max_length=50
    )
    seed: Seed = 0


class AlongAxis(Strict):
    axis: Axis | None = Field(
        None,
        description="By default `lambda` under a penalty, `max_depth` for trees, `pairs` if additive, else `degree`.",
    )
    values: Annotated[list[NonNegative], Field(min_length=1, max_length=100)] | None = None


class ComplexityCurveRequest(AlongAxis):
    """Training against held-out error, on the model's folds."""

    type: Literal["complexity_curve"]
    metric: Metric = None


class BiasVarianceRequest(AlongAxis):
    """Refits on bootstrap samples, and splits the squared error on the rows that each leaves out."""

    type: Literal["bias_variance"]
    repeats: int = Field(50, ge=10, le=1000)
    seed: Seed = 0


class ImportanceRequest(Strict):
    """How much worse the model scores when one input is shuffled among the rows."""

    type: Literal["permutation_importance"]
    metric: Metric = None
    dataset: str | None = Field(None, description="By default the test rows, else validation rows, else training rows.")
    repeats: int = Field(5, ge=2, le=100)
    max_rows: Count = Field(10_000, description="More rows are sampled down to about this many.")
    seed: Seed = 0


class MarginalEffectsRequest(Strict):
    """The mean change in the prediction for each numeric input and each level, over the training rows."""

    type: Literal["marginal_effects"]
    max_rows: Count = Field(100_000, description="More rows are sampled down to this many, or fewer if they are wide.")
    seed: Seed = 0


class SegmentsRequest(Strict):
    """The model's stored scores, broken down by a column or an expression."""

    type: Literal["segments"]
    by: str = Field(description="It need not be an input. A number or a date of many values is cut at its deciles.")
    on: str | None = Field(
        None, description="`test`, `cv`, `validation`, `train` or an evaluation's id. By default the first that exists."
    )


Refitting = LearningCurveRequest | ComplexityCurveRequest | BiasVarianceRequest
AnalysisRequest = Annotated[
    EvaluationRequest | DriftRequest | ImportanceRequest | MarginalEffectsRequest | SegmentsRequest | Refitting,
    Field(discriminator="type"),
]
