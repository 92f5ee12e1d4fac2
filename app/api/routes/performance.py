"""How a live model is doing, as a report and as a picture."""

from collections.abc import Callable
from functools import partial

from fastapi import Request, Response
from starlette.concurrency import run_in_threadpool

from app.api.offloading import file_reply, while_connected
from app.api.responses import EncodedJson
from app.api.routes.logs import LogName
from app.api.routes.plots import IMAGE_ROUTE, image_reply
from app.api.routing import AppContext, new_router
from app.api.serving import recorder_of
from app.services.performance import performance
from app.spec.performance import Performance, PeriodLength
from app.spec.plots import PlotSize
from app.web.plots.canvas import ImageFormat
from app.web.plots.performance import render_performance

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


@router.get("/logs/{name}/plots/performance.{format}", summary="Draw the volume, loss and drift", **IMAGE_ROUTE)
async def get_performance_plot(
    request: Request,
    context: AppContext,
    name: LogName,
    format: ImageFormat,
    by: PeriodLength = "month",
    size: PlotSize = "normal",
) -> Response:
    """The report as one figure of three panels."""
    await run_in_threadpool(recorder_of(request).flush)
    with context.scratch.folder() as scratch:

        def prepare() -> Callable[[], bytes]:
            return partial(render_performance, performance.gather(context, name, scratch), by, format, size)

        # Reading the log takes far longer than drawing, and would hold up every other plot.
        return image_reply(await while_connected(request, context.tasks.scoring.prepare_and_run(prepare)), format)
