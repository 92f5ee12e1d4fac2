import io
from dataclasses import dataclass

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from app.errors import BetahatError
from app.spec.columns import TableProfile
from app.spec.reading import ReadOptions, TableLimits
from app.tables.conform import read_conformed
from app.tables.ingest import ingest


@dataclass
class Stored:
    profile: TableProfile
    data: dict
    file: bytes

    @property
    def codes(self):
        return [notice.code for notice in self.profile.warnings]

    @property
    def types(self):
        return [column.type for column in self.profile.columns]

    def column(self, name):
        return next(column for column in self.profile.columns if column.name == name)

    def warning(self, code):
        return next(notice for notice in self.profile.warnings if notice.code == code)


class Tables:
    """Reads files given as text or bytes."""

    def __init__(self, folder):
        self.folder = folder

    def save(self, content):
        path = self.folder / "source"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def read(self, content, limits=None, progress=lambda share, stage: None, **options):
        table = self.folder / "table.parquet"
        profile = ingest(self.save(content), table, ReadOptions(**options), limits or TableLimits(), progress)
        return Stored(profile, pq.ParquetFile(table).read().to_pydict(), table.read_bytes())

    def cells(self, cells, **options):
        """A column `x` of these cells, beside a counter."""
        return self.read("n,x\n" + "".join(f'{n},"{cell}"\n' for n, cell in enumerate(cells)), **options)

    def refusal(self, content, limits=None, **options):
        with pytest.raises(BetahatError) as caught:
            self.read(content, limits, **options)
        return caught.value

    def conform(self, content, expected, keep=(), optional=(), **options):
        return list(read_conformed(self.save(content), expected, ReadOptions(**options), TableLimits(), keep, optional))

    @staticmethod
    def workbook(**sheets):
        book, file = openpyxl.Workbook(), io.BytesIO()
        book.remove(book.active)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save(file)
        return file.getvalue()

    @staticmethod
    def parquet(table, **options):
        file = io.BytesIO()
        pq.write_table(pa.table(table), file, **options)
        return file.getvalue()


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    return Tables(tmp_path_factory.mktemp("tables"))


@pytest.fixture
def small_batches(monkeypatch):
    """Makes a file of a few hundred rows take the route of a large one."""
    monkeypatch.setattr("app.tables.formats.text.BLOCK_BYTES", 64)
    monkeypatch.setattr("app.tables.formats.delimited.BLOCK_BYTES", 64)
    monkeypatch.setattr("app.tables.formats.detection.rows_per_group", lambda n_columns: 50)
    monkeypatch.setattr("app.tables.storing._ROWS_WORTH_A_THREAD", 10)
    monkeypatch.setattr("app.tables.profile._SLICE", 16)
    monkeypatch.setattr("app.tables.profile._VALUES_IN_MEMORY", 100)
    monkeypatch.setattr("app.tables.profile._LABEL_BYTES_IN_MEMORY", 1000)
