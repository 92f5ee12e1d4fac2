"""The docs page's requests: one job on one sample, which runs from top to bottom on an empty server."""

from typing import Any

INTRODUCTION = (
    "The examples run from top to bottom, as often as you like: open each operation and press **Execute**. "
    "*Train a model* has five, of which later operations use all. The names of what they make begin with `example`. "
    "For a file of your own, choose `multipart/form-data` as the request body."
)
DELETING = "Deleting"
TAGS = (
    "Datasets",
    "Models",
    "Predicting",
    "Evaluation",
    "Analyses",
    "Plots",
    "Aliases",
    "Prediction logs",
    "Open Inference Protocol",
    "Operations",
    DELETING,
)
_FIRST_PATHS = ("/datasets", "/models", "/predict")
_LAST_PATHS = ("/models/{ref}/export", "/models/import")

_NAME = "example"
_ROW = {"mean radius": 14.2, "mean texture": 19.5}
_SPEC = {"dataset": _NAME, "target": "diagnosis", "features": list(_ROW), "name": _NAME}
_LATER_ROWS = [
    {"mean radius": radius, "mean texture": texture, "mean concavity": concavity}
    for radius, texture, concavity in [
        (11.5, 17.0, 0.03),
        (12.5, 21.5, 0.04),
        (13.5, 15.5, 0.07),
        (15.5, 22.0, 0.11),
        (17.5, 18.5, 0.15),
        (20.5, 24.0, 0.21),
    ]
]
_TENSORS = {"inputs": [{"name": "rows", "datatype": "FP64", "shape": [1, 2], "data": list(_ROW.values())}]}

BODIES: dict[str, dict[str, Any]] = {
    "create_dataset": {
        "A sample": {"sample": "breast_cancer", "name": _NAME},
        "Rows": {"rows": _LATER_ROWS, "name": "example-later"},
    },
    "create_model": {
        "1. Two classes": _SPEC,
        "2. With a tuned lasso, for /path and /compare": _SPEC | {"name": "example-lasso", "penalty": "lasso"},
        "3. A number, for /residuals": _SPEC | {"name": "example-number", "target": "mean concavity"},
        "4. Points, for /scorecard": _SPEC | {"name": "example-points", "model": "additive", "scorecard": {}},
        "5. A log link, for /rating-table": _SPEC
        | {"name": "example-rates", "target": "mean area", "features": ["diagnosis"], "model": {"loss": "gamma"}},
    },
    "predict": {"One row": {"model": _NAME, "rows": [_ROW]}},
    "predict_with": {"One row": {"rows": [_ROW]}},
    "compare": {"Two models": {"models": [_NAME, "example-lasso"], "metric": "auc"}},
    "evaluate": {"Scores": {"y_true": ["no", "no", "yes", "yes"], "y_score": [0.2, 0.6, 0.4, 0.9]}},
    "create_analysis": {"Would more rows help?": {"type": "learning_curve"}},
    "retrain_model": {"On later rows": {"dataset": "example-later"}},
    "put_alias": {"The newest": {"model": _NAME}},
    "put_log": {"By a field `id`": {"key": "id"}},
    "post_outcomes": {"One row": {"rows": [{"id": "p17", "diagnosis": "benign"}]}},
    "infer": {"One row": _TENSORS},
    "infer_version": {"One row": _TENSORS},
}
"""By operation, and then by title."""

_IN_PATHS = {"id": _NAME, "ref": _NAME, "name": _NAME, "alias": "prod", "version": "1", "format": "svg"}
_EXCEPTIONS = {
    ("get_path", "ref"): "example-lasso",
    ("get_residuals", "ref"): "example-number",
    ("retrain_model", "ref"): "example-number",
    ("get_scorecard", "ref"): "example-points",
    ("get_rating_table", "ref"): "example-rates",
    # Versions are not numbered again, so a second run still needs the first of `example`.
    ("delete_model", "ref"): "example-copy",
    ("get_plot", "name"): "roc",
    ("get_dataset_plot", "name"): "histograms",
}


def in_path(operation: str, parameter: str) -> str:
    return _EXCEPTIONS.get((operation, parameter), _IN_PATHS[parameter])


def in_order(paths: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    """What makes a thing comes before what reads it. The rest keep the order of their routes."""

    def place(path: str) -> tuple[bool, bool]:
        return path not in _FIRST_PATHS, path in _LAST_PATHS

    return {
        path: dict(sorted(paths[path].items(), key=lambda item: item[0] not in ("post", "put")))
        for path in sorted(paths, key=place)
    }
