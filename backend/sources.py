"""A video, or a folder of images, as frames with file names."""

import os
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import Protocol

from salv.core.errors import SalvError
from salv.core.files import digest
from salv.core.frames import Frame, Pixels
from salv.core.images import IMAGE_SUFFIXES, read_image, upright_size
from salv.core.streams import map_ahead
from salv.core.video import Video


class Source(Protocol):
    frames: list[Frame]
    clips: dict[str, int]
    names: dict[str, str]

    def read(self, frames: Sequence[Frame]) -> Iterator[tuple[Frame, Pixels]]: ...

    def size(self, frame: Frame) -> tuple[int, int]: ...

    def file_name(self, frame: Frame) -> str: ...

    def queue_name(self, frame: Frame) -> str: ...

    def path(self, frame: Frame) -> Path | None:
        """Return the frame's own file, if it has one."""

    def find(self, file_name: str) -> Frame:
        """Return the frame that another tool's file name stands for."""


def open_source(path: Path) -> Source:
    if not path.exists():
        raise SalvError(f"{path} does not exist.")
    if path.is_dir():
        return Folder(path, _images_under(path))
    return Folder(path.parent, [path]) if path.suffix.lower() in IMAGE_SUFFIXES else Clip(path)


class Clip:
    def __init__(self, path: Path) -> None:
        self.video = Video(path)
        self._media = _identity(path, path.name)
        self.clips = {self._media: self.video.length}
        self.names = {self._media: path.name}
        self.frames = [Frame(self._media, number) for number in range(self.video.length)]
        [(_, first)] = self.video.read([0])
        self._size = first.shape[1], first.shape[0]

    def read(self, frames: Sequence[Frame]) -> Iterator[tuple[Frame, Pixels]]:
        return ((self.frames[number], pixels) for number, pixels in self.video.read(f.number for f in frames))

    def size(self, frame: Frame) -> tuple[int, int]:
        return self._size

    def file_name(self, frame: Frame) -> str:
        return f"{frame.number:06d}.jpg"

    def queue_name(self, frame: Frame) -> str:
        return str(frame.number)

    def path(self, frame: Frame) -> Path | None:
        return None

    def find(self, file_name: str) -> Frame:
        number = _portable(file_name).stem.strip()
        if not (number.isdecimal() and len(number) < 20 and int(number) < len(self.frames)):
            last = self.file_name(self.frames[-1])
            raise SalvError(f"{file_name!r} is not a frame of {self.video.path}, which has 000000.jpg to {last}.")
        return self.frames[int(number)]


class Folder:
    def __init__(self, root: Path, paths: Sequence[Path]) -> None:
        self._root = root
        self._paths = {Frame(_identity(path, path.relative_to(root).as_posix())): path for path in paths}
        self._sizes = {frame: upright_size(path, str(path)) for frame, path in self._paths.items()}
        self.frames = list(self._paths)
        self.clips: dict[str, int] = {}
        self.names = {frame.media: self.file_name(frame) for frame in self.frames}
        self._by_name = {self.file_name(frame): frame for frame in self.frames}
        self._by_ending: dict[tuple[str, ...], list[Frame]] = {}
        for name, frame in self._by_name.items():
            for ending in _endings(name):
                self._by_ending.setdefault(ending, []).append(frame)

    def read(self, frames: Sequence[Frame]) -> Iterator[tuple[Frame, Pixels]]:
        return map_ahead(lambda frame: (frame, read_image(self._paths[frame])), frames, threads=2)

    def size(self, frame: Frame) -> tuple[int, int]:
        return self._sizes[frame]

    def file_name(self, frame: Frame) -> str:
        return self._paths[frame].relative_to(self._root).as_posix()

    queue_name = file_name

    def path(self, frame: Frame) -> Path | None:
        return self._paths[frame].absolute()

    def find(self, file_name: str) -> Frame:
        """Other tools add or drop leading folders, and Windows ignores case: accept what fits one image only."""
        if file_name in self._by_name:
            return self._by_name[file_name]
        for ending in _endings(file_name):
            # Two paths that both name a folder before this ending, and not the same one, are two images.
            whole = ending == _endings(file_name)[0]
            fits = [f for f in self._by_ending.get(ending, []) if whole or ending == _endings(self.file_name(f))[0]]
            if len(fits) == 1:
                return fits[0]
            if fits:
                raise SalvError(f"{file_name!r} could be {' or '.join(map(self.file_name, fits[:3]))}. Give its path.")
        raise SalvError(f"{file_name!r} is not among the images in {self._root}.")


def visible_files(root: Path) -> list[Path]:
    """Pass over hidden files, and so the workspaces of earlier runs."""
    paths: list[Path] = []
    for folder, folders, files in os.walk(root):
        folders[:] = [name for name in folders if not name.startswith(".") and name != "__MACOSX"]
        paths += [Path(folder, name) for name in files if not name.startswith(".")]
    return sorted(paths)


def _images_under(root: Path) -> list[Path]:
    images = [path for path in visible_files(root) if path.suffix.lower() in IMAGE_SUFFIXES]
    if not images:
        raise SalvError(f"{root} holds no images ({', '.join(sorted(IMAGE_SUFFIXES))}).")
    return images


def _identity(path: Path, name: str) -> str:
    status = path.stat()
    return digest(name, status.st_size, status.st_mtime_ns)


def _portable(file_name: str) -> PurePosixPath:
    return PurePosixPath(unicodedata.normalize("NFC", file_name).replace("\\", "/"))


def _endings(file_name: str) -> list[tuple[str, ...]]:
    """Return the path's last parts, longest first."""
    parts = _portable(file_name.casefold()).parts
    return [parts[start:] for start in range(len(parts))]
