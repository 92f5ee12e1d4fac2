"""From a stored encoding to the columns that its model was fitted on."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from app.compute.arrays import Floats
from app.features.encoder import Encoded, Encoder, model_matrix
from app.features.encoding import Encoding
from app.features.kinds.labels import Coding
from app.features.kinds.numbers import NumberColumns
from app.features.variables import SlotMap

_VALUES_AT_ONCE = 1 << 21


class ModelColumns:
    """`encoder` gives base columns, and `column_map` turns those into the constant and the model's columns."""

    def __init__(self, encoding: Encoding, fold_case: Collection[str] = (), framed: Sequence[str] = ()) -> None:
        """`fold_case` names the input columns whose levels match in any case."""
        self.encoding = encoding
        numbers = encoding.numbers
        labels = encoding.labels
        fills = np.array([[number.fill for number in numbers]])
        clip = None
        if any(number.clip for number in numbers):
            clip = np.array([number.clip or (-np.inf, np.inf) for number in numbers])
        unlabelled = [term for term in encoding.terms if not term.labels]
        number_columns = NumberColumns(unlabelled, fills, clip, incomplete=range(len(numbers)))
        slot_maps = [SlotMap.of(label, fold_case=label.column in fold_case) for label in labels]
        codings = [Coding(np.arange(len(v.shares) + 1), np.array(v.shares), v.reference) for v in labels]
        self.encoder = Encoder(numbers, labels, encoding.terms, slot_maps, number_columns, [codings], framed)
        self.column_map, self.widths = self.encoder.column_map(0)

    def matrices(self, encoded: Encoded) -> Iterator[Floats]:
        """(rows, p) matrices of a bounded size, however many levels there are. There is always at least one."""
        if len(encoded.groups) == 1:
            yield encoded.groups[0].rows()[:, 1:]
            return
        step = max(1, _VALUES_AT_ONCE // self.column_map.shape[1])
        for start in range(0, max(1, encoded.variables.n_rows), step):
            yield model_matrix([group.take(slice(start, start + step)) for group in encoded.groups], self.column_map)
