"""Copying projects' rows from one store to another, whichever database each is."""

from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import Connection, Table, insert, select

from salv.backend.store import tables
from salv.backend.store.database import Store

_ROWS_AT_ONCE = 1000
# What each process is doing says nothing in another place or time.
_PASSING = ("workers", "activities")
PROJECTS = tables.Table.metadata.tables["projects"]
OF_A_PROJECT = [own for own in tables.Table.metadata.sorted_tables if own is not PROJECTS and own.name not in _PASSING]


@contextmanager
def snapshot(store: Store) -> Iterator[Connection]:
    """Yield a connection that sees the store as it is at its first query, while others go on writing."""
    with store.engine.connect() as connection:
        connection.exec_driver_sql("BEGIN" if store.is_sqlite else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        yield connection


def copy_rows(source: Connection, target: Connection, table: Table, ids: tuple[int, int] | None = None) -> None:
    """Copy all rows, or with `ids` those of the first project, as rows of the second."""
    query = select(table).where(table.c.project_id == ids[0]) if ids else select(table)
    moved = {"project_id": ids[1]} if ids else {}
    rows = source.execute(query.execution_options(yield_per=_ROWS_AT_ONCE))
    for some in rows.mappings().partitions():
        target.execute(insert(table), [{**row, **moved} for row in some])
