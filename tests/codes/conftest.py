from functools import cached_property

import pytest

from tests.simulated import FEATURES, messy


class Caller:
    """Sends requests without judging the replies. Its dataset and models are made on first use."""

    def __init__(self, service):
        self.service = service
        self.get = service.http.get

    def post(self, path, **body):
        return self.service.http.post(path, json=body)

    def upload(self, content, **options):
        return self.service.http.post("/datasets", content=content, params={"wait": 100, **options})

    def train(self, table=None, **spec):
        """By default a regression of `y`, on the shared dataset."""
        dataset = self.service.upload(table)["id"] if table else self.dataset
        return self.post("/models?wait=100", **{"dataset": dataset, "target": "y"} | spec)

    def predict(self, model=None, **changes):
        """One row, which is ordinary but for `changes`."""
        return self.post("/predict", model=model or self.regression, rows=[self.row | changes])

    @property
    def row(self):
        return {"a": 5, "b": 2, "colour": "red"}

    @cached_property
    def dataset(self):
        labels = {"bought": messy(task="binary")["y"], "grade": messy(task="multiclass")["y"]}
        return self.service.upload(messy() | labels)["id"]

    def model(self, **spec):
        return self.service.train(self.dataset, **{"target": "y", "features": FEATURES, "cv": "none"} | spec)["id"]

    @cached_property
    def regression(self):
        return self.model(features=["a^2", "log(b)", "colour"])

    @cached_property
    def classifier(self):
        return self.model(target="grade", features=["a"])


@pytest.fixture(scope="session")
def caller(sqlite_service):
    return Caller(sqlite_service)
