"""A file or a stored dataset, read by a model's types and spellings."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from app.services.datasets.datasets import ReadyDataset
from app.spec.columns import ColumnSchema, match_columns
from app.spec.reading import ReadOptions, TableLimits
from app.store.files import Files
from app.tables.conform import Conformed, read_conformed


@dataclass(frozen=True)
class SentFile:
    path: Path
    options: ReadOptions
    limits: TableLimits

    def read(
        self, expected: Sequence[ColumnSchema], keep: Sequence[str] = (), optional: Collection[str] = ()
    ) -> Iterator[Conformed]:
        return read_conformed(self.path, expected, self.options, self.limits, keep, optional)


@dataclass(frozen=True)
class StoredDataset:
    dataset: ReadyDataset
    files: Files
    scratch: Path
    limits: TableLimits

    def read(
        self, expected: Sequence[ColumnSchema], keep: Sequence[str] = (), optional: Collection[str] = ()
    ) -> Iterator[Conformed]:
        """From its typed table, if that has the model's types and spellings; otherwise from the uploaded bytes."""
        own = {column.name: column for column in self.dataset.profile.columns}
        found = match_columns([column.name for column in expected], list(own))
        agrees = self.dataset.source == self.dataset.table or all(
            name is None or (own[name].type, own[name].spelling) == (column.type, column.spelling)
            for column, name in zip(expected, found, strict=True)
        )
        path = self.files.fetch(self.dataset.table if agrees else self.dataset.source, self.scratch)
        options = ReadOptions() if agrees else self.dataset.options
        return read_conformed(path, expected, options, self.limits, keep, optional)


InputRows = SentFile | StoredDataset
