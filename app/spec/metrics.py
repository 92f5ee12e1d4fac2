"""Curves, comparisons and evaluations as users ask for them and get them back."""

from typing import Annotated, Any, Literal

from pydantic import Field

from app.errors import NoticeList
from app.spec.base import Label, Strict
from app.spec.results import Metrics, Result
from app.spec.training import Costs, Fraction, NonNegative, Share, Task

Series = list[float | None]
Amount = int | float
"""A number of rows, or their total weight."""
PointCount = Annotated[int, Field(ge=2, le=100_000)]


class RowsQuery(Strict):
    on: str | None = Field(
        None, description="`test`, `cv`, `validation`, `train` or an analysis id; by default the first that exists."
    )


class ClassQuery(RowsQuery):
    class_: str | None = Field(None, alias="class", description="The class to set against the rest.")


class ConfusionQuery(ClassQuery):
    threshold: Share | None = Field(None, description="By default the model's own.")


class ResidualsQuery(RowsQuery):
    max_points: PointCount = 2000


class CurveQuery(ClassQuery):
    max_points: PointCount = 2000


class LiftQuery(CurveQuery):
    bins: int = Field(10, ge=1, le=1000, description="For a regression.")


class CalibrationQuery(CurveQuery):
    bins: int = Field(10, ge=1, le=1000)
    strategy: Literal["quantile", "uniform"] = Field("quantile", description="Bins of equal weight, or of equal width.")


class ThresholdsQuery(Costs, CurveQuery):
    pass


def _shown(example: Any, description: str | None = None) -> Any:
    return Field(examples=[example], description=description)


class OnRows(Result):
    on: str | None = _shown("cv", "Which rows were scored.")


class ClassCurve(OnRows):
    positive_class: Label = _shown("yes")


class ConfusionMatrix(OnRows):
    threshold: float | None = _shown(0.5, "Null where rows were not decided by a threshold.")
    classes: list[Label] = _shown(["no", "yes"])
    matrix: list[list[Amount]] = _shown([[50, 10], [5, 35]], "Rows are actual classes and columns are predicted ones.")
    tn: Amount | None = _shown(50)
    fp: Amount | None = _shown(10)
    fn: Amount | None = _shown(5)
    tp: Amount | None = _shown(35)
    metrics: Metrics = _shown({"n": 100, "accuracy": 0.85, "recall": 0.875}, "Those that follow from the matrix.")


class Roc(ClassCurve):
    auc: float | None = _shown(0.875)
    auc_ci: tuple[float, float] | None = _shown(
        [0.53, 1], "The 95% interval: DeLong's, or Newcombe's for a rare class."
    )
    fpr: Series = _shown([0, 0, 0.5, 1])
    tpr: Series = _shown([0, 0.5, 1, 1])
    thresholds: Series = _shown([None, 0.9, 0.6, 0.2])


class PrecisionRecall(ClassCurve):
    average_precision: float | None = _shown(0.83)
    prevalence: float | None = _shown(0.5, "The share of positive rows, which is the precision of guessing.")
    precision: Series = _shown([1, 0.67, 0.5])
    recall: Series = _shown([0.5, 1, 1])
    thresholds: Series = _shown([0.9, 0.6, 0.2])


class Lift(ClassCurve):
    prevalence: float | None = _shown(0.5)
    fraction: Series = _shown([0.25, 0.75, 1], "The share of rows at or above each threshold.")
    gain: Series = _shown([0.5, 1, 1], "The share of all positives that they hold.")
    lift: Series = _shown([2, 1.33, 1], "`gain` over `fraction`.")
    thresholds: Series = _shown([0.9, 0.6, 0.2])


class Calibration(ClassCurve):
    expected_error: float | None = _shown(0.03, "The mean gap between `predicted` and `observed`.")
    predicted: Series = _shown([0.18, 0.74], "Each bin's mean probability.")
    observed: Series = _shown([0.2, 0.7], "Each bin's share of positive rows.")
    observed_low: Series = _shown([0.11, 0.56], "Wilson's 95% interval.")
    observed_high: Series = _shown([0.33, 0.81])
    counts: list[int] = _shown([50, 50])


class RegressionCalibration(OnRows):
    """Bins of rows from the lowest prediction up. With an exposure, figures are for each unit of it."""

    expected_error: float | None = _shown(0.01, "The mean gap between `predicted` and `observed`.")
    predicted: Series = _shown([0.11, 0.29])
    observed: Series = _shown([0.1, 0.3])
    observed_low: Series = _shown([0.07, 0.25], "A 95% interval, by the normal approximation.")
    observed_high: Series = _shown([0.13, 0.35])
    counts: list[int] = _shown([510, 490])
    exposure: Series = _shown([400, 400], "Each bin's total exposure, or else its weight.")


class RegressionLift(OnRows):
    """Bins of equal exposure, from the highest prediction down."""

    gini: float | None = _shown(0.25, "Of the rows, not the bins. Null if a target is negative.")
    mean: float | None = _shown(0.2, "Of all rows, for each unit of exposure.")
    predicted: Series = _shown([0.29, 0.11])
    observed: Series = _shown([0.3, 0.1])
    counts: list[int] = _shown([490, 510])
    exposure: Series = _shown([400, 400], "Each bin's total exposure, or else its weight.")
    fraction: Series = _shown([0.5, 1], "The share of the exposure in this bin and those before it.")
    gain: Series = _shown([0.75, 1], "The share of the target that they hold. Null if a target is negative.")
    lift: Series = _shown([1.5, 1], "`gain` over `fraction`.")


class ThresholdRow(Result):
    threshold: float | None = _shown(0.8, "Null stands for calling no row positive.")
    tp: Amount
    fp: Amount
    fn: Amount
    tn: Amount
    precision: float | None
    recall: float | None
    specificity: float | None
    f1: float | None
    accuracy: float | None
    youden: float | None
    cost: float | None


class Thresholds(ClassCurve):
    cost_fp: float = _shown(1)
    cost_fn: float = _shown(5)
    best: dict[Literal["f1", "youden", "cost"], ThresholdRow | None]
    thresholds: Series = _shown([None, 0.8, 0.3], "Descending. The first, null, calls no row positive.")
    tp: list[Amount] = _shown([0, 3, 4])
    fp: list[Amount] = _shown([0, 1, 4])
    fn: list[Amount] = _shown([4, 1, 0])
    tn: list[Amount] = _shown([4, 3, 0])
    precision: Series = _shown([None, 0.75, 0.5])
    recall: Series = _shown([0, 0.75, 1])
    specificity: Series = _shown([1, 0.75, 0])
    f1: Series = _shown([0, 0.75, 0.67])
    accuracy: Series = _shown([0.5, 0.75, 0.5])
    youden: Series = _shown([0, 0.5, 0])
    cost: Series = _shown([20, 6, 4], "`cost_fp` times `fp`, plus `cost_fn` times `fn`.")


class Residuals(OnRows):
    n: int = _shown(2)
    mean: float | None = _shown(0)
    std: float | None = _shown(1)
    quartiles: Series = _shown([-1, -1, 1])
    rows: list[int] = _shown([0, 1], "Beyond `max_points`, a sample that includes the worst rows.")
    actual: Series = _shown([3, 8])
    predicted: Series = _shown([4, 7])
    residuals: Series = _shown([-1, 1], "`actual` less `predicted`.")
    normal_quantiles: list[float] = _shown([-0.67, 0.67], "With `residual_quantiles`, a normal Q-Q plot of all rows.")
    residual_quantiles: Series = _shown([-1, 1])
    normal_tails: list[float] = _shown([], "With `residual_tails`, the plot's ends, out to the worst row on each side.")
    residual_tails: Series = _shown([])


class CompareRequest(Strict):
    models: list[str] = Field(min_length=2, max_length=2)
    metric: str | None = Field(None, description="By default `auc`, or `mse` for regression.")
    on: str | Annotated[list[str], Field(min_length=2, max_length=2)] | None = Field(
        None,
        description="By default the first kind of rows that both have. A list gives each model its own: a kind of "
        "rows, or the id of an evaluation or a dataset.",
    )
    dataset: str | None = Field(
        None, description="In place of `on`: scores both models on the rows of this one that neither was fitted to."
    )
    confidence: Fraction = 0.95


class Comparison(Result):
    models: list[str] = _shown(["mdl_2", "mdl_1"], "Their ids.")
    metric: str = _shown("auc")
    on: str | list[str] = _shown("cv", "As it was asked, or the dataset's id.")
    n: int = _shown(800)
    n_seen: int | None = _shown(0, "The rows that either model was fitted to; null if it cannot be known.")
    values: tuple[float | None, float | None] = _shown([0.84, 0.81])
    difference: float | None = _shown(0.03, "The first model's value less the second's.")
    std_error: float | None = _shown(0.01)
    ci: tuple[float, float] | None = _shown([0.01, 0.05])
    p_value: float | None = _shown(0.003, "Two-sided.")
    method: Literal["delong", "paired_t", "bootstrap"]
    better: str | None = _shown("mdl_2", "The better model, if the interval leaves out zero. Never on training rows.")
    warnings: NoticeList = []


class EvaluateRequest(Strict):
    y_true: list[Label] = Field(min_length=1)
    y_pred: list[Label] | None = Field(None, description="Numbers or labels.")
    y_score: list[float] | list[list[float]] | None = Field(
        None, description="A score for the positive class, or a list for each row in the order of `classes`."
    )
    weights: list[NonNegative] | None = None
    task: Task | None = None
    classes: list[Label] | None = Field(None, description="By default the labels found, in sort order.")
    positive_class: Label | None = None
    threshold: float | None = Field(None, description="0.5 by default.")
    max_points: PointCount = 2000


class Evaluation(Result):
    task: Task = _shown("classification")
    metrics: Metrics = _shown({"n": 4, "accuracy": 0.75, "auc": 0.875})
    confusion_matrix: ConfusionMatrix | None = None
    roc: Roc | None = None
    warnings: NoticeList = []
