"""What enrols every registered compact kind of term in the tests of seams and of honesty."""

import numpy as np

from app.features.kinds.registry import COMPACT_KINDS
from tests import simulated


def messy(*arguments, **options):
    """With `note`: a dozen repeated phrases, which serve as labels and as text."""
    table = simulated.messy(*arguments, **options)
    places = ["north", "south", "harbour", "market"]
    moods = ["quiet day", "long queue", "very busy"]
    numbers = [int(shop[1:]) for shop in table["shop"]]
    return table | {"note": np.array([f"{moods[number % 3]} at the {places[number // 3]}" for number in numbers])}


def compact_cases():
    """By name, a spec for each kind of term in each kind of model that takes it."""
    return {
        f"{name}(), {model}": {"features": [*simulated.FEATURES, f"{name}(note)"], "model": {"type": model}}
        for name, kind in COMPACT_KINDS.items()
        for model in kind.models
    }
