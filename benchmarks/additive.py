"""The additive model: its test loss beside that of its rivals, and its time alone, at size and within `auto`."""

import json
import statistics
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from app.compute.arrays import Floats
from benchmarks.data import Shape, Table, synthetic, write_parquet
from benchmarks.harness import Row, Run, alternate, at_least, at_most, seconds, training_memory
from benchmarks.peer import SCRIPTS, versions
from benchmarks.service import Json, Service, betahat

_WITHOUT_FOLDS = {"model": "additive", "cv": "none"}


@dataclass(frozen=True)
class _Result:
    row: Row
    over_boosting: float
    speedup: float | None


def against_ebm(run: Run) -> Iterator[Row]:
    results = []
    with betahat(run.scratch) as service:
        for table in _tables(run):
            results.append(_race(run, service, *table))
            yield results[-1].row
    ratio = statistics.geometric_mean(result.over_boosting for result in results)
    summary = Row(
        f"The geometric mean of these {len(results)}", agreement=at_most(ratio, 0.98, " of boosting's loss", ".3f")
    )
    if speedups := [result.speedup for result in results if result.speedup]:
        summary.target = at_least(statistics.geometric_mean(speedups), 10, "× EBM")
    yield summary


def automatic(run: Run) -> Iterator[Row]:
    """`auto` with its default folds must answer within the default wait."""
    wide = synthetic(Shape(250, 750))
    wide = replace(wide, y=(wide.y > np.median(wide.y)).astype(float))
    times = []
    with betahat(run.scratch) as service:
        for name, table, target in [*_tables(run), ("a wide table of two classes", wide.arrow(), "y")]:
            if "part" in table.column_names:
                file, _ = _write_parts(table, run.scratch)
            else:
                pyarrow.csv.write_csv(table, file := run.scratch / "table.csv")
            spec = {"dataset": service.upload(file)["id"], "target": target, "model": "auto"}
            model = service.train(spec)
            times.append(alternate({"ours": partial(seconds, service.train, spec)}, run.repeats)["ours"])
            yield Row(
                f"`auto`, on {name}: {model['fit']['n_rows']:,} × {len(model['inputs'])}, {model['kind']}",
                f"{times[-1]:.1f} s",
                target=at_most(times[-1], 30, " s", ".1f"),
            )
    median = statistics.median(times[:-1])
    yield Row("The median, less the wide table", f"{median:.1f} s", target=at_most(median, 5, " s", ".1f"))


def steps(run: Run) -> Iterator[Row]:
    """Beside curves without pairs and, for two classes, optbinning's scorecard."""
    with betahat(run.scratch) as service:
        for table in _tables(run):
            yield _race_in_steps(run, service, *table)


def _race_in_steps(run: Run, service: Service, name: str, table: pa.Table, target: str) -> Row:
    train, test = _write_parts(table, run.scratch)
    spec = {"dataset": service.upload(train)["id"], "target": target, "cv": "none"}
    actual = pyarrow.csv.read_csv(test)[target].to_numpy()
    test_loss = partial(_test_loss, service, service.upload(test)["id"], actual)
    curves = test_loss(service.train(spec | {"model": {"type": "additive", "pairs": 0}}))
    spec["model"] = {"type": "additive", "shape": "steps"}
    model = service.train(spec)
    items = service.http.get(f"/models/{model['id']}/effects").raise_for_status().json()["items"]
    taken = alternate({"ours": partial(seconds, service.train, spec)}, run.repeats)["ours"]
    row = Row(
        f"Steps, on {name}: {model['fit']['n_rows']:,} × {len(model['inputs'])}",
        f"{taken:.2f} s, {sum(len(item['values']) for item in items)} steps and levels",
        agreement=at_most(test_loss(model) / curves, 1.03, " of the curves' loss", ".3f"),
    )
    python = run.optbinning / "bin/python"
    if len(model["classes"] or ()) == 2 and not run.ours_alone and python.exists():
        printed = subprocess.check_output([python, SCRIPTS / "scorecard.py", train, test, target])
        version, theirs, n_bins, predicted = json.loads(printed)
        versions.add(version)
        ratio = _loss(actual, np.array(predicted), model) / curves
        row.others.append(f"optbinning {theirs:.2f} s, {n_bins} bins, and {ratio:.3f}")
    return row


def _tables(run: Run) -> list[tuple[str, pa.Table, str]]:
    """Each `--table` with its name and target, or else a synthetic one."""
    named = [table.rpartition("=") for table in run.tables]
    tables = [(Path(file).name.partition(".")[0], pyarrow.csv.read_csv(file), target) for file, _, target in named]
    return tables or [("a synthetic table", _curved(Shape(run.scaled(20_000), 10)).arrow(), "y")]


def large(run: Run) -> Iterator[Row]:
    table = _curved(Shape(run.scaled(1_000_000), 20))
    with betahat(run.scratch) as service:
        for task, y in ("regression", table.y), ("two classes", (table.y > np.median(table.y)).astype(float)):
            dataset = service.upload(write_parquet(run.scratch / "table.parquet", iter([replace(table, y=y)])))
            usage = service.watch(service.train, {"dataset": dataset["id"], "target": "y", **_WITHOUT_FOLDS})
            yield Row(
                f"An additive model without folds ({task}), {len(y):,} × {len(table.x)}",
                f"{usage.seconds:.1f} s",
                target=at_most(usage.seconds, 60, " s", ".1f"),
                memory=training_memory(usage.peak_memory, table.x.size + y.size),
            )


def _curved(shape: Shape) -> Table:
    """Half the inputs have a curve or a step, and there are three pairs."""
    table = synthetic(shape)
    x = table.x
    curves = sum(np.sin((1 + j % 3) * x[j]) + (x[j] > j % 2) for j in range(0, len(x), 2))
    return replace(table, y=table.y + curves + x[0] * x[3] + np.abs(x[1] - x[5]) + (x[2] > 0) * x[7])


def _race(run: Run, service: Service, name: str, table: pa.Table, target: str) -> _Result:
    train, test = _write_parts(table, run.scratch)
    spec = {"dataset": service.upload(train)["id"], "target": target}
    actual = pyarrow.csv.read_csv(test)[target].to_numpy()
    test_loss = partial(_test_loss, service, service.upload(test)["id"], actual)
    boosting = test_loss(service.train(spec | {"model": "boosting", "cv": "none"}))
    model = service.train(spec | _WITHOUT_FOLDS)
    ratio = test_loss(model) / boosting
    taken = alternate({"ours": partial(seconds, service.train, spec | _WITHOUT_FOLDS)}, run.repeats)["ours"]
    pairs = sum(len(effect["axes"]) == 2 for effect in model["effects"])
    row = Row(
        f"Additive, on {name}: {model['fit']['n_rows']:,} × {len(model['inputs'])}, {pairs} pairs",
        f"{taken:.2f} s",
        [f"linear {test_loss(service.train(spec | {'cv': 'none'})) / boosting:.3f} of boosting's loss"],
        target=at_most(seconds(service.train, spec | {"model": "additive"}), 30, " s with folds", ".1f"),
        agreement=at_most(ratio, 1.12, " of boosting's loss", ".3f"),
    )
    if run.ours_alone or not (run.peers / "bin/python").exists():
        return _Result(row, ratio, None)
    command = [run.peers / "bin/python", SCRIPTS / "ebm.py", train, test, target, model["task"]]
    version, theirs, predicted = json.loads(subprocess.check_output(command))
    versions.add(version)
    row.others.append(f"EBM {theirs:.1f} s, and {_loss(actual, np.array(predicted), model) / boosting:.3f}")
    return _Result(row, ratio, theirs / taken)


def _write_parts(table: pa.Table, folder: Path) -> tuple[Path, Path]:
    """The test rows are those whose `part` says so, or without that column every fourth."""
    tested = np.arange(len(table)) % 4 == 3
    if "part" in table.column_names:
        tested = table["part"].to_numpy() == "test"
        table = table.drop_columns("part")
    pyarrow.csv.write_csv(table.filter(~tested), folder / "train.csv")
    pyarrow.csv.write_csv(table.filter(tested), folder / "test.csv")
    return folder / "train.csv", folder / "test.csv"


def _test_loss(service: Service, dataset: str, actual: Floats, model: Json) -> float:
    reply = service.http.post("/predict", json={"model": model["id"], "dataset": dataset}).raise_for_status().json()
    return _loss(actual, np.array(reply.get("probabilities") or reply["predictions"]), model)


def _loss(actual: Floats, predicted: Floats, model: Json) -> float:
    """Squared error, or log loss."""
    if model["classes"] is None:
        return float(np.mean((actual - predicted) ** 2))
    return float(-np.log(np.maximum(predicted[actual[:, None] == model["classes"]], 1e-15)).mean())
