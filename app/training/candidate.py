"""One point of the grid, with its defaults filled in and its parts checked against each other."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from pydantic import BaseModel

from app.compute.losses import Loss, make_loss
from app.errors import Invalid
from app.features.layout import Layout
from app.features.terms import parse_term
from app.spec.columns import ColumnProfile, find_column
from app.spec.results import Params
from app.spec.training import PenaltySpec, PenaltyType, Preprocess, TrainingSpec
from app.training.plan.target import Target, task_of_loss

Section = TypeVar("Section", bound=BaseModel)

_L1_RATIOS = {"ridge": 0.0, "lasso": 1.0, "elastic_net": 0.5}


def changed(section: Section, **fields: Any) -> Section:
    return section.model_copy(update=fields)


@dataclass(frozen=True)
class Candidate:
    params: Params
    spec: TrainingSpec
    layout: Layout
    trying_without_penalty: bool = False
    """Whether `penalty: auto` has settled on none, which stands unless the classes turn out to be separated."""

    @property
    def linear(self) -> bool:
        return self.spec.model.type == "linear"

    @property
    def penalised(self) -> bool:
        penalty = self.spec.penalty
        strengths = [penalty.l1 or 0, penalty.l2 or 0] if penalty.textbook else [penalty.lambda_]
        return penalty.type not in ("none", "auto") and any(strength != 0 for strength in strengths)

    @property
    def one_hot(self) -> str:
        if self.spec.preprocess.one_hot != "auto":
            return self.spec.preprocess.one_hot
        return "drop_first" if self.linear and not self.penalised else "full"

    @property
    def calibrated(self) -> bool:
        """Whether its scores need a fitted sigmoid to become log-odds."""
        return self.spec.model.loss in ("focal", "exponential", "hinge")

    def loss(self, n_classes: int | None) -> Loss:
        model = self.spec.model
        assert model.loss is not None
        return make_loss(model.loss, dict(model), n_classes=n_classes, multiclass=model.multiclass)

    def deciding_auto(self, decision: PenaltyType) -> "Candidate":
        if self.spec.penalty.type != "auto":
            return self
        penalty = changed(self.spec.penalty, type=decision, l1_ratio=_L1_RATIOS.get(decision))
        return replace(self, spec=changed(self.spec, penalty=penalty), trying_without_penalty=decision == "none")


def settle(spec: TrainingSpec, target: Target, profiles: Mapping[str, ColumnProfile], *, in_grid: bool) -> TrainingSpec:
    """Names columns exactly and fills in defaults. In a grid, a setting meant for other candidates is passed over."""
    spec = changed(spec, preprocess=_settle_preprocess(spec.preprocess, profiles))
    model = spec.model
    if spec.class_weight and target.task == "regression":
        raise _clash("class_weight", "`class_weight` needs classes, and this is a regression")
    if model.type != "linear":
        return _settle_estimator(spec, in_grid=in_grid)
    loss = model.loss or ("squared" if target.task == "regression" else "logistic")
    if task_of_loss(loss) != target.task:
        raise _clash("model.loss", f"The {loss} loss is for {task_of_loss(loss)}, and the task is {target.task}")
    if spec.offset and target.task == "classification" and target.profile.n_unique > 2:
        raise _clash("offset", "An offset has no meaning with more than two classes")
    if spec.solver.type == "auto" and not in_grid:
        for name in ("learning_rate", "decay", "batch_size", "momentum", "initial"):
            if getattr(spec.solver, name) is not None:
                raise _clash(f"solver.{name}", f"`{name}` is for gradient methods. Set `solver.type`, such as to 'gd'")
    multiclass = model.multiclass or ("one_vs_rest" if loss in ("focal", "exponential", "hinge") else "multinomial")
    factors = {find_column(name, profiles, "penalty.factors"): value for name, value in spec.penalty.factors.items()}
    penalty = _settle_penalty(changed(spec.penalty, factors=factors), in_grid=in_grid)
    return changed(spec, model=changed(model, loss=loss, multiclass=multiclass), penalty=penalty)


def _settle_preprocess(preprocess: Preprocess, profiles: Mapping[str, ColumnProfile]) -> Preprocess:
    categorical = [find_column(name, profiles, "preprocess.categorical") for name in preprocess.categorical]
    if dates := [name for name in categorical if profiles[name].type == "datetime"]:
        way_out = "Use month() or weekday() of it, or read it again with `types`"
        raise _clash("preprocess.categorical", f"{dates[0]!r} holds dates. {way_out}")
    reference = {}
    for name, level in preprocess.reference.items():
        atom = parse_term(name, profiles, "preprocess.reference")[0]
        reference[f"{atom.function}({atom.column})" if atom.function else atom.column] = level
    return changed(preprocess, categorical=categorical, reference=reference)


def _settle_estimator(spec: TrainingSpec, *, in_grid: bool) -> TrainingSpec:
    linear_only = {
        "model.loss": spec.model.loss is not None,
        "penalty": spec.penalty.type not in ("auto", "none") or _has_strength(spec.penalty),
        "solver": spec.solver.type != "auto",
    }
    for field, given in {**({} if in_grid else linear_only), "offset": spec.offset is not None}.items():
        if given:
            raise _clash(field, f"`{field}` is for linear models, and this is a {spec.model.type}. Leave it out")
    return changed(spec, model=changed(spec.model, loss=None), penalty=PenaltySpec(type="none"))


def _has_strength(penalty: PenaltySpec) -> bool:
    return penalty.lambda_ is not None or penalty.textbook


def _settle_penalty(penalty: PenaltySpec, *, in_grid: bool) -> PenaltySpec:
    kind = penalty.type
    if kind == "none":
        if _has_strength(penalty) and not in_grid:
            raise _clash("penalty", "The penalty is 'none', and yet it has a strength. Leave out one or the other")
        return PenaltySpec(type="none")
    if penalty.textbook:
        if penalty.lambda_ is not None or penalty.l1_ratio is not None:
            raise _clash("penalty", "Give either `lambda` and `l1_ratio`, or `l1` and `l2`")
        return changed(penalty, type="elastic_net")
    if kind == "auto":
        if penalty.lambda_ is None and penalty.l1_ratio is None:
            return penalty
        kind = "elastic_net" if penalty.l1_ratio else "ridge"
    ratio = penalty.l1_ratio if kind == "elastic_net" and penalty.l1_ratio is not None else _L1_RATIOS[kind]
    if penalty.l1_ratio not in (None, ratio) and not in_grid:
        raise _clash("penalty.l1_ratio", f"A {kind} has l1_ratio {ratio:g}. For another, use 'elastic_net'")
    return changed(penalty, type=kind, l1_ratio=ratio)


def _clash(field: str, problem: str) -> Invalid:
    return Invalid("unsupported_combination", f"{problem}.", field=field)
