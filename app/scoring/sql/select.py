"""Builds the statement in stages, each a subquery of the next: variables, scores, probabilities, the prediction."""

import itertools
import math
from collections.abc import Sequence

from app.errors import Invalid
from app.features.encoding import Encoding, Term, spell
from app.scoring.model import Linear, Model
from app.scoring.predictors.forest import Bounds, Forest, Tree, leaf_paths
from app.scoring.scorer import Scorer
from app.scoring.sql.dialects import DIALECTS, Dialect, DialectName, case, combine, identifier
from app.scoring.sql.variables import SOURCE, SqlVariables, source_column

Stage = dict[str, str]
"""A subquery's columns, by name."""
_MAX_COLUMNS = 1600
"""Postgres selects at most 1,664 columns, and SQLite 2,000."""


def export_sql(scorer: Scorer, dialect_name: DialectName, table: str, keep: Sequence[str] = ()) -> str:
    """`table` may be `schema.table`. `keep` names columns to pass through, after the model's own."""
    model, predictor, dialect = scorer.model, scorer.model.predictor, DIALECTS[dialect_name]
    variables = SqlVariables(scorer, dialect)
    if isinstance(predictor, Linear):
        scores, after = _linear_scores(scorer, predictor, variables), _link_stages(predictor, dialect)
    elif isinstance(predictor, Forest) and len(predictor.trees) == 1:
        scores, after = _tree_values(predictor.trees[0], model.encoding, variables), []
    else:
        detail = "SQL can hold a linear model or a single tree, but not a forest or a network. Export it as JSON."
        raise Invalid("not_exportable", detail, field="format")
    if requirements := variables.requirements():
        met = combine(requirements, " AND ")
        scores = [f"CASE WHEN {met} THEN {score} END" for score in scores]
    cast = _numbered([f"CAST({score} AS double precision)" for score in scores])
    stages = [variables.selected or {"one": "1"}, cast, *after]
    _check_size(model, dialect, max(map(len, stages)) + len(keep))
    return _nest([*stages, _outputs(model, dialect)], table, keep, dialect)


def _check_size(model: Model, dialect: Dialect, width: int) -> None:
    if width > _MAX_COLUMNS:
        detail = f"The statement would select {width:,} columns, and SQL allows {_MAX_COLUMNS:,}. Export it as JSON."
        raise Invalid("not_exportable", detail, field="format")
    names = [column.name.encode().lower() for column in model.inputs]
    if dialect.name == "sqlite" and len(set(names)) < len(names):
        detail = "Two inputs differ only in case, and SQLite cannot tell them apart. Rename one and train again."
        raise Invalid("not_exportable", detail, field="dialect")


def _nest(stages: Sequence[Stage], table: str, keep: Sequence[str], dialect: Dialect) -> str:
    source = f"{'.'.join(map(identifier, table.split('.')))} AS {SOURCE}"
    kept = [source_column(name) for name in keep]
    for number, stage in enumerate(stages, 1):
        names = [identifier(name) if number == len(stages) else f"kept_{i}" for i, name in enumerate(keep)]
        columns = [f"{value} AS {name}" for name, value in [*stage.items(), *zip(names, kept, strict=True)]]
        statement = "SELECT\n  " + ",\n  ".join(columns) + f"\nFROM {source}"
        source, kept = f"(\n{statement}\n{dialect.fence}\n) AS stage_{number}", names
    return statement + "\n"


def _numbered(values: Sequence[str]) -> Stage:
    """Stages hand on one value for each output, always under these names."""
    return {f"v_{index}": value for index, value in enumerate(values)}


def _linear_scores(scorer: Scorer, linear: Linear, variables: SqlVariables) -> list[str]:
    encoder, scores = scorer.encoder, []
    for output, coefficients in enumerate(scorer.base_coefficients.tolist()):
        parts = [repr(coefficients[0])]
        for term, coefficient in zip(encoder.dense_terms, coefficients[1:], strict=False):
            if coefficient:
                parts.append(" * ".join([repr(coefficient), *variables.factors(term)]))
        for term, (start, end) in zip(encoder.coded_terms, itertools.pairwise(encoder.starts), strict=True):
            if effects := [(str(code), repr(value)) for code, value in enumerate(coefficients[start:end]) if value]:
                effect = case(_combined_slot(term, scorer, variables), effects, "0.0")
                parts.append(" * ".join([effect, *variables.factors(term)]))
        if scorer.model.offset is not None:
            parts.append(variables.offset(scorer.model.offset))
        score = combine(parts, "\n    + ")
        if linear.calibration:
            slope, intercept = linear.calibration[output]
            score = f"{slope!r} * {score} + {intercept!r}"
        scores.append(score)
    return scores


def _combined_slot(term: Term, scorer: Scorer, variables: SqlVariables) -> str:
    first, *others = term.labels
    combined = variables.slot(first)
    for index in others:
        combined = f"({combined} * {scorer.encoder.slot_maps[index].size} + {variables.slot(index)})"
    return combined


def _exp(value: str) -> str:
    """Postgres raises an error where EXP overflows or underflows. Overflow gives null, as a bad row does."""
    return f"CASE WHEN {value} < -700 THEN 0.0 WHEN {value} < 709.78 THEN EXP({value}) END"


def _link_stages(linear: Linear, dialect: Dialect) -> list[Stage]:
    if linear.link == "identity":
        return []
    if linear.link == "log":
        return [_numbered([_exp("v_0")])]
    if linear.link == "logit":
        return [_numbered([f"CASE WHEN v_0 < -700 THEN 0.0 ELSE 1 / (1 + {_exp('-v_0')}) END"])]
    names = list(_numbered([""] * len(linear.intercepts)))
    log_sigmoids = [f"CASE WHEN {v} < -40 THEN {v} ELSE -LN(1 + {_exp(f'-{v}')}) END" for v in names]
    shares = _numbered([_exp(f"({name} - {dialect.largest(names)})") for name in names])
    softmax = [shares, _numbered([f"{name} / {combine(names, ' + ')}" for name in names])]
    return [_numbered(log_sigmoids), *softmax] if linear.link == "one_vs_rest" else softmax


def _tree_values(tree: Tree, encoding: Encoding, variables: SqlVariables) -> list[str]:
    """One flat CASE for each output: nested ones overflow SQLite's parser."""
    columns = [(term, slots) for term in encoding.terms for slots in itertools.product(*encoding.kept_slots(term))]
    values = {index: _model_column(*columns[index], encoding, variables) for index in set(tree.columns)}
    *branches, (_, last) = [(_upper_limits(bounds, values), tree.values[leaf]) for leaf, bounds in leaf_paths(tree)]
    return [
        case("", [(f"{condition}\n   ", repr(leaf[output])) for condition, leaf in branches], repr(otherwise))
        for output, otherwise in enumerate(last)
    ]


def _upper_limits(bounds: Bounds, values: dict[int, str]) -> str:
    """Leaves are tried from left to right, so the earlier ones have taken every row below the lower limits."""
    return " AND ".join(f"{values[column]} <= {high!r}" for column, (_, high) in bounds.items() if high < math.inf)


def _model_column(term: Term, slots: Sequence[int], encoding: Encoding, variables: SqlVariables) -> str:
    factors = variables.factors(term)
    for index, slot in zip(term.labels, slots, strict=True):
        shares = encoding.labels[index].shares
        factors.append(case(variables.slot(index), [(str(slot), "1.0"), (str(len(shares)), repr(shares[slot]))], "0.0"))
    return " * ".join(factors)


def _outputs(model: Model, dialect: Dialect) -> Stage:
    if model.classes is None:
        if model.smearing is None:
            return {"prediction": "v_0"}
        return {"prediction": "v_0", "back_transformed": _exp(f"(v_0 + {math.log(model.smearing)!r})")}
    labels = [dialect.literal(label) for label in model.classes]
    if len(labels) == 2:
        probabilities = ["1 - v_0", "v_0"]
        choices = [(f"v_0 < {model.threshold!r}", labels[0]), (f"v_0 >= {model.threshold!r}", labels[1])]
        prediction = case("", choices, "NULL")
    else:
        probabilities = list(_numbered(labels))
        prediction = case(dialect.largest(probabilities), list(zip(probabilities, labels, strict=True)), "NULL")
    names = [identifier(f"probability_{spell(label)}") for label in model.classes]
    return {"prediction": prediction} | dict(zip(names, probabilities, strict=True))
