"""`GET /logs/{name}/performance`: how a live model is doing."""

from functools import partial

from fastapi import Request, Response
from starlette.concurrency import run_in_threadpool

from app.api.offloading import file_reply, while_connected
from app.api.responses import EncodedJson
from app.api.routes.logs import LogName
from app.api.routing import AppContext, new_router
from app.api.serving import recorder_of
from app.services.performance import performance
from app.spec.performance import Performance, PeriodLength

router = new_router("Prediction logs")


@router.get("/logs/{name}/performance", summary="Get the loss and drift over time", response_model=Performance)
async def get_performance(request: Request, context: AppContext, name: LogName, by: PeriodLength = "month") -> Response:
    """For each period and version. It also brings the log's figures in `/metrics` up to date."""
    await run_in_threadpool(recorder_of(request).flush)
    with context.scratch.folder() as scratch:
        prepare = partial(performance.prepare_report, context, name, by, scratch, scratch / "reply")
        figures = await while_connected(request, context.tasks.scoring.prepare_and_run(prepare))
        await run_in_threadpool(performance.keep, context, name, figures)
        return file_reply(scratch / "reply", None, EncodedJson.media_type)
