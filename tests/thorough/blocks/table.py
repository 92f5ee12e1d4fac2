"""A stored table with awkward columns, and functions on its blocks that Dask workers can import."""

import os
import signal
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from app.errors import Invalid

N_ROWS, GROUP_ROWS, N_GROUPS = 2_650, 100, 27
_random = np.random.default_rng(0)
X = _random.lognormal(sigma=4, size=N_ROWS)
DOTTED = np.where(_random.random(N_ROWS) < 0.1, np.nan, _random.normal(size=N_ROWS))
WEIGHTS = _random.random(N_ROWS)
# Later row groups have levels that earlier ones lack.
LABELS = [None if row % 7 == 0 else f"level {row // 1000 + row % 2}" for row in range(N_ROWS)]
NAMES = ["x.y", "label", "x"]


def write_table(filesystem, path):
    columns = {
        "x": X,
        "count": np.arange(N_ROWS),
        "x.y": pa.array(DOTTED, from_pandas=True),
        "label": pa.array(LABELS).dictionary_encode(),
    }
    pq.write_table(pa.table(columns), path, filesystem=filesystem, row_group_size=GROUP_ROWS, compression="none")


def spelt(labels):
    return [labels.levels[code] if code >= 0 else None for code in labels.codes]


@dataclass
class Block:
    frame: dict
    first_row: int
    weights: np.ndarray


def itself(block):
    return block


def sums(block, power):
    return len(block.weights), np.array([block.weights @ block.frame["x"] ** power, np.nansum(block.frame["x.y"])])


def sum_of_powers(source, power):
    return source.blocks(NAMES, Block, {"weights": WEIGHTS}).total(sums, power)[1].tolist()


def refuse_late_rows(_, first_row):
    if first_row >= 1000:
        raise Invalid("bad_value", f"Row {first_row} is bad.", field="x")


def refuse_late_blocks(block):
    refuse_late_rows(block.frame, block.first_row)


def process_id(*_):
    return os.getpid()


def sums_after_killing(block, victim, power):
    """Kills a process in the middle of a pass, from the victim's own task if it is a worker."""
    worker, pid = victim
    if worker == os.getpid():
        os.kill(pid, signal.SIGKILL)
    return sums(block, power)
