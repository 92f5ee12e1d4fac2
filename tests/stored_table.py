"""A table as an upload would store it, opened in this process."""

from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

from pyarrow.fs import LocalFileSystem

from app.blocks.source import open_source
from app.features.expressions.source import ComputedSource
from app.features.frame import Source
from app.features.layout import lay_out
from app.spec.columns import TableProfile
from app.spec.reading import ReadOptions, TableLimits
from app.spec.training import Preprocess, TrainingSpec
from app.tables.ingest import ingest
from app.training.plan.review import Budget, review
from tests.service import as_csv


@dataclass
class StoredTable:
    source: Source
    profile: TableProfile

    @property
    def profiles(self):
        return {column.name: column for column in self.profile.columns}

    def plan(self, spec):
        return review(TrainingSpec.model_validate(spec), self.profile, Budget(), lambda: nullcontext(self.source)).plan

    def train(self, spec):
        # Imported late, so that the tests' thread limit is set before the solvers load.
        from app.training.train import train

        plan = self.plan(spec)
        return train(plan, ComputedSource(self.source, plan.expressions), lambda *_: None)

    def layout(self, features, *, intercept=True, max_terms=1000, **preprocess):
        return lay_out(features, Preprocess(**preprocess), self.profiles, {}, intercept=intercept, max_terms=max_terms)


@contextmanager
def stored(columns, folder, **reading):
    text, parquet = folder / "table.csv", folder / "table.parquet"
    text.write_text(as_csv(columns))
    profile = ingest(text, parquet, ReadOptions(**reading), TableLimits(), lambda *_: None)
    with open_source(LocalFileSystem(), str(parquet), streamed=False, threads=1) as source:
        yield StoredTable(source, profile)
