"""The rows, folds and strengths on which an analysis refits a model."""

from dataclasses import dataclass

from app.analyses.specs import AXIS_PATHS
from app.features.frame import Source
from app.spec.analyses import Axis
from app.training.cv.driver import fitters
from app.training.data.folds import FINAL
from app.training.data.observations import read_rows
from app.training.data.splits import split_rows
from app.training.lambdas import Lambdas, stated_strengths
from app.training.plan.experiment import Experiment, set_up
from app.training.plan.plan import Plan


@dataclass(frozen=True)
class Variants:
    """Each candidate at each of its strengths is one point of a curve."""

    experiment: Experiment
    strengths: list[Lambdas]

    @classmethod
    def of(cls, plan: Plan, source: Source) -> "Variants":
        rows = read_rows(plan, source)
        experiment = set_up(plan, rows, split_rows(plan, rows, source), source)
        strengths = [
            stated_strengths(candidate.spec.penalty, candidate.spec.model.loss)
            or next(fitters(experiment, candidate, [FINAL], source)).strengths()
            for candidate in experiment.plan.candidates
        ]
        return cls(experiment, strengths)

    def values(self, axis: Axis) -> list[float]:
        if axis == "lambda":
            return self.strengths[0].lambdas.tolist()
        return [int(candidate.params[AXIS_PATHS[axis]]) for candidate in self.experiment.plan.candidates]
