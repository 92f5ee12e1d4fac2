"""A log's report, from its versions' rows. It needs no database, and runs in a child."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import date
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app.compute.metrics.scores import Scores
from app.compute.metrics.summary import evaluate, plain
from app.errors import Notice, Severity
from app.services.evaluation.stored_model import Storage, StoredModel
from app.services.logs.reading import LogSnapshot
from app.services.performance.versions import LoggedVersion
from app.spec.performance import LatestPerformance, Mean, Performance, PeriodLength, PeriodPerformance

_LATEST = np.timedelta64(30, "D")
_LOOKS_A_YEAR = 12
"""Stretches of that length."""


@dataclass(frozen=True)
class LoggedModels:
    log: LogSnapshot
    subjects: Mapping[str, StoredModel]
    """By id, but for those that have been deleted."""
    storage: Storage

    def versions(self) -> list[LoggedVersion]:
        return [LoggedVersion(rows, self.subjects.get(rows.model.id), self.storage) for rows in self.log.read()]


def write_report(logged: LoggedModels, by: PeriodLength, reply: Path) -> LatestPerformance | None:
    """By day, a wide model's is too large to pass through the server's process."""
    found = report(logged, by)
    reply.write_bytes(found.model_dump_json().encode())
    return found.latest


def report(logged: LoggedModels, by: PeriodLength) -> Performance:
    versions = logged.versions()
    periods = [(first, version, span) for version in versions for first, span in _periods(version, by)]
    # The sort is stable, so a period's versions stay in order.
    periods.sort(key=lambda period: period[0])
    items = [_item(*period, n_looks=len(periods)) for period in periods]
    now = _latest(versions)
    return Performance(name=logged.log.name, by=by, items=items, latest=now, warnings=list(_notices(items, now)))


def latest_figures(logged: LoggedModels) -> LatestPerformance | None:
    return _latest(logged.versions())


def _periods(version: LoggedVersion, by: PeriodLength) -> Iterator[tuple[date, slice]]:
    """Each one's first date, and its rows."""
    firsts = pc.floor_temporal(version.rows.facts["time"], unit=by).cast(pa.date32()).to_numpy()
    distinct, starts = np.unique(firsts, return_index=True)
    for first, (start, stop) in zip(distinct.tolist(), pairwise([*starts.tolist(), len(firsts)]), strict=True):
        yield first, slice(start, stop)


def _item(first: date, version: LoggedVersion, span: slice, n_looks: int) -> PeriodPerformance:
    labelled = version.labelled(span)
    n_rows = span.stop - span.start
    n_labelled = n_rows - version.rows.facts["actual"][span].null_count
    mean_predicted, mean_actual = _means(labelled)
    return PeriodPerformance(
        period=first,
        version=version.rows.model.version,
        model=version.rows.model.id,
        n=n_rows,
        n_labelled=n_labelled,
        share_labelled=n_labelled / n_rows,
        mean_predicted=plain(version.rows.predicted[span].mean(axis=0)),
        mean_predicted_labelled=mean_predicted,
        mean_actual=mean_actual,
        metrics=evaluate(labelled, version.options) if len(labelled.rows) else None,
        drift=version.drift(span, n_looks),
        score_shifts=version.score_shifts(span),
        **asdict(version.verdict(labelled, n_looks)),
    )


def _means(scores: Scores) -> tuple[Mean, Mean]:
    """The predicted, and the actual."""
    weights = scores.weights_or_ones
    if not weights.any():
        return None, None
    actual = scores.actual
    if scores.predicted.ndim == 2:
        actual = (actual[:, None] == np.arange(scores.predicted.shape[1])).astype(float)
    return plain(np.average(scores.predicted, 0, weights)), plain(np.average(actual, 0, weights))


def _latest(versions: Sequence[LoggedVersion]) -> LatestPerformance | None:
    """A moving window, since a period that has just begun has too few rows to keep an alert raised."""
    if not versions:
        return None
    # A canary also predicts, but the version with most of the last day's rows is the one in service.
    end = max(version.times[-1] for version in versions)
    version = max(reversed(versions), key=lambda each: _recent_rows(each, end))
    labelled = version.labelled(slice(None))
    if len(labelled.rows):
        times = version.times[labelled.rows]
        labelled = labelled.take(times > times[-1] - _LATEST)
    start = int(np.searchsorted(version.times, version.times[-1] - _LATEST, side="right"))
    drift = version.drift(slice(start, len(version.times)), _LOOKS_A_YEAR) or []
    return LatestPerformance(
        version=version.rows.model.version,
        shifted=[each.name for each in drift if each.shifted],
        **asdict(version.verdict(labelled, _LOOKS_A_YEAR)),
    )


def _recent_rows(version: LoggedVersion, end: np.datetime64) -> int:
    return len(version.times) - int(np.searchsorted(version.times, end - np.timedelta64(1, "D")))


def _notices(items: Sequence[PeriodPerformance], now: LatestPerformance | None) -> Iterator[Notice]:
    if now is None:
        return
    if worse := [item for item in items if item.degraded]:
        last = worse[-1]
        earlier = f" The first such period began on {worse[0].period}." if len(worse) > 1 else ""
        message = (
            f"In the period from {last.period}, version {last.version} has a {last.metric} of {last.loss:.4g} against "
            f"{last.held_out_loss:.4g} on its held-out rows, which is worse beyond chance. "
            f"{last.n_labelled:,} of those {last.n:,} rows are labelled.{earlier}"
        )
        # Once another version has taken over, it is only history.
        severity: Severity = "warning" if any(item.version == now.version for item in worse) else "note"
        yield Notice(code="degraded", severity=severity, message=message)
    if now.held_out_loss is None:
        message = (
            f"Version {now.version} has no held-out scores on this server, so its loss is shown and not judged. "
            "Train it with a `cv` or a `split`."
        )
        yield Notice(code="loss_not_judged", message=message)
