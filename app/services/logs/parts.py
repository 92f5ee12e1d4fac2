"""A log's files. Each is Parquet, holds one model's predictions or their outcomes, and describes itself."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pydantic import BaseModel

from app.features.expressions.parser import parse
from app.scoring.model import Model, Where
from app.spec.base import Label
from app.spec.columns import ColumnSchema
from app.store.files import Files
from app.store.ids import new_id

PartKind = Literal["predictions", "outcomes"]
TIME = pa.timestamp("us")
ARROW_TYPES = {
    "numeric": pa.float64(),
    "datetime": TIME,
    "boolean": pa.bool_(),
    "categorical": pa.string(),
    "text": pa.string(),
}
RECORDED = "rec"
"""Begins the id of a part that holds new predictions, and not those of other parts."""
_READING_THREADS = 8


class LoggedModel(BaseModel):
    """All that a log needs of a model, so that the rows outlive it."""

    id: str
    version: int
    inputs: list[ColumnSchema]
    outcome_columns: list[ColumnSchema]
    """What the target, the weight and the exposure are computed from, of which some may be inputs too, and then
    `only_in_where`."""
    target: str
    weight: str | None
    exposure: str | None
    classes: list[Label] | None
    log_target: bool
    where: Where | None = None
    only_in_where: list[str] = []
    """The columns that the model has no other use for."""

    @classmethod
    def of(cls, model_id: str, version: int, model: Model) -> Self:
        columns = model.reading_of(model.target)[1]
        if model.weight:
            columns += model.reading_of(model.weight)[1]
        if model.exposure:
            inputs = {column.name: column for column in model.inputs}
            columns += [inputs[name] for name in parse(model.exposure, inputs, "model").inputs]
        known = {column.name for column in [*model.inputs, *columns]}
        only_in_where = [column for column in model.where.columns if column.name not in known] if model.where else []
        return cls(
            id=model_id,
            version=version,
            inputs=model.inputs,
            outcome_columns=list({column.name: column for column in columns + only_in_where}.values()),
            target=model.target.name,
            weight=model.weight.name if model.weight else None,
            exposure=model.exposure,
            classes=model.classes,
            log_target=model.smearing is not None,
            where=model.where,
            only_in_where=[column.name for column in only_in_where],
        )

    @property
    def stored_inputs(self) -> dict[str, str]:
        """Each input's name in a part. Its own might be any, such as `key`."""
        return {column.name: f"input_{place}" for place, column in enumerate(self.inputs)}

    @property
    def stored_outcomes(self) -> dict[str, str]:
        return {column.name: f"outcome_{place}" for place, column in enumerate(self.outcome_columns)}


class LogPart(BaseModel):
    """A row of the table `log_parts`, and also a note in the part's own file."""

    id: str
    log: str
    model: str
    kind: PartKind
    n_rows: int
    """Of outcomes: the predictions that they were the first to label."""
    n_without_key: int
    n_without_time: int
    n_bytes: int
    """In memory."""
    oldest: float
    """When its first prediction was recorded, in seconds since 1970."""

    @property
    def name(self) -> str:
        return f"{self.log}/{self.id}"


@dataclass(frozen=True)
class LocalPart:
    """A part in scratch space, on its way to storage."""

    part: LogPart
    path: Path


def write_part(
    table: pa.Table, kind: PartKind, log: str, model: LoggedModel, folder: Path, prefix: str = "prt"
) -> LocalPart:
    of_outcomes = kind == "outcomes"
    part = LogPart(
        id=new_id(prefix),
        log=log,
        model=model.id,
        kind=kind,
        n_rows=pc.sum(pc.equal(table["posting"], table["first_posting"])).as_py() if of_outcomes else len(table),
        n_without_key=0 if of_outcomes else table["key"].null_count,
        n_without_time=0 if of_outcomes else table["time"].null_count,
        n_bytes=table.nbytes,
        oldest=pc.min(table["recorded_at"]).value / 1e6,
    )
    path = folder / part.id
    labels = [field.name for field in table.schema if field.type == pa.string() and field.name != "key"]
    options = {"use_dictionary": labels, "write_statistics": False, "store_schema": False}
    try:
        with pq.ParquetWriter(path, table.schema, **options) as writer:
            writer.write_table(table)
            writer.add_key_value_metadata({"part": part.model_dump_json(), "model": model.model_dump_json()})
    except OSError:
        path.unlink(missing_ok=True)
        raise
    return LocalPart(part, path)


def describe(files: Files, name: str) -> tuple[LogPart, LoggedModel]:
    with files.open(name) as file:
        notes = pq.read_metadata(file).metadata
    return LogPart.model_validate_json(notes[b"part"]), LoggedModel.model_validate_json(notes[b"model"])


def read_parts(files: Files, parts: Iterable[LogPart], columns: Sequence[str] | None = None) -> pa.Table:
    """At least one part, all of one model and kind."""

    def read(part: LogPart) -> pa.Table:
        with files.open(part.name) as file:
            return pq.ParquetFile(file).read(columns).replace_schema_metadata()

    with ThreadPoolExecutor(_READING_THREADS) as pool:
        return pa.concat_tables(pool.map(read, parts))
