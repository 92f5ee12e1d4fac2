"""What a child process, which has no database, needs to know of a model and of where its files are."""

from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from app.blocks.source import open_source
from app.compute.metrics.scores import Scores
from app.features.encoding import Variable
from app.jobs.kinds import file_name
from app.scoring.distributions import read_distributions
from app.scoring.model import Model
from app.services.context import Context
from app.services.datasets.datasets import ReadyDataset, find_if_kept
from app.services.models import documents
from app.services.models.registry import ReadyModel
from app.services.models.scores import COVARIANCE_FILE, locate_scores, read_scores
from app.services.predictions.inputs import StoredDataset
from app.spec.reading import TableLimits
from app.spec.results import ModelReport, ScoredRows
from app.store.files import Files


@dataclass(frozen=True)
class Storage:
    """What it takes to read stored datasets and scores."""

    files: Files
    scratch: Path
    limits: TableLimits

    def rows(self, dataset: ReadyDataset) -> StoredDataset:
        return StoredDataset(dataset, self.files, self.scratch, self.limits)


@dataclass(frozen=True)
class StoredModel:
    id: str
    model: Model
    report: ModelReport
    training: ReadyDataset | None
    """None if it was deleted, or the model was imported."""
    scores: dict[str, str]
    """The file of each set of stored scores, in order of preference."""
    covariance: str | None
    """The file, if the coefficients have standard errors and the model was trained here."""

    def train_scores(self, storage: Storage) -> Scores | None:
        return read_scores(storage.files, self.scores["train"]) if "train" in self.scores else None

    def with_distributions(self, storage: Storage) -> Model | None:
        """Those of a model that stores none are read from its dataset. None if that is gone."""
        if self.model.distributions or not self.model.inputs:
            return self.model
        if self.training is None or (train := self.train_scores(storage)) is None:
            return None
        inputs = [Variable(column=column.name) for column in self.model.inputs]
        paths = self.training.paths(storage.files)
        with open_source(storage.files.filesystem, *paths, streamed=True, threads=1) as source:
            found = read_distributions(inputs, self.model.encoding, source, train.weighted_rows().rows)
        return self.model.model_copy(update={"distributions": found})


def stored_model(context: Context, model: ReadyModel, report: ModelReport) -> StoredModel:
    scores = {on: locate_scores(context, model, on)[1] for on in get_args(ScoredRows) if on in model.scored}
    scoring = documents.load_scoring_model(context, model)
    has_covariance = report.tests is not None and "train" in scores
    covariance = file_name(model.id, model.attempt or "", COVARIANCE_FILE) if has_covariance else None
    return StoredModel(model.id, scoring, report, find_if_kept(context, model.dataset), scores, covariance)
