"""The linear kind of model: what its spec may say, and what a fit will cost."""

from collections.abc import Collection

from app.compute.losses import LOSSES, Loss, parameters_of
from app.compute.optimisers import OPTIMISERS, Plain
from app.compute.solvers.choice import choose, uses_moments
from app.features.base_design import row_entries
from app.spec.columns import Profiles, find_column
from app.spec.training import InferenceSpec, ModelSpec, PenaltySpec, TrainingSpec
from app.training.candidate import Candidate, SettledSpec, changed, clash
from app.training.data.designs import SharedDesign
from app.training.data.observations import Observations
from app.training.data.target import Target
from app.training.lambdas import Lambdas
from app.training.models.fitter import Fitter
from app.training.models.kind import ModelKind, Needs
from app.training.models.levels.terms import level_terms
from app.training.models.losses import loss_for, settle_loss

_L1_RATIOS = {"ridge": 0.0, "lasso": 1.0, "elastic_net": 0.5}


class LinearKind(ModelKind):
    name = "linear"
    title = "Linear"
    axes = ("degree", "lambda")
    has_intercept = True

    def description(self, model: ModelSpec) -> str:
        return LOSSES[model.loss].description if model.loss else "a linear model"

    def settle(self, spec: TrainingSpec, target: Target, profiles: Profiles, *, in_grid: bool) -> SettledSpec:
        model = settle_loss(spec, target, "squared")
        assert model.loss is not None
        loss = LOSSES[model.loss]
        if spec.solver.type == "auto" and not in_grid:
            for name in ("learning_rate", "decay", "batch_size", "momentum", "initial"):
                if getattr(spec.solver, name) is not None:
                    problem = f"`{name}` is for gradient methods. Set `solver.type`, such as to 'gd'"
                    raise clash(f"solver.{name}", problem)
        factors = {find_column(name, profiles, "penalty.factors"): f for name, f in spec.penalty.factors.items()}
        return SettledSpec.of(
            spec,
            model=model,
            penalty=_settle_penalty(changed(spec.penalty, factors=factors), in_grid=in_grid),
            inference=_settle_inference(spec.inference, loss, target),
            weight_type="precision" if loss.weights_are_trials else spec.weight_type,
        )

    def settings_used(self, spec: SettledSpec, n_classes: int | None) -> Collection[str]:
        assert spec.loss is not None
        penalty = spec.penalty
        model = ["loss", "intercept", *parameters_of(spec.loss.name)]
        # A stored spec has the default filled in, however many classes there are.
        if n_classes not in (None, 2) or spec.model.multiclass == spec.loss.default_multiclass:
            model.append("multiclass")
        solver = ["max_iterations", "tolerance"]
        if spec.solver.type != "auto":
            solver += ["learning_rate", "decay", "batch_size", "initial"]
            solver += [] if OPTIMISERS[spec.solver.type] is Plain else ["momentum"]
        used = [*(f"model.{name}" for name in model), *(f"solver.{name}" for name in solver)]
        if penalty.type != "none":
            used += ["penalty.factors", "penalty.l1_ratio", "penalty.lambda", "penalty.l1", "penalty.l2"]
            used += [] if penalty.has_lambda else ["penalty.search", "penalty.n_lambdas", "penalty.lambda_min_ratio"]
        if not spec.penalised:
            used += [f"inference.{name}" for name in InferenceSpec.model_fields]
        return used

    def has_hat_matrix(self, spec: SettledSpec) -> bool:
        return bool(spec.loss and spec.loss.least_squares) and spec.solver.type == "auto" and not spec.penalised

    def needs(self, candidate: Candidate, n_rows: int, n_classes: int | None) -> Needs:
        spec = candidate.spec
        choice = choose(
            loss_for(spec.model, n_classes),
            spec.solver.type,
            n_rows=n_rows,
            n_columns=candidate.layout.width + 1,
            row_entries=row_entries(candidate.layout.terms),
            l1=bool(spec.penalty.l1_ratio or spec.penalty.l1),
        )
        return Needs(f"The {choice.name} solver", choice.needs_rows, choice.memory)

    def relative_cost(self, spec: SettledSpec, n_rows: int, n_coefficients: int) -> float:
        assert spec.loss is not None
        if not spec.loss.smooth or spec.solver.type != "auto":
            return 100
        return 0.1 if uses_moments(spec.loss, n_rows, n_coefficients + 1) else 1

    def fitter(self, shared: SharedDesign, observed: Observations, lambdas: Lambdas | None) -> Fitter:
        # The solvers are slow to load, and only a job's process needs them.
        from app.training.models.linear.fitter import LinearFitter
        from app.training.models.linear.with_levels import LinearLevelsFitter

        fitter = LinearLevelsFitter if level_terms(shared.candidate.layout) else LinearFitter
        return fitter(shared, observed, lambdas, loss_for(shared.candidate.spec.model, observed.n_classes))


def _settle_inference(inference: InferenceSpec, loss: type[Loss], target: Target) -> InferenceSpec:
    """Only a likelihood's classical errors take the dispersion for known, so only they can do otherwise."""
    classical = loss.has_likelihood and inference.covariance == "classical" and not inference.clusters
    if inference.dispersion in (None, "fixed") or not classical:
        return changed(inference, dispersion=loss.dispersion)
    if target.n_classes not in (None, 2):
        raise clash(
            "inference.dispersion", "More than two classes have no dispersion. Set `inference.covariance` to 'hc1'"
        )
    return inference


def _settle_penalty(penalty: PenaltySpec, *, in_grid: bool) -> PenaltySpec:
    """A bare `auto` stays open until the rows have been counted."""
    name = penalty.type
    if name == "none":
        if penalty.has_lambda and not in_grid:
            raise clash("penalty", "The penalty is 'none', and yet it has a strength. Leave out one or the other")
        return PenaltySpec(type="none")
    if penalty.textbook:
        if penalty.lambda_ is not None or penalty.l1_ratio is not None:
            raise clash("penalty", "Give either `lambda` and `l1_ratio`, or `l1` and `l2`")
        return changed(penalty, type="elastic_net")
    if name == "auto":
        if penalty.lambda_ is None and penalty.l1_ratio is None:
            return penalty
        name = "elastic_net" if penalty.l1_ratio else "ridge"
    ratio = penalty.l1_ratio if name == "elastic_net" and penalty.l1_ratio is not None else _L1_RATIOS[name]
    if penalty.l1_ratio not in (None, ratio) and not in_grid:
        raise clash("penalty.l1_ratio", f"A {name} has l1_ratio {ratio:g}. For another, use 'elastic_net'")
    return changed(penalty, type=name, l1_ratio=ratio)
