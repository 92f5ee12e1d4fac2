"""Warnings that say why standard errors are null, or rest on little. `collinear` and `separation` say it themselves."""

import re
from collections.abc import Iterator

import numpy as np

from app.compute.arrays import Bools
from app.compute.collinearity import MAX_SIDE
from app.compute.inference.coefficients import Inference
from app.compute.inference.covariance import Method
from app.compute.inference.support import Support
from app.errors import Notice
from app.spec.results import JointTest
from app.training.candidate import SettledSpec
from app.training.data.designs import SharedDesign
from app.wording import listed

_FEW_CLUSTERS = 30
_COUNTS_SHOWN = 5


def why_no_errors(spec: SettledSpec, inference: Inference | None, *, penalised: bool) -> Notice | None:
    """For a fit that is not separated, if none of its coefficients has an error."""
    assert spec.loss is not None
    if penalised:
        cause = "a penalty shrinks them. For tests and intervals, set `penalty` to 'none'"
    elif inference is None:
        cause = f"there are over {MAX_SIDE:,} of them. Use fewer features or levels"
    elif spec.class_weight:
        cause = "`class_weight` distorts them. Leave it out, and move `threshold` instead"
    elif not spec.loss.has_std_errors:
        cause = f"the {spec.loss.name} loss has none. Use the logistic loss"
    elif inference.df <= 0:
        cause = "they fit every row, which leaves none to measure the noise by. Add rows, or use fewer features"
    else:
        return None
    return Notice(code="no_std_errors", message=f"The coefficients have no standard errors, because {cause}.")


def weak_errors(
    shared: SharedDesign, method: Method, inference: Inference, tests: list[JointTest], terms: list[str]
) -> Iterator[Notice]:
    """`terms` name the final fit's columns, the constant first."""
    spec = shared.candidate.spec
    reported = ~inference.inestimable[: len(terms)]
    reported[0] &= spec.model.intercept
    std_errors = inference.std_error[-1, : len(terms)]
    unexplained = reported & np.isnan(std_errors)
    any_lacking = False
    for way, support in enumerate(inference.supports):
        lacking = reported & support.lacking[: len(terms)]
        corrected = reported & inference.corrected[way, : len(terms)] & np.isfinite(std_errors)
        unexplained &= ~lacking
        any_lacking |= bool(lacking.any())
        if method.clusters:
            count = int(method.clusters[way].max()) + 1
            yield from _few_clusters(shared, spec.inference.clusters[way], count, support, lacking, corrected, terms)
        elif lacking.any() or corrected.any():
            message = _findings("rows", "one row", support, lacking, corrected, terms)
            yield Notice(code="few_rows", severity="warning" if lacking.any() else "note", message=message)
    untested = [test.term for test in tests if test.df and test.p_value is None]
    if unexplained.any():
        if len(method.clusters) == 2:
            cause = "clustering two ways gave a negative variance. Cluster by one column"
        else:
            cause = "too few rows lie where the loss curves, or one row decides the fit. Merge rare levels, or add rows"
        names = listed([terms[column] for column in np.flatnonzero(unexplained)])
        yield Notice(code="no_std_errors", message=f"There is no standard error for {names}: {cause}.")
    elif untested and not any_lacking:
        message = f"There is no joint test of {listed(untested)}: too few clusters or rows inform so many coefficients."
        yield Notice(code="no_std_errors", message=message)


def _few_clusters(
    shared: SharedDesign, name: str, count: int, support: Support, lacking: Bools, corrected: Bools, terms: list[str]
) -> Iterator[Notice]:
    # The clusters' own effects are there to be taken out, and nobody needs their errors.
    excused = lacking & _effects_of_clusters(shared, name, count)
    lacking = lacking & ~excused
    sentences = [_findings("clusters", "one or two clusters", support, lacking, corrected, terms)]
    if count < _FEW_CLUSTERS:
        sentences.append(f"With fewer than {_FEW_CLUSTERS}, clustered standard errors tend to be too small.")
    severe = count < _FEW_CLUSTERS or (lacking | corrected)[1:].any()
    if excused.any():
        names = listed([terms[column] for column in np.flatnonzero(excused)])
        sentences.append(f"A cluster's own effect has no clustered error, so there is none for {names}.")
    if any(sentences):
        message = " ".join([f"{name!r} has {count:,} clusters.", *filter(None, sentences)])
        yield Notice(code="few_clusters", severity="warning" if severe else "note", message=message, column=name)


def _effects_of_clusters(shared: SharedDesign, name: str, count: int) -> Bools:
    """The columns of terms that have one for each cluster. The constant is then the first cluster's."""
    # A number becomes a label through an expression, such as C(firm).
    mention = re.compile(rf"(?<!\w){re.escape(name)}(?!\w)")
    widths = shared.widths[-1]
    named = [any(map(mention.search, columns)) for columns in shared.candidate.layout.term_columns]
    of_clusters = np.repeat(np.array(named, bool) & (widths >= max(count - 1, 2)), widths)
    return np.append(of_clusters.any(), of_clusters)


def _findings(units: str, too_few: str, support: Support, lacking: Bools, corrected: Bools, terms: list[str]) -> str:
    sentences = []
    if lacking.any():
        names = listed([terms[column] for column in np.flatnonzero(lacking)])
        sentences.append(f"There is no standard error or test for {names}: next to all is learned from {too_few}.")
    if corrected.any():
        columns = sorted(np.flatnonzero(corrected), key=lambda column: support.count[column])
        counts = ", ".join(f"{support.count[column]:.0f} for {terms[column]!r}" for column in columns[:_COUNTS_SHOWN])
        more = f", and few for {len(columns) - _COUNTS_SHOWN:,} more" if len(columns) > _COUNTS_SHOWN else ""
        sentences.append(
            f"The effective number of {units} is about {counts}{more}. "
            "The p-values and intervals allow for that, so go by those and not by the standard errors."
        )
    return " ".join(sentences)
