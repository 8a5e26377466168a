"""Places in `SALV_HOME`, and the lock that says who does its background work."""

from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout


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
