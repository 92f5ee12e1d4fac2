"""A job that would outgrow its memory is refused when it is asked for."""

from contextlib import nullcontext

import numpy as np
import pytest

from app.errors import Invalid
from app.spec.training import TrainingSpec
from app.training.plan.review import Budget, review

MIB = 2**20


@pytest.fixture
def reviewed(store):
    """Reviews a spec under 600 MiB for a table that claims `n_rows`, since only its profile is read."""

    def run(n_rows, n_inputs, n_classes, spec):
        random = np.random.default_rng(0)
        y = [f"class {row % n_classes}" for row in range(600)] if n_classes else random.normal(size=600)
        profile = store({"x": random.normal(size=600), "y": y}).profile
        x, target = profile.columns
        inputs = [x.model_copy(update={"name": f"x{number}"}) for number in range(n_inputs)]
        profile = profile.model_copy(update={"n_rows": n_rows, "columns": [*inputs, target]})
        return review(TrainingSpec(target="y", **spec), profile, Budget(memory=600 * MIB), nullcontext)

    return run


@pytest.mark.parametrize(
    ("n_rows", "n_inputs", "n_classes", "spec"),
    [
        *((160_000, 3, 100, {"model": kind}) for kind in ("linear", "additive", "boosting", "tree", "forest", "mlp")),
        (3000, 1000, None, {"model": "additive"}),
        (3000, 1000, None, {"model": "additive", "cv": "none"}),
        (30_000, 30, None, {"model": "additive"}),
        (2000, 3, 100, {"model": "boosting"}),
        (5000, 3, None, {"model": "forest", "cv": {"folds": 50}}),
        (100_000, 3, None, {"model": {"type": "forest", "min_leaf_rows": 1}}),
        (1000, 3, None, {"model": {"type": "mlp", "hidden": [2048] * 4}}),
        (10_000_000, 3, None, {}),
        (5_500_000, 3, 2, {}),
        (1_000_000, 3, None, {"cv": {"repeats": 30}}),
    ],
)
def test_what_would_not_fit_is_refused(reviewed, n_rows, n_inputs, n_classes, spec):
    with pytest.raises(Invalid, match=r"needs about [\d,]+ MiB .* may use 600 MiB") as refusal:
        reviewed(n_rows, n_inputs, n_classes, spec)
    assert refusal.value.code == "not_enough_memory"


@pytest.mark.parametrize(
    ("n_rows", "n_inputs", "n_classes", "spec", "streamed"),
    [
        (1000, 3, None, {"model": "additive"}, False),
        (3000, 100, None, {"model": "additive"}, True),
        (30_000, 30, None, {"model": "additive", "cv": "none"}, True),
        (40_000, 3, 20, {"model": "additive"}, False),
        (3000, 1000, None, {"model": "boosting"}, False),
        (5000, 3, None, {"model": "forest"}, False),
        (200_000, 3, 20, {}, False),
        (5_500_000, 3, None, {}, True),
        (1_000_000, 50, 2, {}, True),
    ],
)
def test_what_fits_is_admitted(reviewed, n_rows, n_inputs, n_classes, spec, streamed):
    assert reviewed(n_rows, n_inputs, n_classes, spec).streamed == streamed
