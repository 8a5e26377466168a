"""Opening the store, and the operations on it that every host needs."""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from filelock import FileLock
from sqlalchemy import create_engine, delete, select, update
from sqlalchemy.exc import IntegrityError, SQLAlchemyError
from sqlalchemy.orm import Session, sessionmaker

from salv.backend.settings import Settings
from salv.backend.store.tables import Activity, Project
from salv.core.errors import SalvError
from salv.core.progress import Progress, no_progress

_BUSY_TIMEOUT_S = 30
_REPORT_EVERY_S = 0.5


class Store:
    def __init__(self, settings: Settings) -> None:
        settings.home.mkdir(parents=True, exist_ok=True, mode=0o700)
        sqlite = settings.database.startswith("sqlite")
        try:
            arguments = {"timeout": _BUSY_TIMEOUT_S} if sqlite else {}
            self.engine = create_engine(settings.database, connect_args=arguments, max_overflow=-1)
            with FileLock(settings.home / ".migrating"), self.engine.begin() as connection:
                if sqlite:
                    connection.exec_driver_sql("PRAGMA journal_mode=WAL")
                    # The driver would commit each CREATE by itself, and a kill would leave half a schema.
                    connection.exec_driver_sql("BEGIN")
                config = Config(attributes={"connection": connection})
                config.set_main_option("script_location", str(Path(__file__).parent / "migrations").replace("%", "%%"))
                command.upgrade(config, "head")
        except CommandError as error:
            raise SalvError(f"The store was written by a later SALV. Upgrade this one. ({error})") from error
        except (SQLAlchemyError, ImportError) as error:
            raise SalvError(f"The store can't be opened: {getattr(error, 'orig', error)}") from error
        self._sessions = sessionmaker(self.engine, expire_on_commit=False)

    def begin(self) -> AbstractContextManager[Session]:
        return self._sessions.begin()

    def project(self, project_id: int) -> Project:
        with self.begin() as session:
            return session.get_one(Project, project_id)

    def projects(self) -> list[Project]:
        with self.begin() as session:
            return list(session.scalars(select(Project).order_by(Project.id)))

    def find(self, host: str, remote_id: int, created_at: int = 0) -> Project | None:
        """Return the newest project that fits. A creation time of 0, on either side, fits any other."""
        query = select(Project).filter_by(host=host, remote_id=remote_id).order_by(Project.id.desc())
        with self.begin() as session:
            projects = session.scalars(query).all()
        return next((p for p in projects if not created_at or p.remote_created_at in (0, created_at)), None)

    def enrol(self, host: str, remote_id: int, created_at: int = 0, active: bool = True) -> Project:
        """Find or add a project, and if `active` have the service work on it."""
        project = self.find(host, remote_id, created_at)
        if project is None:
            # Two requests may announce a project at once.
            with suppress(IntegrityError), self.begin() as session:
                session.add(Project(host=host, remote_id=remote_id, remote_created_at=created_at, active=active))
            return self.enrol(host, remote_id, created_at, active)
        if active and (not project.active or (created_at and not project.remote_created_at)):
            self.update(project.id, active=True, remote_created_at=created_at or project.remote_created_at)
            return self.project(project.id)
        return project

    def update(self, project_id: int, **values: Any) -> None:
        with self.begin() as session:
            session.execute(update(Project).filter_by(id=project_id).values(**values))

    def revision_for(self, project_id: int, signature: str) -> int:
        """Return the project's revision, raised if the signature is new.

        It follows the clock, so that it goes on rising even if the store is lost.
        """
        project = self.project(project_id)
        while project.signature != signature:
            revision = max(project.revision + 1, int(time.time()))
            with self.begin() as session:
                unchanged = update(Project).filter_by(id=project_id, revision=project.revision)
                session.execute(unchanged.values(revision=revision, signature=signature))
            project = self.project(project_id)
        return project.revision

    def activities(self, project_id: int) -> dict[str, Activity]:
        with self.begin() as session:
            return {row.kind: row for row in session.scalars(select(Activity).filter_by(project_id=project_id))}

    def note(self, project_id: int, kind: str, problem: str | None) -> None:
        """Record how a short piece of work ended."""
        self._replace(Activity(project_id=project_id, kind=kind, finished_at=time.time(), problem=problem))

    @contextmanager
    def activity(self, project_id: int, kind: str, also: Progress = no_progress) -> Iterator[Progress]:
        """Record the start, progress and end of long work."""
        self._replace(Activity(project_id=project_id, kind=kind))
        reported_at = 0.0

        def change(**values: Any) -> None:
            with self.begin() as session:
                session.execute(update(Activity).filter_by(project_id=project_id, kind=kind).values(**values))

        def progress(stage: str, done: int, total: int) -> None:
            nonlocal reported_at
            also(stage, done, total)
            if done == total or time.monotonic() - reported_at > _REPORT_EVERY_S:
                reported_at = time.monotonic()
                change(stage=stage, done=done, total=total)

        try:
            yield progress
        except Exception as error:
            change(finished_at=time.time(), problem=str(error) if isinstance(error, SalvError) else repr(error))
            raise
        change(finished_at=time.time())

    def _replace(self, activity: Activity) -> None:
        activity.started_at = time.time()
        with self.begin() as session:
            session.execute(delete(Activity).filter_by(project_id=activity.project_id, kind=activity.kind))
            session.add(activity)
