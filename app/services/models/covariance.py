"""The covariance of a linear fit's coefficients, kept for the errors of marginal effects. Only jobs import this."""

import numpy as np

from app.compute.inference.coefficients import JointCovariance
from app.compute.inference.covariance import Covariance
from app.jobs.kinds import Attempt
from app.services.models.scores import COVARIANCE_FILE
from app.store.files import Files


def save_covariance(attempt: Attempt, joint: JointCovariance) -> None:
    local = attempt.scratch / COVARIANCE_FILE
    whitened = {name: array for name, array in vars(joint.whitened).items() if array is not None}
    np.savez(local, directions=joint.directions, inestimable=joint.inestimable, **whitened)
    attempt.keep(local, local.name)


def read_covariance(files: Files, name: str) -> JointCovariance:
    with files.open(name) as file:
        arrays = dict(np.load(file))
    directions, inestimable = arrays.pop("directions"), arrays.pop("inestimable")
    return JointCovariance(directions, Covariance(**arrays), inestimable)
