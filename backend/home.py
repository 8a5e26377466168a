"""Places in `SALV_HOME`, and the lock that says who does its background work."""

import uuid
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from salv.core.stored import Stored


class Identity(Stored):
    """Tells one `SALV_HOME` from another, wherever each is mounted. Its `format` is that of the folder's layout."""

    name: str
    on_sqlite: bool | None = None

    @classmethod
    def of(cls, home: Path) -> "Identity | None":
        return cls.find(home / "home.json")

    @classmethod
    def bind(cls, home: Path, on_sqlite: bool) -> "Identity":
        """Record which kind of database knows this home's projects."""
        last = cls.of(home)
        identity = cls(name=last.name if last else uuid.uuid4().hex, on_sqlite=on_sqlite)
        if identity != last:
            identity.save(home / "home.json")
        return identity


def belongs_elsewhere(home: Path, on_sqlite: bool) -> bool:
    """Tell whether the projects' folders are numbered by a store of the other kind."""
    identity = Identity.of(home)
    if identity and identity.on_sqlite is not None:
        return identity.on_sqlite != on_sqlite and any(home.glob("projects/*"))
    return not on_sqlite and (home / "salv.sqlite").exists() and any(home.glob("projects/*"))


def project_folder(home: Path, project_id: int) -> Path:
    return home / "projects" / str(project_id)


def inherited_weights(home: Path, project_id: int) -> Path:
    """A project that started from another's model keeps a copy, which takes the place of the base weights."""
    return project_folder(home, project_id) / "inherited.pt"


def service_lock(home: Path) -> BaseFileLock:
    """The system releases it when its holder ends, however that happens."""
    return FileLock(home / ".service", thread_local=False)


def service_is_running(home: Path) -> bool:
    try:
        # Another command may be looking at the same moment.
        with service_lock(home).acquire(timeout=0.1):
            return False
    except Timeout:
        return True
