"""A file or a stored dataset, read by a model's types and spellings."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from app.features.frame import Frame, from_arrow
from app.services.datasets.datasets import ReadyDataset
from app.services.datasets.parts import StoredPart
from app.spec.columns import ColumnSchema, match_inputs
from app.spec.reading import ReadOptions, TableLimits
from app.store.files import Files
from app.tables.columns.numerals import Mark
from app.tables.conform import Conformed, read_conformed


@dataclass(frozen=True)
class SentFile:
    path: Path
    options: ReadOptions
    limits: TableLimits
    key: str | None = None
    """The column that identifies a row, if the file has it."""

    def read(
        self,
        expected: Sequence[ColumnSchema],
        keep: Sequence[str] = (),
        optional: Collection[str] = (),
        kept_mark: Mark | None = None,
    ) -> Iterator[Conformed]:
        return read_conformed(
            self.path, expected, self.options, self.limits, keep, optional, kept_mark=kept_mark, key=self.key
        )


@dataclass(frozen=True)
class StoredDataset:
    dataset: ReadyDataset
    files: Files
    scratch: Path
    limits: TableLimits

    def read(
        self,
        expected: Sequence[ColumnSchema],
        keep: Sequence[str] = (),
        optional: Collection[str] = (),
        kept_mark: Mark | None = None,
    ) -> Iterator[Conformed]:
        """From its typed parts, if they have the model's types and spellings; otherwise from the uploaded bytes."""
        own = {column.name: column for column in self.dataset.profile.columns}
        found = [own.get(name or "") for name in match_inputs(expected, list(own))]
        agrees = all(map(_agrees, expected, found))
        as_stored = list(map(_as_stored, expected, found))

        def read_part(part: StoredPart) -> Iterator[Conformed]:
            if agrees or not part.request.uploaded:
                path = self.files.fetch(part.table, self.scratch)
                return read_conformed(path, as_stored, ReadOptions(), self.limits, keep, optional)
            path = self.files.fetch(part.source, self.scratch)
            options = part.request.options
            return read_conformed(
                path, expected, options, self.limits, keep, optional, row_for_row=False, kept_mark=kept_mark
            )

        first_row = 0
        sheet_rows = self.dataset.profile.sheet_rows
        warned = set[tuple[str, str | None]]()
        for part in self.dataset.parts:
            for batch in read_part(part):
                warnings = [notice for notice in batch.warnings if (notice.code, notice.column) not in warned]
                warned.update((notice.code, notice.column) for notice in warnings)
                yield replace(batch, first_row=first_row, warnings=warnings, sheet_rows=sheet_rows)
                first_row += batch.n_rows

    def frames(self, expected: Sequence[ColumnSchema]) -> Iterator[Frame]:
        for table in self.read(expected):
            yield {name: from_arrow(cells) for name, cells in table.columns.items()}


def _agrees(expected: ColumnSchema, own: ColumnSchema | None) -> bool:
    if own is None:
        return True
    as_in_a_dataset = expected.respelled(timezone=None, exact_name=False)
    return (own.type, own.spelling) == (expected.type, as_in_a_dataset.spelling)


def _as_stored(expected: ColumnSchema, own: ColumnSchema | None) -> ColumnSchema:
    """A typed table shows neither units nor zones. Where its own were the model's, nothing is left to check or move."""
    if own and own.spelling.unit == expected.spelling.unit:
        expected = expected.respelled(unit=None)
    if own and own.spelling.zone and expected.spelling.zone:
        expected = expected.respelled(timezone=None)
    return expected


InputRows = SentFile | StoredDataset
