"""From the linear score z to a prediction."""

from typing import Literal

import numpy as np
from scipy.special import expit

from app.compute.arrays import Floats

Link = Literal["identity", "log", "logit", "softmax", "one_vs_rest"]


def sigmoid(z: Floats) -> Floats:
    return expit(z)


def respond(link: Link, z: Floats) -> Floats:
    """Scores (outputs, n) as means (n,), positive-class probabilities (n,) or class probabilities (n, classes)."""
    if link == "identity":
        return z[0]
    if link == "log":
        with np.errstate(over="ignore"):
            return np.exp(z[0])
    if link == "logit":
        return sigmoid(z[0])
    if link == "one_vs_rest":
        z = -np.logaddexp(0, -z)
    shares = np.exp(z - z.max(axis=0))
    return (shares / shares.sum(axis=0)).T
