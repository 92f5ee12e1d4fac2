"""Plots as users ask for them."""

from typing import Annotated, Literal

from pydantic import Field

from app.spec.base import Strict
from app.spec.metrics import ConfusionQuery, Series
from app.spec.results import Result

DatasetPlot = Literal["histograms", "correlations"]
PlotSize = Literal["normal", "narrow"]
Size = Annotated[PlotSize, Field(description="`narrow` is drawn for a phone.")]


class PlotQuery(ConfusionQuery):
    feature: str | None = Field(None, description="For `effect` and `fitted-curve`; by default the strongest.")
    analysis: str | None = Field(None, description="For an analysis's curve, its id; by default the newest.")
    size: Size = "normal"


class DatasetPlotQuery(Strict):
    column: list[str] = Field([], description="For `histograms`: the columns to draw. It can be repeated.")
    method: Literal["pearson", "spearman"] = Field("pearson", description="For `correlations`.")
    size: Size = "normal"


class PlotLink(Result):
    name: str = Field(examples=["roc"])
    title: str = Field(examples=["ROC curve"])
    caption: str = Field(description="How to read it.", examples=["The nearer the top left corner, the better."])
    svg: str = Field(examples=["/models/mdl_1/plots/roc.svg"])
    png: str = Field(examples=["/models/mdl_1/plots/roc.png"])


class PlotList(Result):
    items: list[PlotLink]
    conditions: list[str] = Field(
        [], description="In words: the weights, `where`, exposure, offset and constraints that the figures are under."
    )


class FittedCurve(Result):
    """The mean prediction for a sample of rows as one input is swept over `grid`. `x` and `y` are the sample's own."""

    feature: str
    quantity: str
    averaged: bool
    grid: list[float]
    lines: dict[str, Series]
    x: Series
    y: Series | None
