import pytest
from sklearn.ensemble import HistGradientBoostingRegressor
from threadpoolctl import threadpool_info, threadpool_limits

from tests.simulated import numeric


@pytest.mark.parametrize("cores", [1, 2])
def test_boosting_keeps_to_the_jobs_cores_though_openmp_was_not_told_of_them(fit, monkeypatch, cores):
    allowed = set()
    real_fit = HistGradientBoostingRegressor.fit

    def watched_fit(*arguments, **keywords):
        allowed.update(library["num_threads"] for library in threadpool_info() if library["user_api"] == "openmp")
        return real_fit(*arguments, **keywords)

    monkeypatch.setattr(HistGradientBoostingRegressor, "fit", watched_fit)
    with threadpool_limits({"blas": cores, "openmp": 8}):
        fit(numeric(100, 3), model={"type": "boosting", "n_trees": 2}, cv="none")
    assert allowed == {cores}
