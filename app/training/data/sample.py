"""A sample of the training rows, taken a block at a time."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from app.compute.arrays import Bools, Floats, Ints
from app.compute.design.matrix import DesignBlock
from app.features.base_design import as_encoded

_LEAST_ROWS = 200
_MOST_ROWS = 2000
_MOST_NUMBERS = 1_000_000


class Sample(NamedTuple):
    dense: Floats
    codes: Ints
    y: Floats
    rows: Ints


def sample_step(n_rows: int, width: int) -> int:
    return math.ceil(n_rows / max(min(_MOST_ROWS, _MOST_NUMBERS // width), _LEAST_ROWS))


def sample_block(block: DesignBlock, cells: Bools, step: int) -> Sample:
    """About one row in `step`, scattered so that no pattern in the file can line up with the choice."""
    chosen = np.flatnonzero(scramble(block.rows) <= np.uint32(2**32 // step - 1))
    chosen = chosen[cells[np.searchsorted(block.bounds, chosen, side="right") - 1]]
    if block.weights is not None:
        chosen = chosen[block.weights[chosen] > 0]
    sampled = block.take(chosen)
    encoded = as_encoded(sampled)
    return Sample(encoded.dense, encoded.codes, sampled.y, sampled.rows)


def join_samples(parts: Sequence[Sample]) -> Sample:
    """A wide table's sample is large, and in one part, which is not copied."""
    return parts[0] if len(parts) == 1 else Sample(*(np.hstack(arrays) for arrays in zip(*parts, strict=True)))


def scramble(numbers: Ints) -> Ints:
    """A hash, so that a row is chosen or not whichever block it is in."""
    mixed = numbers.astype(np.uint32) * np.uint32(2654435761)
    return (mixed ^ (mixed >> np.uint32(15))) * np.uint32(2246822519)
