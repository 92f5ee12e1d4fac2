"""Counts of right and wrong decisions, and the rates made from them. An undefined rate is NaN."""

import math

import numpy as np

from app.compute.arrays import Bools, Floats, Ints

DECISION_METRICS = ("accuracy", "zero_one", "precision", "recall", "specificity", "f1", "balanced_accuracy", "mcc")


def confusion_matrix(actual: Floats, decided: Ints | Bools, weights: Floats | None, size: int) -> Floats:
    """The weight in each cell: rows are actual classes and columns are predicted ones."""
    cells = actual.astype(np.intp) * size + decided
    return np.bincount(cells, weights, size * size).reshape(size, size).astype(np.float64)


def f1(tp: Floats, fp: Floats, fn: Floats, tn: Floats) -> Floats:
    return 2 * tp / (2 * tp + fp + fn)


def rates(tp: Floats, fp: Floats, fn: Floats, tn: Floats) -> dict[str, Floats]:
    with np.errstate(invalid="ignore"):
        return {
            "precision": tp / (tp + fp),
            "recall": tp / (tp + fn),
            "specificity": tn / (tn + fp),
            "f1": f1(tp, fp, fn, tn),
        }


def class_rates(matrix: Floats) -> dict[str, Floats]:
    """Each class against the rest."""
    tp = np.diag(matrix)
    errors = matrix - np.diag(tp)
    fp, fn = errors.sum(axis=0), errors.sum(axis=1)
    return rates(tp, fp, fn, np.maximum(_others(matrix.sum(axis=1)) - fp, 0))


def decision_metrics(matrix: Floats) -> dict[str, float]:
    """With two classes the rates are those of the second; beyond two they are macro averages."""
    by_class = class_rates(matrix)
    if len(matrix) > 2:
        # Skipping a class that occurs but is never predicted would reward a model for giving up on it.
        never_predicted = np.isnan(by_class["precision"]) & ~np.isnan(by_class["recall"])
        by_class["precision"][never_predicted] = 0
        # A class that no row has could only score 0. Predicting it already costs the true class its recall.
        by_class = {name: np.where(matrix.sum(axis=1) > 0, values, np.nan) for name, values in by_class.items()}
    right = float(np.trace(matrix))
    wrong = float((matrix - np.diag(np.diag(matrix))).sum())
    return {
        "accuracy": right / (right + wrong),
        "zero_one": wrong / (right + wrong),
        **{name: float(values[1]) if len(matrix) == 2 else macro(values) for name, values in by_class.items()},
        "balanced_accuracy": macro(by_class["recall"]) if np.count_nonzero(matrix.sum(axis=1)) > 1 else math.nan,
        "mcc": _matthews(matrix / (right + wrong)),
    }


def macro(by_class: Floats | list[float]) -> float:
    """The mean over the classes for which a value is defined."""
    defined = [value for value in by_class if not math.isnan(value)]
    return float(np.mean(defined)) if defined else math.nan


def _matthews(shares: Floats) -> float:
    actual, decided = shares.sum(axis=1), shares.sum(axis=0)
    spread = math.sqrt((actual @ _others(actual)) * (decided @ _others(decided)))
    return float(np.clip((np.trace(shares) - actual @ decided) / spread, -1, 1)) if spread > 0 else math.nan


def _others(totals: Floats) -> Floats:
    return totals.sum() - totals
