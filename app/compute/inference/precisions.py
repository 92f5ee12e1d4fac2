"""Factors that the model itself puts on the rows' weights, as Tweedie's does under an exposure."""

from dataclasses import dataclass, replace

from app.compute.arrays import Bools, Floats
from app.compute.design.matrix import Design
from app.compute.design.moments import SampleSize, sample_size


@dataclass(frozen=True)
class Precisions:
    """A row's variance is the loss's over `mean` × its own factor. A design's weights take in the factors."""

    factors: Floats
    """By row of the dataset. Their weighted mean is 1 over the training rows, so the weights still count those."""
    mean: float


def sample_of(design: Design, cells: Bools, weight_type: str, precisions: Precisions | None) -> SampleSize:
    sample = sample_size(design, cells, weight_type)
    return sample if precisions is None else replace(sample, precision=sample.precision * precisions.mean)
