"""Checks that the parts of an imported model agree with one another, so that it can always be scored."""

import math

from app.errors import Invalid
from app.features.encoding import Encoding, LabelVariable, Term, spell
from app.scoring.model import IntervalBasis, Linear, Model
from app.spec.columns import ColumnSchema

_BASE_COLUMNS_A_COLUMN = 20
"""Scoring adds slots for reference levels and averages. A real model stays far below this many."""


def check_model(model: Model, max_terms: int) -> None:
    try:
        _check_task(model)
        _check_inputs(model)
        _check_encoding(model.encoding)
        n_columns = _count_columns(model.encoding, max_terms)
        n_classes = len(model.classes) if model.classes else None
        if isinstance(model.predictor, Linear):
            _check_linear(model.predictor, n_columns, n_classes)
        else:
            _require(model.offset is None, "only a linear model takes an offset")
            model.predictor.check(n_columns, n_classes)
    except ValueError as error:
        detail = f"The model is inconsistent: {error}. Import an export as it was saved."
        raise Invalid("invalid_model", detail, field="model") from None


def _require(holds: object, message: str) -> None:
    if not holds:
        raise ValueError(message)


def _check_task(model: Model) -> None:
    if model.task == "regression":
        _require(model.classes is None and model.threshold is None, "a regression has no classes and no threshold")
        _require(model.smearing is None or model.smearing > 0, "smearing must be positive")
        return
    classes = model.classes or []
    _require(len(classes) >= 2, "a classifier needs two classes or more")
    _require(len(set(classes)) == len(set(map(spell, classes))) == len(classes), "classes must be distinct")
    _require(len({isinstance(label, str) for label in classes}) == 1, "classes must be all text or none")
    _require(all(abs(label) < 2**63 for label in classes if isinstance(label, int)), "a class is too large a number")
    _require(model.smearing is None, "a classifier has no smearing")
    if len(classes) == 2:
        _require(model.threshold is not None and 0 <= model.threshold <= 1, "the threshold must be from 0 to 1")


def _check_inputs(model: Model) -> None:
    inputs = {column.name: column for column in model.inputs}
    _require(len(inputs) == len(model.inputs), "inputs must have distinct names")
    encoding = model.encoding
    for variable in [*encoding.numbers, *encoding.labels]:
        _require(variable.column in inputs, f"{variable.column!r} is encoded but is not an input")
        _require(not variable.part or inputs[variable.column].type == "datetime", f"{variable.name} needs a date")
    for name in [variable.column for variable in encoding.numbers]:
        _require(_holds_numbers(inputs[name]), f"{name!r} holds labels but is encoded as a number")
    if model.offset is not None:
        _require(model.offset in inputs and _holds_numbers(inputs[model.offset]), "the offset must be a numeric input")


def _holds_numbers(column: ColumnSchema) -> bool:
    return column.type in ("numeric", "boolean", "datetime")


def _check_encoding(encoding: Encoding) -> None:
    for number in encoding.numbers:
        for low, high in filter(None, [number.clip, number.range]):
            _require(low <= high, f"the limits of {number.name!r} are in the wrong order")
    for label in encoding.labels:
        _check_label(label)
    for term in encoding.terms:
        _require(1 <= len(term.factors) + len(term.labels) <= 32, "a term must have from 1 to 32 variables")
        known = all(factor.variable < len(encoding.numbers) for factor in term.factors)
        _require(known and all(0 <= i < len(encoding.labels) for i in term.labels), "a term names an unknown variable")


def _check_label(label: LabelVariable) -> None:
    slots, levels = len(label.slot_names), [*label.levels, *label.pooled]
    _require(len(set(levels)) == len(levels), f"the levels of {label.name!r} must be distinct")
    _require(len(label.shares) == slots, f"{label.name!r} needs {slots} shares")
    _require(all(0 <= share <= 1 + 1e-9 for share in label.shares), f"the shares of {label.name!r} must be from 0 to 1")
    _require(label.reference is None or label.reference < slots, f"the reference of {label.name!r} is not a level")


def _count_columns(encoding: Encoding, max_terms: int) -> int:
    """Counts without listing them: a few small terms can stand for billions of columns."""
    base_columns = sum(math.prod(len(encoding.labels[i].shares) + 1 for i in term.labels) for term in encoding.terms)
    too_many = f"it has more than {max_terms:,} columns"
    _require(base_columns <= _BASE_COLUMNS_A_COLUMN * max_terms, too_many)
    entries = sum(_entries(encoding, term) for term in encoding.terms)
    _require(entries <= _BASE_COLUMNS_A_COLUMN**2 * max_terms, too_many)
    columns = sum(math.prod(map(len, encoding.kept_slots(term))) for term in encoding.terms)
    _require(columns <= max_terms, too_many)
    return columns


def _entries(encoding: Encoding, term: Term) -> int:
    """The size of the term's part of the expansion: each slot appears once itself and once in the average."""
    return math.prod(2 * len(encoding.labels[index].shares) for index in term.labels)


def _check_linear(linear: Linear, n_columns: int, n_classes: int | None) -> None:
    links = ("identity", "log") if n_classes is None else ("logit",) if n_classes == 2 else ("softmax", "one_vs_rest")
    _require(linear.link in links, f"the link must be {' or '.join(links)}")
    outputs = n_classes if n_classes and n_classes > 2 else 1
    _require(len(linear.intercepts) == len(linear.coefficients) == outputs, f"it needs {outputs} output(s)")
    rows = [*linear.coefficients, linear.means]
    _require(set(map(len, rows)) == {n_columns}, f"coefficients and means must have {n_columns} value(s) each")
    if linear.calibration is not None:
        _require(n_classes and len(linear.calibration) == outputs, "calibration needs a pair for each class score")
    if linear.interval is not None:
        _require(linear.link == "identity", "only least squares has prediction intervals")
        _check_interval(linear.interval, n_columns)


def _check_interval(basis: IntervalBasis, n_columns: int) -> None:
    _require(basis.sigma >= 0 and basis.df > 0, "the interval needs a sigma of 0 or more and a positive df")
    fits = len(basis.centre) == n_columns and all(len(row) == 1 + n_columns for row in basis.root)
    _require(fits, f"the interval's centre and root must fit {n_columns} column(s)")
