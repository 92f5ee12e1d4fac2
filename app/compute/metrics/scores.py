"""Predictions beside the truth: all that metrics and curves need."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields

import numpy as np

from app.compute.arrays import Bools, Floats, Ints

# Small enough for a chunk's temporaries to stay in the processor's cache.
CHUNK_ROWS = 8000


def chunks(n_rows: int) -> Iterator[slice]:
    return (slice(start, min(start + CHUNK_ROWS, n_rows)) for start in range(0, n_rows, CHUNK_ROWS))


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
    exposure: Floats | None = None
    """Under a log link with an offset: a prediction over this is a rate."""
    seen: Bools | None = None
    """Of another dataset's rows: whether the model was fitted to each, where that is known."""

    def take(self, index: Ints | Bools | slice) -> "Scores":
        arrays = (None if array is None else array[index] for array in vars(self).values())
        return Scores(*arrays)  # type: ignore[arg-type]

    def in_chunks(self) -> Iterator["Scores"]:
        return map(self.take, chunks(len(self.actual)))

    def weighted_rows(self) -> "Scores":
        """Without the rows of zero weight, which count for nothing."""
        return self if self.weights is None or self.weights.all() else self.take(self.weights > 0)

    def against_rest(self, index: int) -> "Scores":
        """Two-class scores in which the class at `index` is the positive one."""
        if self.predicted.ndim == 1 and index == 1:
            return self
        actual = (self.actual == index).astype(np.float64)
        if self.predicted.ndim == 2:
            return Scores(self.rows, actual, self.predicted[:, index], self.weights)
        log_odds = None if self.log_odds is None else -self.log_odds
        return Scores(self.rows, actual, 1 - self.predicted, self.weights, log_odds)

    @property
    def weights_or_ones(self) -> Floats:
        return np.ones(len(self.actual)) if self.weights is None else self.weights

    @property
    def ranked_by(self) -> Floats:
        return self.predicted if self.log_odds is None else self.log_odds


def pool(parts: Sequence[Scores]) -> Scores:
    """Scores of different rows as one set. An optional column is kept only if every part has it."""
    if len(parts) == 1:
        return parts[0]
    columns = [[getattr(part, field.name) for part in parts] for field in fields(Scores)]
    joined = [None if any(array is None for array in arrays) else np.concatenate(arrays) for arrays in columns]
    scores = Scores(*joined)  # type: ignore[arg-type]
    return scores.take(np.argsort(scores.rows, kind="stable"))
