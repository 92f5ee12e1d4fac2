"""Records what a released build stores and answers, for thorough/test_released.py.

    python -m tests.store.record_release PATH_TO_BETAHAT FORMAT-COMMIT

Run it once for each release. It makes `released/FORMAT-COMMIT.tar.xz`, which holds the data directory and
`replies.json`.
"""

import json
import shutil
import socket
import sqlite3
import sys
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

from tests.service import Service, ok
from tests.simulated import FEATURES, as_rows, messy

RELEASED = Path(__file__).with_name("released")

RIDGE = {"type": "ridge", "lambda": 0.05}
MODELS = {
    "regression": {"target": "amount", "penalty": {"type": "lasso", "n_lambdas": 5}, "split": {"test": 0.2}},
    "interval": {"target": "amount", "penalty": "none", "weight": "w"},
    "log-target": {"target": "log(cost)", "penalty": "none"},
    "offset": {"target": "cost", "model": {"loss": "poisson"}, "offset": "exposure", "penalty": "none"},
    "two-class": {
        "target": "bought",
        "features": ["a", "log(b)", "colour", "b:colour", "year(day)"],
        "preprocess": {"missing_indicators": True, "clip": 0.05},
        "penalty": RIDGE,
        "threshold": "f1",
    },
    "multi-class": {"target": "grade", "features": ["a^2", "sqrt(b)", "weekday(day)"], "penalty": RIDGE},
    "tree": {"target": "bought", "model": {"type": "tree", "max_depth": 2}},
    "forest": {"target": "amount", "model": {"type": "forest", "n_trees": 3, "max_depth": 3}},
    "network": {"target": "bought", "model": {"type": "mlp", "hidden": [2]}},
    "additive": {"target": "amount", "model": {"type": "additive", "pairs": [["a", "b"]]}},
    "additive-classes": {"target": "grade", "model": "additive"},
    "monotone": {"target": "bought", "model": "additive", "monotone": {"a": "increasing"}},
    "boosted": {"target": "amount", "model": {"type": "boosting", "n_trees": 5}},
    "computed": {
        "target": "cost / exposure",
        "features": ["a / b", "cut(b, 1)", "if(a > 0, 1, 0)", "month(day)"],
        "where": "w > 0.6",
        "penalty": RIDGE,
    },
    "rate": {"target": "cost", "model": {"loss": "poisson"}, "exposure": "exposure", "penalty": "none"},
    "premium": {"target": "cost", "model": {"loss": "tweedie"}, "exposure": "exposure", "penalty": "none"},
}
MODEL_PARTS = ["", "/coefficients", "/effects", "/cv", "/path", "/history", "/confusion-matrix", "/roc", "/residuals"]
PREDICTION_OPTIONS = [{}, {"explain": True}, {"interval": 0.9}]


def table(n_rows, seed):
    columns = messy(n_rows, seed=seed)
    del columns["y"]
    columns["exposure"] = columns["w"] / 4
    tasks = {"amount": "regression", "cost": "positive", "bought": "binary", "grade": "multiclass"}
    return columns | {target: messy(n_rows, task=task, seed=seed)["y"] for target, task in tasks.items()}


def fill(service):
    """Returns the paths of what it stored, but for the models."""
    dataset = service.upload(table(80, seed=0))["id"]
    for name, spec in MODELS.items():
        service.train(dataset, name=name, **{"features": FEATURES} | spec)
    # The alias keeps the name on a version that is not the newest.
    service.train(dataset, name="regression", target="amount", features=["b"], cv="none")
    ok(service.http.put("/aliases/regression/prod", json={"model": "regression:1"}))
    importance = service.post("/models/regression/analyses", type="permutation_importance")["id"]
    evaluation = service.post("/models/two-class/analyses", type="evaluation", dataset=dataset)["id"]
    return [
        "/aliases/regression/prod",
        "/models/regression:2",
        f"/datasets/{dataset}",
        f"/datasets/{dataset}/rows?limit=10",
        f"/analyses/{importance}",
        f"/analyses/{evaluation}",
        f"/models/two-class/roc?on={evaluation}",
    ]


def replies(service, paths):
    # New rows, with gaps and an unseen level.
    rows = as_rows(table(12, seed=1))
    rows[0]["colour"] = "teal"
    return {
        "rows": rows,
        "resources": {path: ok(service.http.get(path)) for path in paths},
        "models": {name: model_replies(service, name, rows) for name in MODELS},
    }


def model_replies(service, name, rows):
    """Only the parts and options that this kind of model has."""
    parts = {part: service.http.get(f"/models/{name}{part}") for part in MODEL_PARTS}
    predictions = [
        (options, service.http.post("/predict", json={"model": name, "rows": rows, **options}))
        for options in PREDICTION_OPTIONS
    ]
    return {
        "parts": {part: reply.json() for part, reply in parts.items() if reply.is_success},
        "predictions": [
            {"options": options, "reply": reply.json()} for options, reply in predictions if reply.is_success
        ],
        "export": service.get(f"/models/{name}/export"),
    }


def back_up(data_dir, copy):
    """VACUUM leaves out deleted rows, such as those of finished jobs, which name their host."""
    shutil.copytree(data_dir / "files", copy / "files")
    with closing(sqlite3.connect(data_dir / "betahat.sqlite")) as connection:
        connection.execute("VACUUM INTO ?", [str(copy / "betahat.sqlite")])


def without_owner(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def record(betahat, archive):
    with tempfile.TemporaryDirectory() as scratch:
        release = Path(scratch, "release")
        with Service(Path(scratch), betahat=betahat) as service:
            answered = replies(service, fill(service))
            back_up(service.data_dir, release / "data")
        (release / "replies.json").write_text(json.dumps(answered))

        stored = b"".join(path.read_bytes() for path in release.rglob("*") if path.is_file())
        for private in (scratch, str(betahat.parent), socket.gethostname()):
            assert private.encode() not in stored, f"The recording mentions {private!r}."
        with tarfile.open(archive, "x:xz") as packed:
            for path in sorted(release.iterdir()):
                packed.add(path, path.name, filter=without_owner)


if __name__ == "__main__":
    command, release = sys.argv[1:]
    record(Path(command).absolute(), RELEASED / f"{release}.tar.xz")
