"""The rows, folds and lambdas on which an analysis refits a model."""

from dataclasses import dataclass

from app.analyses.specs import AXIS_PATHS
from app.features.frame import Source
from app.spec.analyses import Axis
from app.training.cv.driver import FoldDriver
from app.training.cv.experiment import Experiment, read_and_split, set_up
from app.training.cv.rulings import rule
from app.training.lambdas import Lambdas
from app.training.plan.plan import Plan


@dataclass(frozen=True)
class Variants:
    """Each candidate at each of its lambdas is one point of a curve."""

    experiment: Experiment
    lambdas: list[Lambdas]

    @classmethod
    def of(cls, plan: Plan, source: Source) -> "Variants":
        rows = read_and_split(plan, source)
        experiment = set_up(rule(plan, rows), rows)
        return cls(experiment, [FoldDriver(experiment, each, source).lambdas for each in experiment.plan.candidates])

    def driver(self, index: int, source: Source) -> FoldDriver:
        return FoldDriver(self.experiment, self.experiment.plan.candidates[index], source, self.lambdas[index])

    def values(self, axis: Axis) -> list[float]:
        if axis == "lambda":
            return self.lambdas[0].values.tolist()
        return [int(candidate.params[AXIS_PATHS[axis]]) for candidate in self.experiment.plan.candidates]
