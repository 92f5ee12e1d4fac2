import numpy as np

from app.compute.quantiles import WeightedValues


def test_weights_count_as_repeated_values():
    random = np.random.default_rng(0)
    values, counts = random.normal(size=30), random.integers(1, 5, 30)
    repeated = np.sort(np.repeat(values, counts))
    weighted, places = WeightedValues(values, counts), np.arange(len(repeated))
    assert weighted.total == len(repeated)
    np.testing.assert_array_equal(weighted.at(places, "right"), repeated)
    np.testing.assert_array_equal(weighted.at(places + 1), repeated)
    assert weighted.at(2 * weighted.total) == values.max()
