"""The requests that people send first: only a target, and a small one on a fresh install."""

import subprocess
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from benchmarks.data import FASHION_MNIST, Shape, fashion_mnist, synthetic
from benchmarks.harness import Row, Run, alternate, at_least, at_most, seconds
from benchmarks.peer import SCRIPTS
from benchmarks.service import Json, betahat

_CHURN = Path(__file__).parent.parent / "examples/churn.csv"


def default_request(run: Run) -> Iterator[Row]:
    """On each `--classes` table, or else on tables of the same shapes as those on the performance page."""
    with betahat(run.scratch) as service:
        for name, table, target in _tables(run):
            file = run.scratch / "table.parquet"
            pq.write_table(table, file)
            spec = {"dataset": service.upload(file)["id"], "target": target, "task": "classification"}
            model = service.train(spec)
            taken = alternate({"ours": partial(seconds, service.train, spec)}, run.repeats)["ours"]
            row = Row(f"Only a target, on {name}: {len(table):,} × {len(model['inputs'])}", f"{taken:.3f} s")
            if model["spec"]["penalty"]["search"]:
                whole_path = service.train(spec | {"penalty": {"search": "full"}})
                excess = model["metrics"]["cv"]["log_loss"] / whole_path["metrics"]["cv"]["log_loss"] - 1
                row.agreement = at_most(100 * excess, 0.5, "% above the whole path's held-out loss", "+.2f")
            if not run.ours_alone and (run.peers / "bin/python").exists():
                pq.write_table(table.select([target, *(each["name"] for each in model["inputs"])]), file)
                command = [run.peers / "bin/python", SCRIPTS / "default_logistic.py", file, target, str(run.repeats)]
                theirs = float(subprocess.check_output(command))
                row.others.append(f"LogisticRegressionCV {theirs:.3f} s")
                row.target = at_least(theirs / taken, _speedup_wanted(model), "×")
            yield row


def first_model(run: Run) -> Iterator[Row]:
    for kind in ("additive", "linear"):

        def first(kind: str = kind) -> float:
            with betahat(run.scratch, {"NUMBA_CACHE_DIR": tempfile.mkdtemp(dir=run.scratch)}) as service:
                form = {"target": "churned", "model": kind}
                return seconds(partial(service.create, "/models", files={"file": _CHURN.read_bytes()}, data=form))

        taken = alternate({"ours": first}, run.repeats)["ours"]
        work = f"A first model, on examples/churn.csv ({kind}), from the first answer with no kernel compiled"
        yield Row(work, f"{taken:.2f} s", target=at_most(taken, 5, " s"))


def _speedup_wanted(model: Json) -> float:
    """On a small table much of the time is the request's own."""
    if model["fit"]["n_rows"] < 1000:
        return 1
    return 3 if len(model["classes"]) > 2 else 5


def _tables(run: Run) -> Iterator[tuple[str, pa.Table, str]]:
    for given in run.classes:
        file, _, target = given.rpartition("=")
        yield Path(file).name, (pq.read_table if file.endswith(".parquet") else pyarrow.csv.read_csv)(file), target
    if run.classes:
        return
    yield "a small table", synthetic(Shape(250, 30, "logistic", correlation=0.9)).arrow(), "y"
    yield "a table with labels", synthetic(Shape(run.scaled(41_000), 10, "logistic", levels=(6,) * 10)).arrow(), "y"
    if FASHION_MNIST.exists():
        yield "Fashion-MNIST", fashion_mnist(run.scaled(5000)).arrow(), "y"
