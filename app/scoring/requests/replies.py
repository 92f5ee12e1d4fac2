"""Writes a prediction's reply, as JSON or CSV, holding one batch at a time."""

import shutil
from codecs import BOM_UTF8
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

import orjson

from app.features.encoding import spell
from app.scoring.requests.csv_text import csv_bytes
from app.scoring.requests.prediction import Answer, Prediction


def json_reply(prediction: Prediction, answer: Answer) -> bytes:
    """For a request of one batch."""
    return orjson.dumps({**prediction.head(), **answer.fields, "warnings": prediction.warnings.as_json()})


def write_json(prediction: Prediction, answers: Iterable[Answer], reply: IO[bytes], scratch: Path) -> None:
    """The same reply for any number of batches. Each per-row field grows in a file of its own until the last."""
    with ExitStack() as stack:
        parts: dict[str, IO[bytes]] = {}
        for answer in answers:
            for name, values in answer.fields.items():
                if name not in parts:
                    parts[name] = stack.enter_context(TemporaryFile(dir=scratch))
                if values:
                    separator = b"," if parts[name].tell() else b""
                    parts[name].write(separator + orjson.dumps(values)[1:-1])
        reply.write(orjson.dumps(prediction.head())[:-1])
        for name, part in parts.items():
            reply.write(f',"{name}":['.encode())
            part.seek(0)
            shutil.copyfileobj(part, reply)
            reply.write(b"]")
    reply.write(b',"warnings":%b}' % orjson.dumps(prediction.warnings.as_json()))


def csv_reply(prediction: Prediction, answers: Iterable[Answer]) -> Iterator[bytes]:
    spreadsheet = prediction.options.spreadsheet
    written = partial(csv_bytes, decimal_comma=spreadsheet == "comma")
    for number, answer in enumerate(answers):
        columns = _csv_columns(prediction, answer)
        if number == 0:
            # Without this mark, Excel takes the text for that of the machine's old code page.
            yield (BOM_UTF8 if spreadsheet else b"") + written([columns])
        yield written(zip(*columns.values(), strict=True))


def _csv_columns(prediction: Prediction, answer: Answer) -> dict[str, Sequence[Any]]:
    """Kept columns keep their names, so the outputs give way when a scored file is scored again."""
    fields = answer.fields
    kept = next(iter(fields.get("kept", ())), dict.fromkeys(prediction.options.keep))
    columns: dict[str, Sequence[Any]] = {_free_name("row", kept): fields["rows"]} if "rows" in fields else {}
    columns |= {name: _part(fields["kept"], name) for name in kept}
    for name, values in _outputs(prediction, answer):
        columns[_free_name(name, columns)] = values
    return columns


def _free_name(name: str, taken: Container[str]) -> str:
    free, number = name, 1
    while free in taken:
        number += 1
        free = f"{name}_{number}"
    return free


def _outputs(prediction: Prediction, answer: Answer) -> Iterator[tuple[str, Sequence[Any]]]:
    model = prediction.loaded.model
    fields = answer.fields
    yield "prediction", fields["predictions"]
    for index, label in enumerate(model.classes or ()):
        yield f"probability_{spell(label)}", _part(fields["probabilities"], index)
    for name in ("points", "back_transformed"):
        if name in fields:
            yield name, fields[name]
    if "intervals" in fields:
        yield "interval_low", _part(fields["intervals"], 0)
        yield "interval_high", _part(fields["intervals"], 1)
    if "back_transformed_intervals" in fields:
        yield "back_transformed_low", _part(fields["back_transformed_intervals"], 0)
        yield "back_transformed_high", _part(fields["back_transformed_intervals"], 1)
    if "explanations" in fields:
        yield "base", _part(fields["explanations"], "base")
        contributions = _part(fields["explanations"], "contributions")
        for column in model.inputs:
            yield f"contribution_{column.name}", _part(contributions, column.name)
    for rank in range(prediction.options.reasons):
        reasons = [own[rank] if own and rank < len(own) else None for own in fields["reasons"]]
        yield f"reason_{rank + 1}", _part(reasons, "input")
        yield f"reason_{rank + 1}_value", _part(reasons, "value")
        yield f"reason_{rank + 1}_contribution", _part(reasons, "contribution")
    yield "warnings", _marks(answer)


def _part(rows: Sequence[Any], key: int | str) -> list[Any]:
    return [None if row is None else row[key] for row in rows]


def _marks(answer: Answer) -> list[str | None]:
    """Each row's warnings, as one text."""
    marks: list[str | None] = [None] * len(answer.fields["predictions"])
    listed: dict[int, dict[str, None]] = {}
    for notice, rows in answer.notices:
        mark = f"{notice.code}({notice.column})" if notice.column else notice.code
        for row in rows.tolist():
            listed.setdefault(row, {})[mark] = None
    for row, own in listed.items():
        marks[row] = " ".join(own)
    return marks
