"""The ASGI application: `uvicorn app.main:app`."""

import gc
import signal
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from importlib.metadata import version
from types import FrameType

from fastapi import FastAPI
from starlette.middleware.cors import CORSMiddleware

from app import event_log
from app.api.access import Access
from app.api.documentation import document
from app.api.monitoring import Monitoring
from app.api.predict_bodies import ROWS_HEADER, WARNINGS_HEADER
from app.api.prefix import Prefix
from app.api.problems import handle_failures
from app.api.routes import (
    aliases,
    analyses,
    cards,
    console,
    curves,
    datasets,
    docs_page,
    evaluation,
    exports,
    inference_protocol,
    logs,
    models,
    operations,
    performance,
    plots,
    predict,
    retraining,
    training,
)
from app.services.context import open_context
from app.services.keys import Keyring
from app.services.logs.recorder import running_recorder
from app.services.models.cache import ModelCache
from app.settings import Settings
from app.worker import STOP_SIGNALS, working

# Routes are tried in order, and predictions are what must be quick.
_ROUTE_MODULES = (
    predict,
    aliases,
    analyses,
    cards,
    console,
    curves,
    datasets,
    docs_page,
    evaluation,
    exports,
    inference_protocol,
    logs,
    models,
    operations,
    plots,
    performance,
    training,
    retraining,
)


def create_app(settings: Settings) -> FastAPI:
    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        event_log.configure(settings.log_level)
        with open_context(settings) as context, running_recorder(context) as recorder:
            app.state.context = context
            app.state.recorder = recorder
            app.state.keys = Keyring(context)
            app.state.models = ModelCache(context)
            with context.changes.following(), working(context) as runner:
                if settings.cors_origins and app.state.keys.keyless:
                    event_log.write(
                        "warning", "BETAHAT_CORS_ORIGINS has no effect until the service has an API key", {}
                    )

                def drain() -> None:
                    runner.drain()
                    context.notifier.close()

                _on_stop_signal(drain)
                # Otherwise each full collection walks every module's objects while predictions wait.
                gc.freeze()
                gc.set_threshold(20_000)
                yield

    app = FastAPI(
        title="Betahat",
        summary="Upload a table, get a cross-validated linear or logistic model, call /predict.",
        version=version("betahat"),
        lifespan=lifespan,
        root_path=settings.root_path,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    for module in _ROUTE_MODULES:
        app.router.routes.extend(module.router.routes)
    handle_failures(app)
    document(app)
    app.add_middleware(Access)
    if settings.root_path:
        app.add_middleware(Prefix)
    if settings.cors_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=settings.cors_origins,
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=["Location", "Retry-After", "X-Request-ID", ROWS_HEADER, WARNINGS_HEADER],
        )
    app.add_middleware(Monitoring, access_log=settings.log_level in ("debug", "info"))
    return app


def _on_stop_signal(action: Callable[[], None]) -> None:
    """Runs `action` in a thread at SIGTERM or SIGINT, besides the handlers that are already set.

    Uvicorn tells an app to stop only after its last request, and a request may wait ten minutes for a job.
    """
    if threading.current_thread() is not threading.main_thread():
        return
    handlers = {stop: signal.getsignal(stop) for stop in STOP_SIGNALS}

    def handle(number: int, frame: FrameType | None) -> None:
        threading.Thread(target=action, name="drain", daemon=True).start()
        if callable(earlier := handlers[signal.Signals(number)]):
            earlier(number, frame)

    for stop in STOP_SIGNALS:
        signal.signal(stop, handle)


app = create_app(Settings())
