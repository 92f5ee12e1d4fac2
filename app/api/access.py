"""Who may call what. This is middleware because FastAPI reads a body before it runs a route's dependencies."""

import re
from functools import lru_cache

from starlette.concurrency import run_in_threadpool
from starlette.types import ASGIApp, Receive, Scope, Send

from app.api.headers import route_path
from app.api.peers import Peers, is_owner, plain_address
from app.api.problems import reply
from app.errors import BetahatError, Forbidden, Unauthorized
from app.services.keys import Caller, Keyring, Role

_OPEN = re.compile(r"/(health|ready|v2/health/(live|ready)|openapi\.json|docs(/.*)?|console(/.*)?)?")
_PREDICTING = re.compile(r"/predict|/models/[^/]+/predict|/v2(/.*)?")
_READ_ONLY_POSTS = ("/evaluate", "/compare")
_RANKS = {role: rank for rank, role in enumerate(Role)}
_HOST = re.compile(r"(?:\[(?P<v6>.*)\]|(?P<name>[^:]*))(?::\d*)?")
_PROXY_HEADERS = (b"forwarded", b"x-forwarded-", b"x-real-ip")
_LOCAL = Caller("local", Role.WRITE)
_GET_A_KEY = "Set BETAHAT_API_KEY or run `betahat keys create`, and send `Authorization: Bearer <key>`."


@lru_cache(maxsize=256)
def role_needed(method: str, path: str) -> Role | None:
    """None for the probes, the API's documentation, and the console's pages, which hold no data."""
    reading = method in ("GET", "HEAD")
    if reading and _OPEN.fullmatch(path):
        return None
    if _PREDICTING.fullmatch(path):
        return Role.PREDICT
    return Role.READ if reading or path in _READ_ONLY_POSTS else Role.WRITE


class Access:
    """Leaves the caller's id in `scope["caller"]`, and its role in `scope["role"]`."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._peers = Peers()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            try:
                await _admit(scope, self._peers)
            except BetahatError as error:
                return await reply(scope, error)(scope, receive, send)
        return await self._app(scope, receive, send)


async def _admit(scope: Scope, peers: Peers) -> None:
    keys: Keyring = scope["app"].state["keys"]
    headers = dict(scope["headers"])
    needed = role_needed(scope["method"], route_path(scope))
    if keys.keyless:
        _require_local(scope, headers, is_open=needed is None)
        _require_owner(await peers.user(scope["client"], scope["server"]))
    if needed is None:
        return
    if keys.keyless:
        keys.require_fresh()
        caller = _LOCAL
    else:
        caller = await _identify(scope, keys, headers.get(b"authorization", b""))
    if _RANKS[caller.role] < _RANKS[needed]:
        raise Forbidden("role_too_low", f"This needs a key with the role `{needed}`, and yours has `{caller.role}`.")
    scope["caller"] = caller.id
    scope["role"] = caller.role


async def _identify(scope: Scope, keys: Keyring, authorization: bytes) -> Caller:
    scheme, _, key = authorization.partition(b" ")
    if scheme.lower() != b"bearer":
        raise Unauthorized("key_required", "Send an API key as `Authorization: Bearer <key>`.")
    if caller := keys.identify(key.strip()):
        return caller
    # Another process may have just created the key.
    await run_in_threadpool(scope["app"].state.context.changes.catch_up)
    if caller := keys.identify(key.strip()):
        return caller
    raise Unauthorized("invalid_key", "This API key is unknown or has been revoked.")


def _require_local(scope: Scope, headers: dict[bytes, bytes], *, is_open: bool) -> None:
    host = headers.get(b"host", b"")
    if _is_proxied(scope, headers):
        refused = "requests that came through a proxy"
    elif not (scope.get("client") and _is_loopback(scope["client"][0])):
        refused = "callers on other machines"
    elif not _names_loopback(host):
        refused = "requests whose Host is not localhost"
    elif _is_cross_origin(headers, scope["scheme"].encode() + b"://" + host, is_open=is_open):
        refused = "requests from other web sites, even those in BETAHAT_CORS_ORIGINS"
    else:
        return
    raise _local_only(refused)


def _require_owner(user: int | None) -> None:
    if user is None:
        raise _local_only("callers that it cannot tell to be the user who started it")
    if not is_owner(user):
        raise _local_only("other users of this machine, such as a proxy's")


def _local_only(refused: str) -> Forbidden:
    return Forbidden("local_only", f"Without an API key, this service refuses {refused}. {_GET_A_KEY}")


def _is_proxied(scope: Scope, headers: dict[bytes, bytes]) -> bool:
    """Matters for a proxy that runs as the service's own user, or as root."""
    # A bare `proxy_pass` in nginx adds no header of its own, but asks HTTP/1.0 to close, as it would anyway.
    if scope["http_version"] == "1.0" and headers.get(b"connection") == b"close":
        return True
    return any(name.startswith(_PROXY_HEADERS) for name in headers)


def _is_cross_origin(headers: dict[bytes, bytes], own: bytes, *, is_open: bool) -> bool:
    if headers.get(b"origin", own) != own:
        return True
    # A browser sends no Origin for an image or a script. Following a link to the console or the docs is harmless.
    followed_link = is_open and headers.get(b"sec-fetch-dest") == b"document"
    return headers.get(b"sec-fetch-site", b"none") not in (b"none", b"same-origin") and not followed_link


@lru_cache(maxsize=64)
def _names_loopback(host: bytes) -> bool:
    parts = _HOST.fullmatch(host.decode("latin-1").lower())
    return parts is not None and (parts["name"] == "localhost" or _is_loopback(parts["v6"] or parts["name"]))


@lru_cache(maxsize=64)
def _is_loopback(text: str) -> bool:
    try:
        return plain_address(text).is_loopback
    except ValueError:
        return False
