"""`salv restore`: putting a backup's projects back, one at a time, whether or not the service runs."""

import shutil
import tempfile
import time
import zipfile
import zlib
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock
from sqlalchemy import Connection, delete, func, insert, select, update

from salv.backend.backup import MANIFEST, Manifest, store_in
from salv.backend.context import Context
from salv.backend.home import Identity, belongs_elsewhere, project_folder, service_is_running
from salv.backend.hosts import kinds_of, work_lock
from salv.backend.settings import Settings
from salv.backend.store.copying import OF_A_PROJECT, PROJECTS, copy_rows, snapshot
from salv.backend.store.database import Store
from salv.backend.store.tables import CvatJob, Project
from salv.backend.targets import Target
from salv.core.errors import SalvError
from salv.core.progress import Progress
from salv.workflows.versions import POINTER, Versions

# Label Studio keeps the ranks of rounds that came after the backup, and the next must come before all of those.
_ROUNDS_SKIPPED = 20_000


def restore(settings: Settings, path: Path, replace: bool, progress: Progress) -> list[str]:
    """Projects that the backup does not hold stay as they are."""
    is_moving = belongs_elsewhere(settings.home, settings.database.startswith("sqlite"))
    if is_moving and service_is_running(settings.home):
        raise SalvError("Stop the service and its workers first: this restore moves their store to another database.")
    context = Context(settings, Store(settings, is_moving))
    with tempfile.TemporaryDirectory(prefix=".download-", dir=context.settings.home) as name:
        folder = Path(name)
        _unpack(path, folder, progress)
        made_at, backup = Manifest.load(folder / MANIFEST).made_at, store_in(folder)
        projects = backup.projects()
        there = {own.id: context.store.find(own.host, own.remote_id, own.remote_created_at) for own in projects}
        if not replace and (first := next(filter(None, there.values()), None)):
            raise SalvError(
                f"{context.settings.home} has the {Target.of(first)} already. Add --replace to set it back to the "
                "backup's model and settings."
            )
        (context.settings.home / "videos").mkdir(exist_ok=True)
        for video in folder.glob("videos/*"):
            video.replace(context.settings.home / "videos" / video.name)
        report = []
        for done, project in enumerate(projects):
            progress("Projects", done, len(projects))
            number = _put_back(context, backup, folder, project, there[project.id], is_moving)
            if number != project.id and Target.of(project).in_cvat:
                report.append(f"Run `salv connect cvat {Target.of(project).option}` again: its webhook has moved.")
        progress("Projects", len(projects), len(projects))
        backup.engine.dispose()
    Identity.bind(settings.home, context.store.is_sqlite)
    when = f"{datetime.fromtimestamp(made_at, UTC):%Y-%m-%d %H:%M} UTC"
    return [f"Projects restored as of {when}: {len(projects)}. The service reads later work from the hosts.", *report]


def _unpack(path: Path, folder: Path, progress: Progress) -> None:
    try:
        with zipfile.ZipFile(path) as archive:
            if not {MANIFEST, "salv.sqlite"} <= set(archive.namelist()):
                raise SalvError(f"{path} is not a backup of SALV's.")
            members = archive.infolist()
            if (size := sum(member.file_size for member in members)) > shutil.disk_usage(folder).free:
                raise SalvError(f"{path} unpacks to {size / 10**9:,.1f} GB, which is more than SALV_HOME has free.")
            for done, member in enumerate(members, 1):
                # This keeps a name such as ../x inside the folder.
                archive.extract(member, folder)
                progress("Unpacking", done, len(members))
    except (zipfile.BadZipFile, zlib.error) as error:
        raise SalvError(f"{path} is damaged, or is not a backup of SALV's. Nothing was changed.") from error


def _put_back(
    context: Context, backup: Store, unpacked: Path, project: Project, live: Project | None, is_stale: bool
) -> int:
    """Return its id in this store. Its jobs are waited for, and kept from starting."""
    live = live or _add(context.store, project)
    folder = project_folder(context.settings.home, live.id)
    with ExitStack() as locks:
        # Mining never ends, and may itself be waiting for a training.
        for kind in (kind for kind in kinds_of(live) if kind != "mine"):
            locks.enter_context(work_lock(context, live.id, kind))
        locks.enter_context(FileLock(folder / ".lock"))
        _move_files(project_folder(unpacked, project.id), folder)
        with snapshot(backup) as source, context.store.engine.begin() as target:
            _replace_rows(source, target, project, context.store.project(live.id), is_stale)
    return live.id


def _add(store: Store, project: Project) -> Project:
    """Keep its id if that is free, since CVAT's webhook has it in its address."""
    with store.begin() as session:
        taken = set(session.scalars(select(Project.id)))
        number = max(taken) + 1 if project.id in taken else project.id
        identity = {name: getattr(project, name) for name in ("host", "remote_id", "remote_created_at")}
        session.execute(insert(Project).values(id=number, active=False, **identity))
        if not store.is_sqlite:
            session.execute(select(func.setval(func.pg_get_serial_sequence("projects", "id"), max({*taken, number}))))
    return store.project(number)


def _move_files(source: Path, folder: Path) -> None:
    """Later models stay, to be rolled forward to. What names the serving one moves last."""
    versions = Versions(folder / "models")
    with versions.lock, versions.switching:
        for number in Versions(source / "models").numbers():
            model = versions.folder / str(number)
            if model.exists():
                model.replace(source / f"replaced-{number}")
            (source / "models" / str(number)).replace(model)
        for name in {"inherited.pt", *(path.name for place in (source, folder) for path in place.glob("*.json"))}:
            if not name.startswith("outbox"):
                _move(source / name, folder / name)
        _move(source / "models" / POINTER, versions.folder / POINTER)


def _move(source: Path, target: Path) -> None:
    source.replace(target) if source.exists() else target.unlink(missing_ok=True)


def _replace_rows(source: Connection, target: Connection, project: Project, live: Project, is_stale: bool) -> None:
    """A ledger says which boxes in CVAT are SALV's, so one that is newer than the backup's stays.

    A store that `is_stale` was left behind in an earlier move.
    """
    jobs = CvatJob.project_id == live.id
    has_ledger = not is_stale and target.scalar(select(func.count()).where(jobs))
    for table in (own for own in OF_A_PROJECT if not (has_ledger and own is CvatJob.__table__)):
        target.execute(delete(table).where(table.c.project_id == live.id))
        copy_rows(source, target, table, (project.id, live.id))
    restored = [] if has_ledger else target.scalars(select(CvatJob.job_id).where(jobs)).all()
    for job in (jobs & (CvatJob.job_id == number) for number in restored):
        ledger, reading = target.execute(select(CvatJob.ledger, CvatJob.reading).where(job)).one()
        marked = {"ledger": ledger | {"is_restored": True}, "reading": reading | {"signature": ""}}
        target.execute(update(CvatJob).where(job).values(marked))
    now, values = time.time(), {column.name: getattr(project, column.name) for column in PROJECTS.columns}
    values |= {"id": live.id, "revision": max(project.revision, live.revision), "signature": "", "read_whole_at": 0}
    values |= {"queue_round": max(live.queue_round, project.queue_round + _ROUNDS_SKIPPED), "mining": live.mining}
    values |= {"read_requested_at": now, "queue_requested_at": now, "train_requested_at": 0}
    values["left_out"] = sorted({*(project.left_out or ()), *(live.left_out or ())})
    target.execute(update(Project).filter_by(id=live.id).values(values))
