"""Arithmetic that breaks down is the data's doing, and so is told to the user as such."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from app.errors import Invalid


@contextmanager
def numerical_failures() -> Iterator[None]:
    try:
        yield
    except np.linalg.LinAlgError as error:
        detail = (
            f"The fit broke down ({error}). Look for weights, offsets or inputs that span many orders of magnitude, "
            "or add a ridge penalty."
        )
        raise Invalid("fit_failed", detail) from error
