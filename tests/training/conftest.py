import pytest

from app.spec.training import TrainingSpec
from app.training.plan.review import Budget, review
from app.training.train import train


@pytest.fixture
def fit(store):
    """Trains on a dict of columns in this process. The target is `y` unless another is given."""

    def run(columns, **spec):
        table = store(columns)
        plan = review(TrainingSpec.model_validate({"target": "y"} | spec), table.profile, Budget()).plan
        return train(plan, table.source, lambda *_: None)

    return run
