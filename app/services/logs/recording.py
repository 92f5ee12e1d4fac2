"""Turns answered rows into parts. Only the inputs, the key, the time and the prediction are taken from them."""

import logging
import secrets
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import compress
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app.errors import Invalid
from app.features.frame import Labels, from_arrow
from app.scoring.requests.prediction import Answer, LoadedModel
from app.scoring.scorer import Predicted
from app.services.logs.parts import ARROW_TYPES, RECORDED, TIME, LocalPart, LoggedModel, write_part
from app.spec.columns import ColumnSchema, Spelling, match_column, match_inputs
from app.spec.reading import TableLimits
from app.tables.columns.dates import MICROSECONDS_A_DAY
from app.tables.columns.values import converter, takes_numbers_as_given
from app.tables.conform import Conformed
from app.tables.formats.raw_table import table_of

_NUMBERS = frozenset({int, float, type(None)})

logger = logging.getLogger(__name__)


class ActiveLog(NamedTuple):
    id: str
    key: str
    time: str | None


class Recording(NamedTuple):
    """A log, and the version whose predictions go into it."""

    log: ActiveLog
    loaded: LoadedModel
    version: int

    @property
    def time_column(self) -> ColumnSchema | None:
        return time_column(self.log.time, self.loaded.model.inputs)


def time_column(time: str | None, columns: Sequence[ColumnSchema]) -> ColumnSchema | None:
    """How a log's `time` is read. A field that is also one of a model's `columns` is read as that one."""
    if time is None:
        return None
    known = {column.name: column for column in columns}
    if name := match_column(time, known):
        return known[name] if known[name].type == "datetime" else None
    return ColumnSchema(name=time, type="datetime", spelling=Spelling(zone="utc"))


class Answered:
    """A request's rows as they came, with their scores. Making one is all that a small request spends on its log."""

    __slots__ = ("columns", "microseconds", "predictions", "rows", "scored")

    def __init__(self, rows: Sequence[Any], columns: Sequence[str] | None) -> None:
        self.rows = rows
        self.columns = columns
        """None if each row is an object."""
        self.microseconds = time.time_ns() // 1000
        self.scored: list[Predicted] = []
        self.predictions: list[Any] = []
        """None for a row that got none, and so is not recorded."""

    def add(self, answer: Answer) -> Answer:
        self.scored.append(answer.scored)
        self.predictions += answer.fields["predictions"]
        return answer


Note = Callable[[Answered], None]


@dataclass(frozen=True)
class Spooled:
    """What a spool has written. A child process returns it."""

    log: str
    parts: list[LocalPart]
    n_dropped: int


@dataclass
class Spool:
    """Writes parts to a local folder. It never raises: rows that cannot be written are counted."""

    recording: Recording
    folder: Path
    parts: list[LocalPart] = field(default_factory=list)
    n_dropped: int = 0

    @property
    def spooled(self) -> Spooled:
        return Spooled(self.recording.log.id, self.parts, self.n_dropped)

    def add_json(self, *requests: Answered) -> None:
        self._add(requests, lambda given: _from_json(self.recording, requests, given))

    def add_table(self, table: Conformed, answered: Answered) -> None:
        self._add([answered], lambda given: _from_table(self.recording, table).filter(given))

    def _add(self, requests: Sequence[Answered], read: Callable[[list[bool]], pa.Table]) -> None:
        recording = self.recording
        given = [prediction is not None for request in requests for prediction in request.predictions]
        if not any(given):
            return
        try:
            model = LoggedModel.of(recording.loaded.id, recording.version, recording.loaded.model)
            table = read(given).rename_columns(["key", "time", *model.stored_inputs.values()])
            table = table.set_column(1, "time", _plausible(table["time"]))
            for name, values in _facts(requests).items():
                table = table.append_column(name, values.filter(given))
            self.parts.append(write_part(table, "predictions", recording.log.id, model, self.folder, RECORDED))
        except Exception:
            logger.exception("Could not record predictions", extra={"log": recording.log.id, "rows": sum(given)})
            self.n_dropped += sum(given)


def _plausible(times: pa.ChunkedArray) -> pa.ChunkedArray:
    """Databases write 0001-01-01 or 9999-12-31 for no date. The second would be its key's latest for ever."""
    years = pc.year(times)
    return pc.if_else(pc.and_(pc.greater(years, 1), pc.less(years, 9999)), times, None)


def _facts(requests: Sequence[Answered]) -> dict[str, pa.Array]:
    scored = Predicted.joined([scored for request in requests for scored in request.scored])
    n_rows = len(scored.predicted)
    times = np.repeat([each.microseconds for each in requests], [len(each.predictions) for each in requests])
    # Ids run on from a random start, so processes need not agree on them, and they keep a request's rows in order.
    facts = {"row": pa.array(secrets.randbits(62) + np.arange(n_rows)), "recorded_at": pa.array(times, TIME)}
    for output, values in enumerate(scored.predicted.reshape(n_rows, -1).T):
        facts[f"predicted_{output}"] = pa.array(values)
    if scored.log_odds is not None:
        facts["log_odds"] = pa.array(scored.log_odds)
    return facts


def _from_table(recording: Recording, table: Conformed) -> pa.Table:
    """The key, the time and the inputs."""
    keys = pa.nulls(table.n_rows, pa.string()) if table.keys is None else plain_keys(table.keys)
    dated_by = recording.time_column
    times = pa.nulls(table.n_rows, TIME)
    arrays = [keys, table.columns.get(dated_by.name, times) if dated_by else times]
    for column in recording.loaded.model.inputs:
        array = table.columns[column.name]
        if pa.types.is_dictionary(array.type):
            labels = recording.loaded.binder.as_known(column.name, from_arrow(array), table.fold_case)
            assert isinstance(labels, Labels)
            array = pa.array(labels.levels, pa.string()).take(array.indices)
        arrays.append(array.cast(ARROW_TYPES[column.type], safe=False))
    return table_of(arrays)


def _from_json(recording: Recording, requests: Sequence[Answered], given: Sequence[bool]) -> pa.Table:
    """The key, the time and the inputs, of the rows that were `given` a prediction."""
    log = recording.log
    inputs = recording.loaded.model.inputs
    key_column = ColumnSchema(name=log.key, type="text")
    dated_by = recording.time_column

    @lru_cache(maxsize=256)
    def picker(fields: tuple[str, ...]) -> Callable[[Sequence[Any]], Sequence[Any]]:
        """For a row of these fields. -1 is the place of the null that is added to each row."""
        names = [match_column(log.key, fields), log.time and match_column(log.time, fields)]
        known: Mapping[str | None, int] = {name: place for place, name in enumerate(fields)}
        return itemgetter(*(known.get(name, -1) for name in (*names, *match_inputs(inputs, fields))))

    picked = []
    for request in requests:
        for row in request.rows:
            fields, values = (row, row.values()) if request.columns is None else (request.columns, row)
            picked.append(picker(tuple(fields))((*values, None)))
    keys, times, *columns = zip(*compress(picked, given), strict=True)
    arrays = [
        plain_keys(_typed(key_column, keys)),
        _typed(dated_by, times) if dated_by else pa.nulls(len(times), TIME),
    ]
    return table_of([*arrays, *map(_typed, inputs, columns)])


def _typed(column: ColumnSchema, values: Sequence[Any]) -> pa.Array:
    """As the binder reads them. What cannot be read is missing, as only a key or a time can be by now."""
    if takes_numbers_as_given(column) and _NUMBERS.issuperset(map(type, values)):
        return pa.array(np.array(values, float), from_pandas=True)
    convert = lru_cache(maxsize=None, typed=True)(converter(column))

    def read(value: Any) -> Any:
        try:
            return None if isinstance(value, list | dict) else convert(value)
        except Invalid:
            return None

    if column.type == "datetime":
        microseconds = np.rint(np.array(list(map(read, values)), float) * MICROSECONDS_A_DAY)
        return pa.array(microseconds, from_pandas=True).cast(pa.int64(), safe=False).cast(TIME)
    return pa.array(map(read, values), ARROW_TYPES[column.type], from_pandas=True)


def plain_keys(keys: pa.Array) -> pa.Array:
    """Without the apostrophe that a scored file puts before a key such as -12, since outcomes may be added to one.

    A key that is too long for a dataset's cell counts as none.
    """
    keys = pc.replace_substring_regex(keys.cast(pa.string()), r"^'([-=+@])", r"\1")
    return pc.if_else(pc.greater(pc.binary_length(keys), TableLimits().max_cell_bytes), None, keys)
