"""What a model's figures are subject to, in the words that the console, the report and the plots share."""

from collections.abc import Iterator

from app.spec.results import ModelReport
from app.spec.training import TrainingSpec
from app.training.plan.grid import winning_spec


def conditions(report: ModelReport) -> list[str]:
    """A sentence or two for each setting that changes what the figures mean."""
    return list(_conditions(report))


def _conditions(report: ModelReport) -> Iterator[str]:
    spec = report.spec
    if spec.where:
        yield f"It was fitted and scored only on the rows where “{spec.where}”."
    if spec.weight:
        yield (
            f"The fit and the figures are weighted by “{spec.weight}”: "
            "a share, a mean or a count of right answers is of that weight, and not of the rows."
        )
    if spec.exposure:
        yield (
            f"Each prediction is a rate times the row’s exposure, “{spec.exposure}”. "
            "Effects are on the rate, and errors are of the totals."
        )
    if spec.offset:
        yield f"The offset “{spec.offset}” is added to each row’s score as it is, and has no coefficient."
    if winning_spec(report).class_weight:
        yield "The classes were given equal weight in the fit, but not in the metrics, so it overstates the rarer ones."
    if held := [
        f"never {'lower' if direction == 'increasing' else 'higher'} for a higher “{name}”"
        for name, direction in spec.monotone.items()
    ]:
        yield f"It was constrained: other things equal, its prediction is {', and '.join(held)}."


def in_brief(spec: TrainingSpec) -> str:
    """For a plot, which may be passed on without its page."""
    parts = [spec.weight and f"weighted by {spec.weight}", spec.where and f"only where {spec.where}"]
    words = "; ".join(filter(None, parts))
    return words[:1].upper() + words[1:]


def scored_whole(spec: TrainingSpec) -> str:
    """What a share in the metrics is of."""
    return "weight" if spec.weight else "rows"


def fitted_whole(report: ModelReport) -> str:
    """What an effect's shares are of. More than `weight` can make rows count unequally in a fit."""
    spec = report.spec
    balanced = winning_spec(report).class_weight and report.kind == "additive"
    return "weight" if balanced or (spec.exposure and report.loss == "tweedie") else scored_whole(spec)
