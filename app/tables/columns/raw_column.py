"""One column's cells in one batch of rows, and the views of them that surveying and converting share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from app.tables.columns.shapes import Dates, Shapes, bytes_of
from app.tables.columns.words import ALWAYS_MISSING, MISSING_WORDS, PADDING, as_text
from app.tables.parallel import Lazy

Mask = NDArray[np.bool_]
_PROBE = 32
_TO_FLOATS = pc.CastOptions(pa.float64())


def mixed(texts: pa.Array, numbers: pa.Array) -> pa.Array:
    """A column of a workbook or of JSON in which some cells are true numbers, which no decimal mark can affect."""
    if numbers.null_count == len(texts):
        return texts
    if numbers.null_count == texts.null_count:
        return numbers
    return pa.StructArray.from_arrays([texts, numbers], ["text", "number"])


def mask_of(flags: pa.Array) -> Mask:
    return (flags.fill_null(False) if flags.null_count else flags).to_numpy(zero_copy_only=False)


def is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind))


class RawColumn:
    """Holds text (perhaps as a dictionary), int64, float64, booleans, timestamps, or `mixed` cells."""

    def __init__(self, array: pa.Array | pa.ChunkedArray, na_values: Sequence[str] = ()) -> None:
        if isinstance(array, pa.ChunkedArray):
            array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
        self.array = array
        self._na_values = na_values
        self._dates: dict[tuple[bool, str | None], Dates] = {}

    def __len__(self) -> int:
        return len(self.array)

    @Lazy
    def plain(self) -> pa.Array | None:
        """The cells as numbers, if Arrow can read every one, as it can in most columns of most files."""
        if is_number(self.array.type):
            return self.array
        if self.array.type != pa.string():
            return None
        try:
            # A cast that fails does so slowly, cell by cell.
            if len(self) > _PROBE**2:
                pc.call_function("cast", [self.array.slice(0, _PROBE)], _TO_FLOATS)
            return pc.call_function("cast", [self.array], _TO_FLOATS)
        except pa.ArrowInvalid:
            return None

    @Lazy
    def true_numbers(self) -> pa.Array | None:
        return self.array.field("number") if pa.types.is_struct(self.array.type) else None

    @Lazy
    def _encoded(self) -> pa.DictionaryArray:
        array = self.array if self.true_numbers is None else self.array.field("text")
        return array if pa.types.is_dictionary(array.type) else array.dictionary_encode()

    @Lazy
    def texts(self) -> pa.Array:
        """The distinct cells as tidy text, then a blank that stands for nulls. Tidying may make some equal."""
        texts = pa.concat_arrays([as_texts(self._encoded.dictionary).fill_null(""), pa.array([""])])
        texts = pc.utf8_trim(texts, PADDING)
        return texts if bytes_of(texts)[1].max(initial=0) < 128 else pc.utf8_normalize(texts, "NFC")

    @Lazy
    def codes(self) -> NDArray[np.int32]:
        """Each cell's place in `texts`."""
        return np.asarray(self._encoded.indices.cast(pa.int32()).fill_null(len(self.texts) - 1))

    @Lazy
    def counts(self) -> NDArray[np.int64]:
        return np.bincount(self.codes, minlength=len(self.texts))

    @Lazy
    def written_counts(self) -> NDArray[np.int64]:
        """Like `counts`, without the cells that are missing or true numbers."""
        counts = self.counts
        if self.true_numbers is not None:
            counts = np.bincount(self.codes[mask_of(self.true_numbers.is_null())], minlength=len(self.texts))
        return np.where(self.missing, 0, counts)

    @Lazy
    def lower(self) -> pa.Array:
        return pc.ascii_lower(self.texts)

    @Lazy
    def blank(self) -> Mask:
        """Which of `texts` are missing whatever the column's type."""
        return self.among([*ALWAYS_MISSING, *self._na_values], self.texts)

    @Lazy
    def missing(self) -> Mask:
        """Which of `texts` are missing unless the column holds labels."""
        return self.blank | self.among(list(MISSING_WORDS), self.lower)

    @staticmethod
    def among(words: list[str], texts: pa.Array) -> Mask:
        return mask_of(pc.is_in(texts, pa.array(words, pa.string())))

    @Lazy
    def shapes(self) -> Shapes:
        return Shapes(self.texts)

    def dates(self, day_first: bool, preferred: str | None) -> Dates:
        if (day_first, preferred) not in self._dates:
            self._dates[day_first, preferred] = self.shapes.dates(day_first, preferred)
        return self._dates[day_first, preferred]

    def text_at(self, row: int) -> str:
        return self.texts[self.codes[row]].as_py()

    def as_typed(self) -> list[Any]:
        """The cells as JSON values, as near as can be to how they were sent."""
        if self.true_numbers is not None:
            pairs = zip(self.array.field("text").to_pylist(), self.true_numbers.to_pylist(), strict=True)
            return [text if number is None else _as_json(number) for text, number in pairs]
        if pa.types.is_floating(self.array.type):
            numbers = pc.if_else(pc.is_finite(self.array), self.array, None).to_pylist()
            return [None if number is None else _as_json(number) for number in numbers]
        return (as_texts(self.array) if pa.types.is_timestamp(self.array.type) else self.array).to_pylist()


def _as_json(number: float) -> float | int:
    """A workbook holds the id 12 as 12.0."""
    return int(number) if number.is_integer() and abs(number) < 2**53 else number


def as_texts(values: pa.Array) -> pa.Array:
    if pa.types.is_floating(values.type):
        numbers = pc.if_else(pc.is_finite(values), values, None).to_pylist()
        return pa.array([None if number is None else as_text(number) for number in numbers], pa.string())
    if pa.types.is_timestamp(values.type):
        return pc.replace_substring_regex(values.cast(pa.string()), r"( 00:00:00)?\.0+$", "")
    return values.cast(pa.string())
