"""A grid whose candidates drop different rows. They are compared first, and the winner then goes on with its own."""

from dataclasses import dataclass, replace

from app.features.frame import Source
from app.progress import Tick
from app.training.cv.experiment import Experiment, set_up
from app.training.cv.select import Tuning, tune
from app.training.data.splits import check_training_rows


@dataclass(frozen=True)
class Contest:
    """The experiment in which the candidates were compared, and how they did."""

    experiment: Experiment
    tuning: Tuning


def narrow_to_winner(experiment: Experiment, source: Source, tick: Tick) -> tuple[Contest, Experiment]:
    """The contest cannot be nested: a fold that chose to drop rows could not score those that the winner keeps."""
    contest = replace(experiment, scheme=replace(experiment.scheme, nested=False))
    tuning = tune(contest, source, tick)
    winner = contest.plan.candidates[tuning.final.candidate]
    observed = contest.observed.narrowed_to(winner)
    split = contest.split.among(observed.usable)
    check_training_rows(split.train, observed)
    alone = set_up(replace(contest.plan, candidates=[winner]), observed, split, source)
    return Contest(contest, tuning), replace(alone, notices=contest.notices, tuning_options=contest.tuning_options)
