"""Comparing two models, and scoring the output of any model."""

from app.api.responses import Json
from app.api.routing import AppContext, new_router
from app.services.evaluation.comparison import compare_models
from app.services.evaluation.given_outputs import evaluate_outputs
from app.spec.metrics import CompareRequest, Comparison, EvaluateRequest, Evaluation

router = new_router("Evaluation")


@router.post("/compare", summary="Test whether two models differ", response_model=Comparison)
def compare(context: AppContext, request: CompareRequest) -> Json:
    """The paired difference in a metric on the same rows, with its interval and a two-sided p-value."""
    return Json(compare_models(context, request))


@router.post("/evaluate", summary="Score any model's output", response_model=Evaluation)
def evaluate(request: EvaluateRequest) -> Json:
    """Takes `y_true` with `y_pred` (numbers or labels) or `y_score`. Nothing is stored."""
    return Json(evaluate_outputs(request))
