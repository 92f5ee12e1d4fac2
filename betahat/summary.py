"""A model and its predictions in words and short tables, for a terminal or a notebook."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from betahat.display import Block, Fold, Grid, Line
from betahat.errors import by_severity, folded
from betahat.values import JsonObject, label_text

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
_CONDITIONS = {
    "where": "Only the rows where {}.",
    "weight": "The fit and the metrics are weighted by {}.",
    "exposure": "Each prediction is a rate times {}.",
    "offset": "The offset {} is added to each score.",
    "class_weight": "The classes are {} in the fit, but not in the metrics.",
}
"""By the spec's field."""
_LIVE_METRICS = ("log_loss", "auc", "accuracy", "rmse", "mae", "r2")


def of_model(model: JsonObject) -> Iterator[Block]:
    spec, fit, metrics = model["spec"], model["fit"], model["metrics"]
    kind = f"{model['kind']}, {model['loss']} loss" if model["loss"] else model["kind"]
    penalty = ""
    if fit["lambda"]:
        penalty = f", {_PENALTIES.get(fit['l1_ratio'], 'elastic_net')} with lambda {_cell(fit['lambda'])}"
    yield Line(f"Trained {ref_of(model)}" + (f" ({model['id']})" if model["name"] else ""), "title")
    yield Line(f"{model['task'].capitalize()} of {spec['target']} on {fit['n_rows']:,} rows: {kind}{penalty}.")
    yield from _conditions(spec | (model.get("selected") or {}))
    sets = {title: metrics[rows] for rows, title in _ROW_SETS.items() if metrics[rows]}
    names = _SHOWN_METRICS[model["task"]]
    yield _table(["Metric"], sets, ([name, *(values.get(name) for values in sets.values())] for name in names))
    if model["coefficients"]:
        yield from _coefficients(model["coefficients"])
        yield from _references(model)
    if effects := model.get("effects", [])[:_SHOWN_ROWS]:
        rows_shown = ([one["term"], one["importance"], one["edf"]] for one in effects)
        yield _table(["Strongest effects"], ["Importance", "Degrees of freedom"], rows_shown)
    if variances := model.get("variances"):
        yield _table(["Spread of the levels"], ["Standard deviation"], ([one["term"], one["std"]] for one in variances))
    if challenge := model.get("challenge"):
        yield from _challenge(challenge, model["id"])
    if model["warnings"]:
        yield Line("")
        yield from of_warnings(model["warnings"])


def _conditions(spec: JsonObject) -> Iterator[Block]:
    yield from (Line(words.format(spec[field])) for field, words in _CONDITIONS.items() if spec.get(field))
    if monotone := spec.get("monotone"):
        yield Line(f"It is constrained to be {', '.join(f'{way} in {name}' for name, way in monotone.items())}.")


def _references(model: JsonObject) -> Iterator[Block]:
    if (against := model.get("reference_class")) is not None:
        yield Line(f"Coefficients are against the class {_label(against)}.", "quiet")
    if levels := [f"{name}={_label(level)}" for name, level in model.get("reference_levels", {}).items()]:
        more = ", …" if levels[_SHOWN_ROWS:] else "."
        yield Line(f"Levels are against {', '.join(levels[:_SHOWN_ROWS])}{more}", "quiet")


def _challenge(challenge: JsonObject, challenger: str) -> Iterator[Block]:
    yield Line("")
    if challenge["n"]:
        champion, own = map(_cell, challenge["values"])
        verdicts = {
            challenger: "better beyond chance",
            challenge["champion"]: "worse beyond chance",
            None: "not clearly different" if challenge["ci"] else "the difference could not be tested",
        }
        yield Line(
            f"On the latest {challenge['n']:,} rows, {challenge['metric']} is {own} against {champion} for "
            f"{challenge['champion']}: {verdicts[challenge['better']]}."
        )
    yield Line("It was promoted." if challenge["promoted"] else "It was not promoted.", "title")


def _coefficients(coefficients: list[JsonObject]) -> Iterator[Block]:
    def size(one: JsonObject) -> float:
        """A stored model may have no importances."""
        return abs(one["standardized"] or 0) if one.get("importance") is None else one["importance"]

    ranked = sorted(coefficients, key=lambda one: (one["term"] == "(intercept)", -size(one)))
    shown = ranked[:_SHOWN_ROWS]

    def filled(columns: dict[str, str]) -> dict[str, str]:
        return {field: title for field, title in columns.items() if any(one[field] is not None for one in shown)}

    words = filled({"term": "Term", "class": "Class"})
    figures = filled({"estimate": "Estimate", "std_error": "Std. error", "p_value": "p-value"})
    yield _table(words.values(), figures.values(), ([one[field] for field in words | figures] for one in shown))
    if len(shown) < len(coefficients):
        yield Line(f"These are the largest {len(shown)} of {len(coefficients):,} coefficients.", "quiet")


def of_predictions(reply: JsonObject) -> Iterator[Block]:
    predictions = reply["predictions"]
    classes = reply.get("classes")
    made = [one for one in predictions if one is not None]
    yield Line(f"Predicted {len(made):,} of {len(predictions):,} rows with {reply['model']}", "title")
    if classes:
        yield Line(", ".join(f"{_label(label)}: {count:,}" for label, count in Counter(made).most_common(_SHOWN_ROWS)))
    elif made:
        yield Line(f"From {_cell(min(made))} to {_cell(max(made))}, with a mean of {_cell(sum(made) / len(made))}.")
    shown = predictions[:_SHOWN_ROWS]
    figures: dict[str, list[Any]] = {"Prediction": [_label(one) for one in shown] if classes else shown}
    if classes:
        figures["Its probability"] = [
            shares and shares[classes.index(label)]
            for label, shares in zip(shown, reply["probabilities"], strict=False)
        ]
    if reply.get("back_transformed"):
        figures["Back-transformed"] = reply["back_transformed"]
    if intervals := reply.get("back_transformed_intervals") or reply.get("intervals"):
        figures["Low"] = [bounds and bounds[0] for bounds in intervals[:_SHOWN_ROWS]]
        figures["High"] = [bounds and bounds[1] for bounds in intervals[:_SHOWN_ROWS]]
    kept = reply.get("kept") or [{}] * len(shown)
    rows = (
        [row, *map(_label, kept[row].values()), *(values[row] for values in figures.values())]
        for row in range(len(shown))
    )
    yield _table(["Row", *(kept[0] if kept else ())], figures, rows)
    yield Line("")
    yield from of_warnings(reply["warnings"])
    if len(shown) < len(predictions):
        yield Line(f"These are the first {len(shown)} rows. --csv or --json gives them all.", "quiet")


def of_logs(logs: Iterable[JsonObject]) -> Iterator[Block]:
    words = {"name": "Log", "key": "Key", "time": "Time"}
    figures = {"keep_days": "Days kept", "n_rows": "Rows", "n_labelled": "Labelled", "n_dropped": "Dropped"}
    yield _table(words.values(), figures.values(), ([log[field] for field in words | figures] for log in logs))


def of_outcomes(posted: JsonObject) -> Iterator[Block]:
    yield Line(f"Matched {posted['n_matched']:,} outcomes to their predictions", "title")
    if posted["n_unmatched"]:
        keys = ", ".join(map(_label, posted["unmatched"][:_SHOWN_ROWS]))
        yield Line(f"{posted['n_unmatched']:,} matched no prediction, and were not kept. Their keys include {keys}.")
    yield from of_warnings(posted["warnings"])


def of_performance(reply: JsonObject) -> Iterator[Block]:
    items = reply["items"]
    metrics = [item["metrics"] or {} for item in items]
    names = [name for name in _LIVE_METRICS if any(own.get(name) is not None for own in metrics)]
    figures = {"version": "Version", "n": "Rows", "n_labelled": "Labelled"}
    # Beyond two classes there is a mean for each.
    if not any(isinstance(item["mean_predicted"], list) for item in items):
        figures |= {"mean_predicted": "Mean predicted", "mean_actual": "Mean actual"}
    rows = (
        [item["period"], *(item[field] for field in figures), *map(own.get, names)]
        for item, own in zip(items, metrics, strict=True)
    )
    yield _table(["Period"], [*figures.values(), *names], rows)
    if reply["warnings"]:
        yield Line("")
        yield from of_warnings(reply["warnings"])


def of_moves(moves: Iterable[JsonObject]) -> Iterator[Block]:
    rows = (
        [
            move["created_at"][:19],
            _label(move["version"]),
            move["model"],
            move["key_name"] or move["key"],
            move["reason"],
        ]
        for move in moves
    )
    yield _table(["Time (UTC)", "Version", "Model", "Key", "Reason"], [], rows)


def of_warnings(notices: list[JsonObject]) -> Iterator[Block]:
    """The warnings, and then the notes together."""
    warnings, notes = by_severity(notices)
    for warning in warnings:
        yield Line(f"Warning ({warning['code']}): {warning['message']}", "warning")
    if notes:
        yield Fold(
            f"{len(notes)} notes" if len(notes) > 1 else "1 note",
            brief=folded(notes),
            full=[f"{note['message']} ({note['code']})" for note in notes],
        )


def _table(words: Collection[str], figures: Iterable[str], rows: Iterable[list[Any]]) -> Grid:
    return Grid([[*words, *figures], *(list(map(_cell, row)) for row in rows)], len(words))


def ref_of(model: JsonObject) -> str:
    return f"{model['name']}:{model['version']}" if model["name"] else model["id"]


def _label(value: Any) -> str:
    return "-" if value is None else label_text(value)


def _cell(value: Any) -> str:
    if type(value) is int or (type(value) is float and 1e4 <= abs(value) < 1e15):
        return f"{value:,.0f}"
    return f"{value:.4g}" if type(value) is float else _label(value)
