"""What the training rows leave undetermined in an unpenalised fit: to warn of now, and to check new rows against."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh

from app.compute import collinearity
from app.compute.arrays import Floats, Ints
from app.compute.design.scaling import Scaling
from app.compute.problem import Problem
from app.errors import Notice
from app.features.encoding import Encoding
from app.scoring.predictors.linear import Relation
from app.training.data.designs import SharedDesign
from app.wording import for_each_column, listed

_PROBES = 2
"""Random combinations of a set's relations. A row that breaks any relation all but surely breaks one of them."""
_ROUNDED = 1e-3
"""In standard deviations. A smaller miss, such as from rounding an input, moves no prediction by much."""
_WILD = 5
"""A prediction's standard error, in residual standard deviations."""


@dataclass(frozen=True)
class Undetermined:
    notices: list[Notice]
    relations: list[Relation]


def undetermined(problem: Problem, shared: SharedDesign, encoding: Encoding) -> Undetermined:
    """`problem` holds the final fit alone."""
    if not collinearity.is_affordable(problem):
        return Undetermined([], [])
    scaling = problem.scalings[0]
    found = collinearity.dependence(problem, 0)
    constant = np.flatnonzero(~scaling.free[1 : problem.folds[0].columns.shape[1]]) + 1
    dependent = _by_inputs(collinearity.dependent_sets(found, scaling.free), shared)
    random = np.random.default_rng(0)

    relations = []
    if found.null_space is not None:
        for inputs, columns in dependent.items():
            vanishing = found.null_space[columns]
            for weights in random.normal(size=(_PROBES, len(columns))) @ vanishing @ vanishing.T:
                relations.append(_relation(inputs, columns, weights / scaling.scale[columns], scaling.centre[columns]))
        relations += _nearly_exact(found, scaling, shared)
    messages = {}
    for inputs, columns in _by_inputs(list(constant[:, None]), shared).items():
        messages[inputs[0]] = _of_constants([encoding.columns[column - 1][0] for column in columns], inputs)
        values = scaling.mean[columns]
        weights = random.uniform(1, 2, len(columns)) / np.maximum(np.abs(values), 1)
        relations.append(_relation(inputs, columns, weights, values))

    notices = _of_sets(list(dependent), checked=found.null_space is not None)
    named = {notice.column for notice in notices}
    messages = {name: message for name, message in messages.items() if name not in named}
    summary = "each have a term that is constant in the training rows, so its coefficient is 0."
    return Undetermined(notices + for_each_column("collinear", messages, summary), relations)


def _of_constants(terms: Sequence[str], inputs: Sequence[str]) -> str:
    remedy = (
        "Leave it out" if len(inputs) == 1 else "A row with a combination that no training row had is not estimable"
    )
    return f"The coefficient of {listed(terms)} is 0, since it is constant in the training rows. {remedy}."


def _by_inputs(sets: list[Ints], shared: SharedDesign) -> dict[tuple[str, ...], Ints]:
    """Sets of model columns, joined where they come from the same inputs."""
    joined: dict[tuple[str, ...], list[Ints]] = defaultdict(list)
    for columns in sets:
        joined[tuple(shared.inputs_of(-1, columns))].append(columns)
    return {names: np.concatenate(parts) for names, parts in joined.items()}


def _nearly_exact(found: collinearity.Dependence, scaling: Scaling, shared: SharedDesign) -> Iterator[Relation]:
    """Among labels: relations that all the training rows together miss by less than one standard deviation.

    They are exact but for rows whose missing labels got the average. Those few rows decide a coefficient through a
    tiny share, so a row that breaks such a relation outright gets a prediction as wild as if they had not.
    """
    n_rows = shared.n_train(-1)
    of_labels = np.repeat(
        [False, *(bool(term.labels) for term in shared.candidate.layout.terms)], [1, *shared.widths[-1]]
    )
    columns = np.arange(1, len(of_labels))
    root = found.root[columns]
    if np.square(root[of_labels[1:]]).sum() < n_rows / 2:
        return
    # The eigenvalues are one over the mean square of each combination.
    values, vectors = eigh(root @ root.T, subset_by_value=(n_rows, np.inf))
    for value, weights in zip(values, vectors.T, strict=True):
        if np.square(weights[of_labels[1:]]).sum() > 0.5:
            inputs = shared.inputs_of(-1, columns[np.abs(weights) > 0.2 * np.abs(weights).max()])
            tolerance = _WILD * np.sqrt(n_rows / value)
            yield _relation(inputs, columns, weights / scaling.scale[columns], scaling.centre[columns], tolerance)


def _relation(
    inputs: Sequence[str], columns: Ints, weights: Floats, centre: Floats, tolerance: float = _ROUNDED
) -> Relation:
    return Relation(
        inputs=list(inputs),
        columns=(columns - 1).tolist(),
        weights=weights.tolist(),
        total=float(weights @ centre),
        tolerance=tolerance,
    )


def _of_sets(sets: list[tuple[str, ...]], *, checked: bool) -> list[Notice]:
    """Each goes under an input that no other does. A set that has none left joins the one under its first input."""
    under: dict[str, list[str]] = {}
    for inputs in sorted(sets, key=len):
        heading = next((name for name in inputs if name not in under), inputs[0])
        under[heading] = list(dict.fromkeys([*under.get(heading, ()), *inputs]))
    outlook = "A prediction is arbitrary for a row that breaks this dependence"
    outlook += ", and gets the warning `not_estimable`" if checked else ", as nearly every new row will"
    notices = []
    for heading, names in under.items():
        cause = f"{listed(names)} are collinear" if len(names) > 1 else f"The terms of {heading!r} are collinear"
        message = (
            f"{cause}, so their coefficients are one choice of many (the smallest) and have no standard errors. "
            f"{outlook}. Drop one of the columns, or add a ridge penalty."
        )
        notices.append(Notice(code="collinear", message=message, column=heading, columns=names))
    return notices
