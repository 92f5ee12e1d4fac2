"""What a spec's expressions make of a table: more columns, and with `where` fewer rows.

Planning goes by the columns' profiles, and those of computed or filtered columns are known only from the rows. A spec
that has expressions is therefore parsed on submission, and planned in its job.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from app.compute.arrays import Bools
from app.errors import Invalid, Notice, rows_left_out, suggest
from app.features.expressions.evaluation import evaluate, values_at
from app.features.expressions.formula import expand_formula
from app.features.expressions.parser import parse
from app.features.expressions.tree import Expression, as_operand
from app.features.frame import Column, Labels, Source, is_missing
from app.features.layout import refuse_beyond
from app.features.terms import parse_term
from app.spec.columns import ColumnProfile, ColumnSchema, ColumnType, Profiles, TableProfile
from app.spec.training import UTC, TrainingSpec
from app.tables.columns.dates import MICROSECONDS_A_DAY
from app.training.candidate import changed, clash
from app.training.data.target import parse_target
from app.training.plan.grid import expand_grid

_MOST_BINS = 20
"""Outside a formula, a larger number in cut() is hardly meant as a count of bins."""


@dataclass(frozen=True)
class Derived:
    table: TableProfile
    """Of the rows that `where` keeps."""
    expressions: Mapping[str, Expression] = field(default_factory=dict)
    profiles: Profiles = field(default_factory=dict)
    """Of the computed columns."""
    kept: Bools | None = None
    notices: list[Notice] = field(default_factory=list)


@dataclass(frozen=True)
class Parsed:
    where: Expression | None
    target: str
    weight: Expression | None
    used: dict[str, str]
    """Every column that the spec names, with the first field that does."""
    expressions: dict[str, Expression]
    """Those of them that are computed."""

    @property
    def needs_rows(self) -> bool:
        return bool(self.where or self.expressions)


def columns_of(table: TableProfile, timezone: str) -> dict[str, ColumnProfile]:
    """With the zone that dates in expressions are read in."""
    zoned = {} if timezone == UTC else {"timezone": timezone}
    return {each.name: each.respelled(**zoned) if each.type == "datetime" else each for each in table.columns}


def without_formula(spec: TrainingSpec, columns: Mapping[str, ColumnSchema], dot: list[str]) -> TrainingSpec:
    if spec.formula is None:
        return spec
    expanded = expand_formula(spec.formula, columns, dot, intercept=spec.model.intercept)
    for name in ("target", "features", *(["offset"] if expanded.offset else [])):
        if getattr(spec, name):
            raise clash(name, f"The `formula` gives the {name} already. Leave out one or the other")
    model = spec.model if expanded.intercept else changed(spec.model, intercept=False)
    given = {"target": expanded.target, "features": expanded.features, "offset": expanded.offset or spec.offset}
    return changed(spec, formula=None, model=model, **given)


def whole_offset(spec: TrainingSpec, columns: Mapping[str, ColumnSchema]) -> Expression | None:
    """The offset plus the log of the exposure."""

    def operand(text: str, field: str) -> str:
        parsed = parse(text, columns, field)
        return as_operand(parsed.text) if parsed.text in columns else parsed.text

    if spec.exposure is None:
        return None if spec.offset is None else parse(spec.offset, columns, "offset")
    offset = "" if spec.offset is None else f"({operand(spec.offset, 'offset')}) + "
    text = f"{offset}log({operand(spec.exposure, 'exposure')})"
    # Brackets keep it from being taken for a column that has this very name.
    return parse(f"({text})" if text in columns else text, columns, "exposure")


def refuse_long_lists(spec: TrainingSpec, max_terms: int) -> None:
    """Before any entry is parsed, or computed in a job."""
    longest = max(len(variant.features or ()) for _, variant in expand_grid(spec))
    refuse_beyond(max_terms, longest + len(spec.extra_features))


def parse_spec(spec: TrainingSpec, table: TableProfile) -> Parsed:
    """Raises for any mistake in an expression."""
    columns = columns_of(table, spec.timezone)
    spec = without_formula(spec, columns, [])
    where = None if spec.where is None else parse(spec.where, columns, "where")
    if where and where.kind != "condition":
        raise Invalid(
            "invalid_term", f"`where` must be a condition, such as x > 0, and not {where.text!r}.", field="where"
        )
    target, _ = parse_target(spec.target, columns)
    roles = [("target", target)]
    roles += [(name, parse(text, columns, name)) for name in ("weight", "exposure") if (text := getattr(spec, name))]
    roles += [("offset", offset)] if (offset := whole_offset(spec, columns)) else []
    used: dict[str, str] = {}
    expressions = {}
    for role, expression in roles:
        used.setdefault(expression.text, role)
        if expression.text not in columns:
            expressions[expression.text] = expression
    listed = (text for _, variant in expand_grid(spec) for text in variant.features or ())
    for text in dict.fromkeys([*listed, *spec.extra_features]):
        for atom in parse_term(text, columns):
            used.setdefault(atom.column, "features")
            if atom.expression:
                expressions[atom.column] = atom.expression
    return Parsed(where, target.text, dict(roles).get("weight"), used, expressions)


def derive(spec: TrainingSpec, table: TableProfile, parsed: Parsed, source: Source) -> Derived:
    kept = np.ones(table.n_rows, bool)
    notices: list[Notice] = []

    def computed(expression: Expression, field: str, rows: Bools) -> Column:
        frame = {name: source.column(name) for name in expression.inputs}
        notices.extend(_unknown_levels(expression, frame))
        notices.extend(_edge_like_a_count(expression, in_formula=spec.formula is not None))
        return compute(expression, frame, rows, field, spec.exposure)

    if parsed.where:
        condition = computed(parsed.where, "where", kept)
        assert isinstance(condition, Labels)
        kept = condition.codes == 1
        notices.extend(_undecided(parsed.where, is_missing(condition), source))
        if not kept.any():
            hints = "".join(f" {notice.message}" for notice in notices)
            raise Invalid(
                "too_few_rows", f"`where` is true for none of the {table.n_rows:,} rows.{hints}", field="where"
            )
        open_ended = spec.features is None
        columns = [
            each.model_copy(update=_figures(source.column(each.name)[kept], each.type))
            if open_ended or each.name in parsed.used
            else each
            for each in table.columns
        ]
        table = TableProfile(n_rows=int(kept.sum()), columns=columns)

    profiles = {}
    # A row without a target takes no part, so it may hold anything. The target comes first.
    labelled = kept if parsed.target in parsed.expressions else kept & ~is_missing(source.column(parsed.target))
    for name, expression in parsed.expressions.items():
        if name == parsed.target:
            column = computed(expression, "target", kept & ~_weightless(parsed.weight, source))
            labelled = kept & ~is_missing(column)
        else:
            column = computed(expression, parsed.used[name], labelled)
        kind = expression.column_type
        profiles[name] = ColumnProfile(name=name, type=kind, **_figures(column[kept], kind))
    conditions = {parsed.where.text: parsed.where} if parsed.where and parsed.where.root.operation != "column" else {}
    return Derived(table, parsed.expressions | conditions, profiles, kept if parsed.where else None, notices)


def _weightless(weight: Expression | None, source: Source) -> Bools | np.bool_:
    """Such a row needs no finite target, as a mean cost weighted by the number of claims has none without claims."""
    if weight is None:
        return np.False_
    return np.equal(evaluate(weight, {name: source.column(name) for name in weight.inputs}).values, 0)


def compute(
    expression: Expression, frame: Mapping[str, Column], rows: Bools, field: str, exposure: str | None = None
) -> Column:
    """Raises if one of `rows` has no finite value."""
    computed = evaluate(expression, frame)
    if computed.impossible is None or not (impossible := computed.impossible & rows).any():
        return computed.column
    row = int(impossible.argmax())
    others = f", nor in {impossible.sum() - 1:,} more" if impossible.sum() > 1 else ""
    rule = " An exposure must be above 0." if field == "offset" and exposure else ""
    way_out = "Leave" if rule else "Guard it with if(), or leave"
    detail = (
        f"{expression.text!r} has no finite value in row {row} ({values_at(expression, frame, row)}){others}.{rule} "
        f"{way_out} such rows out with `where`."
    )
    raise Invalid("invalid_value", detail, field="exposure" if rule else field)


def _figures(column: Column, kind: ColumnType) -> dict[str, Any]:
    """Those of a profile that planning reads."""
    if isinstance(column, Labels):
        codes = column.codes[column.codes >= 0]
        return {"n_missing": len(column) - len(codes), "n_unique": int(np.count_nonzero(np.bincount(codes)))}
    values = np.sort(column[~np.isnan(column)])
    figures = {
        "n_missing": len(column) - len(values),
        "n_unique": int(np.count_nonzero(np.diff(values))) + bool(len(values)),
    }
    if kind == "datetime" and len(values):
        first, last = np.rint(values[[0, -1]] * MICROSECONDS_A_DAY).astype("M8[us]").astype(str).tolist()
        return figures | {"min": first, "max": last}
    if kind != "numeric" or not len(values):
        return figures
    return figures | {
        "whole": bool((values == np.floor(values)).all()),
        "min": float(values[0]),
        "max": float(values[-1]),
        "mean": float(values.mean()),
        "quartiles": np.quantile(values, [0.25, 0.5, 0.75]).tolist(),
    }


def _unknown_levels(expression: Expression, frame: Mapping[str, Column]) -> Iterator[Notice]:
    """A mistyped level would make its comparison the same in every row."""
    for node in expression.root.walk():
        names = [str(each.value) for each in node.arguments if each.operation == "column" and each.kind == "text"]
        if node.operation not in ("==", "!=", "in") or not names or not isinstance(column := frame[names[0]], Labels):
            continue
        for text in (str(each.value) for each in node.arguments if each.operation == "constant"):
            if text not in column.levels:
                hint = suggest(text, map(str, column.levels[:1000]))
                message = f"No row has {text!r} in {names[0]!r}, which {expression.text!r} looks for.{hint}"
                yield Notice(code="unseen_level", message=message, column=names[0])


def _edge_like_a_count(expression: Expression, *, in_formula: bool) -> Iterator[Notice]:
    """R and pandas take the 3 of `cut(x, 3)` for a number of bins."""
    cuts = (node.arguments[1:] for node in expression.root.walk() if node.operation == "cut")
    for edge in (float(edges[0].value or 0) for edges in cuts if len(edges) == 1 and edges[0].kind == "number"):
        if edge.is_integer() and edge >= 2 and (in_formula or edge <= _MOST_BINS):
            message = (
                f"{expression.text!r} cuts at {edge:.0f}, into two bins, where R would make {edge:.0f} bins. "
                f"For more, list their edges. If two are meant, a condition such as x > {edge:.0f} says so."
            )
            yield Notice(code="ambiguous_term", message=message, column=expression.text)
            return


def _undecided(where: Expression, rows: Bools, source: Source) -> Iterator[Notice]:
    """`rows` are those for which it is neither true nor false."""
    if not rows.any():
        return
    blank = [name for name in where.inputs if (rows & is_missing(source.column(name))).any()]
    test = " or ".join(f"missing({as_operand(name)})" for name in blank)
    message = (
        f"`where` left out {rows.sum():,} of {len(rows):,} rows because they have no {' or '.join(map(repr, blank))}. "
        f"To keep them, write if({test}, true, {where.text})."
    )
    yield rows_left_out(message, where.text, np.flatnonzero(rows), float(rows.mean()))
