"""Curves and tables from a model's stored scores."""

from typing import Annotated

from fastapi import Query

from app.api.responses import Json
from app.api.routing import AppContext, Ref, new_router
from app.services.evaluation.scored_model import ScoredModel
from app.spec.metrics import (
    Calibration,
    CalibrationQuery,
    ConfusionMatrix,
    ConfusionQuery,
    CurveQuery,
    Lift,
    LiftQuery,
    PrecisionRecall,
    RegressionCalibration,
    RegressionLift,
    Residuals,
    ResidualsQuery,
    Roc,
    Thresholds,
    ThresholdsQuery,
)

router = new_router("Evaluation")


@router.get("/models/{ref}/confusion-matrix", summary="Count right and wrong decisions", response_model=ConfusionMatrix)
def get_confusion_matrix(context: AppContext, ref: Ref, query: Annotated[ConfusionQuery, Query()]) -> Json:
    """A row is positive when its probability is at least `threshold`."""
    return Json(ScoredModel(context, ref, query.on).confusion_matrix(query.threshold, query.class_))


@router.get("/models/{ref}/roc", summary="Get the ROC curve and its area", response_model=Roc)
def get_roc(context: AppContext, ref: Ref, query: Annotated[CurveQuery, Query()]) -> Json:
    """One point per distinct score, thinned beyond `max_points`. The area is exact, and ties count half."""
    return Json(ScoredModel(context, ref, query.on).roc(query.class_, query.max_points))


@router.get("/models/{ref}/precision-recall", summary="Get the precision-recall curve", response_model=PrecisionRecall)
def get_precision_recall(context: AppContext, ref: Ref, query: Annotated[CurveQuery, Query()]) -> Json:
    return Json(ScoredModel(context, ref, query.on).precision_recall(query.class_, query.max_points))


@router.get(
    "/models/{ref}/calibration",
    summary="Set predictions against what happened",
    response_model=Calibration | RegressionCalibration,
)
def get_calibration(context: AppContext, ref: Ref, query: Annotated[CalibrationQuery, Query()]) -> Json:
    bins = min(query.bins, query.max_points)
    return Json(ScoredModel(context, ref, query.on).calibration(query.class_, bins, query.strategy))


@router.get("/models/{ref}/lift", summary="Get the lift and gain curves", response_model=Lift | RegressionLift)
def get_lift(context: AppContext, ref: Ref, query: Annotated[LiftQuery, Query()]) -> Json:
    return Json(ScoredModel(context, ref, query.on).lift(query.class_, query.max_points, query.bins))


@router.get("/models/{ref}/thresholds", summary="Find the best threshold", response_model=Thresholds)
def get_thresholds(context: AppContext, ref: Ref, query: Annotated[ThresholdsQuery, Query()]) -> Json:
    """Counts and metrics at each threshold, and the best one by F1, by Youden's J and by cost."""
    model = ScoredModel(context, ref, query.on)
    return Json(model.thresholds(query.class_, query.max_points, query.cost_fp, query.cost_fn))


@router.get("/models/{ref}/residuals", summary="Get a regression model's residuals", response_model=Residuals)
def get_residuals(context: AppContext, ref: Ref, query: Annotated[ResidualsQuery, Query()]) -> Json:
    return Json(ScoredModel(context, ref, query.on).residuals(query.max_points))
