"""From a model's raw outputs to the scores that metrics and curves read."""

from dataclasses import dataclass

import numpy as np

from app.compute.arrays import Bools, Floats, Ints
from app.compute.design.blocks import in_batches
from app.compute.links import Link
from app.compute.metrics.platt import fit_sigmoids
from app.compute.metrics.scores import Scores
from app.scoring.scorer import Predicted
from app.training.data.observations import Observations
from app.training.models.fold_model import Sigmoids

_COPIES_IN_A_FIT = 8


@dataclass(frozen=True)
class Outputs:
    link: Link | None
    rows: Ints
    """Ascending."""
    z: Floats
    """(outputs, n)."""

    @classmethod
    def among(cls, link: Link | None, z: Floats, chosen: Bools) -> "Outputs":
        """From outputs that have a place for every row of the table."""
        rows: Ints = np.arange(len(chosen), dtype=np.int32)
        return cls(link, rows, z) if chosen.all() else cls(link, rows[chosen], z.compress(chosen, axis=1))

    def calibration(self, observed: Observations) -> Sigmoids:
        y, weights = observed.truth(self.rows)
        positives = np.array([1]) if len(self.z) == 1 else np.arange(len(self.z))
        batches = in_batches(len(self.z), _COPIES_IN_A_FIT * len(y))
        return [line for batch in batches for line in fit_sigmoids(self.z[batch], y == positives[batch, None], weights)]

    def scores(self, observed: Observations, calibration: Sigmoids | None = None) -> Scores:
        z = self.z
        if calibration is not None:
            slopes, intercepts = np.array(calibration).T[:, :, None]
            z = slopes * z + intercepts
        return observed.scores(self.rows, Predicted.of(self.link, z))
