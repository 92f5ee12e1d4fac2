"""A sample of the training rows, taken a block at a time."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from app.compute.arrays import Bools, Floats, Ints
from app.compute.design.matrix import DesignBlock
from app.features.encoder import Encoder

_LEAST_ROWS = 200
_MOST_ROWS = 2000
_MOST_NUMBERS = 1_000_000


class Sample(NamedTuple):
    dense: Floats
    """The constant and each of the encoder's `dense_terms`, less the design's shift."""
    codes: Ints
    """For each of its `coded_terms`."""
    y: Floats
    rows: Ints


def sample_step(n_rows: int, width: int) -> int:
    return math.ceil(n_rows / max(min(_MOST_ROWS, _MOST_NUMBERS // width), _LEAST_ROWS))


def sample_block(block: DesignBlock, cells: Bools, step: int) -> DesignBlock:
    """About one row in `step`, scattered so that no pattern in the file can line up with the choice."""
    chosen = np.flatnonzero(scramble(block.rows) <= np.uint32(2**32 // step - 1))
    chosen = chosen[cells[np.searchsorted(block.bounds, chosen, side="right") - 1]]
    if block.weights is not None:
        chosen = chosen[block.weights[chosen] > 0]
    return block.take(chosen)


def join_samples(blocks: Sequence[DesignBlock], encoder: Encoder) -> Sample:
    """A wide table's sample is large, and in one block, which is not copied."""
    parts = [Sample(*encoder.numbers_and_cells(block.groups), block.y, block.rows) for block in blocks]
    return parts[0] if len(parts) == 1 else Sample(*(np.hstack(arrays) for arrays in zip(*parts, strict=True)))


def scramble(numbers: Ints) -> Ints:
    """A hash, so that a row is chosen or not whichever block it is in."""
    mixed = numbers.astype(np.uint32) * np.uint32(2654435761)
    return (mixed ^ (mixed >> np.uint32(15))) * np.uint32(2246822519)
