"""Seeded tables, as dicts of columns."""

import numpy as np


def messy(n=150, *, task="regression", seed=0):
    """Numbers with gaps, labels with gaps and rare levels, weights, groups and dates."""
    random = np.random.default_rng(seed)
    a, b = random.normal(5, 2, n), random.gamma(2, 1, n) + 0.1
    colour = random.choice(["red", "green", "blue"], n).astype(object)
    z = 0.5 * (a - 5) - 0.4 * (b - 2) + (colour == "red") - 0.3
    colour[[3, 8]] = "violet", "amber"
    colour[random.random(n) < 0.08] = ""
    targets = {
        "regression": z + random.normal(0, 0.5, n),
        "positive": random.gamma(4, np.exp(z / 2) / 4),
        "binary": np.where(z + random.logistic(size=n) > 0, "yes", "no"),
        "multiclass": np.array(["low", "mid", "high"])[np.digitize(z + random.logistic(size=n), [-0.7, 0.7])],
    }
    if task == "counts":
        targets[task] = random.negative_binomial(2, 2 / (2 + 3 * np.exp(z / 2)))
    if task == "shares":
        targets[task] = random.binomial(20, 1 / (1 + np.exp(-z))) / 20
    return {
        "a": np.where(random.random(n) < 0.1, None, a),
        "b": b,
        "colour": colour,
        "w": random.integers(1, 4, n),
        "shop": np.array([f"s{number}" for number in random.integers(0, 12, n)]),
        "day": np.datetime64("2024-01-01") + random.integers(0, 400, n),
        "y": targets[task],
    }


FEATURES = ["a", "b", "colour"]


def numeric(n, p, *, seed=0, signal=1.0, binary=False):
    random = np.random.default_rng(seed)
    x = random.normal(size=(p, n))
    y = signal * (x[0] - 0.5 * x[1]) + random.normal(size=n)
    return {f"x{index}": column for index, column in enumerate(x)} | {"y": (y > 0) * 1 if binary else y}


def take(table, rows):
    return {name: np.asarray(column)[rows] for name, column in table.items()}


def as_rows(table):
    """As JSON objects."""
    columns = [np.asarray(c).astype(str) if np.asarray(c).dtype.kind == "M" else np.asarray(c) for c in table.values()]
    cells = zip(*(column.tolist() for column in columns), strict=True)
    return [{name: None if cell == "" else cell for name, cell in zip(table, row, strict=True)} for row in cells]


GOOD = ("superb", "lovely", "perfect")
BAD = ("broken", "faulty", "refund")


def reviews(n, *, task="regression", signal=1.0, seed=0):
    """One telling word among eight of noise, beside a number whose coefficient is 1."""
    random = np.random.default_rng(seed)
    mood = random.choice([-1, 1], n)
    telling = np.where(mood > 0, random.choice(GOOD, n), random.choice(BAD, n))
    text = [
        " ".join(random.permutation([word, *(f"w{each}" for each in random.integers(0, 200, 8))])) for word in telling
    ]
    x = random.normal(size=n)
    z = x + 2 * signal * mood
    targets = {
        "regression": z + random.normal(0, 0.5, n),
        "binary": (z + random.logistic(size=n) > 0) * 1,
        "multiclass": np.array(["a", "b", "c"])[np.digitize(z + random.logistic(size=n), [-1.5, 1.5])],
        "counts": random.poisson(np.exp(z / 2)),
    }
    return {"text": text, "x": x, "y": targets[task]}
