"""Exact figures for each column of a stored table, one column in memory at a time."""

import math
import tempfile
from collections.abc import Iterator, Sequence
from hashlib import blake2b
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app.progress import Progress
from app.spec.columns import ColumnProfile, ColumnSchema, Histogram
from app.tables.columns.doubts import stand_ins
from app.tables.columns.raw_column import TIMESTAMP, iso_texts, non_null
from app.tables.columns.shapes import bytes_of
from app.tables.parallel import in_threads
from app.tables.parts import Parts

Figures = dict[str, Any]
N_BINS = 20
N_TOP_LEVELS = 20
_SLICE = 2**16
_VALUES_IN_MEMORY = 2**25
_LABEL_BYTES_IN_MEMORY = 2**26
_LONG_TEXT = 1000
_ROWS_WORTH_A_THREAD = range(20_000, 2**22)


def profile_columns(
    parts: Parts, columns: Sequence[ColumnSchema], scratch: Path, progress: Progress
) -> list[ColumnProfile]:
    profiler = _Profiler(parts, scratch)

    def profile(position: int) -> ColumnProfile:
        return profiler.profile(position, columns[position])

    profiles: list[ColumnProfile] = []
    progress(0.8, "profiling")
    for done in in_threads(profile, range(len(columns)), parts.n_rows in _ROWS_WORTH_A_THREAD):
        profiles.append(done)
        progress(0.8 + 0.2 * len(profiles) / len(columns), "profiling")
    return profiles


def first_column_rises(parts: Parts) -> bool:
    """Whether it holds whole numbers, each above the last."""
    column = pa.chunked_array(list(parts.chunks(0)))
    return pa.types.is_integer(column.type) and not column.null_count and bool((np.diff(column.to_numpy()) > 0).all())


class _Profiler:
    def __init__(self, parts: Parts, scratch: Path) -> None:
        self._parts = parts
        self._scratch = scratch
        self._n_rows = parts.n_rows

    def profile(self, position: int, column: ColumnSchema) -> ColumnProfile:
        if column.type in ("numeric", "datetime"):
            values, counter = self._sorted(position)
            figures = {"n_missing": self._n_rows - len(values), "n_unique": _count_distinct(values)}
            if len(values) and column.type == "numeric":
                figures |= _describe_numbers(values) | {"counter": counter}
            elif len(values):
                figures["min"], figures["max"] = iso_texts(pa.array(values[[0, -1]], TIMESTAMP)).to_pylist()
        else:
            figures = self._describe_labels(position)
        return ColumnProfile(name=column.name, type=column.type, spelling=column.spelling, **figures)

    def _sorted(self, position: int) -> tuple[np.ndarray, bool]:
        """The values that are present, and whether they rise by one from row to row."""
        values = None
        size = 0
        for chunk in self._parts.chunks(position):
            present = non_null(chunk)
            if values is None:
                values = self._allocate(np.float64 if present.dtype.kind == "f" else np.int64)
            values[size : size + len(present)] = present.view(values.dtype)
            size += len(present)
        assert values is not None
        values = values[:size]
        counter = size == self._n_rows > 1 and values.dtype.kind == "i"
        counter = counter and all((np.diff(some) == 1).all() for some in _slices(values, overlap=1))
        values.sort()
        return values, counter

    def _allocate(self, dtype: type) -> np.ndarray:
        if self._n_rows <= _VALUES_IN_MEMORY:
            return np.empty(self._n_rows, dtype)
        with tempfile.TemporaryFile(dir=self._scratch) as file:
            return np.memmap(file, dtype, "w+", shape=self._n_rows)

    def _describe_labels(self, position: int) -> Figures:
        n_present = n_unique = 0
        top = []
        for counts in self._count_levels(position):
            n_present += pc.sum(counts["count"]).as_py() or 0
            n_unique += len(counts)
            if len(counts):
                best = pc.select_k_unstable(counts, N_TOP_LEVELS, [("count", "descending"), ("level", "ascending")])
                top += counts.take(best).to_pylist()
        top.sort(key=lambda entry: (-entry["count"], entry["level"]))
        return {"n_missing": self._n_rows - n_present, "n_unique": n_unique, "top_levels": top[:N_TOP_LEVELS]}

    def _count_levels(self, position: int) -> Iterator[pa.Table]:
        """Tables of levels and counts, with no level in two. Free text is counted a share at a time."""
        groups = map(self._parts.metadata, range(len(self._parts)))
        n_bytes = sum(group.column(position).total_uncompressed_size for group in groups)
        is_large = n_bytes > _LABEL_BYTES_IN_MEMORY
        n_shares = 1 + min(n_bytes, self._n_rows * _LONG_TEXT) // _LABEL_BYTES_IN_MEMORY
        for share in range(n_shares):
            levels = []
            counts = []
            for chunk in self._parts.chunks(position):
                encoded = chunk if pa.types.is_dictionary(chunk.type) else chunk.dictionary_encode()
                found = np.bincount(encoded.indices.drop_null().to_numpy(), minlength=len(encoded.dictionary))
                chosen = found > 0
                texts = _abridged(encoded.dictionary) if is_large else encoded.dictionary
                if n_shares > 1 and pa.types.is_dictionary(chunk.type) and chosen.any():
                    # The sum of its bytes assigns a level to a share.
                    starts, data = bytes_of(texts)
                    chosen &= np.add.reduceat(data, starts[:-1], dtype=np.uint32) % n_shares == share
                elif share:
                    continue
                levels.append(texts.filter(chosen))
                counts.append(found[chosen])
            if levels:
                merged = pa.concat_arrays(levels).dictionary_encode()
                totals = np.bincount(merged.indices.to_numpy(), np.concatenate(counts)).astype(np.int64)
                yield pa.table({"level": merged.dictionary, "count": totals})


def _abridged(levels: pa.Array) -> pa.Array:
    """A long text becomes its opening and a digest, which still tells it from the others."""
    if levels.type != pa.string():
        return levels
    is_long = pc.greater(pc.binary_length(levels), _LONG_TEXT)
    texts = levels.filter(is_long).to_pylist()
    short = [f"{text[:200]}... ({blake2b(text.encode(), digest_size=16).hexdigest()})" for text in texts]
    return pc.replace_with_mask(levels, is_long, pa.array(short, pa.string()))


def _slices(values: np.ndarray, overlap: int = 0) -> Iterator[np.ndarray]:
    """Keeps temporary arrays small."""
    return (values[start : start + _SLICE + overlap] for start in range(0, len(values), _SLICE))


def _count_distinct(ordered: np.ndarray) -> int:
    n_changes = sum(np.count_nonzero(some[1:] != some[:-1]) for some in _slices(ordered, overlap=1))
    return int(n_changes) + 1 if len(ordered) else 0


def _describe_numbers(ordered: np.ndarray) -> Figures:
    size = len(ordered)
    low, high = float(ordered[0]), float(ordered[-1])
    # Scaling by a power of two is exact, and keeps sums of very large or small numbers in range.
    scale = math.ldexp(1, max(math.frexp(max(-low, high))[1] - 1, -1000))
    mean = low / scale if low == high else math.fsum((some / scale).sum() for some in _slices(ordered)) / size
    squares = math.fsum(np.square(some / scale - mean).sum() for some in _slices(ordered))
    std = math.sqrt(squares / (size - 1)) * scale if size > 1 else math.inf
    quartiles = [_quantile(ordered, share) for share in (0.25, 0.5, 0.75)]
    whisker = 1.5 * (quartiles[2] - quartiles[0])
    n_within = _rank(ordered, quartiles[2] + whisker, "right") - _rank(ordered, quartiles[0] - whisker, "left")
    return {
        "whole": ordered.dtype.kind == "i" or all((some == np.floor(some)).all() for some in _slices(ordered)),
        "mean": min(max(mean * scale, low), high),
        "std": std if math.isfinite(std) else None,
        "min": low,
        "quartiles": quartiles,
        "max": high,
        "n_outliers": size - n_within,
        "stand_ins": sorted(stand_ins(ordered)) or None,
        "histogram": _histogram(ordered, low, high),
    }


def _quantile(ordered: np.ndarray, share: float) -> float:
    index = (len(ordered) - 1) * share
    below, above = float(ordered[math.floor(index)]), float(ordered[math.ceil(index)])
    fraction = index % 1
    return below if below == above else below * (1 - fraction) + above * fraction


def _rank(ordered: np.ndarray, bound: float, side: Any) -> int:
    """Searches in the array's own type, since NumPy would otherwise convert all of it."""
    if ordered.dtype.kind == "i":
        if not -(2**63) <= bound < 2**63:
            return 0 if bound < 0 else len(ordered)
        bound = math.floor(bound) if side == "right" else math.ceil(bound)
    return int(ordered.searchsorted(bound, side))


def _histogram(ordered: np.ndarray, low: float, high: float) -> Histogram:
    if ordered.dtype.kind == "i" and high - low < N_BINS and abs(low) < 2**50:
        edges = [low - 0.5 + step for step in range(int(high - low) + 2)]
    else:
        inner = (low + (high / N_BINS - low / N_BINS) * step for step in range(1, N_BINS))
        edges = [low, *sorted({edge for edge in inner if low < edge < high}), high]
    ranks = [0, *(_rank(ordered, edge, "left") for edge in edges[1:-1]), len(ordered)]
    return Histogram(edges=edges, counts=np.diff(ranks).tolist())
