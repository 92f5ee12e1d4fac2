"""Small models written by hand, whose predictions can be worked out by hand."""

import orjson

from app.scoring.model import Model
from app.scoring.requests.prediction import LoadedModel, Prediction
from app.scoring.requests.replies import json_reply
from app.spec.prediction import PredictOptions

LINEAR = {"type": "linear", "link": "identity", "intercepts": [1], "coefficients": [[2, 10, 3]], "means": [4, 0.25, 2]}
"""1 + 2 x + 10 [k = b] + 3 x [k = b]."""
TREE = {
    "columns": [0, 1],
    "thresholds": [5, 0.5],
    "left": [2, 3],
    "right": [1, 4],
    "values": [[0.1], [0.4], [0.9]],
    "rows": [3, 2, 1],
}
"""0.1 up to x = 5, then 0.9 if k = b, else 0.4."""
STUMP = {"columns": [], "thresholds": [], "left": [], "right": [], "values": [[0.5]], "rows": [6]}
FOREST = {"type": "forest", "trees": [TREE, STUMP]}
NETWORK = {
    "type": "network",
    "link": "identity",
    "activation": "relu",
    "layers": [{"weights": [[1, 0, 0], [0, 1, 0]], "biases": [-5, 0]}, {"weights": [[2, 10]], "biases": [1]}],
}
"""1 + 2 max(x - 5, 0) + 10 [k = b]."""
BOOSTED = {"type": "boosting", "bases": [2], "trees": [[TREE, STUMP]]}


def effect(axes, values):
    zeros = [0] * len(values)
    return {"axes": axes, "effect": [values], "std_error": [zeros], "share": zeros, "importance": [1], "edf": 1}


ADDITIVE = {
    "type": "additive",
    "link": "identity",
    "bases": [1],
    "effects": [
        effect([{"input": 0, "knots": [4, 6, 6.5]}], [0, 4, 5, 0]),
        effect([{"input": 0, "knots": [0, 10]}, {"input": 1}], [0, 0, 0, 10, -10, 0, 0, 0, 0]),
    ],
}
"""1 + a curve through (4, 0), (6, 4) and (6.5, 5), + x where k = a and - x where k = b."""
TWO_CLASSES = {"task": "classification", "classes": ["no", "yes"], "threshold": 0.5}
THREE_CLASSES = {"task": "classification", "classes": [10, 20, 30]}
SOFTMAX = LINEAR | {"link": "softmax", "intercepts": [0, -5, 0], "coefficients": [[0, 0, 0], [1, 0, 0], [0, 9, 1]]}
INPUTS = [{"name": "x", "type": "numeric"}, {"name": "k", "type": "categorical"}]
WITH_OFFSET = {"offset": "o", "inputs": [*INPUTS, {"name": "o", "type": "numeric"}]}
ROWS = [{"x": 5, "k": "a"}, {"x": 6, "k": "a"}, {"x": 7, "k": "b"}]


def document(predictor=LINEAR, *, function=None, missing="mean", unseen="average", **fields):
    """A model's JSON. Its columns are x (or a function of it), k=b and x:k=b."""
    encoding = {
        "numbers": [{"column": "x", "fill": 4, "range": [0, 10]}],
        "labels": [{"column": "k", "levels": ["a", "b"], "shares": [0.75, 0.25], "reference": 0}],
        "terms": [
            {"factors": [{"variable": 0, "function": function}]},
            {"labels": [0]},
            {"factors": [{"variable": 0}], "labels": [0]},
        ],
        "missing": missing,
        "unseen": unseen,
    }
    if predictor.get("type") == "additive":
        del encoding["terms"][-1], encoding["labels"][0]["reference"]
    model = {"format_version": 1, "task": "regression", "target": {"name": "y", "type": "numeric"}, "inputs": INPUTS}
    return orjson.loads(orjson.dumps(model | {"encoding": encoding, "predictor": predictor} | fields))


def load(*arguments, **fields):
    return LoadedModel("mdl_test", Model.model_validate(document(*arguments, **fields)))


def predict(loaded, rows, **options):
    """The reply of `/predict`."""
    prediction = Prediction(loaded, PredictOptions(**options), "rows")
    answer = prediction.answer(loaded.binder.bind_objects(rows, prediction.options.keep))
    return orjson.loads(json_reply(prediction, answer))
