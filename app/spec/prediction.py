"""What a prediction is asked with, and what it returns."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field, SkipValidation

from app.errors import Notice
from app.spec.base import Label, Strict
from app.spec.training import Fraction, Share

IntervalMethod = Literal["auto", "exact", "conformal"]


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


class PredictOptions(Strict):
    model: str | None = Field(None, description="A model id, `name:3`, `name@alias` or `name`.")
    keep: Annotated[tuple[str, ...], BeforeValidator(_listed, tuple[str, ...] | str)] = Field(
        (), description="Fields, such as an id, to return as they were typed. For a file, `*` is all."
    )
    skip_bad_rows: bool = Field(False, description="Give a bad row a null prediction and a warning, and go on.")
    threshold: Share | None = Field(None, description="In place of a two-class model's own.")
    interval: Fraction | None = Field(None, description="The level of prediction intervals, for a regression.")
    interval_method: IntervalMethod = Field(
        "auto", description="`auto` is exact for least squares whose errors are normal and of one size, else conformal."
    )
    explain: bool = Field(False, description="Split each row's linear score among its inputs.")
    reasons: int = Field(
        0, ge=0, le=100, description="The most inputs to name that raise each row's score above the average row's."
    )
    spreadsheet: Literal["point", "comma"] | None = Field(
        None, description="For CSV that a spreadsheet opens as it is: the decimal mark that the spreadsheet uses."
    )


class PredictRequest(PredictOptions):
    """Give `rows`, or `columns` with `data`, or `dataset`."""

    # Rows are checked as they are bound, which spares copying each one.
    rows: list[SkipValidation[dict[str, Any]]] | None = Field(None, description="An object for each row.")
    columns: list[str] | None = Field(None, description="The name of each value in a row of `data`.")
    data: list[SkipValidation[list[Any]]] | None = Field(None, description="A list of values for each row.")
    dataset: str | None = Field(None, description="The id of a stored dataset.")
    only_unlabelled: bool = Field(False, description="Take only the dataset's rows that have no target.")


class WordContribution(BaseModel):
    input: str
    word: str
    contribution: float


class Explanation(BaseModel):
    base: float = Field(description="The mean score of the training rows.")
    contributions: dict[str, float] = Field(description="With `base`, they sum to the linear score z.")
    words: list[WordContribution] | None = Field(None, description="For `words()`: they sum to their input's part.")
    class_: Label | None = Field(None, alias="class", description="Beyond two classes: the one whose score this is.")


class Reason(BaseModel):
    input: str
    value: Label | None = Field(description="The row's own, as the model read it. Null if it is missing.")
    contribution: float = Field(description="By which it raises the score z above the average row's.")


class Predictions(BaseModel):
    """Each per-row list is in the order of the input, and holds null for a row that got no prediction."""

    model: str = Field(description="The id of the model that answered.")
    classes: list[Label] | None = None
    threshold: float | None = Field(None, description="A row is positive when its probability is at least this.")
    predictions: list[Label | None]
    probabilities: list[list[float] | None] | None = Field(None, description="In the order of `classes`.")
    points: list[int | None] | None = Field(
        None, description="For a scorecard. They fall as the positive class gets likelier."
    )
    back_transformed: list[float | None] | None = Field(None, description="For a log target: on the column's scale.")
    intervals: list[tuple[float, float] | None] | None = None
    interval_method: Literal["exact", "conformal"] | None = Field(
        None, description="`exact` from the t distribution, or `conformal` from held-out errors."
    )
    back_transformed_intervals: list[tuple[float, float] | None] | None = None
    explanations: list[Explanation | None] | None = None
    reasons: list[list[Reason] | None] | None = Field(None, description="Strongest first. A row may have none.")
    kept: list[dict[str, Any]] | None = None
    rows: list[int] | None = Field(None, description="With `only_unlabelled`: each row's number in the dataset.")
    warnings: list[Notice]
