"""Chooses the held-out errors from which a regression's intervals are taken."""

from collections.abc import Mapping

import numpy as np

from app.compute.metrics.scores import Scores, pool
from app.scoring.conformal import Conformal
from app.scoring.model import Model
from app.spec.results import ScoredRows
from app.spec.training import TrainingSpec


def conformal_for(model: Model, scores: Mapping[ScoredRows, Scores], request: TrainingSpec) -> Conformal | None:
    """None for a model that has exact intervals, or no held-out scores."""
    if model.classes is not None or model.predictor.has_exact_intervals:
        return None
    # After a time split, only the later rows show how errors grow once the training period is over.
    unused = {"train", "cv"} if request.split and request.split.time else {"train"}
    held_out = [own for on, own in scores.items() if on not in unused]
    if not held_out or not len((rows := pool(held_out).weighted_rows()).actual):
        return None
    link = model.predictor.output_link(None)
    never_negative = model.smearing is None and all(own.actual.min() >= 0 for own in scores.values())
    return Conformal.of(
        rows.actual,
        rows.predicted,
        rows.weights_or_ones if request.weight_type == "frequency" else np.broadcast_to(1.0, len(rows.actual)),
        ratios=link == "log",
        least=0 if never_negative else None,
        most=1 if link == "logit" else None,
    )
