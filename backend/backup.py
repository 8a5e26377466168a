"""`salv backup`: all that can't be fetched or worked out again, in one ZIP file, while the service goes on."""

import os
import tempfile
import time
import zipfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from sqlalchemy import select

from salv.backend.home import project_folder
from salv.backend.settings import Settings
from salv.backend.store.copying import OF_A_PROJECT, PROJECTS, copy_rows, snapshot
from salv.backend.store.database import Store
from salv.backend.store.tables import Clip
from salv.core.errors import SalvError
from salv.core.progress import Progress
from salv.core.stored import Stored
from salv.workflows.versions import POINTER, Versions

MANIFEST = "backup.json"


class Manifest(Stored):
    made_at: float


def store_in(folder: Path) -> Store:
    """A backup holds its store as SQLite, which later releases migrate as they would any other."""
    return Store(Settings.model_construct(home=folder))


def back_up(settings: Settings, path: Path, progress: Progress) -> list[str]:
    if path.exists():
        raise SalvError(f"{path} exists already. Name a new file, such as salv-{time.strftime('%F')}.zip.")
    if not path.parent.is_dir():
        raise SalvError(f"There is no folder {path.parent}.")
    store, home = Store(settings), settings.home
    if not store.projects():
        raise SalvError(
            f"{home} has no projects. Are SALV_HOME and SALV_DATABASE_URL set as they are for `salv serve`?"
        )
    with tempfile.TemporaryDirectory(prefix=".salv-backup-", dir=path.parent) as name:
        folder, copy = Path(name), store_in(Path(name))
        with snapshot(store) as source, copy.engine.begin() as target:
            for table in (PROJECTS, *OF_A_PROJECT):
                copy_rows(source, target, table)
        projects = copy.projects()
        with copy.begin() as session:
            videos = sorted(set(session.scalars(select(Clip.media))))
        # Closing the last connection moves SQLite's log into its file.
        copy.engine.dispose()
        # It holds the secrets of CVAT's webhooks.
        (draft := folder / "draft").touch(0o600)
        with zipfile.ZipFile(draft, "w", strict_timestamps=False) as archive:
            archive.writestr(MANIFEST, Manifest(made_at=time.time()).model_dump_json())
            archive.write(folder / "salv.sqlite", "salv.sqlite", zipfile.ZIP_DEFLATED)
            for done, project in enumerate(projects, 1):
                _add_project(archive, home, project_folder(home, project.id))
                progress("Projects", done, len(projects))
            for done, media in enumerate(videos, 1):
                _add(archive, home, (home / "videos").glob(f"{media}*"))
                progress("Videos", done, len(videos))
        with draft.open("ab") as written:
            os.fsync(written.fileno())
        draft.replace(path)
    return [f"{path}: {path.stat().st_size / 10**6:,.1f} MB. Projects: {len(projects)}. Videos: {len(videos)}."]


def _add_project(archive: zipfile.ZipFile, home: Path, folder: Path) -> None:
    _add(archive, home, [*folder.glob("*.json"), folder / "inherited.pt"])
    versions = Versions(folder / "models")
    with versions.switching:
        _add(archive, home, [versions.folder / POINTER, *versions.folder.glob("[0-9]*/*")])


def _add(archive: zipfile.ZipFile, home: Path, paths: Iterable[Path]) -> None:
    for path in paths:
        with suppress(FileNotFoundError):
            archive.write(path, path.relative_to(home).as_posix())
