"""The monthly routine, where it meets what teams really send."""

import pytest

from tests.api.test_logs import Logged
from tests.api.test_retraining import month
from tests.service import as_csv, ok
from tests.services.support import LINE


@pytest.fixture
def log(sqlite_service):
    return Logged(sqlite_service)


@pytest.mark.parametrize(
    ("name", "later", "n_rows"),
    [
        ("data frame", month(2), 400),
        ("export.csv", month(2).set_axis(["a", "b", "y"], axis=1), 400),
        ("export.csv", month(2, n=500).assign(extra=1), 500),
    ],
)
def test_retraining_takes_a_namesake_only_if_it_is_the_same_table(sqlite_service, name, later, n_rows):
    first = sqlite_service.upload(month(0).to_csv(index=False), name=name)["id"]
    model = sqlite_service.train(first, target="y", features=["x"], cv="none")
    sqlite_service.upload(month(1, n=100).to_csv(index=False), append_to=first)
    sqlite_service.upload(later.to_csv(index=False), name=name)
    assert sqlite_service.post(f"/models/{model['id']}/retrain")["fit"]["n_rows"] == n_rows


def test_an_oversized_key_or_time_fails_no_prediction(log):
    log.train(LINE)
    log.start(time="at")
    huge = "k" * (2**20 + 1)
    file = as_csv({"id": [huge, "b"], "at": ["03/04/2026", huge], "x": [1, 2]})
    assert len(ok(log.service.http.post(f"/models/{log.name}/predict", content=file))["predictions"]) == 2
    log.predict({"id": huge, "at": "2026-01-01", "x": 1})
    assert log.counts("n_rows", "n_without_key", "n_without_time") == (3, 2, 1)
