"""A log's predictions joined to their outcomes. It needs no database, and so runs in a child process."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app.compute.arrays import Floats
from app.services.logs.parts import ARROW_TYPES, TIME, LoggedModel, LogPart, PartKind, describe, read_parts
from app.spec.columns import ColumnSchema, match_column
from app.store.files import Files

OUTCOME_FIELDS = {
    "row": pa.int64(),
    "recorded_at": TIME,
    "posting": pa.int64(),
    "first_posting": pa.int64(),
    "actual": pa.float64(),
    "weight": pa.float64(),
    "exposure_ratio": pa.float64(),
}
"""What a part of outcomes holds beside their columns. Postings are numbered, so that the last correction wins."""


@dataclass(frozen=True)
class LoggedRows:
    """One version's rows, in the order of their times. Every table and array has one entry for each."""

    model: LoggedModel
    facts: pa.Table
    """`row` (a lasting id), `key`, `time` (UTC), `recorded_at`, and where labelled `actual` and `weight`.

    `actual` is as in `Scores`: a class's index, or the target on the scale on which it was fitted.
    """
    columns: pa.Table
    """The inputs and the outcome's columns, by their own names. An outcome's value replaces an input's."""
    predicted: Floats
    """As in `Scores`. Where an outcome gave another exposure, it is for that one."""
    log_odds: Floats | None

    @property
    def schemas(self) -> list[ColumnSchema]:
        return list({column.name: column for column in [*self.model.inputs, *self.model.outcome_columns]}.values())


@dataclass(frozen=True)
class LogSnapshot:
    """A log as it was at one moment. Its files last for `orphan_seconds` more, at least."""

    id: str
    name: str
    key: str
    time: str | None
    revision: int
    parts: Sequence[LogPart]
    files: Files

    def read(self, *, only_labelled: bool = False) -> list[LoggedRows]:
        """The rows of each version that has any, the oldest version first."""
        versions = (self._join(model, only_labelled=only_labelled) for model in self.models())
        return [rows for rows in versions if len(rows.facts)]

    def models(self) -> list[LoggedModel]:
        examples = {part.model: part for part in self.parts}
        return sorted((describe(self.files, part.name)[1] for part in examples.values()), key=lambda each: each.version)

    def predictions(self, model: LoggedModel, columns: Sequence[str] | None = None) -> pa.Table:
        """A row that the caller did not date has the time at which it was recorded."""
        table = read_parts(self.files, self._parts(model, "predictions"), columns)
        time = pc.coalesce(table["time"], table["recorded_at"])
        return table.drop_columns("time").append_column("time", time)

    def outcomes(self, model: LoggedModel, columns: Sequence[str] | None = None) -> pa.Table:
        parts = self._parts(model, "outcomes")
        return read_parts(self.files, parts, columns) if parts else outcome_schema(model).empty_table()

    def _parts(self, model: LoggedModel, kind: PartKind) -> list[LogPart]:
        return [part for part in self.parts if (part.model, part.kind) == (model.id, kind)]

    def _join(self, model: LoggedModel, *, only_labelled: bool) -> LoggedRows:
        rows = self.predictions(model)
        outcomes = self.outcomes(model).sort_by([("posting", "descending")])
        if only_labelled:
            rows = rows.filter(pc.is_in(rows["row"], outcomes["row"]))
        rows = rows.sort_by([("time", "ascending"), ("recorded_at", "ascending"), ("row", "ascending")])
        # A row's first match is its last correction.
        outcomes = outcomes.take(pc.index_in(rows["row"], outcomes["row"]))

        columns = {name: rows[stored] for name, stored in model.stored_inputs.items()}
        for name, stored in model.stored_outcomes.items():
            columns[name] = pc.coalesce(outcomes[stored], columns[name]) if name in columns else outcomes[stored]
        if (time := match_column(self.time or "", model.only_in_where)) and columns[time].type == TIME:
            columns[time] = rows["time"]
        facts = {name: rows[name] for name in ("row", "key", "time", "recorded_at")}
        facts |= {name: outcomes[name] for name in ("actual", "weight")}

        outputs = [rows[name].to_numpy() for name in rows.column_names if name.startswith("predicted_")]
        if len(outputs) == 1:
            predicted = outputs[0] * outcomes["exposure_ratio"].fill_null(1).to_numpy()
        else:
            predicted = np.column_stack(outputs)
        log_odds = rows["log_odds"].to_numpy() if "log_odds" in rows.column_names else None
        return LoggedRows(model, pa.table(facts), pa.table(columns), predicted, log_odds)


def outcome_schema(model: LoggedModel) -> pa.Schema:
    columns = {model.stored_outcomes[column.name]: ARROW_TYPES[column.type] for column in model.outcome_columns}
    return pa.schema(OUTCOME_FIELDS | columns)
