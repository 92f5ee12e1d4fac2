"""Scores JSON rows and tensors in memory. What is large is written to a file, a batch at a time."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from app.errors import Invalid, TooLarge
from app.features.expressions.evaluation import evaluate
from app.features.expressions.tree import Expression
from app.features.frame import from_arrow, is_missing
from app.scoring.requests import replies, tensors
from app.scoring.requests.prediction import Answer, LoadedModel, Prediction
from app.scoring.requests.screening import Batch, Warnings
from app.services.logs.recording import Answered, Note, Spool
from app.services.predictions.inputs import InputRows
from app.spec.inference_protocol import InferRequest
from app.spec.prediction import PredictOptions, PredictRequest
from app.tables.columns.numerals import Mark
from app.tables.conform import Conformed
from app.tables.sheet_rows import refusing_with_sheet_rows


def check_source(request: PredictRequest) -> None:
    if [request.rows, request.data, request.dataset].count(None) != 2:
        detail = "Give exactly one of `rows`, `data` (with `columns`) and `dataset`, or send a file."
        raise Invalid("invalid_rows", detail, field="rows")
    if (request.data is None) != (request.columns is None):
        raise Invalid("invalid_rows", "`columns` and `data` go together.", field="columns")
    if request.only_unlabelled and request.dataset is None:
        raise Invalid("option_not_applicable", "`only_unlabelled` is for a `dataset`.", field="only_unlabelled")


def check_count(count: int, limit: int) -> None:
    if count > limit:
        detail = f"The request has {count:,} rows; the limit is {limit:,} (max_prediction_rows). Send them as a file."
        raise TooLarge("too_many_rows", detail)


def score_json(loaded: LoadedModel, request: PredictRequest, note: Note | None, *, as_csv: bool) -> bytes:
    """For rows that make one batch."""
    prediction, batch = _bind(loaded, request)
    answer = prediction.answer(batch)
    if note:
        answered = Answered(request.rows or request.data or (), request.columns)
        answered.add(answer)
        note(answered)
    return b"".join(replies.csv_reply(prediction, [answer])) if as_csv else replies.json_reply(prediction, answer)


def write_json_scores(
    loaded: LoadedModel, request: PredictRequest, reply: Path, spool: Spool | None, *, as_csv: bool
) -> None:
    prediction, batch = _bind(loaded, request)
    answers = prediction.answers(batch)
    answered = Answered(request.rows or request.data or (), request.columns)
    _write(prediction, map(answered.add, answers) if spool else answers, reply, as_csv=as_csv)
    if spool:
        spool.add_json(answered)


def _bind(loaded: LoadedModel, request: PredictRequest) -> tuple[Prediction, Batch]:
    if request.data is None:
        return Prediction(loaded, request, "rows"), loaded.binder.bind_objects(request.rows or [], request.keep)
    prediction = Prediction(loaded, request, "data")
    return prediction, loaded.binder.bind_lists(request.columns or [], request.data, request.keep)


def score_tensors(loaded: LoadedModel, request: InferRequest, note: Note | None) -> dict[str, Any]:
    """The `parameters` and `outputs` of the protocol's reply."""
    options = PredictOptions(threshold=request.parameters.threshold if request.parameters else None)
    prediction = Prediction(loaded, options, "inputs")
    columns, rows = tensors.as_table(loaded.model, request.inputs)
    answered = Answered(rows, columns)
    answers = map(answered.add, prediction.answers(loaded.binder.bind_lists(columns, rows, ())))
    outputs = tensors.as_tensors(loaded.model, answers, [output.name for output in request.outputs or ()])
    if note:
        note(answered)
    if not request.outputs and request.parameters and request.parameters.content_type == "pd":
        outputs = tensors.as_columns(loaded.model, outputs)
    parameters = {"model": loaded.id}
    if warnings := prediction.warnings.as_json():
        parameters["warnings"] = orjson.dumps(warnings).decode()
    return {"parameters": parameters, "outputs": outputs}


def write_table_scores(
    loaded: LoadedModel,
    options: PredictOptions,
    rows: InputRows,
    reply: Path,
    spool: Spool | None,
    *,
    as_csv: bool,
    only_unlabelled: bool,
) -> Warnings:
    """Returns the warnings and the counts of rows, for which CSV has no place."""
    prediction = Prediction(loaded, options, "rows")
    mark: Mark = "," if options.spreadsheet == "comma" else "."
    answers = _answers(prediction, rows, mark if as_csv else None, spool, only_unlabelled=only_unlabelled)
    _write(prediction, answers, reply, as_csv=as_csv)
    return prediction.warnings


def _write(prediction: Prediction, answers: Iterator[Answer], reply: Path, *, as_csv: bool) -> None:
    """The whole reply goes to a file, so that a bad row is met before the first byte is sent."""
    with reply.open("wb") as file:
        if as_csv:
            file.writelines(replies.csv_reply(prediction, answers))
        else:
            replies.write_json(prediction, answers, file, reply.parent)


def _answers(
    prediction: Prediction, rows: InputRows, kept_mark: Mark | None, spool: Spool | None, *, only_unlabelled: bool
) -> Iterator[Answer]:
    model = prediction.loaded.model
    target, labels = model.reading_of(model.target)
    others = [column for column in labels if only_unlabelled and column not in model.inputs]
    if spool and (time := spool.recording.time_column) and time not in model.inputs:
        others.append(time)
    optional = [column.name for column in others]
    for table in rows.read([*model.inputs, *others], prediction.options.keep, optional, kept_mark):
        prediction.warnings.note_file(table.warnings)
        prediction.warnings.sheet_rows = table.sheet_rows
        batch = prediction.loaded.binder.bind_table(table)
        answered = Answered((), None)
        if only_unlabelled:
            batch = _unlabelled(batch, table, target)
        with refusing_with_sheet_rows(table.sheet_rows):
            yield from map(answered.add, prediction.answers(batch))
        if spool:
            spool.add_table(table, answered)


def _unlabelled(batch: Batch, table: Conformed, target: Expression) -> Batch:
    """The rows whose target is missing, rather than unreadable: all of them if there is no such column."""
    lacking = np.ones(table.n_rows, bool)
    if all(name in table.columns for name in target.inputs):
        frame = {name: from_arrow(table.columns[name]) for name in target.inputs}
        lacking = is_missing(evaluate(target, frame).column)
        for cells in table.bad:
            if cells.column in target.inputs:
                lacking[cells.rows] = False
    rows = np.flatnonzero(lacking)
    return replace(batch.take(rows), dataset_rows=table.first_row + rows)
