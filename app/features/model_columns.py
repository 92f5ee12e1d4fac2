"""From a stored encoding to the columns that its model was fitted on."""

from collections.abc import Collection, Iterator

import numpy as np

from app.compute.arrays import Floats
from app.features.column_map import Coding, ColumnMapper
from app.features.encoder import Encoded, Encoder
from app.features.encoding import Encoding
from app.features.variables import SlotMap

_VALUES_AT_ONCE = 1 << 21


class ModelColumns:
    """`encoder` gives base columns, and `column_map` turns those into the constant and the model's columns."""

    def __init__(self, encoding: Encoding, fold_case: Collection[str] = ()) -> None:
        """`fold_case` names the input columns whose levels match in any case."""
        self.encoding = encoding
        numbers = encoding.numbers
        labels = encoding.labels
        slot_maps = [SlotMap.of(label, fold_case=label.column in fold_case) for label in labels]
        fill = np.array([number.fill for number in numbers])
        clip = None
        if any(number.clip for number in numbers):
            clip = np.array([number.clip or (-np.inf, np.inf) for number in numbers])
        self.encoder = Encoder(numbers, labels, encoding.terms, slot_maps, fill, clip)
        codings = [Coding(np.arange(len(v.shares) + 1), np.array(v.shares), v.reference) for v in labels]
        self.column_map, _ = ColumnMapper(encoding.terms, self.encoder.starts).map(codings)

    def matrices(self, encoded: Encoded) -> Iterator[Floats]:
        """(rows, p) matrices of a bounded size, however many levels there are. There is always at least one."""
        if not len(encoded.codes):
            yield encoded.dense[1:].T
            return
        step = max(1, _VALUES_AT_ONCE // self.column_map.shape[1])
        for start in range(0, max(1, encoded.dense.shape[1]), step):
            rows = slice(start, start + step)
            values = None if encoded.values is None else encoded.values[:, rows]
            yield Encoded(encoded.dense[:, rows], encoded.codes[:, rows], values).matrix(self.column_map)
