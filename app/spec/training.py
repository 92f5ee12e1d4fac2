"""The training spec. `None` stands for a default that depends on the data; a stored spec has those filled in."""

from functools import cache
from typing import Annotated, Any, Literal, Self
from zoneinfo import available_timezones

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, model_validator
from pydantic_core import PydanticCustomError

from app.compute.losses import LOSSES
from app.errors import suggest
from app.spec.base import Label, Strict
from app.spec.reading import Rereading

UTC = "UTC"
MOST_PAIRS = 40
MOST_STEPS = 20
NAME_PATTERN = r"^[a-z][a-z0-9_-]*$"

Task = Literal["regression", "classification"]
ModelType = Literal["linear", "additive", "tree", "forest", "boosting", "mlp"]
ModelChoice = Literal[ModelType, "auto"]
LossName = Literal[*LOSSES]  # type: ignore[valid-type]
PenaltyType = Literal["auto", "none", "ridge", "lasso", "elastic_net"]
SolverType = Literal["auto", "gd", "sgd", "minibatch", "momentum", "nesterov", "adam"]
WeightType = Literal["relative", "frequency", "precision"]
CvType = Literal["auto", "kfold", "stratified", "interleaved", "loo", "group", "time_series", "column", "none"]

Fraction = Annotated[float, Field(gt=0, lt=1)]
Share = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0, le=1e100)]
NonNegative = Annotated[float, Field(ge=0, le=1e100)]
OneOrMoreLambdas = NonNegative | Annotated[list[NonNegative], Field(min_length=1, max_length=1000)]
Count = Annotated[int, Field(ge=1, le=10**9)]
FoldCount = Annotated[int, Field(ge=2, le=1000)]
PairCount = Annotated[int, Field(ge=0, le=10**6)]
Pair = Annotated[list[str], Field(min_length=2, max_length=2)]
Direction = Literal["increasing", "decreasing"]


def _refuse_reserved(name: str) -> str:
    if name == "import" or name.startswith("mdl_"):
        raise ValueError("'import' and names that start with 'mdl_' are reserved")
    return name


def known_zone(name: str) -> str:
    if name != UTC and name not in _zones():
        raise ValueError(f"{name[:100]!r} is not an IANA time zone, such as 'Europe/Paris'.{suggest(name, _zones())}")
    return name


@cache
def _zones() -> set[str]:
    # These two stand for whatever the machine is set to.
    return available_timezones() - {"localtime", "posixrules"}


Name = Annotated[str, Field(pattern=NAME_PATTERN, max_length=100), AfterValidator(_refuse_reserved)]


class Preprocess(Strict):
    standardize: bool = True
    missing: Literal["mean", "median", "drop", "error"] = "mean"
    missing_indicators: bool = False
    clip: Fraction | None = Field(None, description="Winsorise at this quantile and at one minus it.")
    degree: int = Field(1, ge=0, le=30)
    interactions: bool = False
    categorical: list[str] = []
    one_hot: Literal["auto", "full", "drop_first"] = "auto"
    reference: dict[str, Label] = {}
    max_levels: Count | None = Field(
        None, description="Rarer levels are pooled. By default none are, but beyond 100 for trees and networks."
    )
    unseen: Literal["average", "error"] = "average"

    @property
    def imputes(self) -> bool:
        return self.missing in ("mean", "median")


class ModelSpec(Strict):
    type: ModelChoice = Field("linear", description="`auto` chooses the terms, the loss, and linear or additive.")
    loss: LossName | None = None
    intercept: bool = True
    multiclass: Literal["multinomial", "one_vs_rest"] | None = None
    delta: Positive | None = Field(None, description="Huber's; estimated from the residuals by default.")
    quantile: Fraction = 0.5
    power: float = Field(1.5, ge=1, le=2, description="Tweedie's.")
    gamma: float = Field(2, ge=0, le=10, description="The focal loss's.")
    theta: Positive | None = Field(None, description="The negative binomial's; by maximum likelihood by default.")
    pairs: Literal["auto"] | PairCount | Annotated[list[Pair], Field(max_length=MOST_PAIRS)] = Field(
        "auto", description="An additive model's: the most to look for, or the pairs of features themselves."
    )
    shape: Literal["curves", "steps"] = Field("curves", description="Of an additive model's numbers and dates.")
    max_steps: int = Field(8, ge=2, le=MOST_STEPS, description="For each of them, besides one for missing values.")
    max_depth: Annotated[int, Field(ge=1, le=100)] | None = None
    min_leaf_rows: Count | None = None
    n_trees: int = Field(100, ge=1, le=2000)
    hidden: list[Annotated[int, Field(ge=1, le=2048)]] = Field([32], min_length=1, max_length=8)
    activation: Literal["relu", "tanh", "logistic", "identity"] = "relu"


class PenaltySpec(Strict):
    type: PenaltyType = "auto"
    lambda_: OneOrMoreLambdas | None = Field(None, alias="lambda")
    n_lambdas: int = Field(100, ge=2, le=1000)
    lambda_min_ratio: Annotated[float, Field(ge=1e-16, lt=1)] | None = None
    search: Literal["full", "coarse"] | None = Field(
        None, description="`coarse` tries every few lambdas of the path, until the held-out score has turned."
    )
    l1_ratio: Share | None = None
    factors: dict[str, NonNegative] = {}
    l1: OneOrMoreLambdas | None = Field(None, description="The textbook form, in place of `lambda`.")
    l2: OneOrMoreLambdas | None = None

    @property
    def textbook(self) -> bool:
        return self.l1 is not None or self.l2 is not None

    @property
    def has_lambda(self) -> bool:
        return self.lambda_ is not None or self.textbook


class SolverSpec(Strict):
    type: SolverType = "auto"
    learning_rate: Positive | None = None
    decay: Annotated[float, Field(gt=0, le=1)] | None = None
    batch_size: Count | None = None
    momentum: Annotated[float, Field(ge=0, lt=1)] | None = None
    initial: float | list[float] | None = Field(None, description="Starting coefficients, the intercept first.")
    max_iterations: Annotated[int, Field(ge=1, le=10**6)] | None = None
    tolerance: Fraction | None = None


class SplitSpec(Strict):
    test: Annotated[float, Field(ge=0, lt=1)] | None = None
    validation: Annotated[float, Field(ge=0, lt=1)] | None = None
    time: str | None = None
    group: str | None = None
    column: str | None = None
    test_values: list[Label] = []
    validation_values: list[Label] = []
    refit: bool = Field(False, description="Once the held-out rows are scored, fit the served model on all rows.")


class CvSpec(Strict):
    type: CvType = "auto"
    folds: FoldCount | None = Field(None, description="Five by default, or fewer if the data cannot fill them.")
    repeats: int = Field(1, ge=1, le=100)
    column: str | None = None
    gap: int = Field(0, ge=0, le=10**9, description="Distinct times left out before each test block.")
    nested: bool | None = None
    inner_folds: FoldCount = 5


class TuneSpec(Strict):
    metric: str | None = None
    rule: Literal["best", "1se"] = "best"
    grid: dict[str, Annotated[list[JsonValue], Field(min_length=1)]] = {}


class InferenceSpec(Strict):
    covariance: Literal["classical", "hc1", "hc3"] = "classical"
    cluster: str | Annotated[list[str], Field(min_length=1, max_length=2)] | None = Field(
        None, description="One or two columns, within whose groups errors may be correlated."
    )
    dispersion: Literal["fixed", "estimated", "auto"] | None = Field(
        None,
        description="`estimated` gives quasi-Poisson and quasi-binomial errors. "
        "`auto` gives those, or sandwich errors where they are clearly larger. "
        "By default the loss's own, and `auto` with an `exposure` and no `loss`.",
    )
    confidence: Fraction = 0.95

    @property
    def clusters(self) -> list[str]:
        return [self.cluster] if isinstance(self.cluster, str) else self.cluster or []


class Costs(Strict):
    cost_fp: NonNegative = Field(1, description="The cost of one false positive.")
    cost_fn: NonNegative = Field(1, description="The cost of one false negative.")


class ScorecardSpec(Strict):
    points: float = Field(600, ge=-(10**6), le=10**6, description="What a row gets at `odds`.")
    odds: Positive = Field(50, description="Of the negative class to the positive one.")
    double: float = Field(20, gt=0, le=10**6, description="How many more points stand for twice those odds.")


def _from_bare_type(value: Any) -> Any:
    return {"type": value} if isinstance(value, str) else value


class TrainingSpec(Strict):
    dataset: str | None = None
    target: str = Field("", description="A column or an expression. It is required, unless `formula` gives it.")
    formula: str | None = Field(None, description="R's way to give `target`, `features`, `offset` and the intercept.")
    where: str | None = Field(None, description="A condition. Only the rows for which it is true are used.")
    name: Name | None = None
    task: Task | None = None
    positive_class: Label | None = None
    features: list[str] | None = None
    extra_features: list[str] = Field([], description="Expressions to add to the default features, or to `features`.")
    exclude: list[str] = []
    weight: str | None = None
    weight_type: WeightType = "relative"
    offset: str | None = None
    exposure: str | None = Field(None, description="For a log link. Its log is added to the score.")
    class_weight: Literal["balanced"] | None = None
    monotone: dict[str, Direction] = Field(
        {}, description="For an additive or a boosted model: inputs that may move the prediction one way only."
    )
    preprocess: Preprocess = Preprocess()
    model: Annotated[ModelSpec, BeforeValidator(_from_bare_type, ModelSpec | ModelChoice)] = ModelSpec()
    penalty: Annotated[PenaltySpec, BeforeValidator(_from_bare_type, PenaltySpec | PenaltyType)] = PenaltySpec()
    solver: Annotated[SolverSpec, BeforeValidator(_from_bare_type, SolverSpec | SolverType)] = SolverSpec()
    split: SplitSpec | None = None
    cv: Annotated[CvSpec, BeforeValidator(_from_bare_type, CvSpec | CvType)] = CvSpec()
    tune: TuneSpec = TuneSpec()
    threshold: Share | Literal["f1", "youden"] | Costs = 0.5
    scorecard: ScorecardSpec | None = Field(None, description="Gives two classes whole points for each level or step.")
    inference: InferenceSpec = InferenceSpec()
    timezone: Annotated[str, AfterValidator(known_zone)] = Field(
        UTC, description="An IANA name, in which the date parts of times with a zone are taken."
    )
    seed: int = Field(0, ge=0, lt=2**32)
    # It is used up before the job is queued, and so is in no stored spec.
    reading: Rereading | None = Field(
        None, exclude=True, description="First read the file of `dataset` again with these options, and train on that."
    )

    @model_validator(mode="after")
    def _has_a_target(self) -> Self:
        if not self.target and self.formula is None:
            raise PydanticCustomError("field_needed", "Give `target`, or a `formula`", {"field": "target"})
        return self
