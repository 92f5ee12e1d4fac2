"""`betahat train` and `betahat predict`: calls to a running service, and their replies in words."""

import json
import os
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx
from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Column, Table
from rich.text import Text

from app.errors import BetahatError, Unavailable

JsonObject = dict[str, Any]

_POLL_SECONDS = 0.5
_PENALTIES = {0: "ridge", 1: "lasso"}
"""By `l1_ratio`."""
_SHOWN_ROWS = 20
_ROW_SETS = {
    "test": "Test",
    "cv": "Cross-validated",
    "validation": "Validation",
    "train": "Training",
    "baseline": "Baseline",
}
_SHOWN_METRICS = {
    "classification": ("n", "auc", "accuracy", "precision", "recall", "f1", "log_loss"),
    "regression": ("n", "r2", "rmse", "mae"),
}


def train(url: str, file: Path, fields: dict[str, str], *, as_json: bool) -> None:
    """`fields` are those of the form that `POST /models` takes."""
    with _service(url) as service, _progress() as bar:
        started = _upload(service, bar, "/models", file, fields, params={"wait": 0})
        model = _follow(service, bar, started.json())
    if as_json:
        print(json.dumps(model))
    else:
        _show_model(model)


def predict(url: str, file: Path, fields: JsonObject, *, as_json: bool, as_csv: bool) -> None:
    """`fields` are those of the form that `POST /predict` takes."""
    with _service(url) as service, _progress() as bar:
        reply = _upload(service, bar, "/predict", file, fields, headers={"Accept": "text/csv"} if as_csv else {})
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
        _show_predictions(reply.json())


def printable(text: str) -> str:
    """A column's name may hold an escape sequence, which is shown rather than obeyed."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


@contextmanager
def _service(url: str) -> Iterator[httpx.Client]:
    key = os.environ.get("BETAHAT_API_KEY", "").strip()
    headers = {b"Authorization": f"Bearer {key}".encode()} if key else {}
    # Scoring a large file takes as long as it takes.
    timeout = httpx.Timeout(None, connect=10)
    try:
        with httpx.Client(base_url=url, headers=headers, timeout=timeout, event_hooks={"response": [_check]}) as client:
            yield client
    except (httpx.TransportError, httpx.InvalidURL) as error:
        detail = f"There was no answer from {url} ({error}). Start `betahat serve`, or give --url."
        raise Unavailable("service_unreachable", detail) from None


def _check(reply: httpx.Response) -> None:
    kind = reply.headers.get("content-type", "")
    if reply.is_success and kind.startswith(("application/json", "text/csv")):
        return
    if not kind.startswith("application/problem+json"):
        detail = f"{reply.url} answered HTTP {reply.status_code}, and not as Betahat does. Check --url."
        raise Unavailable("service_unreachable", detail)
    problem = json.loads(reply.read())
    hint = " This command reads the key from BETAHAT_API_KEY." if reply.status_code == 401 else ""
    raise BetahatError(problem["code"], problem["detail"] + hint)


def _progress() -> Progress:
    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal)


def _upload(
    service: httpx.Client, bar: Progress, path: str, file: Path, fields: JsonObject, **request: Any
) -> httpx.Response:
    with bar.open(file, "rb", description="uploading") as body:
        return service.post(path, data=fields, files={"file": (file.name, body)}, **request)


def _follow(service: httpx.Client, bar: Progress, model: JsonObject) -> JsonObject:
    path = f"/models/{model['id']}"
    task = bar.add_task("queued", total=1)
    try:
        while model["status"] in ("queued", "running"):
            bar.update(task, completed=model["progress"], description=printable(model["stage"] or model["status"]))
            model = service.get(path, params={"wait": _POLL_SECONDS}).json()
    except KeyboardInterrupt:
        service.post(f"{path}/cancel")
        raise
    if model["error"]:
        raise BetahatError(model["error"]["code"], model["error"]["detail"])
    if model["status"] == "cancelled":
        raise BetahatError("cancelled", f"{model['id']} was cancelled.")
    return model


def _show_model(model: JsonObject) -> None:
    ref = f"{model['name']}:{model['version']}" if model["name"] else model["id"]
    spec, fit, metrics = model["spec"], model["fit"], model["metrics"]
    kind = f"{model['kind']}, {model['loss']} loss" if model["loss"] else model["kind"]
    penalty = ""
    if fit["lambda"]:
        penalty = f", {_PENALTIES.get(fit['l1_ratio'], 'elastic_net')} with lambda {_cell(fit['lambda'])}"
    _say(f"Trained {ref}" + (f" ({model['id']})" if model["name"] else ""), "bold")
    _say(f"{model['task'].capitalize()} of {spec['target']} on {fit['n_rows']:,} rows: {kind}{penalty}.")
    sets = {title: metrics[rows] for rows, title in _ROW_SETS.items() if metrics[rows]}
    names = _SHOWN_METRICS[model["task"]]
    _show_table(["Metric"], sets, ([name, *(values.get(name) for values in sets.values())] for name in names))
    if model["coefficients"]:
        _show_coefficients(model["coefficients"])
    _show_warnings(model["warnings"])
    _say(f"Next: betahat predict {ref} FILE", "dim")


def _show_coefficients(coefficients: list[JsonObject]) -> None:
    ranked = sorted(coefficients, key=lambda one: (one["term"] == "(intercept)", -abs(one["standardized"] or 0)))
    shown = ranked[:_SHOWN_ROWS]

    def filled(columns: dict[str, str]) -> dict[str, str]:
        return {field: title for field, title in columns.items() if any(one[field] is not None for one in shown)}

    words = filled({"term": "Term", "class": "Class"})
    figures = filled({"estimate": "Estimate", "std_error": "Std. error", "p_value": "p-value"})
    _show_table(words.values(), figures.values(), ([one[field] for field in words | figures] for one in shown))
    if len(shown) < len(coefficients):
        _say(f"These are the largest {len(shown)} of {len(coefficients):,} coefficients. --json gives them all.", "dim")


def _show_predictions(reply: JsonObject) -> None:
    predictions = reply["predictions"]
    classes = reply.get("classes")
    made = [one for one in predictions if one is not None]
    _say(f"Predicted {len(made):,} of {len(predictions):,} rows with {reply['model']}", "bold")
    if classes:
        _say(", ".join(f"{_label(label)}: {count:,}" for label, count in Counter(made).most_common(_SHOWN_ROWS)))
    elif made:
        _say(f"From {_cell(min(made))} to {_cell(max(made))}, with a mean of {_cell(sum(made) / len(made))}.")
    shown = predictions[:_SHOWN_ROWS]
    figures: dict[str, list[Any]] = {"Prediction": [_label(one) for one in shown] if classes else shown}
    if classes:
        figures["Its probability"] = [
            shares and shares[classes.index(label)]
            for label, shares in zip(shown, reply["probabilities"], strict=False)
        ]
    if reply.get("back_transformed"):
        figures["Back-transformed"] = reply["back_transformed"]
    kept = reply.get("kept") or [{}] * len(shown)
    rows = (
        [row, *map(_label, kept[row].values()), *(values[row] for values in figures.values())]
        for row in range(len(shown))
    )
    _show_table(["Row", *(kept[0] if kept else ())], figures, rows)
    _show_warnings(reply["warnings"])
    if len(shown) < len(predictions):
        _say(f"These are the first {len(shown)} rows. --csv or --json gives them all.", "dim")


def _show_table(words: Iterable[str], figures: Iterable[str], rows: Iterable[list[Any]]) -> None:
    columns = [Column(Text(printable(title)), overflow="fold") for title in words]
    columns += [Column(title, justify="right", overflow="fold") for title in figures]
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(printable(_cell(value))) for value in row))
    Console().print("", table, sep="\n")


def _show_warnings(warnings: list[JsonObject]) -> None:
    print()
    for warning in warnings:
        _say(f"Warning ({warning['code']}): {warning['message']}", "yellow")


def _say(words: str, style: str = "") -> None:
    Console(soft_wrap=True).print(Text(printable(words), style))


def _label(value: Any) -> str:
    """As it was typed: an id or a class is not a quantity to round."""
    if value is None:
        return "-"
    return value if isinstance(value, str) else json.dumps(value)


def _cell(value: Any) -> str:
    if type(value) is int or (type(value) is float and 1e4 <= abs(value) < 1e15):
        return f"{value:,.0f}"
    return f"{value:.4g}" if type(value) is float else _label(value)
