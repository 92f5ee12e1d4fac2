"""What a request's line and headers ask for."""

from functools import lru_cache

from fastapi import Request
from starlette.types import Scope


def header(request: Request, name: bytes) -> bytes:
    """Empty if absent. Starlette's mapping costs several times as much."""
    for given, value in request.scope["headers"]:
        if given == name:
            return value
    return b""


def media_type(request: Request) -> str:
    return header(request, b"content-type").partition(b";")[0].strip().lower().decode("latin-1")


def wants_csv(request: Request) -> bool:
    """Asking marks the request, so that its reply gets `Vary: Accept`."""
    request.scope["negotiated"] = True
    return _prefers_csv(header(request, b"accept"))


@lru_cache(maxsize=64)
def _prefers_csv(accept: bytes) -> bool:
    """To JSON. At equal quality, a type that is named beats a wildcard, and then the first wins."""
    ranks = {}
    for place, entry in enumerate(accept.lower().replace(b" ", b"").split(b",")):
        kind, *parameters = entry.split(b";")
        ranks[kind] = (_quality(parameters), -kind.count(b"*"), -place)

    def rank(*kinds: bytes) -> tuple[float, int, int]:
        return next((ranks[kind] for kind in (*kinds, b"*/*") if kind in ranks), (0, 0, 0))

    csv = rank(b"text/csv", b"text/*")
    return csv[0] > 0 and csv > rank(b"application/json", b"application/*")


def _quality(parameters: list[bytes]) -> float:
    try:
        return float(next((each[2:] for each in parameters if each.startswith(b"q=")), 1))
    except ValueError:
        return 1


def route_path(scope: Scope) -> str:
    """The path without the service's prefix, which a proxy may or may not have taken off."""
    path, root = scope["path"], scope.get("root_path", "")
    return path[len(root) :] if root and f"{path}/".startswith(f"{root}/") else path


def public_path(request: Request, path: str) -> str:
    """As callers reach a route."""
    return request.scope.get("root_path", "") + path
