"""Text as words: its time beside scikit-learn's, and its time and memory on many texts."""

import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from benchmarks.harness import Row, Run, alternate, at_least, at_most, memory_within, seconds
from benchmarks.peer import SCRIPTS
from benchmarks.service import betahat

_LETTERS = np.array(list("etaoinshrdlucmfwypvbgk"))
_JOB_MEMORY = 4 * 2**30


def against_tf_idf(run: Run) -> Iterator[Row]:
    """On the column with the most text of each `--texts` table, or else on a synthetic one."""
    named = [table.rpartition("=") for table in run.texts]
    multiline = pyarrow.csv.ParseOptions(newlines_in_values=True)
    tables = [(Path(file).name, pyarrow.csv.read_csv(file, parse_options=multiline), y) for file, _, y in named]
    file = run.scratch / "texts.parquet"
    with betahat(run.scratch) as service:
        for name, table, target in tables or [("synthetic texts", texts(run.scaled(5000), 15), "y")]:
            column = _most_text(table)
            task = "regression" if pa.types.is_floating(table[target].type) else "classification"
            pq.write_table(table.select([column, target]), file)
            spec = {"dataset": service.upload(file)["id"], "target": target, "task": task, "cv": "none"}
            spec["features"] = [f"words({column})"]
            service.train(spec)
            taken = alternate({"ours": partial(seconds, service.train, spec)}, run.repeats)["ours"]
            row = Row(f"words({column}) without folds, on {name}: {len(table):,} rows", f"{taken:.2f} s")
            if not run.ours_alone and (run.peers / "bin/python").exists():
                command = [run.peers / "bin/python", SCRIPTS / "tf_idf.py", file, column, target, task]
                theirs = float(subprocess.check_output([*command, str(run.repeats)]))
                row.others.append(f"scikit-learn {theirs:.2f} s")
                row.target = at_least(theirs / taken, 3, "×")
            yield row


def many_texts(run: Run) -> Iterator[Row]:
    file = run.scratch / "texts.parquet"
    n_rows = run.scaled(200_000)
    usages = []
    with betahat(run.scratch) as service:
        for size in (n_rows // 10, n_rows):
            pq.write_table(texts(size, 50), file)
            spec = {"dataset": service.upload(file)["id"], "target": "y", "features": ["words(text)"], "cv": "none"}
            usages.append(service.watch(service.train, spec))
    tenth, whole = usages
    yield Row(
        f"words() without folds, on {n_rows:,} texts of 50 words",
        f"{whole.seconds:.1f} s",
        target=at_most(whole.seconds / tenth.seconds, 12, "× the time for a tenth"),
        memory=memory_within(whole.peak_memory, _JOB_MEMORY),
    )


def texts(n_rows: int, n_words: int) -> pa.Table:
    """Made-up words, as common as Zipf's law has them, of which a tenth bear on the class."""
    random = np.random.default_rng(0)
    words = np.array(["".join(random.choice(_LETTERS, length)) for length in random.integers(2, 10, 50_000)], object)
    frequencies = 1 / np.arange(1, len(words) + 1)
    chosen = random.choice(len(words), (n_rows, n_words), p=frequencies / frequencies.sum())
    effects = random.normal(size=len(words)) * (random.random(len(words)) < 0.1)
    log_odds = effects[chosen].sum(axis=1)
    y = log_odds - log_odds.mean() + random.logistic(size=n_rows) > 0
    return pa.table({"text": [" ".join(words[row]) for row in chosen], "y": y})


def _most_text(table: pa.Table) -> str:
    names = [field.name for field in table.schema if pa.types.is_string(field.type)]
    return max(names, key=lambda name: pc.sum(pc.utf8_length(table[name])).as_py())
