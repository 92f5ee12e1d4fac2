"""A model and its predictions in words and short tables, for a terminal or a notebook."""

import io
import json
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from rich import box
from rich.console import Console, Group, RenderableType, group
from rich.table import Column, Table
from rich.text import Text

JsonObject = dict[str, Any]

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


def printable(text: str) -> str:
    """A column's name may hold an escape sequence, which is shown rather than obeyed."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def recorded(renderable: RenderableType) -> Console:
    console = Console(file=io.StringIO(), record=True, width=100, force_jupyter=False)
    console.print(renderable)
    return console


@group()
def of_model(model: JsonObject) -> Iterator[RenderableType]:
    spec, fit, metrics = model["spec"], model["fit"], model["metrics"]
    kind = f"{model['kind']}, {model['loss']} loss" if model["loss"] else model["kind"]
    penalty = ""
    if fit["lambda"]:
        penalty = f", {_PENALTIES.get(fit['l1_ratio'], 'elastic_net')} with lambda {_cell(fit['lambda'])}"
    yield _line(f"Trained {ref_of(model)}" + (f" ({model['id']})" if model["name"] else ""), "bold")
    yield _line(f"{model['task'].capitalize()} of {spec['target']} on {fit['n_rows']:,} rows: {kind}{penalty}.")
    sets = {title: metrics[rows] for rows, title in _ROW_SETS.items() if metrics[rows]}
    names = _SHOWN_METRICS[model["task"]]
    yield _table(["Metric"], sets, ([name, *(values.get(name) for values in sets.values())] for name in names))
    if model["coefficients"]:
        yield from _coefficients(model["coefficients"])
    if effects := model.get("effects", [])[:_SHOWN_ROWS]:
        rows_shown = ([one["term"], one["importance"], one["edf"]] for one in effects)
        yield _table(["Strongest effects"], ["Importance", "Degrees of freedom"], rows_shown)
    yield from _warnings(model["warnings"])


def _coefficients(coefficients: list[JsonObject]) -> Iterator[RenderableType]:
    ranked = sorted(coefficients, key=lambda one: (one["term"] == "(intercept)", -abs(one["standardized"] or 0)))
    shown = ranked[:_SHOWN_ROWS]

    def filled(columns: dict[str, str]) -> dict[str, str]:
        return {field: title for field, title in columns.items() if any(one[field] is not None for one in shown)}

    words = filled({"term": "Term", "class": "Class"})
    figures = filled({"estimate": "Estimate", "std_error": "Std. error", "p_value": "p-value"})
    yield _table(words.values(), figures.values(), ([one[field] for field in words | figures] for one in shown))
    if len(shown) < len(coefficients):
        yield _line(f"These are the largest {len(shown)} of {len(coefficients):,} coefficients.", "dim")


@group()
def of_predictions(reply: JsonObject) -> Iterator[RenderableType]:
    predictions = reply["predictions"]
    classes = reply.get("classes")
    made = [one for one in predictions if one is not None]
    yield _line(f"Predicted {len(made):,} of {len(predictions):,} rows with {reply['model']}", "bold")
    if classes:
        yield _line(", ".join(f"{_label(label)}: {count:,}" for label, count in Counter(made).most_common(_SHOWN_ROWS)))
    elif made:
        yield _line(f"From {_cell(min(made))} to {_cell(max(made))}, with a mean of {_cell(sum(made) / len(made))}.")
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
    yield _table(["Row", *(kept[0] if kept else ())], figures, rows)
    yield from _warnings(reply["warnings"])
    if len(shown) < len(predictions):
        yield _line(f"These are the first {len(shown)} rows. --csv or --json gives them all.", "dim")


def _table(words: Iterable[str], figures: Iterable[str], rows: Iterable[list[Any]]) -> Group:
    columns = [Column(Text(printable(title)), overflow="fold") for title in words]
    columns += [Column(title, justify="right", overflow="fold") for title in figures]
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(printable(_cell(value))) for value in row))
    return Group("", table)


def _warnings(warnings: list[JsonObject]) -> Iterator[RenderableType]:
    yield ""
    for warning in warnings:
        yield _line(f"Warning ({warning['code']}): {warning['message']}", "yellow")


def ref_of(model: JsonObject) -> str:
    return f"{model['name']}:{model['version']}" if model["name"] else model["id"]


def _line(words: str, style: str = "") -> Text:
    return Text(printable(words), style)


def _label(value: Any) -> str:
    """As it was typed: an id or a class is not a quantity to round."""
    if value is None:
        return "-"
    return value if isinstance(value, str) else json.dumps(value)


def _cell(value: Any) -> str:
    if type(value) is int or (type(value) is float and 1e4 <= abs(value) < 1e15):
        return f"{value:,.0f}"
    return f"{value:.4g}" if type(value) is float else _label(value)
