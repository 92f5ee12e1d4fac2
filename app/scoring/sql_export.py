"""A model as one SELECT, in stages, each a subquery of the next: variables, scores, probabilities, the prediction."""

import math
from collections.abc import Sequence
from typing import assert_never

from app.compute.links import Link
from app.errors import Invalid
from app.features.encoding import spell
from app.scoring.model import Model
from app.scoring.scorer import Scorer
from app.scoring.sql.dialects import DIALECTS, Dialect, DialectName, case, combine, identifier
from app.scoring.sql.variables import SOURCE, SqlVariables, source_column

Stage = dict[str, str]
"""A subquery's columns, by name."""
_MAX_COLUMNS = 1600
"""Postgres selects at most 1,664 columns, and SQLite 2,000."""


def export_sql(scorer: Scorer, dialect_name: DialectName, table: str, keep: Sequence[str] = ()) -> str:
    """`table` may be `schema.table`. `keep` names columns to pass through, after the model's own."""
    model = scorer.model
    dialect = DIALECTS[dialect_name]
    variables = SqlVariables(scorer.columns, model.inputs, model.offset, dialect)
    scores = model.predictor.sql(variables)
    if requirements := variables.requirements():
        met = combine(requirements, " AND ")
        scores = [f"CASE WHEN {met} THEN {score} END" for score in scores]
    cast = _numbered([f"CAST({score} AS double precision)" for score in scores])
    stages = [variables.selected or {"one": "1"}, cast, *_link_stages(scorer.link, list(cast), dialect)]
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
        source = f"(\n{statement}\n{dialect.fence}\n) AS stage_{number}"
        kept = names
    return statement + "\n"


def _numbered(values: Sequence[str]) -> Stage:
    """Stages hand on one value for each output, always under these names."""
    return {f"v_{index}": value for index, value in enumerate(values)}


def _link_stages(link: Link | None, scores: Sequence[str], dialect: Dialect) -> list[Stage]:
    match link:
        case None | "identity":
            return []
        case "log":
            return [_numbered([_exp("v_0")])]
        case "logit":
            return [_numbered([f"CASE WHEN v_0 < -700 THEN 0.0 ELSE 1 / (1 + {_exp('-v_0')}) END"])]
        case "softmax":
            shares = [_exp(f"({z} - {dialect.largest(scores)})") for z in scores]
            return [_numbered(shares), _numbered([f"{share} / {combine(scores, ' + ')}" for share in scores])]
        case "one_vs_rest":
            log_sigmoids = [f"CASE WHEN {z} < -40 THEN {z} ELSE -LN(1 + {_exp(f'-{z}')}) END" for z in scores]
            return [_numbered(log_sigmoids), *_link_stages("softmax", scores, dialect)]
    assert_never(link)


def _outputs(model: Model, dialect: Dialect) -> Stage:
    if model.classes is None:
        if model.smearing is None:
            return {"prediction": "v_0"}
        return {"prediction": "v_0", "back_transformed": _exp(f"(v_0 + {math.log(model.smearing)})")}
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


def _exp(value: str) -> str:
    """Postgres raises an error where EXP overflows or underflows. Overflow gives null, as a bad row does."""
    return f"CASE WHEN {value} < -700 THEN 0.0 WHEN {value} < 709.78 THEN EXP({value}) END"
