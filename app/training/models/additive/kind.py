"""The additive kind of model: what its spec may say, and what a fit will cost."""

from collections.abc import Collection

from app.compute.losses import LOSSES, parameters_of
from app.errors import Invalid
from app.features.encoding import own_terms
from app.features.layout import Layout
from app.scoring.predictors.base import count_outputs
from app.spec.columns import Profiles
from app.spec.training import ModelSpec, PenaltySpec, TrainingSpec
from app.training.candidate import Candidate, SettledSpec, changed, clash
from app.training.data.designs import SharedDesign
from app.training.data.observations import Observations
from app.training.data.target import Target
from app.training.lambdas import Lambdas
from app.training.models.additive.pairs import check_pairs
from app.training.models.additive.sizes import additive_needs
from app.training.models.fitter import Fitter
from app.training.models.kind import ModelKind, Needs
from app.training.models.levels.terms import level_terms
from app.training.models.losses import settle_loss

_MOST_INPUTS = 1000
_MOST_INPUTS_BY_CLASSES = 10_000


class AdditiveKind(ModelKind):
    name = "additive"
    title = "Additive model"
    axes = ("pairs",)
    has_intercept = False
    takes_monotone = True

    def description(self, model: ModelSpec) -> str:
        return "an additive model"

    def settle(self, spec: TrainingSpec, target: Target, profiles: Profiles, *, in_grid: bool) -> SettledSpec:
        if not in_grid:
            _refuse_linear_settings(spec)
        model = spec.model
        # A regression's loss stays open, for each fit to choose, unless something has to be on the link's scale.
        if model.loss or target.task == "classification" or spec.offset or spec.exposure:
            model = settle_loss(spec, target, "poisson" if spec.exposure else "squared")
        loss = LOSSES[model.loss] if model.loss else None
        if loss and not loss.smooth:
            smooth = "'logistic'" if target.n_classes else "'huber' or 'log_cosh'"
            problem = f"An additive model needs a smooth loss, and the {loss.name} loss has a kink"
            raise clash("model.loss", f"{problem}. Use {smooth}, or a linear model")
        if model.shape == "steps" and model.pairs == "auto":
            model = changed(model, pairs=0)
        preprocess = spec.preprocess
        if model.shape == "steps" and "missing" not in preprocess.model_fields_set:
            # A mean of 0.3 late payments would put a missing count in the step of those who have some.
            preprocess = changed(preprocess, missing="median")
        return SettledSpec.of(
            spec,
            model=model,
            preprocess=changed(preprocess, one_hot="full", missing_indicators=preprocess.imputes),
            penalty=PenaltySpec(type="none"),
            weight_type="precision" if loss and loss.weights_are_trials else spec.weight_type,
        )

    def check_terms(self, spec: SettledSpec, layout: Layout, profiles: Profiles, n_classes: int | None) -> None:
        for name in ("degree", "interactions"):
            if getattr(spec.preprocess, name) > (name == "degree"):
                problem = f"An additive model finds its own curves and pairs. Leave out `preprocess.{name}`"
                raise clash(f"preprocess.{name}", problem)
        for text, places in layout.entries.items():
            if any(len(layout.terms[place].factors) + len(layout.terms[place].labels) > 1 for place in places):
                way_out = "List its inputs as features, and the pair in `model.pairs`"
                raise clash("features", f"An additive model has no products, such as {text!r}. {way_out}")
        count = len(own_terms(layout.terms))
        most = min(_MOST_INPUTS, _MOST_INPUTS_BY_CLASSES // (n_classes or 1))
        if count > most:
            detail = f"This additive model can have {most:,} features, and has {count:,}. List fewer, or use a lasso."
            raise Invalid("too_many_terms", detail, field="features")
        check_pairs(spec, layout, profiles)

    def settings_used(self, spec: SettledSpec, n_classes: int | None) -> Collection[str]:
        model = ["loss", "pairs", "shape", *(parameters_of(spec.loss.name) if spec.loss else [])]
        if spec.model.shape == "steps":
            model.append("max_steps")
        if spec.loss and (n_classes not in (None, 2) or spec.model.multiclass == spec.loss.default_multiclass):
            model.append("multiclass")
        return ["inference.confidence", "inference.cluster", *(f"model.{name}" for name in model)]

    def needs(self, candidate: Candidate, n_rows: int, n_classes: int | None) -> Needs:
        pairs = candidate.spec.model.pairs
        n_listed_pairs = len(pairs) if isinstance(pairs, list) else 0
        return additive_needs(n_rows, len(own_terms(candidate.layout.terms)), n_listed_pairs, count_outputs(n_classes))

    def relative_cost(self, spec: SettledSpec, n_rows: int, n_coefficients: int) -> float:
        return 1000

    def fitter(self, shared: SharedDesign, observed: Observations, lambdas: Lambdas | None) -> Fitter:
        # The optimiser is slow to load, and only a job's process needs it.
        from app.training.models.additive.fitter import AdditiveFitter
        from app.training.models.additive.with_levels import AdditiveLevelsFitter

        return (AdditiveLevelsFitter if level_terms(shared.candidate.layout) else AdditiveFitter)(shared, observed)


def _refuse_linear_settings(spec: TrainingSpec) -> None:
    if spec.penalty.type not in ("auto", "none") or spec.penalty.has_lambda or spec.penalty.l1_ratio is not None:
        raise clash(
            "penalty", "An additive model chooses its own penalties. Leave out `penalty`, or use a linear model"
        )
    if spec.solver.type != "auto":
        raise clash("solver", "An additive model has a solver of its own. Leave out `solver`, or use a linear model")
