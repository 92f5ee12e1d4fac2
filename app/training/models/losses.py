"""The loss of a kind of model that takes one."""

from app.compute.losses import LOSSES, Loss, make_loss
from app.spec.training import ModelSpec, TrainingSpec
from app.training.candidate import changed, clash
from app.training.data.target import Target


def settle_loss(spec: TrainingSpec, target: Target, for_regression: str) -> ModelSpec:
    """With the default filled in, and checked against the target."""
    for_regression = "poisson" if spec.exposure else for_regression
    loss = LOSSES[spec.model.loss or (for_regression if target.task == "regression" else "logistic")]
    if loss.task != target.task:
        raise clash("model.loss", f"The {loss.name} loss is for {loss.task}, and the task is {target.task}")
    if spec.offset and target.n_classes not in (None, 2):
        raise clash("offset", "An offset has no meaning with more than two classes")
    if spec.exposure and loss.link != "log":
        way_out = "Set `model.loss` to 'poisson', 'negative_binomial', 'gamma' or 'tweedie'"
        raise clash("exposure", f"`exposure` needs a log link, which the {loss.name} loss has not. {way_out}")
    return changed(spec.model, loss=loss.name, multiclass=spec.model.multiclass or loss.default_multiclass)


def loss_for(model: ModelSpec, n_classes: int | None) -> Loss:
    assert model.loss is not None
    return make_loss(model.loss, vars(model), n_classes=n_classes, multiclass=model.multiclass)
