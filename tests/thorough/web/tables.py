"""Tables whose names and levels would do harm if they were taken for anything but text."""

import numpy as np

SCRIPT = "<script>alert(1)</script>"
IMAGE = '<img src=x onerror="alert(2)">'
MONEY = "$x$ in $ \\frac"
LONG = "monthly recurring revenue after discounts and refunds, in the customer's own currency " * 2 + "(net)"
NON_LATIN = "温度 Ωμέγα давление"
SHELL = 'it\'s $(echo `no`); "so"'


def awkward(rows=240):
    """Inputs, then a number, three classes and two classes to predict."""
    random = np.random.default_rng(0)
    a, b, c, d = random.normal(size=(4, rows)).round(3)
    level = random.choice([IMAGE, "_plain", SHELL], rows)
    score = 2 * a - b + 0.5 * c**2 + (level == IMAGE) + random.normal(size=rows) * 1.5
    return {
        SCRIPT: a,
        MONEY: (b * 2e4 + 1e5).round(),
        LONG: c,
        NON_LATIN: d,
        "__proto__": level,
        "amount": score.round(3),
        "kind": np.array([SCRIPT, "$low$", "高い"])[np.digitize(score, [-0.5, 2])],
        "flag": np.where(score > 1, IMAGE, "$no$"),
    }


AWKWARD_INPUTS = list(awkward(1))[:5]


def wide(rows=400, columns=300):
    random = np.random.default_rng(0)
    x = random.normal(size=(columns, rows)).round(2)
    return {f"sensor_{place}": values for place, values in enumerate(x)} | {
        "y": (np.arange(8, 0, -1) @ x[:8] + 4 * random.normal(size=rows)).round(2)
    }
