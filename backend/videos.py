"""The imported videos, which SALV keeps so that it can cut any frame later."""

import shutil
import time
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import groupby
from pathlib import Path

import numpy as np
from filelock import FileLock
from sqlalchemy import delete

from salv.backend.store.database import Store
from salv.backend.store.tables import Clip, DamagedFrame
from salv.core.boxes import Floats
from salv.core.errors import SalvError
from salv.core.files import file_digest, write_atomically
from salv.core.frames import Frame, Pixels
from salv.core.video import Video


class Videos:
    """Files are named by their content, so importing one twice, or into two projects, keeps one copy."""

    def __init__(self, home: Path) -> None:
        self._folder = home / "videos"

    def add(self, store: Store, project_id: int, video: Video, name: str, all_frames: bool = False) -> Clip:
        media = file_digest(video.path)
        with FileLock(self._folder / ".lock"):
            if not (self._folder / media).exists():
                shutil.copyfile(video.path, self._folder / ".copying").replace(self._folder / media)
            with store.begin() as session:
                name = name.encode(errors="replace").decode()
                clip = session.get(Clip, (project_id, media)) or Clip(
                    project_id=project_id, media=media, name=name, length=video.length, imported_at=time.time()
                )
                clip.all_frames = bool(clip.all_frames or all_frames)
                session.add(clip)
                session.execute(delete(DamagedFrame).filter_by(project_id=project_id, media=media))
        return clip

    def path(self, media: str) -> Path:
        return self._folder / media

    def has(self, media: str | None) -> bool:
        """The video of a video task may have been dropped, to save space."""
        return media is not None and self.path(media).exists()

    def times(self, media: str) -> Floats:
        """Return `Video.times`. They are kept in a file, since finding them means reading the whole video."""
        path = self._folder / f"{media}.times"
        if not path.exists():
            write_atomically(path, self._open(media).times.astype("<f8").tobytes())
        return np.memmap(path, "<f8", "r")

    def _open(self, media: str) -> Video:
        if not self.has(media):
            raise SalvError(f"The imported video {self.path(media)} is gone. Import it again.")
        return _open(self.path(media))

    def read(self, frames: Sequence[Frame]) -> Iterator[tuple[Frame, Pixels | SalvError]]:
        """A frame that can't be decoded comes with its error, and the rest go on."""
        for media, group in groupby(sorted(set(frames)), lambda frame: frame.media):
            remaining = [frame.number for frame in group][::-1]
            video = self._open(media)
            while remaining:
                try:
                    for number, pixels in video.read(remaining):
                        remaining.pop()
                        yield Frame(media, number), pixels
                except SalvError as error:
                    yield Frame(media, remaining.pop()), error


@lru_cache(maxsize=32)
def _open(path: Path) -> Video:
    return Video(path)
