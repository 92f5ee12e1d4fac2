"""The arithmetic of a prediction. It fills, averages and never refuses: `screening` holds the policy."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from app.compute.arrays import Floats
from app.compute.links import Link, respond
from app.features.encoder import Encoded
from app.features.encoding import Variable
from app.features.expressions.source import with_computed
from app.features.frame import Frame
from app.features.model_columns import ModelColumns
from app.features.variables import Variables, numbers_of
from app.scoring.model import Model


@dataclass(slots=True)
class Predicted:
    predicted: Floats
    """As in `Scores`. A row is not finite if a term has no value there, such as the log of -1, or if it overflows."""
    log_odds: Floats | None = None

    @classmethod
    def of(cls, link: Link | None, z: Floats) -> "Predicted":
        """From scores (outputs, n). Without a link they are probabilities already."""
        if link is None:
            return cls(z[0] if len(z) == 1 else z.T)
        return cls(respond(link, z), z[0] if link == "logit" else None)

    @classmethod
    def joined(cls, parts: Sequence["Predicted"]) -> "Predicted":
        log_odds = [part.log_odds for part in parts if part.log_odds is not None]
        return cls(np.concatenate([part.predicted for part in parts]), np.concatenate(log_odds) if log_odds else None)


class Scorer:
    """Built once for a model. It can be pickled, and shared among threads."""

    def __init__(self, model: Model) -> None:
        self.model = model
        fold_case = [column.name for column in model.inputs if column.spelling.fold_case]
        framed = [variable.column for term in model.predictor.compact_terms for variable in term.variables]
        self.columns = ModelColumns(model.encoding, fold_case, framed)
        self.encoder = self.columns.encoder
        self.link = model.predictor.output_link(model.n_classes)
        self._scores = model.predictor.scores(self.columns)

    def predict(self, inputs: Frame, n_rows: int) -> Predicted:
        """An expression that has no finite value counts as missing."""
        variables, offset = self.read(with_computed(inputs, self.model.expressions), n_rows)
        return self.score(self.encoder.encode(variables), offset)

    def read(self, frame: Frame, n_rows: int) -> tuple[Variables, Floats | None]:
        """The variables of a frame that has the computed columns too, and its offset if the model has one."""
        name = self.model.offset
        offset = None if name is None else numbers_of(Variable(column=name), frame[name])
        return self.encoder.read(frame, np.arange(n_rows)), offset

    @np.errstate(all="ignore")
    def score(self, encoded: Encoded, offset: Floats | None) -> Predicted:
        z = self._scores(encoded, offset)
        if self.link != "identity":
            # The link would make a plausible 0 or 1 of an infinite score.
            z[np.isinf(z)] = np.nan
        return Predicted.of(self.link, z)
