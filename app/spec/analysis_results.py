"""The results of the analyses that can be drawn. Lists within one result run in step."""

from typing import Literal

from pydantic import Field

from app.spec.base import Label
from app.spec.results import Result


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
    std_error: float | None


class PermutationImportance(Result):
    type: Literal["permutation_importance"] = "permutation_importance"
    metric: str
    inputs: list[InputImportance]


class InputDrift(Result):
    name: str
    psi: float | None = Field(description="The population stability index. Above 0.25 is commonly called a large shift.")
    training_missing_rate: float
    missing_rate: float
    new_levels: list[Label] = []


class Drift(Result):
    type: Literal["drift"] = "drift"
    inputs: list[InputDrift]


DrawableResult = LearningCurve | ComplexityCurve | BiasVariance | PermutationImportance | Drift
