"""Gives every stored warning a severity, and every report its kind and loss."""

import json
from collections.abc import Callable
from typing import Any

import sqlalchemy as sa
from alembic import op

from app.scoring.upgrades import Document, upgrade_report

revision = "0002"
down_revision = "0001"

# Among the codes that were stored without a severity. The service's own list may change, and this one must not.
_NOTE_CODES = {
    "collinear", "column_skipped", "duplicate_column", "few_target_values", "footer_skipped", "imbalanced", "imputed",
    "lambda_at_edge", "leading_zeros", "levels_pooled", "long_integers", "na_level", "no_header", "nonlinear",
    "other_sheets", "penalty_added", "rows_left_out", "test_set_reused", "title_skipped", "unit_removed",
    "units_skipped",
}  # fmt: skip


def upgrade() -> None:
    _rewrite("datasets", ["profile"], lambda profile: [_with_severities(profile)])
    _rewrite("analyses", ["result"], lambda result: [_with_severities(result)])
    _rewrite("models", ["warnings"], lambda warnings: [_graded(warnings)])
    # The summary is small, and spares reading the models that need nothing.
    kindless = ~sa.column("summary", sa.Text).contains('"kind":"')
    _rewrite("models", ["scoring", "report", "summary"], _with_kind, kindless)


def _with_severities(document: Document) -> Document:
    return document | {"warnings": _graded(document["warnings"])} if "warnings" in document else document


def _graded(warnings: list[Document]) -> list[Document]:
    """The size of each case was not stored, so it gets its code's usual severity."""
    return [{"severity": "note" if warning["code"] in _NOTE_CODES else "warning"} | warning for warning in warnings]


def _with_kind(model: Document, report: Document, summary: Document) -> list[Document]:
    model, report = upgrade_report(model, report)
    return [model, report, summary | {"kind": report["kind"]}]


def _rewrite(name: str, columns: list[str], change: Callable[..., list[Any]], *where: sa.ColumnElement[bool]) -> None:
    """A row at a time, since one document can take hundreds of megabytes."""
    table = sa.table(name, *map(sa.column, ["id", *columns]))
    connection = op.get_bind()
    finished = sa.select(table.c.id).where(table.c[columns[0]].is_not(None), *where)
    for resource in connection.scalars(finished).all():
        texts = connection.execute(sa.select(*table.c[*columns]).filter_by(id=resource)).one()
        stored = [json.loads(text) for text in texts]
        changed = {
            column: json.dumps(new, ensure_ascii=False, separators=(",", ":"))
            for column, old, new in zip(columns, stored, change(*stored), strict=True)
            if new != old
        }
        if changed:
            connection.execute(table.update().filter_by(id=resource).values(changed))
