"""The commands that call a running service: the Python client's results on standard output."""

import json
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TextIO
from urllib.parse import quote

from betahat import Client
from betahat.display import Block, Line, as_text, printable
from betahat.logs import log_path
from betahat.summary import (
    of_logs,
    of_model,
    of_moves,
    of_outcomes,
    of_performance,
    of_predictions,
    of_warnings,
    ref_of,
)
from betahat.values import JsonObject


def train(url: str, file: Path, spec: JsonObject, options: JsonObject, *, as_json: bool) -> None:
    with Client(url) as client:
        # Not as keywords of `Client.train`: a spec may have a stray field, such as `data`, for the service to refuse.
        started = client.transport.upload("/models", file, options | {"spec": spec}, params={"wait": 0})
        model = client.transport.follow("models", started.json())
    if as_json:
        print(json.dumps(model))
    else:
        _show(of_model(model), sys.stdout)
        print(f"Next: betahat predict {ref_of(model)} FILE")


def predict(url: str, file: Path, fields: JsonObject, *, as_json: bool, as_csv: bool) -> None:
    """`fields` are those of the form that `POST /predict` takes."""
    with Client(url) as client:
        reply = client.transport.upload("/predict", file, fields, headers={"Accept": "text/csv"} if as_csv else {})
    if as_csv:
        content = reply.content
        if sys.stdout.isatty():
            # A terminal would obey the control characters in the cells.
            content = "".join(f"{printable(line)}\n" for line in reply.text.splitlines()).encode()
        sys.stdout.buffer.write(content)
        _show(of_warnings(json.loads(reply.headers.get("Betahat-Warnings", "[]"))), sys.stderr)
    elif as_json:
        print(json.dumps(reply.json()))
    else:
        _show(of_predictions(reply.json()), sys.stdout)


def add_dataset(url: str, file: Path | None, fields: JsonObject, *, as_json: bool) -> None:
    """From a file, or without one from the log that `fields` name. Only the id goes to standard output."""
    with Client(url) as client:
        if file:
            started = client.transport.upload("/datasets", file, fields, params={"wait": 0})
            dataset = client.transport.follow("datasets", started.json())
        else:
            dataset = client.transport.create("/datasets", "datasets", fields)
    print(json.dumps(dataset) if as_json else dataset["id"])
    if not as_json:
        _show([Line(f"The dataset has {dataset['n_rows']:,} rows."), *of_warnings(dataset["warnings"])], sys.stderr)


def retrain(url: str, ref: str, fields: JsonObject, *, as_json: bool) -> None:
    with Client(url) as client:
        model = client.transport.create(f"/models/{quote(ref, safe='')}/retrain", "models", fields)
    _reply(model, of_model(model), as_json=as_json)


def alias_history(url: str, name: str, alias: str, *, as_json: bool) -> None:
    with Client(url) as client:
        moves = client.alias_history(name, alias)
    _reply({"items": moves}, of_moves(moves), as_json=as_json)


def start_log(url: str, name: str, settings: JsonObject, *, as_json: bool) -> None:
    with Client(url) as client:
        log = client.start_log(name, **settings).json
    _reply(log, of_logs([log]), as_json=as_json)


def list_logs(url: str, *, as_json: bool) -> None:
    with Client(url) as client:
        logs = [log.json for log in client.logs()]
    _reply({"items": logs}, of_logs(logs), as_json=as_json)


def delete_log(url: str, name: str) -> None:
    with Client(url) as client:
        client.log(name).delete()
    print(f"Deleted the log {printable(name)}.")


def post_outcomes(url: str, name: str, file: Path, options: JsonObject, *, as_json: bool) -> None:
    with Client(url) as client:
        posted = client.transport.upload(f"{log_path(name)}/outcomes", file, options).json()
    _reply(posted, of_outcomes(posted), as_json=as_json)


def performance(url: str, name: str, query: JsonObject, *, as_json: bool) -> None:
    with Client(url) as client:
        reply = client.get(f"{log_path(name)}/performance", **query)
    _reply(reply, of_performance(reply), as_json=as_json)


def _reply(reply: JsonObject, summary: Iterable[Block], *, as_json: bool) -> None:
    if as_json:
        print(json.dumps(reply))
    else:
        _show(summary, sys.stdout)


def _show(blocks: Iterable[Block], stream: TextIO) -> None:
    if text := as_text(blocks, coloured=stream.isatty() and not os.environ.get("NO_COLOR")):
        print(text, file=stream)
