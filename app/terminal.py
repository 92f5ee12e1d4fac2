"""`betahat train` and `betahat predict`: the Python client's results on standard output."""

import json
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TextIO

from betahat import Client
from betahat.display import Block, as_text, printable
from betahat.summary import of_model, of_predictions, of_warnings, ref_of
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


def _show(blocks: Iterable[Block], stream: TextIO) -> None:
    if text := as_text(blocks, coloured=stream.isatty() and not os.environ.get("NO_COLOR")):
        print(text, file=stream)
