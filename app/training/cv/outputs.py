"""From a model's raw outputs to the scores that metrics and curves read."""

from dataclasses import dataclass

import numpy as np

from app.compute.arrays import Bools, Floats, Ints
from app.compute.links import Link, respond
from app.compute.metrics.platt import fit_sigmoid
from app.compute.metrics.scores import Scores
from app.training.data.observations import Observations
from app.training.models.fold_model import Sigmoids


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
        positives = [1] if len(self.z) == 1 else range(len(self.z))
        return [fit_sigmoid(z, y == positive, weights) for z, positive in zip(self.z, positives, strict=True)]

    def scores(self, observed: Observations, calibration: Sigmoids | None = None) -> Scores:
        z = self.z
        if calibration is not None:
            slopes, intercepts = np.array(calibration).T[:, :, None]
            z = slopes * z + intercepts
        y, weights = observed.truth(self.rows)
        predicted, log_odds = predictions(self.link, z)
        return Scores(self.rows, y, predicted, weights, log_odds)


def predictions(link: Link | None, z: Floats) -> tuple[Floats, Floats | None]:
    """Outputs (outputs, n) as `Scores.predicted` and `Scores.log_odds`."""
    if link is None:
        return z[0] if len(z) == 1 else z.T, None
    return respond(link, z), z[0] if link == "logit" else None
