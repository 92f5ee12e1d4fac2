"""The web console's page and files."""

from fastapi import Response
from fastapi.responses import HTMLResponse

from app.api.routing import new_router
from app.errors import NotFound
from app.web.console import page

router = new_router("Console")

# Scripts that a browser kept from before an upgrade would not fit the new page.
_HEADERS = {"Content-Security-Policy": page.POLICY, "X-Content-Type-Options": "nosniff", "Cache-Control": "no-cache"}


@router.get("/", include_in_schema=False)
def get_console() -> Response:
    return HTMLResponse(page.page(), headers=_HEADERS)


@router.get("/console/{name:path}", include_in_schema=False)
def get_console_file(name: str) -> Response:
    asset = page.assets().get(name)
    if asset is None:
        raise NotFound("not_found", "The console has no such file. It starts at /.")
    return Response(asset.content, headers=_HEADERS, media_type=asset.media_type)
