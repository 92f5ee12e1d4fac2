"""Swagger UI, from this service's own files. Its links are relative, so it loads behind any proxy."""

from importlib.resources import files
from mimetypes import guess_type

from fastapi import HTTPException, Response
from fastapi.openapi.docs import get_swagger_ui_html

from app.api.routing import new_router

router = new_router("Docs")

_FILES = {
    "swagger-ui-bundle.js": "swagger-ui-bundle.js",
    "swagger-ui.css": "swagger-ui.css",
    "favicon.png": "favicon-32x32.png",
}


@router.get("/docs", include_in_schema=False)
def get_docs() -> Response:
    return get_swagger_ui_html(
        openapi_url="openapi.json",
        title="Betahat API",
        swagger_js_url="docs/swagger-ui-bundle.js",
        swagger_css_url="docs/swagger-ui.css",
        swagger_favicon_url="docs/favicon.png",
        swagger_ui_parameters={"tryItOutEnabled": True, "validatorUrl": None, "defaultModelsExpandDepth": 0},
    )


@router.get("/docs/{name}", include_in_schema=False)
def get_docs_file(name: str) -> Response:
    if name not in _FILES:
        raise HTTPException(404)
    return Response((files("fastapi_swagger.resources") / _FILES[name]).read_bytes(), media_type=guess_type(name)[0])
