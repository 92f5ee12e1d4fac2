"""What the additive model's search lets in, and how far it shrinks it."""

import numpy as np
import pytest

from app.compute.additive import search
from app.compute.additive.axes import InputFacts
from app.compute.additive.fit import fit_additive
from app.compute.additive.lookup import Lookup
from app.compute.additive.rows import AdditiveRows
from app.compute.losses import make_loss

SQUARED = make_loss("squared")


def fitted(x, y, losses=(SQUARED,)):
    ones = np.ones(len(y))
    rows = AdditiveRows(x, y, ones, ones, np.zeros((1, len(y))))
    return fit_additive(rows, [InputFacts()] * len(x), search.Wishes(losses, 40, {}))


def pairs_of(fit):
    return [inputs for inputs in fit.effects if len(inputs) == 2]


def test_noise_stays_all_but_flat_beside_a_strong_wave():
    of_noise = []
    for seed in range(10):
        random = np.random.default_rng(seed)
        x = np.array([random.uniform(0, 10, 150), random.normal(size=150)])
        edf = fitted(x, 3 * np.sin(x[0]) + random.normal(0, 0.5, 150)).edf()
        assert edf[0,] > 6
        of_noise.append(edf[1,])
    assert np.mean(of_noise) < 3


@pytest.mark.parametrize("seed", range(5))
def test_a_weak_pair_is_found(seed):
    random = np.random.default_rng(seed)
    x = random.uniform(-1, 1, (4, 600))
    assert (0, 1) in pairs_of(fitted(x, x[0] + x[1] + 0.2 * x[0] * x[1] + random.normal(0, 0.3, 600)))


@pytest.mark.parametrize(("strength", "found"), [(0, []), (0.3, [(0, 1)])])
def test_under_a_chosen_log_link_only_a_real_pair_is_kept(strength, found):
    for seed in range(4):
        random = np.random.default_rng(seed)
        x = random.uniform(-1.5, 1.5, (5, 400))
        y = np.exp(0.5 * x.sum(axis=0) + strength * x[0] * x[1]) * random.lognormal(0, 0.3, 400)
        fit = fitted(x, y, [SQUARED, make_loss("tweedie", {"power": 1.25})])
        assert (fit.loss.link, pairs_of(fit)) == ("log", found)


def test_loosening_the_local_components_sharpens_steps(monkeypatch):
    def stairs(x):
        return np.floor(6 * x[0]) % 3 + (x[1] > 0.3)

    def error(seed):
        random = np.random.default_rng(seed)
        x, new = random.uniform(-1, 1, (2, 2, 600))
        fit = fitted(x, stairs(x) + random.normal(0, 0.3, 600))
        predicted = fit.base + Lookup(list(fit.tables([]).values()), 1).total(new)
        return np.mean((predicted - stairs(new)) ** 2)

    loosened = sum(map(error, range(6)))
    monkeypatch.setattr(search, "_MOST_LOOSENING", 1)
    assert loosened < 0.98 * sum(map(error, range(6)))
