"""Binds rows to a model's inputs by name. JSON rows never become a table, since one must cost microseconds."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np

from app.compute.arrays import Floats, Ints
from app.errors import Invalid, Notice, suggest
from app.features.encoding import LabelVariable, Variable
from app.features.expressions.evaluation import Computed, Evaluator, values_at
from app.features.frame import Column, Frame, Labels, from_arrow
from app.features.variables import Variables, labels_of, numbers_of
from app.scoring.requests.csv_text import without_apostrophe
from app.scoring.requests.screening import Batch, Finding
from app.scoring.scorer import Scorer
from app.spec.base import Label
from app.spec.columns import ColumnSchema, match_columns, match_inputs
from app.tables.columns.values import converter, has_zone, knows_no_zone, takes_numbers_as_given, zone_unexpected
from app.tables.conform import Conformed

Picker = Callable[[Any], Sequence[Any]]
_NUMBERS = frozenset({int, float})
_ABSENT = object()
"""The value of an input that a row lacks."""


class Binder:
    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer
        model = scorer.model
        self._labels = model.encoding.labels
        self._slot_maps = scorer.encoder.slot_maps
        self._has_offset = model.offset is not None
        numbers: list[Variable] = [*model.encoding.numbers]
        if model.offset is not None:
            numbers.append(Variable(column=model.offset))
        self._dated = [(row, variable) for row, variable in enumerate(numbers, 1) if variable.part]
        self._names = [variable.column for variable in [*numbers, *self._labels]]
        """The column of each value that a row gives: the numbers, the offset, then the labels."""
        inputs = {column.name: column for column in model.inputs}
        self._expressions = model.expressions
        self._evaluate = Evaluator(self._expressions.values())
        self._fields = [name for name in self._names if name in inputs]
        self._framed = scorer.encoder.framed
        whole_columns = model.inputs_behind([*self._expressions, *self._framed])
        self._fields += [name for name in whole_columns if name not in self._fields]
        """What is picked from a row."""
        self._pick = _picker(self._fields)
        self._inputs = [inputs[name] for name in self._fields]
        self._zoneless = [(place, column) for place, column in enumerate(self._inputs) if knows_no_zone(column)]
        self._converters = {name: converter(column) for name, column in inputs.items()}
        self._converters |= dict.fromkeys(self._expressions, _unchanged)
        takes_numbers = {name for name, column in inputs.items() if takes_numbers_as_given(column)}
        self._as_given = [each.column in takes_numbers or each.column in self._expressions for each in numbers]
        self._all_as_given = all(self._as_given)
        self._frame_inputs = [
            (self._fields.index(name), name, name in takes_numbers, inputs[name].type in ("numeric", "datetime"))
            for name in whole_columns
        ]
        extended = [*self._fields, *self._expressions]
        self._pick_extended = _picker([extended.index(name) for name in self._names] if self._expressions else [])

    def bind_objects(self, rows: Sequence[Any], keep: Sequence[str]) -> Batch:
        for number, row in enumerate(rows):
            if type(row) is not dict:
                detail = f"Row {number} is not an object. Send objects as `rows`, or lists as `data` with `columns`."
                raise Invalid("invalid_rows", detail, field=f"rows.{number}")
        try:
            picked = list(map(self._pick, rows))
        except KeyError:
            picked = _pick_loosely(rows, self._inputs)
        batch = self._bind(picked)
        if keep:
            batch.kept = _keep_from_objects(rows, keep)
        return batch

    def bind_lists(self, columns: Sequence[str], data: Sequence[Any], keep: Sequence[str]) -> Batch:
        for number, row in enumerate(data):
            if not isinstance(row, list | tuple) or len(row) != len(columns):
                detail = f"Row {number} is not a list of {len(columns)} value(s), one for each of `columns`."
                raise Invalid("invalid_rows", detail, field=f"data.{number}")
        if len(set(columns)) < len(columns):
            repeated = Counter(columns).most_common(1)[0][0]
            raise Invalid("duplicate_column", f"The column {repeated!r:.100} is given twice.", field="columns")
        places = _places(self._fields, match_inputs(self._inputs, columns), columns, "columns")
        batch = self._bind(list(map(_picker(places), data)))
        if keep:
            kept = list(zip(keep, _places(keep, match_columns(keep, columns), columns, "keep"), strict=True))
            batch.kept = [{name: row[place] for name, place in kept} for row in data]
        return batch

    def bind_table(self, table: Conformed) -> Batch:
        inputs = {column.name: from_arrow(table.columns[column.name]) for column in self._scorer.model.inputs}
        inputs = {name: self.as_known(name, column, table.fold_case) for name, column in inputs.items()}
        computed, impossible = self._compute(inputs)
        frame = inputs | {each.expression.text: each.column for each in computed}

        def label_at(variable: LabelVariable, row: int) -> Any:
            labels = labels_of(variable, frame[variable.column])
            return labels.levels[labels.codes[row]]

        def value_at(name: str, row: int) -> Any:
            column = inputs[name]
            if not isinstance(column, Labels):
                return float(column[row])
            return column.levels[code] if (code := column.codes[row]) >= 0 else None

        bad_inputs = (bad for bad in table.bad if bad.column in frame)
        unreadable = [Finding(bad.rows, bad.column, Invalid("invalid_value", bad.detail)) for bad in bad_inputs]
        kept = [dict(zip(table.kept, row, strict=True)) for row in zip(*table.kept.values(), strict=True)]
        return Batch(*self._scorer.read(frame, table.n_rows), label_at, value_at, unreadable + impossible, kept)

    def as_known(self, name: str, column: Column, fold_case: bool) -> Column:
        """Labels as the model's levels and expressions spell them, whatever apostrophe a scored file gave them."""
        if not isinstance(column, Labels):
            return column
        known: list[Any] = [
            level for each in self._labels if each.column == name for level in each.levels + each.pooled
        ]
        for expression in self._expressions.values():
            if name in expression.inputs:
                known += [node.value for node in expression.root.walk() if node.operation == "constant"]
        texts = [level for level in known if isinstance(level, str)]
        exact = set(texts)

        def key(text: str) -> str:
            return without_apostrophe(text.casefold() if fold_case else text)

        spellings = {key(text): text for text in reversed(texts)}
        levels = [
            spellings.get(key(level), level) if isinstance(level, str) and level not in exact else level
            for level in column.levels
        ]
        return replace(column, levels=levels)

    def _bind(self, picked: Sequence[Sequence[Any]]) -> Batch:
        refused: dict[tuple[str, str], tuple[Invalid, list[int]]] = {}

        def convert(value: Any, name: str, row: int) -> Any:
            try:
                if value is _ABSENT:
                    detail = f"The input {name!r} is absent. Give a value, or null if it is missing."
                    raise Invalid("missing_input", detail)
                return self._converters[name](value)
            except Invalid as error:
                refused.setdefault((name, error.code), (error, []))[1].append(row)
                return None

        as_sent = picked

        def value_at(name: str, row: int) -> Any:
            return convert(as_sent[row][self._fields.index(name)], name, row)

        zoned = self._zoned(picked) if self._zoneless else []
        impossible: list[Finding] = []
        frame = self._frame(picked, convert) if self._frame_inputs else {}
        if self._expressions:
            computed, impossible = self._compute(frame)
            if self._framed:
                frame |= {each.expression.text: each.column for each in computed}
            values = zip(*map(Computed.as_list, computed), strict=True)
            picked = [self._pick_extended((*given, *own)) for given, own in zip(picked, values, strict=True)]
        numbers = self._numbers(picked, convert)
        offset = None
        if self._has_offset:
            numbers, offset = numbers[:-1], numbers[-1]
        variables = Variables(numbers, self._slots(picked, convert), frame)
        batch = Batch(variables, offset, partial(self._label_at, picked), value_at)
        for (name, _), (error, rows) in refused.items():
            batch.unreadable.append(Finding(np.unique(rows), name, error))
        batch.unreadable += impossible + zoned
        return batch

    def _zoned(self, picked: Sequence[Sequence[Any]]) -> list[Finding]:
        findings = []
        for place, column in self._zoneless:
            if rows := [row for row, given in enumerate(picked) if has_zone(column, given[place])]:
                notice = Notice(code="utc_calendar", message=zone_unexpected(column), column=column.name)
                findings.append(Finding(np.array(rows), column.name, notice))
        return findings

    def _frame(self, picked: Sequence[Sequence[Any]], convert: Callable[..., Any]) -> dict[str, Column]:
        """The inputs of the expressions and of the compact terms."""
        frame: dict[str, Column] = {}
        for place, name, as_given, numeric in self._frame_inputs:
            values = []
            for row, given in enumerate(picked):
                value = given[place]
                values.append(value if as_given and type(value) in _NUMBERS else convert(value, name, row))
            frame[name] = np.array(values, float) if numeric else _as_labels(values)
        return frame

    def _compute(self, inputs: Frame) -> tuple[list[Computed], list[Finding]]:
        computed = self._evaluate(inputs)
        findings = []
        for each in computed:
            if each.impossible is not None:
                name = each.expression.text
                rows = np.flatnonzero(each.impossible)
                detail = f"{name!r} has no finite value ({values_at(each.expression, inputs, rows[0])})."
                findings.append(Finding(rows, name, Invalid("impossible_value", detail)))
        return computed, findings

    def _numbers(self, picked: Sequence[Sequence[Any]], convert: Callable[..., Any]) -> Floats:
        width = len(self._as_given)
        values: list[Any] = []
        for given in picked:
            values += given[:width]
        if not (self._all_as_given and _NUMBERS.issuperset(map(type, values))):
            for index, value in enumerate(values):
                if type(value) not in _NUMBERS or not self._as_given[index % width]:
                    values[index] = convert(value, self._names[index % width], index // width)
        numbers = np.empty((1 + width, len(picked)))
        numbers[0] = 1
        numbers[1:].T.flat[:] = values
        for row, variable in self._dated:
            numbers[row] = numbers_of(variable, numbers[row])
        return numbers

    def _slots(self, picked: Sequence[Sequence[Any]], convert: Callable[..., Any]) -> Ints:
        slots = np.empty((len(self._labels), len(picked)), np.int32)
        if not self._labels:
            return slots
        for index, (variable, slot_map) in enumerate(zip(self._labels, self._slot_maps, strict=True)):
            column = variable.column
            given = map(itemgetter(len(self._as_given) + index), picked)
            if variable.part:
                days = np.array([convert(value, column, row) for row, value in enumerate(given)], float)
                slots[index] = slot_map.slots_of(labels_of(variable, days))
                continue
            # Text that is already one of the levels needs no conversion.
            known = slot_map.slots
            slots[index] = [
                known[value]
                if type(value) is str and value in known
                else slot_map.slot(_nan_as_none(convert(value, column, row)))
                for row, value in enumerate(given)
            ]
        return slots

    def _label_at(self, picked: Sequence[Sequence[Any]], variable: LabelVariable, row: int) -> Any:
        return picked[row][self._names.index(variable.column)]


def _unchanged(value: Any) -> Any:
    return value


def _as_labels(values: Sequence[Label | None]) -> Labels:
    places: dict[Label, int] = {}
    codes = [-1 if value is None else places.setdefault(value, len(places)) for value in values]
    return Labels(np.array(codes, np.int32), list(places))


def _nan_as_none(value: Any) -> Any:
    return None if isinstance(value, float) and math.isnan(value) else value


def _picker(keys: Sequence[Any]) -> Picker:
    return itemgetter(*keys) if len(keys) > 1 else lambda row: [row[key] for key in keys]


def _pick_loosely(rows: Sequence[Mapping[str, Any]], inputs: Sequence[ColumnSchema]) -> list[Sequence[Any]]:
    """For rows that spell an input's name otherwise, or lack it."""
    matched = lru_cache(partial(match_inputs, inputs))
    return [[_ABSENT if key is None else row[key] for key in matched(tuple(row))] for row in rows]


def _places(names: Sequence[str], matches: Sequence[str | None], columns: Sequence[str], field: str) -> list[int]:
    places = {name: place for place, name in enumerate(columns)}
    found = []
    for name, column in zip(names, matches, strict=True):
        if column is None:
            detail = f"The rows have no column {name!r:.100}.{suggest(name, places.keys() - set(names))}"
            raise Invalid("unknown_column" if field == "keep" else "missing_input", detail, field=field)
        found.append(places[column])
    return found


def _keep_from_objects(rows: Sequence[Mapping[str, Any]], keep: Sequence[str]) -> list[dict[str, Any]]:
    """A row may lack a kept field, as long as some row has it."""
    fields = list(dict.fromkeys(chain.from_iterable(rows)))
    found = _places(keep, match_columns(keep, fields), fields, "keep") if rows else []
    return [{name: row.get(fields[place]) for name, place in zip(keep, found, strict=True)} for row in rows]
