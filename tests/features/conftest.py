from contextlib import ExitStack
from dataclasses import dataclass

import pytest
from pyarrow.fs import LocalFileSystem

from app.blocks.source import open_source
from app.features.frame import Source
from app.features.layout import lay_out
from app.spec.reading import ReadOptions, TableLimits
from app.spec.training import Preprocess
from app.tables.ingest import ingest
from tests.service import as_csv


@dataclass
class StoredTable:
    source: Source
    profiles: dict

    def layout(self, features, *, intercept=True, max_terms=1000, **preprocess):
        return lay_out(features, Preprocess(**preprocess), self.profiles, intercept=intercept, max_terms=max_terms)


@pytest.fixture
def store(tmp_path):
    """Stores one dict of columns as an upload would, and opens it."""
    with ExitStack() as stack:

        def run(columns):
            text, stored = tmp_path / "table.csv", tmp_path / "table.parquet"
            text.write_text(as_csv(columns))
            profile = ingest(text, stored, ReadOptions(), TableLimits(), lambda *_: None)
            source = stack.enter_context(open_source(LocalFileSystem(), str(stored), streamed=False, threads=1))
            return StoredTable(source, {column.name: column for column in profile.columns})

        yield run
