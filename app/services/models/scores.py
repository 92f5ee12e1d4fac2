"""Stored predictions beside the truth, from which every curve is drawn without refitting.

They are plain Arrow files: writing one is a copy, where Parquet would encode every value.
"""

from dataclasses import dataclass, fields
from typing import get_args

import numpy as np
import pyarrow as pa

from app.compute.metrics.scores import Scores
from app.errors import Invalid
from app.jobs.kinds import Attempt, file_name
from app.services import records
from app.services.context import Context
from app.services.models.registry import ReadyModel
from app.spec.results import ScoredRows
from app.store.files import Files
from app.store.tables import analyses

COVARIANCE_FILE = "covariance.npz"
"""Beside the scores of a model whose report has `tests`."""


@dataclass(frozen=True)
class StoredScores:
    on: str
    dataset: str | None
    """The dataset whose rows `scores.rows` counts."""
    scores: Scores


def save_scores(attempt: Attempt, on: str, scores: Scores) -> None:
    """An analysis saves its scores with its own id as `on`, and sets `has_scores`."""
    arrays = {field.name: getattr(scores, field.name) for field in fields(Scores)}
    batch = pa.record_batch({name: _to_arrow(array) for name, array in arrays.items() if array is not None})
    local = attempt.scratch / f"{on}.arrow"
    with pa.ipc.new_file(str(local), batch.schema) as writer:
        writer.write_batch(batch)
    attempt.keep(local, local.name)


def load_scores(context: Context, model: ReadyModel, on: str | None) -> StoredScores:
    """`on` is `test`, `cv`, `validation`, `train` or an analysis id; by default the first of those that exists."""
    on = on or next((rows for rows in get_args(ScoredRows) if rows in model.scored), "")
    dataset, name = locate_scores(context, model, on)
    return StoredScores(on, dataset, read_scores(context.files, name))


def locate_scores(context: Context, model: ReadyModel, on: str) -> tuple[str | None, str]:
    """The dataset that was scored, and the file."""
    if on in model.scored:
        return model.dataset, file_name(model.id, model.attempt or "", f"{on}.arrow")
    analysis = _scored_analysis(context, model, on)
    return analysis.dataset, file_name(on, analysis.attempt, f"{on}.arrow")


def read_scores(files: Files, name: str) -> Scores:
    # Mapping a local file shares its pages among requests, and reads only the columns that are used.
    with pa.memory_map(files.path(name)) if files.is_local else files.open(name) as file:
        batch = pa.ipc.open_file(file).get_batch(0)
    return Scores(**{name: _to_numpy(batch[name]) for name in batch.column_names})


def _scored_analysis(context: Context, model: ReadyModel, on: str) -> records.Record:
    query = records.select(analyses, "attempt", "dataset", "has_scores").filter_by(id=on, model=model.id)
    with context.database.read() as connection:
        analysis = connection.execute(query).first()
    if analysis:
        records.require_ready("analysis", analysis)
        if analysis.has_scores:
            return analysis
    lacking = f"has no scores on {on[:100]!r}" if on else "was imported without scores"
    choices = " or ".join([*map(repr, model.scored), "the id of one of its evaluation analyses"])
    raise Invalid("no_scores", f"The model {model.id} {lacking}. Set `on` to {choices}.", field="on")


def _to_arrow(array: np.ndarray) -> pa.Array:
    flat = pa.array(array.ravel())
    return flat if array.ndim == 1 else pa.FixedSizeListArray.from_arrays(flat, array.shape[1])


def _to_numpy(array: pa.Array) -> np.ndarray:
    if pa.types.is_fixed_size_list(array.type):
        return array.flatten().to_numpy().reshape(-1, array.type.list_size)
    return array.to_numpy(zero_copy_only=False)
