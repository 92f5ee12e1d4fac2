"""The results of analyses. Lists within one result run in step."""

from typing import Literal

from pydantic import Field

from app.errors import NoticeList
from app.spec.base import Label
from app.spec.results import Metrics, Result


class OfOtherRows(Result):
    dataset_name: str | None = Field(None, description="It is kept here, since the dataset may be deleted.")


class NewEvaluation(OfOtherRows):
    type: Literal["evaluation"] = "evaluation"
    metrics: Metrics
    baseline: Metrics | None = Field(description="The model's baseline on these rows; null where it was not kept.")
    n_seen: int | None = Field(None, description="The rows that the model was fitted to; null if it cannot be known.")
    warnings: NoticeList


class Band(Result):
    """A metric over folds or repeats, at each point of a curve."""

    mean: list[float | None]
    std_error: list[float | None]


class LearningCurve(Result):
    type: Literal["learning_curve"] = "learning_curve"
    metric: str
    sizes: list[int] = Field(description="Numbers of training rows.")
    train: Band
    held_out: Band


class ComplexityCurve(Result):
    type: Literal["complexity_curve"] = "complexity_curve"
    metric: str
    axis: str = Field(description="What varies, such as `degree` or `lambda`.")
    values: list[int | float]
    train: Band
    held_out: Band


class BiasVariance(Result):
    type: Literal["bias_variance"] = "bias_variance"
    axis: str = Field(description="What varies, such as `degree` or `lambda`.")
    values: list[int | float]
    bias_squared_plus_noise: list[float | None]
    variance: list[float | None]
    error: list[float | None] = Field(description="The expected squared error: the sum of the other two.")
    note: str = "On real data, squared bias and noise cannot be told apart, so they are given as one sum."


class InputImportance(Result):
    name: str
    mean: float | None = Field(description="How much worse the metric gets when this input is shuffled.")
    std_error: float | None = Field(description="Allows for the rows being a sample, and for the shuffles.")


class PermutationImportance(Result):
    type: Literal["permutation_importance"] = "permutation_importance"
    metric: str
    on: str = Field(
        description="`test`, `validation`, `train` or a dataset's id; or `holdout`, where a model that overfits was "
        "trained again without some rows."
    )
    n_rows: int
    score: float | None = Field(description="The metric with nothing shuffled.")
    inputs: list[InputImportance] = Field(description="The most important first.")


class ShareChange(Result):
    """The shares are of the rows that have a value."""

    values: str = Field(description="A level, or a range such as `above 45`.")
    training_share: float
    share: float


class InputDrift(Result):
    name: str
    psi: float | None = Field(
        description="The population stability index. Above 0.25 is commonly called a large shift."
    )
    shifted: bool | None = Field(None, description="Whether the shift is large, and beyond chance for this many rows.")
    largest_change: ShareChange | None = Field(None, description="The level or range whose share has moved most.")
    training_missing_rate: float
    missing_rate: float
    new_levels: list[Label] = Field([], description="The commonest 100 of those that no training row had.")
    new_level_rate: float = 0


class Drift(OfOtherRows):
    type: Literal["drift"] = "drift"
    n_rows: int
    inputs: list[InputDrift]
    warnings: NoticeList = []


class MarginalEffect(Result):
    term: str = Field(
        description="An input, for one more unit of it; a condition, from false to true; or `input=level`, against the "
        "reference level."
    )
    between: tuple[float, float] | None = Field(
        None, description="For an input of two values: the effect is that of going from the first to the second."
    )
    class_: Label | None = Field(None, alias="class", description="Whose probability, of more than two classes.")
    estimate: float | None
    std_error: float | None = Field(description="By the delta method. Null where the coefficients have none.")
    ci: tuple[float, float] | None = Field(
        None, description="At the coefficients' level, and widened as theirs are where few clusters or rows inform it."
    )
    reference: Label | None = Field(None, description="Of a level: the one that it is against.")
    spread: float | None = Field(
        None, description="The input's standard deviation. A level, a condition or two values count as 0 and 1."
    )
    importance: float | None = Field(
        None,
        description="For ranking: `estimate` times `spread` in size, less what a level owes to an unusual reference.",
    )


class MarginalEffects(Result):
    type: Literal["marginal_effects"] = "marginal_effects"
    n_rows: int
    items: list[MarginalEffect]


class Segment(Result):
    segment: Label | None = Field(description="Null for the rows in which `by` is missing.")
    metrics: Metrics
    mean_actual: float | list[float | None] | None = Field(
        description="Of two classes, the share of the positive one. Of more, each one's share. "
        "Under an exposure, both means are for each unit of it."
    )
    mean_predicted: float | list[float | None] | None
    std_error: float | None = Field(None, description="Of the gap between the two means, where they are numbers.")
    positive_rate: float | None = Field(
        None, description="Of two classes: the share of rows that the model calls positive, at its threshold."
    )
    positive_rate_ci: tuple[float, float] | None = None
    positive_ratio: float | None = Field(None, description="That rate over the highest segment's.")
    positive_ratio_ci: tuple[float, float] | None = None


class Segments(Result):
    type: Literal["segments"] = "segments"
    by: str
    on: str
    items: list[Segment]
    overall: Segment | None = Field(None, description="All the rows together. Its `segment` is null.")


DrawableResult = (
    LearningCurve | ComplexityCurve | BiasVariance | PermutationImportance | Drift | MarginalEffects | Segments
)
AnalysisResult = NewEvaluation | DrawableResult
