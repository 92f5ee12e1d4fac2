"""From the linear score z to a prediction."""

from typing import Literal, assert_never

import numpy as np
from scipy.special import expit, logit

from app.compute.arrays import Floats

Link = Literal["identity", "log", "logit", "softmax", "one_vs_rest"]


sigmoid = expit


def sigmoid_slope(z: Floats) -> Floats:
    """p (1 - p), in a form that keeps its digits where p is near 1."""
    odds = np.exp(-np.abs(z))
    return odds / (1 + odds) ** 2


def softmax(z: Floats) -> Floats:
    """Class probabilities from scores (..., classes, n)."""
    shares = np.exp(z - z.max(axis=-2, keepdims=True))
    return shares / shares.sum(axis=-2, keepdims=True)


def respond(link: Link, z: Floats) -> Floats:
    """Scores (outputs, n) as means (n,), positive-class probabilities (n,) or class probabilities (n, classes)."""
    if link == "identity":
        return z[0]
    if link == "log":
        with np.errstate(over="ignore"):
            return np.exp(z[0])
    if link == "logit":
        return sigmoid(z[0])
    if link == "softmax":
        return softmax(z).T
    if link == "one_vs_rest":
        # The classes' sigmoids, scaled to sum to 1. Their logarithms do not underflow.
        return softmax(-np.logaddexp(0, -z)).T
    assert_never(link)


def moved(link: Link, predicted: Floats, by: Floats) -> Floats:
    """A regression's predictions, once their scores have moved."""
    if link == "identity":
        return predicted + by
    return predicted * np.exp(by) if link == "log" else sigmoid(logit(predicted) + by)


def slopes(link: Link, predicted: Floats, of_class: int) -> Floats:
    """(scores, n): how a prediction moves with each score. A softmax has a score for each class after the first."""
    if link == "softmax":
        is_class = np.arange(1, predicted.shape[1])[:, None] == of_class
        return predicted[:, of_class] * (is_class - predicted.T[1:])
    if link == "logit":
        return (predicted * (1 - predicted))[None]
    return predicted[None] if link == "log" else np.ones((1, len(predicted)))
