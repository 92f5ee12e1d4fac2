"""Pictures and the report."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

from fastapi import Path, Query, Request, Response
from fastapi.responses import HTMLResponse
from starlette.concurrency import run_in_threadpool

from app.api.headers import public_path
from app.api.offloading import Result, context_of, while_connected
from app.api.responses import Json
from app.api.routes.datasets import DatasetId
from app.api.routing import AppContext, Ref, new_router
from app.services.datasets.datasets import correlate, find_ready
from app.spec.plots import DatasetPlot, DatasetPlotQuery, PlotLink, PlotList, PlotQuery
from app.web.conditions import conditions
from app.web.plots import catalog, datasets
from app.web.plots.canvas import ImageFormat, render
from app.web.report import page

router = new_router("Plots")

_MEDIA_TYPES = {"svg": "image/svg+xml", "png": "image/png"}
IMAGE_ROUTE: dict[str, Any] = {
    "response_class": Response,
    "responses": {
        200: {
            "description": "The picture.",
            "content": {
                "image/svg+xml": {"schema": {"type": "string"}, "example": '<svg viewBox="0 0 460.8 316.8">…</svg>'},
                "image/png": {"schema": {"type": "string", "format": "binary"}},
            },
        }
    },
}
# An SVG that is opened on its own is a document. Its heat maps are embedded pictures.
_IMAGE_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"


def image_reply(content: bytes, image_format: ImageFormat) -> Response:
    return Response(content, headers={"Content-Security-Policy": _IMAGE_POLICY}, media_type=_MEDIA_TYPES[image_format])


async def _drawn(request: Request, prepare: Callable[[], Callable[[], Result]]) -> Result:
    """`prepare` reads what is to be drawn, and gives the call that draws it."""
    return await while_connected(request, context_of(request).tasks.drawing.prepare_and_run(prepare))


@router.get("/models/{ref}/plots", summary="List a model's plots", response_model=PlotList)
def list_plots(context: AppContext, request: Request, ref: Ref, query: Annotated[PlotQuery, Query()]) -> Json:
    """Those that can be drawn with this query, which their paths repeat."""
    subject = catalog.PlottedModel(context, ref, query)

    def path(name: str, image_format: ImageFormat) -> str:
        route = request.app.url_path_for("get_plot", ref=subject.model.id, name=name, format=image_format)
        return public_path(request, f"{route}?{request.url.query}".removesuffix("?"))

    links = [
        PlotLink(
            name=name, title=plot.title, caption=plot.caption_for(subject), svg=path(name, "svg"), png=path(name, "png")
        )
        for name, plot in catalog.available(subject).items()
    ]
    return Json(PlotList(items=links, conditions=conditions(subject.report)))


@router.get("/models/{ref}/plots/{name}.{format}", summary="Draw a model's plot", **IMAGE_ROUTE)
async def get_plot(
    request: Request,
    context: AppContext,
    ref: Ref,
    name: Annotated[str, Path(description=f"One of {', '.join(catalog.PLOTS)}, or effect-1, effect-2 and so on.")],
    format: ImageFormat,
    query: Annotated[PlotQuery, Query()],
) -> Response:
    def prepare() -> Callable[[], bytes]:
        return partial(render, catalog.prepare(catalog.PlottedModel(context, ref, query), name), format, query.size)

    return image_reply(await _drawn(request, prepare), format)


@router.get("/datasets/{id}/plots/{name}.{format}", summary="Draw a dataset's plot", **IMAGE_ROUTE)
async def get_dataset_plot(
    request: Request,
    context: AppContext,
    dataset: DatasetId,
    name: DatasetPlot,
    format: ImageFormat,
    query: Annotated[DatasetPlotQuery, Query()],
) -> Response:
    ready = await run_in_threadpool(find_ready, context, dataset)
    if name == "correlations":
        draw = partial(
            datasets.render_correlations,
            partial(correlate, context.files, ready, query.method, None),
            format,
            query.size,
        )
        return image_reply(await while_connected(request, context.tasks.correlating.run(draw)), format)

    def prepare() -> Callable[[], bytes]:
        return partial(render, datasets.prepare_histograms(context, ready, query), format, query.size)

    return image_reply(await _drawn(request, prepare), format)


@router.get(
    "/models/{ref}/report",
    summary="Get a model's report",
    response_class=HTMLResponse,
    responses={200: {"content": {"text/html": {"example": "<!doctype html>…"}}}},
)
async def get_report(request: Request, context: AppContext, ref: Ref) -> Response:
    """One self-contained page that can be mailed or printed."""
    html = await _drawn(request, lambda: page.prepare(catalog.PlottedModel(context, ref, PlotQuery())))
    return HTMLResponse(html, headers={"Content-Security-Policy": page.POLICY})
