"""One column's cells in one batch of rows, and the views of them that surveying and converting share."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from app.tables.columns.shapes import Dates, Shapes, bytes_of
from app.tables.columns.words import ALWAYS_MISSING, MISSING_WORDS, PADDING, as_text
from app.threads import Lazy

Mask = NDArray[np.bool_]
MAX_EXACT_INTEGER = 2**53
TIMESTAMP = pa.timestamp("us")
_PROBE_ROWS = 32
_FIRST_COMBINING_BYTE = 0xCC
"""In UTF-8. Text below it, as most in Latin letters is, is in NFC already."""
_TO_FLOATS = pc.CastOptions(pa.float64())


def mixed_cells(texts: pa.Array, numbers: pa.Array) -> pa.Array:
    """A column of a workbook or of JSON in which some cells are typed as numbers, which no decimal mark can affect."""
    if numbers.null_count == len(texts):
        return texts
    if numbers.null_count == texts.null_count:
        return numbers
    return pa.StructArray.from_arrays([texts, numbers], ["text", "number"])


def mask_of(flags: pa.Array) -> Mask:
    return (flags.fill_null(False) if flags.null_count else flags).to_numpy(zero_copy_only=False)


def is_in(texts: pa.Array, words: list[str]) -> Mask:
    return mask_of(pc.is_in(texts, pa.array(words, pa.string())))


def non_null(array: pa.Array) -> np.ndarray:
    return (array.drop_null() if array.null_count else array).to_numpy()


def is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind)


class RawColumn:
    """Holds text (perhaps as a dictionary), int64, float64, booleans, timestamps, or `mixed_cells`."""

    def __init__(self, array: pa.Array | pa.ChunkedArray, na_values: Sequence[str] = ()) -> None:
        if isinstance(array, pa.ChunkedArray):
            array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
        self.array = array
        self._na_values = na_values
        self._dates: dict[tuple[bool, str | None, int | None], Dates] = {}

    def __len__(self) -> int:
        return len(self.array)

    @Lazy
    def numbers(self) -> pa.Array | None:
        """The cells as numbers, if Arrow can read every one, as it can in most columns of most files."""
        if is_number(self.array.type):
            return self.array
        if self.array.type != pa.string():
            return None
        try:
            # A cast that fails is slow, so a few cells are tried first.
            if len(self) > _PROBE_ROWS**2:
                pc.call_function("cast", [self.array.slice(0, _PROBE_ROWS)], _TO_FLOATS)
            return pc.call_function("cast", [self.array], _TO_FLOATS)
        except pa.ArrowInvalid:
            return None

    @Lazy
    def typed_numbers(self) -> pa.Array | None:
        return self.array.field("number") if pa.types.is_struct(self.array.type) else None

    @Lazy
    def _encoded(self) -> pa.DictionaryArray:
        array = self.array if self.typed_numbers is None else self.array.field("text")
        return array if pa.types.is_dictionary(array.type) else array.dictionary_encode()

    @Lazy
    def texts(self) -> pa.Array:
        """The distinct cells as tidy text, then a blank that stands for nulls. Tidying may make some equal."""
        texts = pa.concat_arrays([as_texts(self._encoded.dictionary).fill_null(""), pa.array([""])])
        texts = pc.utf8_trim(texts, PADDING)
        _, data = bytes_of(texts)
        return texts if data.max(initial=0) < _FIRST_COMBINING_BYTE else pc.utf8_normalize(texts, "NFC")

    @Lazy
    def codes(self) -> NDArray[np.int32]:
        """Each cell's index in `texts`."""
        return np.asarray(self._encoded.indices.cast(pa.int32()).fill_null(len(self.texts) - 1))

    @Lazy
    def counts(self) -> NDArray[np.int64]:
        return np.bincount(self.codes, minlength=len(self.texts))

    @Lazy
    def text_counts(self) -> NDArray[np.int64]:
        """Like `counts`, without the cells that are missing or typed as numbers."""
        counts = self.counts
        if self.typed_numbers is not None:
            counts = np.bincount(self.codes[mask_of(self.typed_numbers.is_null())], minlength=len(self.texts))
        return np.where(self.missing, 0, counts)

    @Lazy
    def lower(self) -> pa.Array:
        return pc.ascii_lower(self.texts)

    @Lazy
    def blank(self) -> Mask:
        """Which of `texts` are missing whatever the column's type."""
        return is_in(self.texts, [*ALWAYS_MISSING, *self._na_values])

    @Lazy
    def missing(self) -> Mask:
        """Which of `texts` are missing unless the column holds labels."""
        return self.blank | is_in(self.lower, list(MISSING_WORDS))

    @Lazy
    def shapes(self) -> Shapes:
        return Shapes(self.texts)

    def dates(self, preferred: str | None, day_first: bool, pivot: int | None = None) -> Dates:
        key = day_first, preferred, pivot
        if key not in self._dates:
            self._dates[key] = self.shapes.dates(*key)
        return self._dates[key]

    def text_at(self, row: int) -> str:
        return self.texts[self.codes[row]].as_py()

    def as_json(self) -> list[Any]:
        """The cells as JSON values, as near as can be to how they were sent."""
        if self.typed_numbers is not None:
            pairs = zip(self.array.field("text").to_pylist(), self.typed_numbers.to_pylist(), strict=True)
            return [text if number is None else _json_number(number) for text, number in pairs]
        if pa.types.is_floating(self.array.type):
            return _map_finite(_json_number, self.array)
        return (as_texts(self.array) if pa.types.is_timestamp(self.array.type) else self.array).to_pylist()


def _json_number(number: float) -> float | int:
    """A workbook holds the id 12 as 12.0."""
    return int(number) if number.is_integer() and abs(number) < MAX_EXACT_INTEGER else number


def _map_finite(function: Callable[[float], Any], floats: pa.Array) -> list[Any]:
    finite = pc.if_else(pc.is_finite(floats), floats, None).to_pylist()
    return [None if number is None else function(number) for number in finite]


def iso_texts(times: pa.Array) -> pa.Array:
    return pc.replace_substring(as_texts(times), " ", "T")


def as_texts(values: pa.Array) -> pa.Array:
    if pa.types.is_floating(values.type):
        return pa.array(_map_finite(as_text, values), pa.string())
    if pa.types.is_timestamp(values.type):
        return pc.replace_substring_regex(values.cast(TIMESTAMP).cast(pa.string()), r"( 00:00:00)?\.0+$", "")
    return values.cast(pa.string())
