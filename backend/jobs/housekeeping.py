"""Keeping the caches within `SALV_CACHE_GB`, and clearing what a killed process left half-written."""

import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from filelock import Timeout
from sqlalchemy import select

from salv.backend.context import Context
from salv.backend.home import project_folder
from salv.backend.store.tables import Clip, Task, VideoTask
from salv.workflows.sightings import SightingCache
from salv.workflows.versions import Versions

# What was written this recently may be in use.
_IN_USE_S = 600
# Longer than any download may take.
_ABANDONED_S = 2 * 3600


class _Entry(NamedTuple):
    used_at: float
    size: int
    drop: Callable[[], object]


def tidy(context: Context) -> None:
    """The least recently written go first. All of it is fetched or worked out again when it is needed."""
    home, now = context.settings.home, time.time()
    for pattern in (".download-*", "videos/.copying", "videos/.*.part", "projects/*/.*.part", "projects/*/*/.*.part"):
        for path in home.glob(pattern):
            with suppress(FileNotFoundError):
                if now - path.stat().st_mtime > _ABANDONED_S:
                    shutil.rmtree(path) if path.is_dir() else path.unlink()
    entries = sorted(_entries(context), key=lambda entry: entry.used_at)
    excess = sum(entry.size for entry in entries) - context.settings.cache_bytes
    for entry in entries:
        if excess <= 0 or now - entry.used_at < _IN_USE_S:
            return
        with suppress(Timeout, FileNotFoundError):
            entry.drop()
            excess -= entry.size


def _entries(context: Context) -> Iterator[_Entry]:
    for path, drop in _caches(context):
        with suppress(FileNotFoundError):
            files = [own.stat() for own in (path.iterdir() if path.is_dir() else [path])]
            yield _Entry(max((own.st_mtime for own in files), default=0), sum(own.st_size for own in files), drop)


def _caches(context: Context) -> Iterator[tuple[Path, Callable[[], object]]]:
    for project in context.store.projects():
        folder = project_folder(context.settings.home, project.id)
        yield from ((chunk, chunk.unlink) for chunk in folder.glob("chunks/*"))
        yield folder / "sightings.sqlite", SightingCache(folder / "sightings.sqlite", "").clear
        for path in (folder / "checked", folder / "descriptors.sqlite"):
            yield path, partial(_drop_between_trainings, Versions(folder / "models"), path)
    for media in _videos_that_can_be_fetched(context):
        yield (path := context.videos.path(media)), path.unlink


def _drop_between_trainings(versions: Versions, path: Path) -> None:
    with versions.lock.acquire(blocking=False):
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def _videos_that_can_be_fetched(context: Context) -> set[str]:
    """Return the videos of video tasks, but for those that training needs, or that were also imported."""
    same = (Task.project_id == VideoTask.project_id) & (Task.remote_id == VideoTask.task_id)
    with context.store.begin() as session:
        needed = select(VideoTask.media).join(Task, same).where(Task.state == "checked")
        is_of_task = Clip.project_id.in_(select(VideoTask.project_id))
        kept = {*session.scalars(needed), *session.scalars(select(Clip.media).where(~is_of_task))}
        return set(session.scalars(select(Clip.media).where(is_of_task))) - kept
