"""What training reports about a model."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from app.compute.links import Link
from app.errors import NoticeList
from app.spec.base import FailFast, FailFastFields, Label
from app.spec.columns import ColumnType
from app.spec.metric_values import Metrics as Metrics
from app.spec.training import LossName, ModelType, Task, TrainingSpec

Params = dict[str, Any]
ScoredRows = Literal["test", "cv", "validation", "train"]
INTERCEPT = "(intercept)"


class Result(FailFast):
    """NaN and infinity become null when dumped as JSON."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)


# A wide table has thousands of the next two, so they are plain dataclasses. Pydantic checks them when JSON is read.
@dataclass(slots=True)
class Input(FailFastFields):
    name: str
    type: ColumnType
    levels: list[Label] | None = None
    min: float | None = None
    max: float | None = None


@dataclass(slots=True, kw_only=True)
class Coefficient:
    term: str
    class_: Annotated[Label | None, Field(alias="class")] = None
    estimate: float
    standardized: float | None = None
    std_error: float | None = None
    statistic: float | None = None
    p_value: float | None = None
    ci: tuple[float, float] | None = None
    odds_ratio: float | None = None
    vif: float | None = None
    ratio: Annotated[
        float | None, Field(description="Under a log link: exp(estimate), which multiplies the prediction.")
    ] = None
    importance: Annotated[
        float | None,
        Field(description="For ranking: the size of `standardized`, less what a level owes to an unusual reference."),
    ] = None


class Effect(Result):
    term: str
    axes: list[str] = Field(description="Its one feature, or the two of a pair.")
    inputs: list[str] = Field(description="The input columns that it is made from.")
    importance: float | None = Field(description="Its mean absolute effect on z, over the training rows.")
    edf: float | None = Field(description="Its effective degrees of freedom: 1 for a straight line, 0 if it is flat.")


class Variance(Result):
    term: str = Field(description="A `random()` term.")
    std: float = Field(description="The standard deviation of its levels' true effects on z.")


class JointTest(Result):
    term: str = Field(description="An entry of `features`.")
    df: int = Field(description="How many coefficients are tested.")
    statistic: float | None = Field(description="An F where coefficients have t tests, and otherwise a chi-square.")
    p_value: float | None


class Fit(Result):
    n_rows: int
    solver: str
    converged: bool
    iterations: int | None = None
    objective: float | None = None
    optimality: float | None = None
    lambda_: float | None = Field(None, alias="lambda")
    l1_ratio: float | None = None
    delta: float | None = None
    theta: float | None = None
    link: Link | None = Field(None, description="From z to the prediction, for a linear or an additive model.")
    refitted: bool = Field(False, description="Whether it was fitted again, on all rows, after the held-out scores.")
    seconds: float = 0


class MetricSets(Result):
    train: Metrics
    cv: Metrics | None = None
    validation: Metrics | None = None
    test: Metrics | None = None
    baseline: Metrics


class ModelReport(Result):
    task: Task
    kind: ModelType | None = Field(None, description="Of the model that is served, which a grid may have chosen.")
    loss: LossName | None = None
    classes: list[Label] | None = None
    positive_class: Label | None = None
    threshold: float | None = None
    spec: TrainingSpec
    inputs: list[Input]
    coefficients: list[Coefficient]
    effects: list[Effect] = Field([], description="An additive model's curves and pairs, strongest first.")
    variances: list[Variance] = []
    reference_levels: dict[str, Label] = Field({}, description="The level that each label's coefficients are against.")
    reference_class: Label | None = Field(None, description="The class that the coefficients are against.")
    tests: list[JointTest] | None = Field(None, description="For a fit that has standard errors.")
    rules: list[str] | None = Field(None, description="A decision tree as if-then rules.")
    selected: Params | None = Field(None, description="What tuning chose.")
    fit: Fit
    statistics: dict[str, int | float | None]
    metrics: MetricSets
    warnings: NoticeList


class FoldReport(Result):
    repeat: int = 0
    n_train: int
    n_test: int
    metrics: Metrics
    selected: Params | None = None
    converged: bool = True
    separated: bool = False


class CandidateReport(Result):
    params: Params
    mean: float | None
    std_error: float | None


class CvReport(Result):
    type: str
    nested: bool
    metric: str
    n_folds: int
    folds: list[FoldReport] = Field(description="The first 5,000, where leave-one-out makes more.")
    mean: float | None = Field(description="The folds' `metric`, weighted by fold size.")
    std_error: float | None
    candidates: list[CandidateReport]
    selected: Params | None


class PathReport(Result):
    lambdas: list[float]
    terms: list[str]
    coefficients: list[list[float]] = Field(description="A row per lambda, in the order of `terms`.")
    intercepts: list[list[float]] = Field(description="A row per lambda: one value, or one for each of many classes.")
    n_nonzero: list[int]
    metric: str
    cv_mean: list[float | None]
    cv_std_error: list[float | None]
    lambda_best: float
    lambda_1se: float


class History(Result):
    objective: list[float | None]
    gradient_norm: list[float | None]
    learning_rate: list[float | None]
