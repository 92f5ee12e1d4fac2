"""A model as one SELECT, in stages that each read the one before: cells, variables, scores, the link, the outputs."""

import math
from collections.abc import Iterable, Sequence
from typing import assert_never

from app.compute.links import Link
from app.errors import Invalid
from app.features.encoding import spell
from app.features.functions import FUNCTIONS
from app.scoring.cards.points import CardPoints
from app.scoring.model import Model
from app.scoring.scorer import Scorer
from app.scoring.sql.dialects import DIALECTS, Dialect, DialectName
from app.scoring.sql.syntax import SOURCE, case, combine, identifier, source_column
from app.scoring.sql.variables import SqlVariables

Stage = dict[str, str]
"""A subquery's columns, by name."""
_MAX_COLUMNS = 1600
"""Postgres selects at most 1,664 columns, and SQLite 2,000."""


def export_sql(scorer: Scorer, dialect_name: DialectName, table: str, keep: Sequence[str] = ()) -> str:
    """`table` may be `schema.table`. `keep` names columns to pass through, after the model's own."""
    model = scorer.model
    dialect = DIALECTS[dialect_name]
    variables = SqlVariables(scorer.columns, model.inputs, model.expressions, model.offset, dialect)
    scores = model.predictor.sql(variables)
    card = CardPoints.of(model)
    points = card.sql(variables) if card else None
    if requirements := variables.requirements():
        met = combine(requirements, " AND ")
        scores = [f"CASE WHEN {met} THEN {score} END" for score in scores]
    cast = _numbered([f"CAST({score} AS double precision)" for score in scores])
    scored = [cast, *_link_stages(scorer.link, list(cast), dialect)]
    outputs = _outputs(model, dialect)
    if points:
        first, *later = scored
        scored = [first | {"points": points}, *(stage | {"points": "points"} for stage in later)]
        outputs["points"] = "CASE WHEN v_0 IS NOT NULL THEN CAST(points AS bigint) END"
    stages = [*variables.stages(), *scored]
    steps = [*variables.cells.steps.columns(), *variables.expressions.steps.columns()]
    _check_width(max(len(stages[0]) + sum(map(len, steps)), *map(len, stages)) + len(keep))
    _check_names([*(column.name for column in model.inputs), *keep], dialect)
    return _chain([*stages, outputs], steps, table, keep, dialect)


def _check_width(width: int) -> None:
    if width > _MAX_COLUMNS:
        detail = f"The statement would select {width:,} columns, and SQL allows {_MAX_COLUMNS:,}. Export it as JSON."
        raise Invalid("not_exportable", detail, field="format")


def _check_names(names: Sequence[str], dialect: Dialect) -> None:
    seen: dict[bytes, str] = {}
    for name in names:
        as_known = name.encode().lower() if dialect.name == "sqlite" else _cut(name, dialect.max_name_bytes).encode()
        if seen.setdefault(as_known, name) != name:
            detail = (
                f"This dialect cannot tell the columns {seen[as_known]!r} and {name!r} apart: SQLite ignores case, and "
                "Postgres all but the first 63 bytes. Rename one and train again."
            )
            raise Invalid("not_exportable", detail, field="dialect")


def _cut(name: str, n_bytes: int | None) -> str:
    return name.encode()[:n_bytes].decode(errors="ignore")


def _chain(stages: Sequence[Stage], steps: Sequence[Stage], table: str, keep: Sequence[str], dialect: Dialect) -> str:
    """`steps` add columns to the first stage. All are named rather than nested, which SQLite's parser limits."""
    kept = [f"kept_{index}" for index in range(len(keep))]
    first, *others, last = stages
    lists = [
        _named([*first.items(), *zip(kept, map(source_column, keep), strict=True)]),
        *(["*", *_named(step.items())] for step in steps),
        *([*_named(stage.items()), *kept] for stage in others),
    ]
    source = f"{'.'.join(map(identifier, table.split('.')))} AS {SOURCE}"
    named = []
    for number, columns in enumerate(lists):
        named.append(f"betahat_step_{number} AS (\n{_select(columns, source)}\n{dialect.fence}\n)")
        source = f"betahat_step_{number}"
    chain = "WITH " + ",\n".join(named) + f"\nSELECT * FROM {source}"
    outputs = _named([*last.items(), *zip(map(identifier, keep), kept, strict=True)])
    return _select(outputs, f"(\n{chain}\n) AS scores") + "\n"


def _named(columns: Iterable[tuple[str, str]]) -> list[str]:
    return [f"{value} AS {name}" for name, value in columns]


def _select(columns: Sequence[str], source: str) -> str:
    return "SELECT\n  " + ",\n  ".join(columns) + f"\nFROM {source}"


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
    names = _kept_apart([f"probability_{spell(label)}" for label in model.classes], dialect.max_name_bytes)
    return {"prediction": prediction} | dict(zip(map(identifier, names), probabilities, strict=True))


def _kept_apart(names: list[str], n_bytes: int | None) -> list[str]:
    """If the database would cut two to the same, all the long ones end in their position instead."""
    if n_bytes is None or len({_cut(name, n_bytes) for name in names}) == len(names):
        return names
    room = n_bytes - len(f"_{len(names)}")
    return [name if _cut(name, room) == name else f"{_cut(name, room)}_{place}" for place, name in enumerate(names)]


def _exp(value: str) -> str:
    """Overflow gives null, as a bad row does."""
    return FUNCTIONS["exp"].guarded_sql(value)
