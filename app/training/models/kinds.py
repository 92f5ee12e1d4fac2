"""The kinds of model, by name. An entry in `KINDS` is offered by the console and enrolled in the tests."""

from app.training.candidate import SettledSpec
from app.training.models.additive.kind import AdditiveKind
from app.training.models.boosting import BoostingKind
from app.training.models.kind import ModelKind
from app.training.models.linear.kind import LinearKind
from app.training.models.network import NetworkKind
from app.training.models.trees import ForestKind, TreeKind

KINDS: dict[str, ModelKind] = {
    kind.name: kind for kind in (LinearKind(), AdditiveKind(), TreeKind(), ForestKind(), BoostingKind(), NetworkKind())
}


def kind_of(spec: SettledSpec) -> ModelKind:
    return KINDS[spec.model.type]
