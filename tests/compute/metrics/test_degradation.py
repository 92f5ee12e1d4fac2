import numpy as np
import pytest

from app.compute.metrics.degradation import chance_of_worse

LOSSES = {
    "normal errors": lambda random, n: random.normal(size=n) ** 2,
    "wild errors": lambda random, n: random.standard_t(2, n) ** 2,
    "a rare class": lambda random, n: np.where(random.random(n) < 0.01, 4.6, 0.01),
}


def chance(earlier, later):
    return chance_of_worse(earlier, later, np.ones(len(earlier)), np.ones(len(later)))


@pytest.mark.parametrize("losses", LOSSES.values(), ids=LOSSES)
@pytest.mark.parametrize(("n_earlier", "n_later"), [(50, 1000), (1000, 10)])
def test_false_alarms_are_no_commoner_than_it_says(losses, n_earlier, n_later):
    random = np.random.default_rng(0)
    chances = [chance(losses(random, n_earlier), losses(random, n_later)) for _ in range(300)]
    assert np.mean(np.array(chances) < 0.05) <= 0.05


def test_a_doubled_loss_is_found_and_so_is_a_ruined_one_on_few_rows():
    random = np.random.default_rng(0)
    earlier = random.normal(size=2000) ** 2
    assert chance(earlier, 2 * random.normal(size=300) ** 2) < 1e-4
    assert chance(earlier, 100 * random.normal(size=10) ** 2) < 1e-4


def test_one_wild_row_is_no_more_evidence_than_its_place():
    random = np.random.default_rng(0)
    later = np.append(random.normal(size=99) ** 2, 1e12)
    assert chance(random.normal(size=900) ** 2, later) == pytest.approx(100 / 1000, rel=0.05)
