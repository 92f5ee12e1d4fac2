"""The arithmetic of a prediction. It fills, averages and never refuses: `screening` holds the policy."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import stdtrit

from app.compute.arrays import Floats
from app.compute.links import respond
from app.features.encoder import Encoded, Encoder, Variables
from app.features.encoding import Variable
from app.features.expansion import expansion
from app.features.frame import Frame, Labels
from app.features.variables import numbers_of
from app.scoring.model import Linear, Model
from app.scoring.predictors.forest import Forest

_CELLS_AT_ONCE = 1 << 21


@dataclass(slots=True)
class Predicted:
    predicted: Floats
    """As in `Scores`. A row is not finite if a term has no value there, such as the log of -1, or if it overflows."""
    log_odds: Floats | None = None


class Scorer:
    """Built once for a model. It can be pickled, and shared among threads."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.encoder = Encoder.of(model.encoding, [column.name for column in model.inputs if column.spelling.fold_case])
        self.expansion = expansion(model.encoding, self.encoder.starts)
        self._calibration: Floats | None = None
        if isinstance(linear := model.predictor, Linear):
            weights = np.column_stack([linear.intercepts, linear.coefficients])
            self.base_coefficients: Floats = np.ascontiguousarray((self.expansion @ weights.T).T)
            """(outputs, base columns), so that categoricals are scored from their codes."""
            if linear.calibration:
                self._calibration = np.array(linear.calibration).T[:, :, None]

    def predict(self, frame: Frame, n_rows: int | None = None) -> Predicted:
        """`n_rows` is needed only for a frame without columns."""
        if n_rows is None:
            column = next(iter(frame.values()))
            n_rows = len(column.codes if isinstance(column, Labels) else column)
        variables, offset = self.read(frame, n_rows)
        return self.score(self.encoder.encode(variables), offset)

    def read(self, frame: Frame, n_rows: int) -> tuple[Variables, Floats | None]:
        """The frame's variables, and its offset if the model has one."""
        name = self.model.offset
        offset = None if name is None else numbers_of(Variable(column=name), frame[name])
        return self.encoder.read(frame, np.arange(n_rows)), offset

    @np.errstate(all="ignore")
    def score(self, encoded: Encoded, offset: Floats | None) -> Predicted:
        predictor = self.model.predictor
        if isinstance(predictor, Forest):
            predicted = np.concatenate([predictor.predict(x) for x in self._model_columns(encoded)])
            return Predicted((predicted.T + _nan_unless_finite(encoded)).T)
        if isinstance(predictor, Linear):
            z = encoded.times(self.base_coefficients)
        else:
            z = np.hstack([predictor.scores(x) for x in self._model_columns(encoded)]) + _nan_unless_finite(encoded)
        if offset is not None:
            z += offset
        if self._calibration is not None:
            z = self._calibration[0] * z + self._calibration[1]
        if predictor.link != "identity":
            # An infinite score becomes NaN, or the link would make a plausible 0 or 1 of it.
            z += z - z
        return Predicted(respond(predictor.link, z), z[0] if predictor.link == "logit" else None)

    @np.errstate(all="ignore")
    def margins(self, encoded: Encoded, level: float) -> Floats:
        """Half the width of each row's prediction interval. Only for a model that has an interval basis."""
        sigma, df, centre, root = self._interval_basis
        leverages = [
            np.square(root[:, 0] + (x - centre) @ root[:, 1:].T).sum(axis=1) for x in self._model_columns(encoded)
        ]
        return -stdtrit(df, (1 - level) / 2) * sigma * np.sqrt(1 + np.concatenate(leverages))

    @cached_property
    def _interval_basis(self) -> tuple[float, float, Floats, Floats]:
        assert isinstance(self.model.predictor, Linear)
        basis = self.model.predictor.interval
        assert basis is not None
        return basis.sigma, basis.df, np.array(basis.centre), np.reshape(basis.root, (-1, 1 + len(basis.centre)))

    def _model_columns(self, encoded: Encoded) -> Iterator[Floats]:
        """(rows, p) matrices of a bounded size, however many levels there are. There is always at least one."""
        if not len(encoded.codes):
            yield encoded.dense[1:].T
            return
        step = max(1, _CELLS_AT_ONCE // self.expansion.shape[1])
        for start in range(0, max(1, encoded.dense.shape[1]), step):
            rows = slice(start, start + step)
            values = None if encoded.values is None else encoded.values[:, rows]
            yield Encoded(encoded.dense[:, rows], encoded.codes[:, rows], values).matrix(self.expansion)


def _nan_unless_finite(encoded: Encoded) -> Floats:
    """0 for each row whose terms all have a value, and NaN for the others, which a tree would still send somewhere."""
    finite = np.isfinite(encoded.dense).all(axis=0)
    if encoded.values is not None:
        finite &= np.isfinite(encoded.values).all(axis=0)
    return np.where(finite, 0, np.nan)
