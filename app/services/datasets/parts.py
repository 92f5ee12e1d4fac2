"""A dataset's parts: its own, and those of the datasets that it was appended to. Each names the one before it."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import accumulate

import sqlalchemy as sa
from pydantic import BaseModel

from app.jobs.kinds import RowValues, file_name
from app.services.context import Context
from app.services.records import Record, not_found
from app.spec.reading import ReadOptions
from app.store.tables import datasets, parts

TABLE = "table.parquet"


class ReadRequest(BaseModel):
    options: ReadOptions
    sample: str | None = None
    log: str | None = None
    uploaded: bool = True
    """Whether the dataset keeps the bytes that it was read from."""
    to_newest: bool = False
    """Whether `append_to` was a name, so that the rows do not depend on the append that was queued before them."""
    replaces: str | None = None
    """The earlier reading of the same file, which goes once this one is ready."""


@dataclass(frozen=True)
class StoredPart:
    id: str
    """That of the dataset whose job wrote it."""
    attempt: str
    n_rows: int
    sha256: str
    request: ReadRequest

    @property
    def table(self) -> str:
        """The typed Parquet file, as `Files` names it."""
        return file_name(self.id, self.attempt, TABLE)

    @property
    def source(self) -> str:
        """The bytes that were uploaded. A sample or an imported table is its own source."""
        return source_name(self.id) if self.request.uploaded else self.table


def source_name(dataset: str) -> str:
    return f"{dataset}/source"


def parts_of(context: Context, dataset: str) -> list[StoredPart]:
    """In the order of their rows. A deleted dataset still has them while a later version of it is kept."""
    held: list[StoredPart] = []
    for row in _chain(context, dataset):
        if row.n_rewritten:
            held = leading(held, sum(part.n_rows for part in held) - row.n_rewritten)
        held.append(
            StoredPart(row.id, row.attempt, row.n_rows, row.sha256, ReadRequest.model_validate_json(row.request))
        )
    return held


def leading(held: Sequence[StoredPart], n_rows: int) -> list[StoredPart]:
    """The parts that hold the first `n_rows`."""
    ends = accumulate(part.n_rows for part in held)
    return [part for part, end in zip(held, ends, strict=True) if end <= n_rows]


def _chain(context: Context, dataset: str) -> Sequence[Record]:
    """The oldest first, with those that a later one has rewritten."""
    chain = sa.select(parts, sa.literal_column("0", sa.Integer).label("age")).filter_by(id=dataset).cte(recursive=True)
    chain = chain.union_all(sa.select(parts, chain.c.age + 1).where(parts.c.id == chain.c.previous))
    with context.database.read() as connection:
        return connection.execute(sa.select(chain).where(chain.c.n_rows > 0).order_by(chain.c.age.desc())).all()


def shared_rows(context: Context, dataset: str, earlier: str) -> int:
    """How many leading rows two datasets have in common through appending. `earlier` may have been deleted."""
    known = {row.id for row in _chain(context, earlier)}
    return sum(row.n_rows - row.n_rewritten for row in _chain(context, dataset) if row.id in known)


@dataclass(frozen=True)
class WrittenPart:
    n_rows: int
    sha256: str
    """Of its own source."""
    previous: str | None = None
    n_rewritten: int = 0
    """So many of its first rows take the place of the last rows before it, which are whole parts."""


def record(connection: sa.Connection, dataset: str, columns: RowValues) -> RowValues:
    """In the transaction that makes a dataset ready. Stores the `part` of its job's result, and gives the rest."""
    written: WrittenPart = columns["part"]
    if written.previous:
        # The lock keeps a concurrent delete from taking the earlier parts.
        held = sa.select(datasets.c.id).filter_by(id=written.previous).with_for_update(read=True)
        if connection.scalar(held) is None:
            raise not_found("dataset", written.previous)
    row = connection.execute(sa.select(*datasets.c["id", "attempt", "request"]).filter_by(id=dataset)).one()
    connection.execute(parts.insert(), {**row._mapping, **asdict(written)})
    return {name: value for name, value in columns.items() if name != "part"}
