"""How large an additive fit's sample is, and the memory that its search takes."""

from app.training.models.kind import Needs

FITS_AT_ONCE = 2
"""Where the sample is all the rows."""
SAMPLES_AT_ONCE = 6
"""Taken ahead of their fits, so that a core that has finished one can start the next."""
_MOST_ROWS = 30_000
_LEAST_ROWS = 5_000
_MOST_VALUES = 3_000_000


def most_sampled_rows(n_inputs: int) -> int:
    return min(max(_MOST_VALUES // n_inputs, _LEAST_ROWS), _MOST_ROWS)


def additive_needs(n_rows: int, n_inputs: int, n_listed_pairs: int, outputs: int) -> Needs:
    """The factors are from measured peaks, and count the copies that the search holds while it compares two fits."""
    most_rows = most_sampled_rows(max(n_inputs, 1))
    sampled = min(n_rows, most_rows)
    # As `compute/additive/` deals them out: a line and up to ten shapes for an input, and up to 64 for a pair.
    n_smooth = n_inputs + max(n_inputs, min(10 * n_inputs, 700)) + 64 * n_listed_pairs
    n_screened = min(5 * n_inputs, 400)

    share_of_samples = 8 * sampled * n_inputs * SAMPLES_AT_ONCE // FITS_AT_ONCE
    places_on_rulers = 160 * sampled * n_inputs
    smooth_columns = 20 * sampled * n_smooth
    scores_and_derivatives = 130 * sampled * outputs
    hessians = 56 * outputs * n_smooth**2
    screening = 56 * outputs * n_screened**2
    memory = share_of_samples + places_on_rulers + smooth_columns + scores_and_derivatives + hessians + screening
    # One of five folds trains on four fifths of the rows.
    at_once = FITS_AT_ONCE if 0.8 * n_rows <= most_rows else 1
    return Needs("An additive model", all_rows=False, memory=memory, at_once=at_once)
