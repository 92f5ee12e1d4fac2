"""What a model's notes say of `model: auto`: what it chose and why, or that it could do better."""

from collections.abc import Iterator

import numpy as np

from app.errors import Notice
from app.spec.results import Fit
from app.training.cv.select import Pick, Tuning, best_of_options
from app.training.plan.plan import Plan
from app.wording import listed

_POINTER = "Or set `model` to 'auto', which takes in text, dates and curves by itself."


def pointing_to_auto(notices: list[Notice], plan: Plan) -> list[Notice]:
    """Once, after the advice on text, or else on dates, or else on curves."""
    skipped = [each for each in notices if each.code == "column_skipped" and each.severity == "warning"]
    of_text = [each for each in skipped if each.column and plan.profiles[each.column].type == "text"]
    advice = [*of_text, *skipped, *(each for each in notices if each.code == "nonlinear")]
    # For a scorecard, `auto` means no more than steps.
    if not advice or plan.candidates[0].option or plan.request.scorecard:
        return notices
    pointing = advice[0].model_copy(update={"message": f"{advice[0].message} {_POINTER}"})
    return [pointing if each is advice[0] else each for each in notices]


def model_chosen(tuning: Tuning, fit: Fit) -> Iterator[Notice]:
    """`tuning` is the one in which all the candidates took part."""
    winner = tuning.winner.candidate
    option = winner.option
    if option is None:
        return
    link = " with a log link" if winner.spec.model.type == "additive" and fit.link == "log" else ""
    message = f"`auto` chose {option.title}{link}, because {option.sole_because or _against_runner_up(tuning)}."
    if option.added_terms:
        message += f" It added the {'term' if len(option.added_terms) == 1 else 'terms'} {listed(option.added_terms)}."
    yield Notice(code="model_chosen", message=message)


def _against_runner_up(tuning: Tuning) -> str:
    plan = tuning.experiment.plan
    sign = -1 if plan.higher_is_better else 1

    def score(pick: Pick) -> float:
        return float(tuning.trials[pick.candidate].curve.mean[pick.point])

    curves = dict(enumerate(trial.curve for trial in tuning.trials))
    others = [
        pick for pick in best_of_options(plan, tuning.trials, curves, plan.request.tune.rule) if pick != tuning.final
    ]
    scored = [pick for pick in others if np.isfinite(score(pick))]
    ours = f"its held-out {plan.metric} of {_figure(score(tuning.final))}"
    if not scored:
        return f"no other has a finite score to set against {ours}"
    runner_up = min(scored, key=lambda pick: sign * score(pick))
    option = plan.candidates[runner_up.candidate].option
    assert option is not None
    theirs = f"the {_figure(score(runner_up))} of the runner-up, {option.title}"
    if sign * score(tuning.final) < sign * score(runner_up):
        return f"{ours} beats {theirs}"
    return f"it is simpler, and {ours} is not clearly worse than {theirs}"


def _figure(score: float) -> str:
    return f"{score:,.0f}" if 1000 <= abs(score) < 1e15 else f"{score:.4g}"
