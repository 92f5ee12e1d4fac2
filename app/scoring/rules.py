"""A decision tree as if-then rules, in the words of its inputs."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from app.features.encoding import NumberVariable, Term, spell
from app.features.functions import MISSING_FLAG
from app.scoring.model import Model
from app.scoring.predictors.forest import Bounds, Tree, leaf_paths
from app.tables.columns.dates import iso_date

_LONG_PERIOD_DAYS = 20


def tree_rules(tree: Tree, model: Model) -> list[str]:
    """One for each leaf, from left to right."""
    wording = _Conditions(model)
    rules = []
    for leaf, bounds in leaf_paths(tree):
        outcome = _outcome(tree.values[leaf], tree.rows[leaf], model)
        conditions = " and ".join(wording.of(bounds))
        rules.append(f"if {conditions} then {outcome}" if conditions else f"always {outcome}")
    return rules


class _Conditions:
    def __init__(self, model: Model) -> None:
        encoding = self._encoding = model.encoding
        self._date_writers = {each.name: _date_writer(each) for each in encoding.numbers if model.is_date(each)}
        self._cells = [cell for term in encoding.terms for cell in encoding.cells(term)]

    def of(self, bounds: Bounds) -> list[str]:
        """What a path says of one label is gathered in one condition, at the place of the first."""
        conditions: dict[int | Term, str] = {}
        of_label: dict[Term, dict[int, tuple[float, float]]] = defaultdict(dict)
        for column, (low, high) in bounds.items():
            name, term = self._encoding.columns[column]
            if len(term.labels) == 1 and not term.factors:
                of_label[term][self._cells[column][0]] = low, high
                conditions[term] = self._label(term, of_label[term])
            elif term.labels and not term.factors:
                conditions[column] = self._combination(term, self._cells[column], holds=high >= 1)
            elif term == Term.missing_flag(term.factors[0].variable):
                variable = self._encoding.numbers[term.factors[0].variable]
                conditions[column] = f"{variable.name} is {MISSING_FLAG if high >= 1 else 'known'}"
            else:
                conditions[column] = _range(name, low, high, self._date_writers.get(name, _short))
        return list(conditions.values())

    def _label(self, term: Term, bounds: dict[int, tuple[float, float]]) -> str:
        """A level's column is 1 or 0, or the level's share where the label is missing or new."""
        variable = self._encoding.labels[term.labels[0]]
        names = variable.slot_names
        ruled_out = [names[slot] for slot, (_, high) in bounds.items() if high < 1]
        required = [slot for slot, (low, _) in bounds.items() if low >= 0]
        if not required:
            return f"{variable.name} is {'neither' if len(ruled_out) > 1 else 'not'} {' nor '.join(ruled_out)}"
        slot = required[0]
        low, high = bounds[slot]
        if len(required) > 1 or high < 1:
            return f"{variable.name} is missing"
        # A split lies midway between values that training rows had, so only missing labels move it from a half.
        with_missing = low < min(variable.shares[slot], 0.49)
        return f"{variable.name} is {names[slot]}{' or missing' if with_missing else ''}"

    def _combination(self, term: Term, slots: tuple[int, ...], *, holds: bool) -> str:
        variables = (self._encoding.labels[index] for index in term.labels)
        parts = [f"{each.name} is {each.slot_names[slot]}" for each, slot in zip(variables, slots, strict=True)]
        return " and ".join(parts) if holds else f"not ({' and '.join(parts)})"


def _range(name: str, low: float, high: float, written: Callable[[float], str]) -> str:
    if low == -np.inf:
        return f"{name} <= {written(high)}"
    if high == np.inf:
        return f"{name} > {written(low)}"
    return f"{written(low)} < {name} <= {written(high)}"


def _date_writer(variable: NumberVariable) -> Callable[[float], str]:
    """To the hour over a long period, where a split in single precision is minutes from midway. Else to the second."""
    first, last = variable.range or (0, 0)
    steps_a_day = 24 if last - first > _LONG_PERIOD_DAYS else 24 * 60 * 60

    def written(days: float) -> str:
        # An expression can give a day that no calendar has.
        with suppress(OverflowError):
            return iso_date(round(days * steps_a_day) / steps_a_day)
        return _short(days)

    return written


def _outcome(values: list[float], rows: int, model: Model) -> str:
    count = "1 row" if rows == 1 else f"{rows} rows"
    if model.classes is None:
        return f"{_short(values[0])} ({count})"
    if model.threshold is None:
        shares = values
        decided = int(np.argmax(shares))
    else:
        shares = [1 - values[0], values[0]]
        decided = int(values[0] >= model.threshold)
    return f"{spell(model.classes[decided])} (probability {shares[decided]:.2f}, {count})"


def _short(number: float) -> str:
    return f"{number:.1f}".removesuffix(".0") if 1e5 <= abs(number) < 1e15 else f"{number:.6g}"
