"""Scores JSON rows and tensors in memory, and files and stored datasets in a child process, batch by batch."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from app.errors import Invalid, TooLarge
from app.scoring.requests import replies, tensors
from app.scoring.requests.prediction import Answer, LoadedModel, Prediction
from app.scoring.requests.screening import Batch
from app.services.predictions.inputs import InputRows
from app.spec.inference_protocol import InferRequest
from app.spec.prediction import PredictOptions, PredictRequest
from app.tables.conform import Conformed


def check_source(request: PredictRequest) -> None:
    if [request.rows, request.data, request.dataset].count(None) != 2:
        detail = "Give exactly one of `rows`, `data` (with `columns`) and `dataset`, or send a file."
        raise Invalid("invalid_rows", detail, field="rows")
    if (request.data is None) != (request.columns is None):
        raise Invalid("invalid_rows", "`columns` and `data` go together.", field="columns")
    if request.only_unlabelled and request.dataset is None:
        raise Invalid("option_not_applicable", "`only_unlabelled` is for a `dataset`.", field="only_unlabelled")


def score_json(loaded: LoadedModel, request: PredictRequest, max_rows: int, *, as_csv: bool) -> bytes:
    prediction = Prediction(loaded, request, "rows" if request.data is None else "data")
    _check_count(len(request.rows or request.data or ()), max_rows)
    if request.data is None:
        batch = loaded.binder.bind_objects(request.rows or [], request.keep)
    else:
        batch = loaded.binder.bind_lists(request.columns or [], request.data, request.keep)
    answer = prediction.answer(batch)
    return b"".join(replies.csv_reply(prediction, [answer])) if as_csv else replies.json_reply(prediction, answer)


def score_tensors(loaded: LoadedModel, request: InferRequest, max_rows: int) -> dict[str, Any]:
    """The `parameters` and `outputs` of the protocol's reply."""
    _check_count(request.inputs[0].shape[0], max_rows)
    options = PredictOptions(threshold=request.parameters.threshold if request.parameters else None)
    prediction = Prediction(loaded, options, "inputs")
    answer = prediction.answer(loaded.binder.bind_lists(*tensors.as_table(loaded.model, request.inputs), ()))
    outputs = tensors.as_tensors(loaded.model, answer, [output.name for output in request.outputs or ()])
    parameters = {"model": loaded.id}
    if warnings := prediction.warnings.as_json():
        parameters["warnings"] = orjson.dumps(warnings).decode()
    return {"parameters": parameters, "outputs": outputs}


def score_table(
    loaded: LoadedModel,
    options: PredictOptions,
    rows: InputRows,
    reply: Path,
    *,
    as_csv: bool,
    only_unlabelled: bool,
) -> None:
    """Writes the whole reply to a file, so that a bad row is met before the first byte is sent."""
    prediction = Prediction(loaded, options, "rows")
    answers = _answers(prediction, rows, only_unlabelled=only_unlabelled)
    with reply.open("wb") as file:
        if as_csv:
            file.writelines(replies.csv_reply(prediction, answers))
        else:
            replies.write_json(prediction, answers, file, reply.parent)


def _answers(prediction: Prediction, rows: InputRows, *, only_unlabelled: bool) -> Iterator[Answer]:
    model = prediction.loaded.model
    expected = [*model.inputs, model.target] if only_unlabelled else model.inputs
    for table in rows.read(expected, prediction.options.keep, optional=[model.target.name]):
        prediction.warnings.note_file(table.warnings)
        batch = prediction.loaded.binder.bind_table(table)
        yield prediction.answer(_unlabelled(batch, table, model.target.name) if only_unlabelled else batch)


def _unlabelled(batch: Batch, table: Conformed, target: str) -> Batch:
    """The rows whose target is missing, rather than unreadable: all of them if there is no such column."""
    lacking = np.ones(table.n_rows, bool)
    if target in table.columns:
        lacking = np.array(table.columns[target].is_null(nan_is_null=True))
        for cells in table.bad:
            if cells.column == target:
                lacking[cells.rows] = False
    return replace(batch.take(lacking), dataset_rows=table.first_row + np.flatnonzero(lacking))


def _check_count(count: int, limit: int) -> None:
    if count > limit:
        detail = f"The request has {count:,} rows; the limit is {limit:,} (max_prediction_rows). Send them as a file."
        raise TooLarge("too_many_rows", detail)
