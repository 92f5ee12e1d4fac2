"""`betahat train` and `betahat predict`: the Python client's results on standard output."""

import json
import sys
import warnings
from pathlib import Path

from rich.console import Console

from betahat import BetahatWarning, Client
from betahat.summary import JsonObject, of_predictions, printable, ref_of


def train(url: str, file: Path, spec: JsonObject, options: JsonObject, *, as_json: bool) -> None:
    # The summary and the JSON both hold the warnings.
    with Client(url) as client, warnings.catch_warnings(action="ignore", category=BetahatWarning):
        model = client.train(file, options=options, **spec)
    if as_json:
        print(json.dumps(model.json))
    else:
        Console().print(model)
        print(f"Next: betahat predict {ref_of(model.json)} FILE")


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
