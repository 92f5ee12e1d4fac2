"""What the prediction routes share: finding the loaded model, and choosing where its rows are scored.

They use the event loop's own threads, so that no queue in the other routes' pool can hold them up.
"""

import asyncio
from collections.abc import Callable

from fastapi import Request, Response

from app.api.offloading import LARGE_JSON_BYTES
from app.scoring.requests.prediction import LoadedModel
from app.services.models.cache import CachedModel
from app.spec.prediction import PredictOptions

# A millisecond or two, which is cheaper spent at once than handed to a thread.
_QUICK_BYTES = 2**15
_QUICK_STEPS = 2**21
_THREAD_STEPS = 2**28


async def cached_model(request: Request, ref: str) -> CachedModel:
    cache = request.scope["app"].state["models"]
    return cache.peek(ref) or await asyncio.to_thread(cache.load, ref)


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
