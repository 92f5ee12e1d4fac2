"""A model in plain words."""

import math
from collections.abc import Iterator
from functools import partial
from typing import get_args

from app.compute.losses import make_loss
from app.features.encoding import spell
from app.scoring.model import Model
from app.spec.results import INTERCEPT, Metrics, ModelReport, ScoredRows
from app.spec.retraining import Challenge
from app.training.models.kinds import KINDS
from app.training.plan.grid import winning_spec
from app.web.names import name_of
from app.web.plots.labels import number

_LARGEST_LOG = 20


def judged_on(report: ModelReport) -> tuple[ScoredRows, Metrics]:
    """The most honest rows that the model has, which are also the baseline's."""
    return next((on, metrics) for on in get_args(ScoredRows) if (metrics := getattr(report.metrics, on)))


def what_was_fitted(report: ModelReport) -> str:
    spec = report.spec
    model = winning_spec(report).model.model_copy(update={"loss": report.loss})
    kind = KINDS[model.type].description(model)
    if report.classes is None:
        aim = f"“{spec.target}”"
        if model.loss and model.type == "linear":
            aim = make_loss(model.loss, vars(model)).estimand(aim)
    elif len(report.classes) == 2:
        aim = f"whether “{spec.target}” is “{spell(report.classes[1])}”"
    else:
        aim = f"which of {len(report.classes)} values “{spec.target}” takes"
    inputs = _count(len(report.inputs), "input")
    rows = _count(report.fit.n_rows, "row")
    words = f"This is {kind} that predicts {aim} from {inputs}. It was fitted to {rows}"
    if report.fit.lambda_:
        slopes = [one.estimate for one in report.coefficients if one.term != INTERCEPT]
        effect = "keeps its coefficients small"
        if report.fit.l1_ratio and 0 in slopes:
            effect = f"sets {slopes.count(0):,} of its {_count(len(slopes), 'coefficient')} to 0"
        return f"{words}, with a penalty (lambda {number(report.fit.lambda_)}) that {effect}."
    if model.type != "additive" or not report.effects:
        return f"{words}."
    pairs = sum(len(effect.axes) == 2 for effect in report.effects)
    combined = "multiplies" if report.fit.link == "log" else "adds up"
    and_pairs = f", and for {_count(pairs, 'pair')} of them" if pairs else ""
    return f"{words}. It {combined} an effect for each input{and_pairs}; the strongest is “{report.effects[0].term}”."


def how_well(report: ModelReport, model: Model) -> str:
    on, metrics = judged_on(report)
    rows = f"{metrics['n']:,}"
    opening = {
        "test": f"On {rows} test rows that it had never seen",
        "validation": f"On {rows} validation rows that it was not fitted to",
        "cv": f"On {rows} rows, each predicted by a fit that had not seen it (cross-validation)",
        "train": "No rows were held out, so these figures flatter it. On its own training rows",
    }[on]
    if report.spec.weight:
        opening += f", weighted by “{report.spec.weight}”"
    results = partial(_regression, model) if report.classes is None else _classification
    words = f"{opening}, " + " ".join(results(report, metrics, report.metrics.baseline))
    if report.fit.refitted:
        words += " These figures were taken before it was fitted again on all rows, the held-out ones included."
    return words


def against_champion(challenge: Challenge, champion_version: int | None) -> str:
    champion = f"version {champion_version}" if champion_version else "the model before it"
    verdict = "was not clearly different from" if challenge.ci else "could not be tested against"
    if challenge.better:
        verdict = "did worse than" if challenge.better == challenge.champion else "did better than"
    words = f"When retrained, it {verdict} {champion}, and was {'' if challenge.promoted else 'not '}promoted."
    if not challenge.n:
        return words
    theirs, ours = (number(value, 4) for value in challenge.values)
    rows = f"the latest {_count(challenge.n, 'row')}, which were held out from both"
    return f"{words} {name_of(challenge.metric)} was {ours} against {theirs}, on {rows}."


def _regression(model: Model, report: ModelReport, metrics: Metrics, baseline: Metrics) -> Iterator[str]:
    logged = model.smearing is not None

    def miss(error: float | None) -> str:
        if logged and error is not None and error < _LARGEST_LOG:
            return f"a factor of {1 + float(f'{math.expm1(error):.2g}'):,g} ({number(error)} on the log scale)"
        return number(error)

    unit = "" if logged else f", in the units of “{report.spec.target}”"
    yield f"it misses by {miss(metrics['mae'])} on average{unit}."
    guess = "Always guessing the training mean"
    if model.null_intercept is not None:
        guess = f"Guessing from the {'exposure' if model.exposure else 'offset'} alone"
    yield f"{guess} misses by {miss(baseline['mae'])}."
    # Against the baseline rather than by r2, which is uncentred on training rows when there is no intercept.
    if metrics["mse"] is not None and baseline["mse"]:
        saved = 1 - metrics["mse"] / baseline["mse"]
        if saved > 0:
            yield f"The model removes {percent(saved)} of that guess’s squared error."
        else:
            yield "By squared error the model is no better than that guess."


def _classification(report: ModelReport, metrics: Metrics, baseline: Metrics) -> Iterator[str]:
    of_weight = " of the weight" if report.spec.weight else ""
    yield f"it gets {percent(metrics['accuracy'])}{of_weight} right."
    yield f"A guess that ignores the inputs gets {percent(baseline['accuracy'])} right."
    classes = report.classes or []
    if len(classes) == 2 and metrics["recall"] is not None:
        at = f"At a threshold of {number(report.threshold)}"
        positive = f"“{spell(classes[1])}”"
        if metrics["precision"] is None:
            yield f"{at} it never says {positive}."
        else:
            found = percent(metrics["recall"])
            right = percent(metrics["precision"])
            by_weight = ", by weight" if report.spec.weight else ""
            yield f"{at} it finds {found} of the {positive} rows, and {right} of those it picks are right{by_weight}."
    if metrics["auc"] is not None:
        yield f"Its AUC is {metrics['auc']:.3f}, where 0.5 is chance and 1 is a perfect ranking."


def percent(share: float | None) -> str:
    """Never rounds to all or nothing what is neither."""
    if share is None:
        return "an undefined share"
    if 0.9995 <= share < 1:
        return "over 99.9%"
    return "under 0.1%" if 0 < share < 0.0005 else f"{share:.1%}".replace(".0%", "%")


def _count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
