"""What the prediction routes share: finding the loaded model and its log, and choosing where its rows are scored.

They use the event loop's own threads, so that no queue in the other routes' pool can hold them up.
"""

import asyncio
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from fastapi import Request, Response

from app.api.offloading import LARGE_JSON_BYTES, context_of, file_reply, while_connected
from app.scoring.requests.prediction import LoadedModel
from app.services.logs.recorder import Recorder
from app.services.logs.recording import Note, Recording, Spool, Spooled
from app.services.models.cache import CachedModel
from app.spec.prediction import PredictOptions

# A millisecond or two, which is cheaper spent at once than handed to a thread.
_QUICK_BYTES = 2**15
_QUICK_STEPS = 2**21
_THREAD_STEPS = 2**28

_Headers = Mapping[str, str] | None
_Write = Callable[[Path, Spool | None], _Headers]


async def cached_model(request: Request, ref: str) -> CachedModel:
    cache = request.scope["app"].state["models"]
    return cache.peek(ref) or await asyncio.to_thread(cache.load, ref)


def recorder_of(request: Request) -> Recorder:
    return request.scope["app"].state["recorder"]


def recording_of(request: Request, cached: CachedModel) -> Recording | None:
    return recorder_of(request).recording(cached.name, cached.version, cached.loaded)


def note_for(request: Request, recording: Recording | None, n_bytes: int) -> Note | None:
    """What records the rows that are answered in this process."""
    return partial(recorder_of(request).note, recording, n_bytes) if recording else None


async def answer_here(
    answer: Callable[[], Response], loaded: LoadedModel, options: PredictOptions, n_rows: int, n_bytes: int
) -> Response | None:
    """None if the rows are too many for the server's own process, and so are for a scoring worker."""
    steps = n_rows * loaded.steps_a_row(options)
    batch_rows = loaded.rows_at_once(options)
    if n_bytes <= _QUICK_BYTES and steps <= _QUICK_STEPS and n_rows <= 1 + batch_rows // 16:
        return answer()
    if n_bytes <= LARGE_JSON_BYTES and steps <= _THREAD_STEPS and n_rows <= batch_rows:
        return await asyncio.to_thread(answer)
    return None


async def answer_in_worker(request: Request, write: _Write, recording: Recording | None, media_type: str) -> Response:
    """A scoring worker writes the reply to a file. Its rows are recorded only if it gets to the end."""
    context = context_of(request)
    with context.scratch.folder() as scratch:
        reply = scratch / "reply"
        work = context.tasks.scoring.run(partial(_write_and_spool, write, reply, recording))
        headers, spooled = await while_connected(request, work)
        if spooled:
            recorder_of(request).take(spooled)
        return file_reply(reply, headers, media_type)


def _write_and_spool(write: _Write, reply: Path, recording: Recording | None) -> tuple[_Headers, Spooled | None]:
    spool = Spool(recording, reply.parent) if recording else None
    headers = write(reply, spool)
    return headers, spool.spooled if spool else None
