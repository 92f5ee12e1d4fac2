"""The stored results of a model's analyses, for drawing."""

from typing import get_args

import sqlalchemy as sa

from app.services import records
from app.services.context import Context
from app.services.models.registry import ReadyModel
from app.spec.analysis_results import DrawableResult
from app.store.tables import analyses

_RESULTS = {result.model_fields["type"].default: result for result in get_args(DrawableResult)}


def drawable_results(context: Context, model: ReadyModel, analysis: str | None) -> dict[str, DrawableResult]:
    """By type: the newest result of each, or only that of `analysis`."""
    own = analyses.c.model == model.id
    with context.database.read() as connection:
        if analysis is None:
            newest = sa.select(sa.func.max(analyses.c.id)).where(own, analyses.c.status == "ready")
            wanted: sa.ColumnElement[bool] = analyses.c.id.in_(newest.group_by(analyses.c.type))
        else:
            wanted = analyses.c.id == analysis
        rows = connection.execute(records.select(analyses, "type", "result").where(own, wanted)).all()
    if analysis is not None:
        if not rows:
            raise records.not_found("analysis of this model with the id", analysis)
        records.require_ready("analysis", rows[0])
    return {row.type: _RESULTS[row.type].model_validate_json(row.result) for row in rows if row.type in _RESULTS}
