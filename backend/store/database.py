"""Opening the store, and the operations on it that every host needs."""

import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from importlib import import_module
from typing import Any

from sqlalchemy import create_engine, select, update
from sqlalchemy.exc import IntegrityError, OperationalError, SQLAlchemyError
from sqlalchemy.orm import Session, sessionmaker

from salv.backend.home import belongs_elsewhere
from salv.backend.settings import Settings
from salv.backend.store.tables import Activity, Document, Project, Table
from salv.backend.store.upgrading import upgrade
from salv.core.errors import SalvError, explain
from salv.core.progress import Progress, no_progress

_SQLITE: Document = {"connect_args": {"timeout": 30}, "max_overflow": -1}
# PostgreSQL allows 100 connections by default, which the service and its workers share.
_POSTGRESQL: Document = {
    # The second is in milliseconds. Without it, a server that vanishes is waited for a quarter of an hour.
    "connect_args": {"connect_timeout": 2, "tcp_user_timeout": 30_000, "client_encoding": "utf8"},
    "max_overflow": 20,
    "pool_pre_ping": True,
}
_REPORT_EVERY_S = 0.5


def problem_of(error: BaseException, settings: Settings) -> str:
    """Put a failure into words that may be shown. SQLAlchemy's own would quote the statement, with its values."""
    if isinstance(error, OperationalError) and "disk is full" not in str(error.orig):
        cause = str(error.orig).partition("\n")[0]
        return settings.without_secrets(f"The database can't be used ({cause}). SALV goes on once it can.")
    return settings.without_secrets(explain(error))


class Store:
    def __init__(self, settings: Settings, is_moving: bool = False) -> None:
        settings.home.mkdir(parents=True, exist_ok=True, mode=0o700)
        self._settings = settings
        self.is_sqlite = settings.database.startswith("sqlite")
        if not is_moving and belongs_elsewhere(settings.home, self.is_sqlite):
            kind, remedy = ("PostgreSQL", "Set") if self.is_sqlite else ("SQLite", "Unset")
            raise SalvError(
                f"The store of {settings.home} is in {kind}. {remedy} SALV_DATABASE_URL, or move the store with "
                "`salv backup` and `salv restore`."
            )
        try:
            options = _SQLITE if self.is_sqlite else _POSTGRESQL
            self.engine = create_engine(settings.database, hide_parameters=True, **options)
            upgrade(self.engine, settings.home)
        except SQLAlchemyError as error:
            cause = settings.without_secrets(str(getattr(error, "orig", error)).partition("\n")[0])
            raise SalvError(f"The store can't be opened: {cause}") from error
        self._sessions = sessionmaker(self.engine, expire_on_commit=False)

    def begin(self) -> AbstractContextManager[Session]:
        return self._sessions.begin()

    def put(self, table: type[Table], rows: Sequence[Document]) -> None:
        """Add rows, or change the given columns of those that have the same key, even if another writer just did."""
        if rows:
            keys = [column.name for column in table.__table__.primary_key]
            insert = import_module(f"sqlalchemy.dialects.{self.engine.dialect.name}").insert(table)
            changes = {name: insert.excluded[name] for name in rows[0] if name not in keys}
            with self.begin() as session:
                session.execute(insert.on_conflict_do_update(index_elements=keys, set_=changes), rows)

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
        problem = problem and self._settings.without_secrets(problem)
        self._start(project_id, kind, finished_at=time.time(), problem=problem)

    @contextmanager
    def activity(
        self, project_id: int, kind: str, also: Progress = no_progress, worker: str | None = None
    ) -> Iterator[Progress]:
        """Record the start, progress and end of long work."""
        self._start(project_id, kind, finished_at=None, problem=None, worker=worker)
        reported_at = 0.0

        def change(**values: Any) -> None:
            with self.begin() as session:
                session.execute(update(Activity).filter_by(project_id=project_id, kind=kind).values(**values))

        def progress(stage: str, done: int, total: int) -> None:
            nonlocal reported_at
            also(stage, done, total)
            if done == total or time.monotonic() - reported_at > _REPORT_EVERY_S:
                # A training is not given up because its progress can't be recorded.
                with suppress(OperationalError):
                    change(stage=stage, done=done, total=total)
                reported_at = time.monotonic()

        try:
            yield progress
        except Exception as error:
            change(finished_at=time.time(), problem=problem_of(error, self._settings), failures=Activity.failures + 1)
            raise
        change(finished_at=time.time(), failures=0)

    def close_activity(self, project_id: int, kind: str) -> None:
        """End the record of work whose process died. The caller holds that work's lock."""
        if (last := self.activities(project_id).get(kind)) and not last.finished_at:
            self._start(project_id, kind, finished_at=time.time())

    def _start(self, project_id: int, kind: str, **values: Any) -> None:
        fresh = {"project_id": project_id, "kind": kind, "started_at": time.time(), "stage": "", "done": 0, "total": 0}
        self.put(Activity, [fresh | values])
