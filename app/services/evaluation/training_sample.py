"""Some of the rows that a model was trained on, read again from its dataset."""

from contextlib import closing

import numpy as np

from app.blocks.parquet import RowGroups
from app.compute.arrays import Ints
from app.compute.metrics.scores import Scores
from app.features.frame import Frame, join_frames, take_rows
from app.services.datasets import datasets
from app.services.evaluation.scored_model import ScoredModel
from app.services.models.scores import load_scores

_MAX_BLOCKS = 8


def has_its_dataset(scored: ScoredModel) -> bool:
    return datasets.find_if_kept(scored.context, scored.model.dataset) is not None


def training_sample(scored: ScoredModel, size: int) -> tuple[Frame, Scores]:
    context = scored.context
    scores = load_scores(context, scored.model, "train").scores.weighted_rows()
    dataset = datasets.find_ready(context, scored.model.dataset or "")
    parts = []
    with closing(RowGroups(context.files.filesystem, *dataset.paths(context.files))) as groups:
        drawn = _draw(scores.rows, groups, size)
        for group, picked in drawn.items():
            frame = groups.read(group, [column.name for column in scored.scoring.inputs])
            parts.append(take_rows(frame, scores.rows[picked] - groups.rows(group).start))
    return join_frames(parts), scores.take(np.concatenate(list(drawn.values())))


def _draw(rows: Ints, groups: RowGroups, size: int) -> dict[int, Ints]:
    """Random indices into `rows`, by row group. Only a few groups, spread over the table, are used."""
    spans = {}
    for row in rows[evenly(len(rows), _MAX_BLOCKS)]:
        group = groups.holding(row)
        block = groups.rows(group)
        spans[group] = np.searchsorted(rows, [block.start, block.stop])
    share = min(1, size / sum(stop - start for start, stop in spans.values()))
    random = np.random.default_rng(0)
    return {
        group: start + random.choice(stop - start, round(share * (stop - start)), replace=False)
        for group, (start, stop) in spans.items()
    }


def evenly(size: int, count: int) -> Ints:
    return np.linspace(0, size - 1, min(size, count)).astype(np.intp)
