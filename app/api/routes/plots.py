"""Pictures and the report."""

from typing import Annotated, Any

from fastapi import Path, Query, Request, Response
from fastapi.responses import HTMLResponse
from starlette.concurrency import run_in_threadpool

from app.api.responses import Json
from app.api.routing import AppContext, Ref, new_router
from app.services.datasets.datasets import find_ready
from app.spec.plots import DatasetPlot, DatasetPlotQuery, PlotLink, PlotList, PlotQuery
from app.web.plots import catalog, datasets
from app.web.plots.canvas import Drawing, ImageFormat, render
from app.web.report import page

router = new_router("Plots")

_MEDIA_TYPES = {"svg": "image/svg+xml", "png": "image/png"}
_IMAGE: dict[str, Any] = {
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


def _image(drawing: Drawing, image_format: ImageFormat) -> Response:
    headers = {"Content-Security-Policy": _IMAGE_POLICY}
    return Response(render(drawing, image_format), headers=headers, media_type=_MEDIA_TYPES[image_format])


@router.get("/models/{ref}/plots", summary="List a model's plots", response_model=PlotList)
def list_plots(context: AppContext, request: Request, ref: Ref, query: Annotated[PlotQuery, Query()]) -> Json:
    """Those that can be drawn with this query, which their paths repeat."""
    subject = catalog.PlottedModel(context, ref, query)

    def path(name: str, image_format: ImageFormat) -> str:
        route = request.app.url_path_for("get_plot", ref=subject.model.id, name=name, format=image_format)
        return f"{route}?{request.url.query}".removesuffix("?")

    links = [
        PlotLink(name=name, title=plot.title, caption=plot.caption, svg=path(name, "svg"), png=path(name, "png"))
        for name, plot in catalog.available(subject).items()
    ]
    return Json(PlotList(items=links))


@router.get("/models/{ref}/plots/{name}.{format}", summary="Draw a model's plot", **_IMAGE)
def get_plot(
    context: AppContext,
    ref: Ref,
    name: Annotated[str, Path(description=f"One of {', '.join(catalog.PLOTS)}.", examples=["roc"])],
    format: ImageFormat,
    query: Annotated[PlotQuery, Query()],
) -> Response:
    return _image(catalog.prepare(catalog.PlottedModel(context, ref, query), name), format)


@router.get("/datasets/{id}/plots/{name}.{format}", summary="Draw a dataset's plot", **_IMAGE)
async def get_dataset_plot(
    context: AppContext, id: str, name: DatasetPlot, format: ImageFormat, query: Annotated[DatasetPlotQuery, Query()]
) -> Response:
    ready = await run_in_threadpool(find_ready, context, id)
    drawing = await datasets.prepare(context, ready, name, query)
    return await run_in_threadpool(_image, drawing, format)


@router.get(
    "/models/{ref}/report",
    summary="Get a model's report",
    response_class=HTMLResponse,
    responses={200: {"content": {"text/html": {"example": "<!doctype html>…"}}}},
)
def get_report(context: AppContext, ref: Ref) -> Response:
    """One self-contained page that can be mailed or printed."""
    html = page.page(catalog.PlottedModel(context, ref, PlotQuery()))
    return HTMLResponse(html, headers={"Content-Security-Policy": page.POLICY})
