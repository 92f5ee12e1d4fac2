"""Predictions beside the truth: all that metrics and curves need."""

from dataclasses import dataclass

from app.compute.arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class Scores:
    rows: Ints
    """Each row's number in its dataset, ascending."""
    actual: Floats
    """The target, or its index in `classes`."""
    predicted: Floats
    """(n,) means or probabilities of the positive class; (n, classes) probabilities beyond two classes."""
    weights: Floats | None = None
    log_odds: Floats | None = None
    """For two classes, where the model has them: they still rank rows whose probabilities round to 0 or 1."""

    def take(self, index: Ints | Bools | slice) -> "Scores":
        return Scores(
            self.rows[index],
            self.actual[index],
            self.predicted[index],
            None if self.weights is None else self.weights[index],
            None if self.log_odds is None else self.log_odds[index],
        )
