"""`POST /models/{ref}/retrain`: the next version, tested against the one that is served."""

from fastapi import Request, Response
from starlette.concurrency import run_in_threadpool

from app.api.long_work import DEFAULT_WAIT, IdempotencyKey, Wait, created, creation_replies, idempotency, settle
from app.api.routes.models import ModelReply
from app.api.routing import AppContext, Ref, new_router
from app.services.models import registry
from app.services.retraining import retraining
from app.spec.retraining import RetrainRequest

router = new_router("Models")


@router.post("/models/{ref}/retrain", summary="Train the next version on new rows", **creation_replies(ModelReply))
async def retrain_model(
    request: Request,
    context: AppContext,
    ref: Ref,
    order: RetrainRequest,
    wait: Wait = DEFAULT_WAIT,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Trains the model's request again, and scores it beside the champion on the latest rows, in `challenge`."""
    once = idempotency(request, idempotency_key, order.model_dump())
    model = await run_in_threadpool(retraining.submit, context, ref, order, request.scope["caller"], once)
    return created(request, await settle(context, registry.show, model, wait), "/models")
