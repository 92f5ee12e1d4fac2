import itertools

import pytest
from pyarrow.fs import LocalFileSystem

from app.blocks.source import open_source
from app.spec.reading import ReadOptions, TableLimits
from app.spec.training import TrainingSpec
from app.tables.ingest import ingest
from app.training.plan.review import Budget, review
from app.training.train import train
from tests.service import as_csv


@pytest.fixture
def fit(tmp_path):
    """Trains on a dict of columns in this process. The target is `y` unless another is given."""
    numbers = itertools.count()

    def run(columns, **spec):
        source = tmp_path / str(next(numbers))
        source.write_text(as_csv(columns))
        stored = source.with_suffix(".parquet")
        table = ingest(source, stored, ReadOptions(), TableLimits(), lambda *_: None)
        with open_source(LocalFileSystem(), str(stored), streamed=False, threads=1) as rows:
            return train(
                review(TrainingSpec.model_validate({"target": "y"} | spec), table, Budget()).plan, rows, lambda *_: None
            )

    return run
