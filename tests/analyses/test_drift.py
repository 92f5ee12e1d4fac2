"""`shifted` is quiet on rows from the training population, however few they are and however many the inputs."""

import numpy as np
import pytest

from app.analyses.drift import LabelTally, NumberTally, drift_of
from app.features.frame import Labels
from app.scoring.distributions import LabelDistribution, NumberDistribution
from app.training.report import distributions

COLUMNS = {
    "normal": lambda random, n: random.normal(size=n),
    "zeros and gaps": lambda random, n: random.choice([0, 1, np.nan], n, p=[0.7, 0.28, 0.02]) * random.random(n),
    "thirty levels": lambda random, n: Labels(random.integers(30, size=n), range(30)),
    "a long tail of levels": lambda random, n: Labels(np.minimum(random.zipf(1.3, n), 999), range(1000)),
}


def tally(training, new):
    if isinstance(training, Labels):
        filled = LabelTally("x", LabelDistribution.of(training), set(training.codes.tolist()))
    else:
        filled = NumberTally("x", NumberDistribution.of(training))
    filled.add(new)
    return filled


@pytest.mark.parametrize("kind", COLUMNS)
@pytest.mark.parametrize(("n_training", "n_new"), [(2000, 25), (60, 1000)])
def test_chance_is_no_shift(kind, n_training, n_new):
    random = np.random.default_rng(0)
    draw = COLUMNS[kind]
    found = drift_of([tally(draw(random, n_training), draw(random, n_new)) for _ in range(25)])
    assert not any(each.shifted for each in found)


def test_a_shift_must_be_both_large_and_beyond_chance():
    random = np.random.default_rng(1)
    training = random.normal(size=5000)
    cases = [(1.5, 30), (0.7, 300), (0.2, 20_000), (0.1, 12)]
    found = drift_of([tally(training, random.normal(shift, size=n)) for shift, n in cases])
    assert [each.shifted for each in found] == [True, True, False, False]


def test_a_move_away_from_a_flag_that_was_nearly_always_set_shows():
    [found] = drift_of([tally((np.arange(1000) >= 30) * 1.0, np.arange(200) % 2.0)])
    assert found.shifted


def test_the_sample_of_a_large_table_gives_the_deciles_that_reading_it_does(fit, monkeypatch):
    random = np.random.default_rng(2)
    table = {"x": random.normal(100, 30, 400).round(-1) / 7, "gaps": [None, *range(399)], "y": random.normal(size=400)}
    read = fit(table).model.distributions
    monkeypatch.setattr(distributions, "_MOST_VALUES_READ", 0)
    sampled = fit(table).model.distributions
    assert sampled["gaps"] == read["gaps"]
    assert sampled["x"].counts == read["x"].counts
    assert sampled["x"].deciles == pytest.approx(np.quantile(table["x"], np.arange(1, 10) / 10, method="lower"))
