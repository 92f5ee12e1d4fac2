"""Checks that the parts of an imported model agree with one another, so that it can always be scored."""

import math

from app.errors import Invalid
from app.features.encoding import Encoding, LabelVariable, Term, spell
from app.scoring.cards.card import Card
from app.scoring.model import Model
from app.scoring.predictors.base import require
from app.spec.columns import ColumnSchema
from app.spec.training import known_zone

_BASE_COLUMNS_PER_COLUMN = 20
"""Scoring adds slots for reference levels and averages. A real model stays far below this many."""


def check_model(model: Model, max_terms: int) -> None:
    try:
        _check_task(model)
        _check_inputs(model)
        _check_encoding(model.encoding)
        n_columns = _count_columns(model.encoding, max_terms)
        require(
            model.offset is None or model.predictor.takes_offset, "only a linear or an additive model takes an offset"
        )
        if model.conformal:
            require(model.classes is None, "a classifier has no intervals")
            model.conformal.check()
        model.predictor.check(model.encoding, n_columns, model.n_classes)
        _check_card(model)
    except ValueError as error:
        detail = f"The model is inconsistent: {error}. Import an export as it was saved."
        raise Invalid("invalid_model", detail, field="model") from None


def _check_task(model: Model) -> None:
    if model.task == "regression":
        require(model.classes is None and model.threshold is None, "a regression has no classes and no threshold")
        require(model.smearing is None or model.smearing > 0, "smearing must be positive")
        return
    classes = model.classes or []
    require(len(classes) >= 2, "a classifier needs two classes or more")
    require(len(set(classes)) == len(set(map(spell, classes))) == len(classes), "classes must be distinct")
    require(len({isinstance(label, str) for label in classes}) == 1, "classes must be all text or none")
    require(all(abs(label) < 2**63 for label in classes if isinstance(label, int)), "a class is too large a number")
    require(model.smearing is None, "a classifier has no smearing")
    if len(classes) == 2:
        require(model.threshold is not None and 0 <= model.threshold <= 1, "the threshold must be from 0 to 1")


def _check_inputs(model: Model) -> None:
    inputs = {column.name: column for column in model.inputs}
    require(len(inputs) == len(model.inputs), "inputs must have distinct names")
    encoding = model.encoding
    try:
        for name, expression in model.expressions.items():
            inputs.setdefault(name, ColumnSchema(name=name, type=expression.column_type))
        for outcome in filter(None, [model.target, model.weight]):
            model.reading_of(outcome)
        if model.where:
            require(model.where.expression.kind == "condition", "`where` must be a condition")
    except Invalid as error:
        raise ValueError(error.detail.rstrip(".")) from None
    for variable in model.variables:
        require(variable.column in inputs, f"{variable.column!r} is encoded but is not an input")
        require(not variable.part or inputs[variable.column].type == "datetime", f"{variable.name} needs a date")
    zones = [variable.timezone for variable in model.variables]
    zones += [column.spelling.timezone for column in model.inputs]
    for zone in filter(None, zones):
        known_zone(zone)
    for number in encoding.numbers:
        require(_holds_numbers(inputs[number.column]), f"{number.column!r} holds labels but is encoded as a number")
    if model.offset is not None:
        require(model.offset in inputs and _holds_numbers(inputs[model.offset]), "the offset must be a numeric input")
    require(model.exposure is None or model.exposure in inputs, "the exposure must be an input")


def _holds_numbers(column: ColumnSchema) -> bool:
    return column.type in ("numeric", "boolean", "datetime")


def _check_encoding(encoding: Encoding) -> None:
    for number in encoding.numbers:
        for low, high in filter(None, [number.clip, number.range]):
            require(low <= high, f"the limits of {number.name!r} are in the wrong order")
    for label in encoding.labels:
        _check_label(label)
    for term in encoding.terms:
        require(1 <= len(term.factors) + len(term.labels) <= 32, "a term must have from 1 to 32 variables")
        known = all(factor.variable < len(encoding.numbers) for factor in term.factors)
        require(known and all(0 <= i < len(encoding.labels) for i in term.labels), "a term names an unknown variable")


def _check_label(label: LabelVariable) -> None:
    slots = len(label.slot_names)
    levels = label.levels + label.pooled
    require(len(set(levels)) == len(levels), f"the levels of {label.name!r} must be distinct")
    require(len(label.shares) == slots, f"{label.name!r} needs {slots} shares")
    require(all(0 <= share <= 1 + 1e-9 for share in label.shares), f"the shares of {label.name!r} must be from 0 to 1")
    require(label.reference is None or label.reference < slots, f"the reference of {label.name!r} is not a level")


def _check_card(model: Model) -> None:
    stored = model.card
    if stored is None:
        return
    try:
        card = Card(model)
    except Invalid:
        raise ValueError("only a model of labels and steps has a card") from None
    require(len(stored.bases) == len(card.axes), f"the card needs {len(card.axes)} base levels")
    known = all(base < len(axis.levels) for base, axis in zip(stored.bases, card.axes, strict=True))
    require(known, "a base of the card is not a level")
    lists = (stored.shares, stored.margins, stored.rates, stored.points.cells if stored.points else None)
    require(all(each is None or len(each) == card.n_cells for each in lists), f"the card has {card.n_cells} cells")
    fits = model.n_classes == 2 if stored.points else card.predictor.link == "log"
    require(fits, "a card has points for two classes, and otherwise needs a log link")


def _count_columns(encoding: Encoding, max_terms: int) -> int:
    """Counts without listing them: a few small terms can stand for billions of columns."""
    base_columns = sum(math.prod(len(encoding.labels[i].shares) + 1 for i in term.labels) for term in encoding.terms)
    too_many = f"it has more than {max_terms:,} columns"
    require(base_columns <= _BASE_COLUMNS_PER_COLUMN * max_terms, too_many)
    entries = sum(_entries(encoding, term) for term in encoding.terms)
    require(entries <= _BASE_COLUMNS_PER_COLUMN**2 * max_terms, too_many)
    columns = sum(map(encoding.width, encoding.terms))
    require(columns <= max_terms, too_many)
    return columns


def _entries(encoding: Encoding, term: Term) -> int:
    """The size of the term's part of the column map: each slot appears once itself and once in the average."""
    return math.prod(2 * len(encoding.labels[index].shares) for index in term.labels)
