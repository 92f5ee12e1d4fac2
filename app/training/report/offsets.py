"""Under a log link the offset is the log of an exposure. This tells when the exposure itself was given."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from app.compute.arrays import Floats
from app.compute.inference.null_fit import fit_beside
from app.compute.losses import Loss
from app.errors import Invalid, Notice
from app.training.data.observations import Observations
from app.training.plan.plan import Plan

OVERFLOWS = 700
"""The range of offsets whose exponentials a float cannot hold side by side."""
SUSPECT = 20
"""No real exposures differ by the exponential of this."""
_CLEARLY_BETTER = 10
"""In units of the mean loss: far more than chance gives."""


def refuse_beyond(limit: float, plan: Plan, observed: Observations) -> None:
    offset = observed.response.offset
    if (
        offset is None
        or plan.request.exposure
        or not any(each.spec.loss and each.spec.loss.link == "log" for each in plan.candidates)
    ):
        return
    low, high = offset[observed.usable].min(), offset[observed.usable].max()
    if high - low > limit:
        cause = f"The offset {plan.request.offset!r} runs from {low:g} to {high:g}, and no fit can be made with it."
        raise Invalid("invalid_value", f"{cause} {_remedy(plan)}", field="offset")


@contextmanager
def blamed_for_failure(plan: Plan, observed: Observations) -> Iterator[None]:
    """A fit that fails beside a suspect offset is told as the offset's fault."""
    try:
        yield
    except Invalid as error:
        if error.code in ("fit_failed", "diverged"):
            refuse_beyond(SUSPECT, plan, observed)
        raise


def raw_offset(plan: Plan, loss: Loss | None, offset: Floats, y: Floats, weights: Floats) -> Iterator[Notice]:
    """Logs are hardly ever whole numbers, and taking their log once more does not explain the target better."""
    if plan.request.exposure or loss is None or loss.link != "log" or offset.min() < 0 or offset.min() == offset.max():
        return
    looks_raw = bool((offset == np.round(offset)).all())
    if not looks_raw and offset.min() > 0:
        _, loss_as_given = fit_beside(offset, loss, y, weights)
        _, loss_with_log = fit_beside(np.log(offset), loss, y, weights)
        looks_raw = loss_as_given > loss_with_log * (1 + _CLEARLY_BETTER / len(y))
    if looks_raw:
        message = f"The offset {plan.request.offset!r} looks like an exposure rather than its log. {_remedy(plan)}"
        yield Notice(code="raw_offset", message=message, column=plan.request.offset)


def _remedy(plan: Plan) -> str:
    return (
        f"An offset is added to the log of the mean. Give the log of {plan.request.offset!r}, or give it as `exposure`."
    )
