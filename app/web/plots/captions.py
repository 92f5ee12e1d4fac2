"""The captions that depend on the model, since it decides which marks are drawn and what a good plot looks like."""

from app.spec.effects import EffectItem
from app.spec.results import ModelReport

_UNEVEN_SPREAD = ("poisson", "negative_binomial", "gamma", "tweedie", "binomial")
"""The losses under which an error's size is expected to depend on the prediction."""


def effect(item: EffectItem) -> str:
    if len(item.axes) == 2:
        return "Red adds to the two inputs' own effects, and blue takes away."
    raised = "the prediction" if item.class_ is None else "the class's score"
    return f"An effect above zero raises {raised}, and one below lowers it. This shows association, not cause."


def predicted_against_actual(report: ModelReport) -> str:
    return _of_a_quantile(report) or "The closer the points lie to the diagonal, the better the predictions."


def residuals(report: ModelReport) -> str:
    if report.loss in _UNEVEN_SPREAD:
        return "For such a target the spread should change with the prediction, and the points may lean to one side."
    usual = "An even band around zero is good. A bend or a funnel is a pattern that the model has missed."
    return _of_a_quantile(report, "zero") or usual


def normal_quantiles(report: ModelReport) -> str:
    if report.loss in _UNEVEN_SPREAD:
        return "This model does not expect a bell curve of errors, so points that leave the line are no fault."
    return "Points that leave the line at its ends mean that large errors are not as a bell curve would have them."


def calibration(report: ModelReport) -> str:
    return _of_a_quantile(report) or "Points on the diagonal mean that the predictions can be taken at face value."


def _of_a_quantile(report: ModelReport, line: str = "the diagonal") -> str | None:
    if report.loss != "quantile":
        return None
    return f"The model predicts a quantile and not the mean, so the points need not centre on {line}."


def segments(report: ModelReport) -> str:
    errors = "The longer the grey bar, the larger the model's error in that group."
    if len(report.classes or ()) > 2:
        return errors
    per_unit = " Means are for each unit of exposure." if report.spec.exposure else ""
    return f"Where the square lies off the blue line, the model is too high or too low.{per_unit} {errors}"
