"""Request ids, the access log and Prometheus metrics. As the outermost layer, it also answers for unforeseen errors."""

import logging
import os
import random
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Histogram, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app import event_log
from app.api.problems import reply
from app.errors import Unavailable
from app.outages import internal_error
from app.services.context import Context
from app.services.logs.logs import every_log
from app.services.logs.recorder import Recorder
from app.services.operations import census
from app.services.performance.performance import kept_figures

_GIVEN_ID = re.compile(rb"[\w.:-]{1,100}")
_METHODS = {"GET", "HEAD", "POST", "PUT", "DELETE", "OPTIONS"}
_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60)
_LOG_COUNTS = {
    "n_rows": (GaugeMetricFamily, "betahat_log_rows", "Predictions that a log holds."),
    "n_labelled": (GaugeMetricFamily, "betahat_log_labelled_rows", "Those that have an outcome."),
    "n_recorded": (CounterMetricFamily, "betahat_log_recorded_rows", "Predictions that a log has recorded."),
    "n_dropped": (CounterMetricFamily, "betahat_log_dropped_rows", "Predictions that it could not record."),
}

_requests = Counter("betahat_http_requests", "Requests answered.", ["method", "route", "status"], registry=None)
_seconds = Histogram(
    "betahat_http_request_duration_seconds", "Time to answer.", ["method", "route"], buckets=_BUCKETS, registry=None
)

logger = logging.getLogger(__name__)


class Monitoring:
    def __init__(self, app: ASGIApp, access_log: bool) -> None:
        self._app = app
        self._access_log = access_log

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started = time.perf_counter()
        status = 0
        request_id = _request_id(scope)
        event_log.request_id.set(request_id.decode())

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                added = (b"x-request-id", request_id), (b"x-content-type-options", b"nosniff")
                message["headers"] = [*message.get("headers", ()), *added]
                if "negotiated" in scope:
                    message["headers"].append((b"vary", b"Accept"))
            await send(message)

        try:
            await self._app(scope, receive, send_with_id)
        except Exception:
            logger.exception("A request raised an exception")
            if not status:
                await reply(scope, internal_error())(scope, receive, send_with_id)
        return self._record(scope, status, time.perf_counter() - started)

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        # Labels come from closed sets, so that no caller can grow the number of series.
        method = scope["method"] if scope["method"] in _METHODS else "other"
        counter, histogram = _series(method, getattr(scope.get("route"), "path", "none"), status)
        counter.inc()
        histogram.observe(seconds)
        if self._access_log:
            request = {"method": scope["method"], "path": scope["path"][:300], "caller": scope.get("caller")}
            event_log.write("info", "request", {**request, "status": status, "seconds": round(seconds, 6)})


def _request_id(scope: Scope) -> bytes:
    for name, value in scope["headers"]:
        if name == b"x-request-id" and _GIVEN_ID.fullmatch(value):
            return value
    return b"%016x" % random.getrandbits(64)


@cache
def _series(method: str, route: str, status: int) -> tuple[Counter, Histogram]:
    return _requests.labels(method, route, status), _seconds.labels(method, route)


class _Gauges(Collector):
    """Gauges read from the database, so that they cover every server and worker."""

    def __init__(self, context: Context) -> None:
        self._context = context

    def collect(self) -> Iterator[Metric]:
        counted = None
        with suppress(Unavailable):
            counted = census(self._context)
        yield GaugeMetricFamily("betahat_database_up", "Whether the database answers.", counted is not None)
        if counted:
            resources = GaugeMetricFamily("betahat_resources", "Stored resources.", labels=["kind", "status"])
            for labels, count in counted.resources.items():
                resources.add_metric(labels, count)
            yield resources
            yield GaugeMetricFamily("betahat_queue_wait_seconds", "The oldest queued job's wait.", counted.longest_wait)


class _LogCounts(Collector):
    def __init__(self, context: Context, recorder: Recorder) -> None:
        self._context = context
        self._recorder = recorder

    def collect(self) -> Iterator[Metric]:
        with suppress(Unavailable):
            counted = list(map(self._recorder.with_own_drops, every_log(self._context)))
            for field, (family, name, meaning) in _LOG_COUNTS.items():
                metric = family(name, meaning, labels=["log"])
                for log in counted:
                    metric.add_metric([log["name"]], log[field])
                yield metric


class _LogFigures(Collector):
    """As the last report or clean-up left them."""

    def __init__(self, context: Context) -> None:
        self._context = context

    def collect(self) -> Iterator[Metric]:
        loss = GaugeMetricFamily("betahat_log_loss", "Over the last 30 days with outcomes.", labels=["log", "metric"])
        held_out = GaugeMetricFamily("betahat_log_held_out_loss", "As in training.", labels=["log", "metric"])
        degraded = GaugeMetricFamily("betahat_log_degraded", "Whether the loss is worse beyond chance.", labels=["log"])
        shifted = GaugeMetricFamily("betahat_log_shifted_inputs", "How many, in the last 30 days.", labels=["log"])
        with suppress(Unavailable):
            for log, figures in kept_figures(self._context).items():
                if figures.loss is not None:
                    loss.add_metric([log, figures.metric], figures.loss)
                if figures.held_out_loss is not None:
                    held_out.add_metric([log, figures.metric], figures.held_out_loss)
                if figures.degraded is not None:
                    degraded.add_metric([log], figures.degraded)
                shifted.add_metric([log], len(figures.shifted))
        yield from (loss, held_out, degraded, shifted)


def exposition(context: Context, recorder: Recorder) -> bytes:
    registry = CollectorRegistry()
    if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
        MultiProcessCollector(registry)
    else:
        registry.register(_requests)
        registry.register(_seconds)
    registry.register(_Gauges(context))
    registry.register(_LogCounts(context, recorder))
    registry.register(_LogFigures(context))
    return generate_latest(registry)
