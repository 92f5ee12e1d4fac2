"""How a live model is doing, period by period."""

from datetime import date
from typing import Literal

from pydantic import Field

from app.errors import NoticeList
from app.spec.analysis_results import InputDrift
from app.spec.results import Metrics, Result

PeriodLength = Literal["day", "week", "month"]
Mean = float | list[float | None] | None
"""Beyond two classes there is one for each class."""


class ScoreShift(Result):
    name: str = Field(description="An input.")
    shift: Mean = Field(description="Its mean contribution to z here, less that in the training rows.")


class PeriodPerformance(Result):
    period: date = Field(description="Its first date, in UTC. A week starts on Monday.")
    version: int
    model: str
    n: int
    n_labelled: int
    share_labelled: float
    mean_predicted: Mean = Field(description="Of all rows. For classes, the probability.")
    mean_predicted_labelled: Mean = Field(description="Of the rows that `mean_actual` is of.")
    mean_actual: Mean
    metrics: Metrics | None = Field(description="Of the labelled rows.")
    metric: str = Field(description="The version's loss, by which it is judged.")
    loss: float | None
    held_out_loss: float | None = Field(description="On the rows that were held out in training.")
    degraded: bool | None = Field(description="Whether `loss` is worse beyond chance. Null without both losses.")
    drift: list[InputDrift] | None = Field(description="Null once the model is deleted.")
    score_shifts: list[ScoreShift] | None = Field(
        description="For a linear or an additive model, the largest first. They add up to the move of the mean z."
    )


class LatestPerformance(Result):
    """Of the version in service, over its last 30 days: of labelled rows for the loss, and of all for the inputs."""

    version: int
    metric: str
    loss: float | None
    held_out_loss: float | None
    degraded: bool | None
    shifted: list[str] = Field(description="The inputs that have shifted.")


class Performance(Result):
    name: str
    by: PeriodLength
    items: list[PeriodPerformance] = Field(description="One for each period and version, the oldest first.")
    latest: LatestPerformance | None = Field(description="What `/metrics` shows. Null while the log is empty.")
    warnings: NoticeList
