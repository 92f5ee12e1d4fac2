"""Reckons a training job's memory from its plan. The sizes are from the measured peaks of whole jobs."""

from app.spec.training import CvSpec
from app.tables.formats.raw_table import rows_per_group
from app.training.candidate import Candidate
from app.training.data.folds import FITS_A_ROUND
from app.training.models.kind import Needs
from app.training.models.kinds import kind_of
from app.training.models.levels.terms import needs_with_levels
from app.training.models.words.terms import words_memory
from app.training.plan.plan import Plan

_AT_REST = 200 * 2**20
"""The interpreter, its libraries, and the blocks that are being read."""
_BYTES_A_ROW = 64
"""The target, folds, scores and the temporaries of metrics, which stay in memory in every mode."""
_BYTES_A_DIVIDED_ROW = 90
"""The same where the rows are divided into classes or by a split, and so are copied and sorted."""
_BYTES_A_CLASS_SCORE = 32
_BYTES_A_CLASS_SCORE_IN_A_BLOCK = 48
_BYTES_A_REPEATED_SCORE = 22
_USUAL_FOLDS = 5


def working_memory(plan: Plan) -> tuple[Needs, int]:
    """What the most demanding candidate needs, and the bytes that the job holds even if its blocks are streamed."""
    n_fits = _fits_held(plan.request.cv) if plan.reports_cv else 1
    needs = [_needs(each, plan) for each in plan.candidates]
    fitting = max(each.memory * min(each.at_once, n_fits) for each in needs)
    # Every candidate keeps its fits until one has won, and the winner is then written out as JSON.
    kept = n_fits * sum(each.kept for each in needs) + max(each.kept for each in needs)
    largest = max(needs, key=lambda each: each.memory + n_fits * each.kept)
    text = max(words_memory(each.layout, plan.profiles, plan.n_rows, plan.target.n_classes) for each in plan.candidates)
    return largest, _AT_REST + fitting + kept + text + _score_memory(plan)


def block_memory(plan: Plan) -> int:
    """The bytes that the features take if they are not streamed."""
    of_each = list(map(_feature_bytes, plan.candidates))
    # Options keep their blocks until one has won.
    return plan.n_rows * (sum(of_each) if plan.keeps_fits else max(of_each))


def _needs(candidate: Candidate, plan: Plan) -> Needs:
    n_classes = plan.target.n_classes
    of_kind = kind_of(candidate.spec).needs(candidate, plan.n_rows, n_classes)
    return needs_with_levels(of_kind, candidate, plan.profiles, plan.n_rows, n_classes)


def _feature_bytes(candidate: Candidate) -> int:
    return sum(4 if term.labels and not term.factors else 8 for term in candidate.layout.terms)


def _fits_held(cv: CvSpec) -> int:
    """A round's folds, and the final fit."""
    folds = FITS_A_ROUND if cv.type == "loo" else cv.folds or _USUAL_FOLDS
    if cv.nested:
        folds *= 1 + cv.inner_folds
    return min(folds, FITS_A_ROUND) + 1


def _score_memory(plan: Plan) -> int:
    n_classes = plan.target.n_classes or 1
    outputs = n_classes if n_classes > 2 else 1
    row_bytes = _BYTES_A_DIVIDED_ROW if plan.target.n_classes or plan.request.split else _BYTES_A_ROW
    total = plan.n_rows * (row_bytes + _BYTES_A_REPEATED_SCORE * outputs * (plan.request.cv.repeats - 1))
    if outputs > 1:
        block_rows = min(plan.n_rows, rows_per_group(len(plan.profiles)))
        total += outputs * (_BYTES_A_CLASS_SCORE * plan.n_rows + _BYTES_A_CLASS_SCORE_IN_A_BLOCK * block_rows)
    return total
