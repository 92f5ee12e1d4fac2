"""Tells the service's prefix from a route that begins alike, as under `BETAHAT_ROOT_PATH=/models`."""

from starlette.routing import Match
from starlette.types import ASGIApp, Receive, Scope, Send

from app.api.headers import route_path


class Prefix:
    """A proxy may take the prefix off or pass it on. It is put back if only then the request fits a route."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and route_path(scope) != scope["path"]:
            restored = scope["root_path"] + scope["path"]
            fit = _fit(scope)
            if fit < Match.FULL.value and fit < _fit({**scope, "path": restored}):
                scope["path"] = restored
        await self._app(scope, receive, send)


def _fit(scope: Scope) -> int:
    """Of the best route: none, the path alone, or the path and the method."""
    best = Match.NONE.value
    for route in scope["app"].routes:
        best = max(best, route.matches(scope)[0].value)
        if best == Match.FULL.value:
            break
    return best
