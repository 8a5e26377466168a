"""Bringing a store's tables up to this release's."""

from pathlib import Path

from filelock import FileLock
from sqlalchemy import Engine, inspect

from salv.core.errors import SalvError

_MIGRATIONS = Path(__file__).parent / "migrations"


def upgrade(engine: Engine, home: Path) -> None:
    """Alembic takes a quarter of `salv status` to import, so it is left alone unless there is something to do."""
    # A migration's file begins with its revision, as in v4_….py.
    newest = max(int(path.name[1:].partition("_")[0]) for path in _MIGRATIONS.glob("versions/v*_*.py"))
    with engine.connect() as connection:
        is_there = inspect(connection).has_table("alembic_version")
        if is_there and connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar() == str(newest):
            return
    from alembic import command
    from alembic.config import Config
    from alembic.util import CommandError

    with FileLock(home / ".migrating"), engine.begin() as connection:
        if engine.dialect.name == "sqlite":
            connection.exec_driver_sql("PRAGMA journal_mode=WAL")
            # The driver would commit each CREATE by itself, and a kill would leave half a schema.
            connection.exec_driver_sql("BEGIN")
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
        try:
            command.upgrade(config, "head")
        except CommandError as error:
            raise SalvError(f"The store was written by a later SALV. Upgrade this one. ({error})") from error
