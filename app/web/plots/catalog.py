"""Which plots a model has, and what each is drawn from."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from typing import Any, TypeVar

import numpy as np

from app.compute.metrics.summary import tunable
from app.errors import Invalid, NotFound, suggest
from app.features.encoding import spell
from app.services.analyses.analyses import drawable_results
from app.services.context import Context
from app.services.evaluation.effects import effects_of
from app.services.evaluation.fitted_curve import fitted_curve, has_fitted_curve
from app.services.evaluation.scored_model import ScoredModel
from app.services.models import documents
from app.spec.analysis_results import DrawableResult
from app.spec.base import Label
from app.spec.columns import find_column, match_column
from app.spec.effects import EffectItem, EffectsQuery
from app.spec.metrics import Residuals
from app.spec.plots import PlotQuery
from app.spec.results import CvReport, History, PathReport
from app.web.conditions import fitted_whole, in_brief, scored_whole
from app.web.plots import analyses, captions, classification, effects, fits, regression
from app.web.plots.canvas import Drawing, drawing, noted

Drawn = TypeVar("Drawn")

_POINTS = 500
_DOTS = 1500
_BINS = 10
_MAX_CLASS_LINES = 12
_LISTED_EFFECTS = 12
_WORTH_LISTING = 0.005
"""Of the strongest effect's importance."""


class PlottedModel(ScoredModel):
    """A model to be drawn. What several plots share is read once."""

    def __init__(self, context: Context, ref: str, query: PlotQuery) -> None:
        super().__init__(context, ref, query.on)
        self.query = query

    @cached_property
    def cv(self) -> CvReport | None:
        return documents.load_cv(self.context, self.model)

    @cached_property
    def path(self) -> PathReport | None:
        return documents.load_path(self.context, self.model)

    @cached_property
    def history(self) -> History | None:
        return documents.load_history(self.context, self.model)

    @cached_property
    def analyses(self) -> dict[str, DrawableResult]:
        return drawable_results(self.context, self.model, self.query.analysis)

    @cached_property
    def effect_items(self) -> list[EffectItem]:
        """Of the effects that the model lists, strongest first. A `class` in the query leaves only its own."""
        if not self.report.effects:
            return []
        listed = {effect.term for effect in self.report.effects}
        items = [item for item in effects_of(self, EffectsQuery()).items if item.term in listed]
        if self.query.class_ is None or not self.options.multiclass:
            return items
        wanted = (self.report.classes or [])[self.class_index(self.query.class_)]
        return [item for item in items if item.class_ == wanted]

    @cached_property
    def drawn_residuals(self) -> Residuals:
        return self.residuals(_DOTS)

    @cached_property
    def drawn_classes(self) -> list[Label | None]:
        """The one asked for, else all; of too many, those with the most training rows."""
        if self.query.class_ is not None or not self.options.multiclass:
            return [self.query.class_]
        by_class = self.report.metrics.train["per_class"]
        commonest = sorted(by_class, key=lambda one: -one["support"])[:_MAX_CLASS_LINES]
        return [one["class"] for one in by_class if one in commonest]

    def per_class(self, curve: Callable[[Label | None, int], Drawn], size: int = _POINTS) -> list[Drawn]:
        return [curve(label, size) for label in self.drawn_classes]


@dataclass(frozen=True)
class Requirement:
    met: Callable[[PlottedModel], Any]
    words: str


@dataclass(frozen=True)
class Plot:
    title: str
    caption: str | Callable[[PlottedModel], str]
    """How to read it, for someone who is not a statistician."""
    requires: Requirement
    prepare: Callable[[PlottedModel], Drawing]
    """Does the reading and the arithmetic, so that the drawing needs no database."""
    worth_listing: Callable[[PlottedModel], Any] = lambda _: True

    def caption_for(self, subject: PlottedModel) -> str:
        return self.caption if isinstance(self.caption, str) else self.caption(subject)

    def drawing_of(self, subject: PlottedModel) -> Drawing:
        # Drift counts the rows of another dataset, each once.
        note = "" if self is PLOTS["drift"] else in_brief(subject.report.spec)
        return drawing(noted, self.prepare(subject), note)


def _analysis(kind: str, title: str, caption: str | Callable[[PlottedModel], str]) -> Plot:
    finished = Requirement(lambda s: kind in s.analyses, f"a finished analysis of the type {kind!r}")
    return Plot(title, caption, finished, lambda s: drawing(analyses.analysis, s.analyses[kind]))


def _cv_curve(subject: PlottedModel) -> Drawing:
    cv = subject.cv
    if cv and any(not name.endswith("lambda") for one in cv.candidates for name in one.params):
        return drawing(fits.candidates, cv, tunable(subject.options.n_classes)[cv.metric])
    return drawing(fits.lambda_curve, subject.path) if subject.path else drawing(fits.folds, cv)


def _calibration(subject: PlottedModel) -> Drawing:
    if subject.report.classes:
        return drawing(classification.calibration, subject.per_class(subject.calibration, _BINS))
    return drawing(regression.calibration, subject.calibration(None, _BINS), _quantity(subject))


def _lift(subject: PlottedModel) -> Drawing:
    whole = scored_whole(subject.report.spec)
    if subject.report.classes:
        return drawing(classification.lift, subject.per_class(subject.lift), whole)
    binned = whole if subject.stored.scores.exposure is None else "exposure"
    return drawing(regression.lift, subject.lift(None, _BINS), _quantity(subject), binned)


def _quantity(subject: PlottedModel) -> str:
    target = subject.report.spec.target
    return (
        target
        if subject.stored.scores.exposure is None
        else f"{target} per {subject.report.spec.exposure or 'exposure'}"
    )


def _scale(subject: PlottedModel, class_: Label | None = None) -> str:
    """What z is, in words."""
    report = subject.report
    target = report.spec.target
    if report.classes is None:
        rate = f"{target} per {report.spec.exposure}" if report.spec.exposure else target
        return {"log": f"the log of {rate}", "logit": f"the log-odds of {target}"}.get(report.fit.link or "", target)
    if subject.options.multiclass:
        return "a class's score" if class_ is None else f"the score of {spell(class_)}"
    return f"the {'log-odds' if report.loss == 'logistic' else 'score'} of {target} = {spell(report.classes[1])}"


def _coefficients(subject: PlottedModel) -> Drawing:
    report = subject.report
    scale = _scale(subject)
    if report.reference_class is not None:
        scale += f", against {spell(report.reference_class)}"
    return drawing(
        fits.coefficients, report.coefficients, report.reference_levels, scale, report.spec.inference.confidence
    )


def _with_every_level(item: EffectItem, subject: PlottedModel) -> EffectItem:
    """A listed item has one page of a term of many levels, which may lack those that matter."""
    if item.n_values is None or item.types != ["categorical"]:
        return item
    term = next(term for term in subject.scoring.predictor.compact_terms if term.name == item.term)
    return next(one for one in term.effect_items(subject.report.classes, slice(None)) if one.class_ == item.class_)


def _effect_drawing(item: EffectItem, subject: PlottedModel) -> Drawing:
    inputs = (column for column in subject.scoring.inputs if column.name in item.inputs)
    # The labels of a number or a date are its steps, which have an order too.
    ordered = any(column.spelling.order or column.type in ("numeric", "datetime") for column in inputs)
    confidence = subject.report.spec.inference.confidence
    words = _scale(subject, item.class_), fitted_whole(subject.report)
    return drawing(partial(effects.effect, ordered=ordered), _with_every_level(item, subject), *words, confidence)


def _named_effect(subject: PlottedModel) -> EffectItem:
    terms = [item.term for item in subject.effect_items]
    term = terms[0] if subject.query.feature is None else find_column(subject.query.feature, terms, "feature")
    return subject.effect_items[terms.index(term)]


def _ranked_effects(subject: PlottedModel) -> dict[str, Plot]:
    """`effect-1` is the strongest."""
    return {
        f"effect-{rank}": Plot(
            effects.title_of(item), captions.effect(item), _HAS_EFFECTS, partial(_effect_drawing, item)
        )
        for rank, item in enumerate(subject.effect_items, 1)
    }


_ADDITIVE = Requirement(lambda s: s.report.kind == "additive", "an additive model")
_HAS_EFFECTS = Requirement(lambda s: s.report.effects, "an additive model, or a term such as words()")
_SCORED = Requirement(lambda s: s.model.scored or s.on, "stored scores")
_CLASSIFIER = Requirement(lambda s: s.report.classes and (s.model.scored or s.on), "a classifier with stored scores")
_REGRESSOR = Requirement(
    lambda s: not s.report.classes and (s.model.scored or s.on), "a regression model with stored scores"
)

PLOTS = {
    "effects": Plot(
        "What matters most",
        "These effects together make the prediction. The longer the bar, the more one moves it.",
        _ADDITIVE,
        lambda s: drawing(effects.importances, s.report.effects, _scale(s)),
    ),
    "effect": Plot(
        "One effect",
        lambda s: captions.effect(_named_effect(s)),
        _HAS_EFFECTS,
        lambda s: _effect_drawing(_named_effect(s), s),
        # `feature` may name an input for the fitted curve, which has no effect of its own.
        worth_listing=lambda s: (
            s.query.feature and match_column(s.query.feature, [one.term for one in s.report.effects])
        ),
    ),
    "roc": Plot(
        "ROC curve",
        "The nearer the top left corner, the better the model ranks rows.",
        _CLASSIFIER,
        lambda s: drawing(classification.roc, s.per_class(s.roc)),
    ),
    "confusion-matrix": Plot(
        "Confusion matrix",
        "Right answers lie on the diagonal from the top left.",
        _CLASSIFIER,
        lambda s: drawing(classification.confusion_matrix, s.confusion_matrix(s.query.threshold, s.query.class_)),
    ),
    "precision-recall": Plot(
        "Precision and recall",
        "Finding more of a class (recall) costs more false alarms (lower precision).",
        _CLASSIFIER,
        lambda s: drawing(classification.precision_recall, s.per_class(s.precision_recall)),
    ),
    "predicted-vs-actual": Plot(
        "Predicted against actual",
        lambda s: captions.predicted_against_actual(s.report),
        _REGRESSOR,
        lambda s: drawing(regression.predicted_against_actual, s.drawn_residuals, s.report.spec.target),
    ),
    "residuals": Plot(
        "Residuals",
        lambda s: captions.residuals(s.report),
        _REGRESSOR,
        lambda s: drawing(regression.residuals, s.drawn_residuals),
    ),
    "qq": Plot(
        "Residuals against a normal distribution",
        lambda s: captions.normal_quantiles(s.report),
        _REGRESSOR,
        lambda s: drawing(regression.normal_quantiles, s.drawn_residuals),
    ),
    "calibration": Plot(
        "Calibration",
        lambda s: captions.calibration(s.report),
        _SCORED,
        _calibration,
    ),
    "lift": Plot(
        "Lift",
        "The more the rows with the highest predictions stand out from the rest, the better the model ranks them.",
        _SCORED,
        _lift,
    ),
    "thresholds": Plot(
        "Choice of threshold",
        "A higher threshold calls fewer rows positive, and is more often right when it does.",
        Requirement(
            lambda s: _CLASSIFIER.met(s) and len(s.drawn_classes) == 1,
            "a classifier with stored scores, and a `class` if it has more than two",
        ),
        lambda s: drawing(classification.thresholds, s.thresholds(s.query.class_, _POINTS)),
    ),
    "fitted-curve": Plot(
        "Fitted curve",
        "How the prediction moves as one input changes.",
        Requirement(has_fitted_curve, "a numeric input, and the dataset that the model was trained on"),
        lambda s: drawing(fits.fitted_curve, fitted_curve(s, s.query.feature, s.drawn_classes)),
    ),
    "coefficients": Plot(
        "Coefficients",
        "The further from zero, the more a term moves the prediction. This shows association, not cause.",
        Requirement(lambda s: fits.by_size(s.report.coefficients), "a linear model with a term besides the intercept"),
        _coefficients,
    ),
    "path": Plot(
        "Lambda path",
        "A larger lambda shrinks the coefficients towards zero.",
        Requirement(lambda s: s.path, "a penalty whose lambda was tuned"),
        lambda s: drawing(fits.path, s.path, s.report.fit.lambda_),
    ),
    "cv": Plot(
        "Cross-validation",
        "The score on rows that were left out of the fit.",
        Requirement(lambda s: s.path or (s.cv and (s.cv.folds or s.cv.candidates)), "cross-validation or tuning"),
        _cv_curve,
    ),
    "history": Plot(
        "Training history",
        "The objective levels off, and the gradient falls, as the fit converges.",
        Requirement(lambda s: s.history and s.history.objective, "a solver that iterates"),
        lambda s: drawing(fits.history, s.history),
        worth_listing=lambda s: s.history and len(s.history.objective) > 2,
    ),
    "learning-curve": _analysis(
        "learning_curve", "Learning curve", "While the held-out score is still improving, more rows would help."
    ),
    "complexity-curve": _analysis(
        "complexity_curve", "Complexity curve", "Where the two lines part, the model has begun to fit noise."
    ),
    "bias-variance": _analysis(
        "bias_variance", "Bias and variance", "A more flexible model has less bias, but varies more with its sample."
    ),
    "permutation-importance": _analysis(
        "permutation_importance", "Permutation importance", "The model leans most on the inputs at the top."
    ),
    "marginal-effects": _analysis(
        "marginal_effects",
        "Marginal effects",
        "How far each input moves the prediction, on average. An effect that rises and falls can average to nothing.",
    ),
    "segments": _analysis("segments", "Segments", lambda s: captions.segments(s.report)),
    "drift": _analysis("drift", "Drift", "The longer the bar, the more an input has shifted since training."),
}


def available(subject: PlottedModel) -> dict[str, Plot]:
    """An additive model's strongest effects come first."""
    plots = {name: plot for name, plot in PLOTS.items() if plot.requires.met(subject) and plot.worth_listing(subject)}
    importances = np.array([item.importance for item in subject.effect_items[:_LISTED_EFFECTS]], float)
    count = np.count_nonzero(importances >= _WORTH_LISTING * importances.max(initial=0))
    overview = {name: plot for name, plot in plots.items() if name == "effects"}
    return overview | dict(islice(_ranked_effects(subject).items(), int(count))) | plots


def prepare(subject: PlottedModel, name: str) -> Drawing:
    spelt = name.replace("_", "-")
    plot = PLOTS.get(spelt) or _ranked_effects(subject).get(spelt)
    if plot is None:
        raise NotFound("unknown_plot", f"There is no plot {name[:100]!r}.{suggest(name, PLOTS)}")
    if not plot.requires.met(subject):
        others = ", ".join(available(subject)) or "none"
        raise Invalid("plot_unavailable", f"The plot {name!r} needs {plot.requires.words}. This model has: {others}.")
    return plot.drawing_of(subject)
