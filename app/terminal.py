"""`betahat train` and `betahat predict`: the Python client's results on standard output."""

import json
import sys
from pathlib import Path

from rich.console import Console

from betahat import Client
from betahat.summary import JsonObject, of_model, of_predictions, printable, ref_of


def train(url: str, file: Path, spec: JsonObject, options: JsonObject, *, as_json: bool) -> None:
    with Client(url) as client:
        # Not as keywords of `Client.train`: a spec may have a stray field, such as `data`, for the service to refuse.
        started = client.transport.upload("/models", file, options | {"spec": spec}, params={"wait": 0})
        model = client.transport.follow("models", started.json())
    if as_json:
        print(json.dumps(model))
    else:
        Console().print(of_model(model))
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
        for warning in json.loads(reply.headers.get("Betahat-Warnings", "[]")):
            print(printable(f"Warning ({warning['code']}): {warning['message']}"), file=sys.stderr)
    elif as_json:
        print(json.dumps(reply.json()))
    else:
        Console().print(of_predictions(reply.json()))
