"""Gives every stored warning a severity, and every report its kind and loss."""

import json
from collections.abc import Callable
from typing import Any

import sqlalchemy as sa
from alembic import op

from app.scoring.upgrades import Document, upgrade_report, upgrade_warnings

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    _rewrite("datasets", ["profile"], lambda profile: [_with_severities(profile)])
    _rewrite("analyses", ["result"], lambda result: [_with_severities(result)])
    _rewrite("models", ["warnings"], lambda warnings: [upgrade_warnings(warnings)])
    # The summary is small, and spares reading the models that need nothing.
    kindless = ~sa.column("summary", sa.Text).contains('"kind":"')
    _rewrite("models", ["scoring", "report", "summary"], _with_kind, kindless)


def _with_severities(document: Document) -> Document:
    return document | {"warnings": upgrade_warnings(document["warnings"])} if "warnings" in document else document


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
