"""Finding the image that an annotation means. Its path is only ever a name to look up, and is never opened."""

import re
import unicodedata
from collections import defaultdict
from pathlib import Path, PurePosixPath

from salv.core.images import IMAGE_SUFFIXES
from salv.corpus.formats import files_under
from salv.corpus.listing import Entry, Notes

_VIDEO_SUFFIXES = (".avi", ".m4v", ".mkv", ".mov", ".mp4", ".webm")
_IMAGE_FOLDER = re.compile(r"(jpeg)?images?|imgs?1?|frames|(train|val|test)\w*", re.IGNORECASE)
_LEVELS_UP = 3


def parts_of(name: str) -> tuple[str, ...]:
    """Windows and macOS ignore letter case, and spell paths and accents in their own ways."""
    return PurePosixPath(unicodedata.normalize("NFC", name).casefold().replace("\\", "/")).parts or ("",)


def _stem(file_name: str) -> str:
    return file_name.rpartition(".")[0] or file_name


def _loosely(file_name: str) -> str:
    """Servers turn the spaces in an uploaded file's name into underscores."""
    return _stem(file_name).replace(" ", "_")


class Images:
    """The images and videos of a data set, by their paths from `root`."""

    def __init__(self, root: Path, notes: Notes) -> None:
        files = files_under(root, Notes())
        self.root = root
        self.names = [name for name in files if PurePosixPath(name).suffix.lower() in IMAGE_SUFFIXES]
        self._videos = [name for name in files if name.lower().endswith(_VIDEO_SUFFIXES)]
        self.are_beside = not (self.names or self._videos)
        if self.are_beside:
            self._look_beside(notes)
        self._by_stem: dict[str, list[str]] = defaultdict(list)
        self._by_path: dict[tuple[str, ...], list[str]] = defaultdict(list)
        for name in self.names:
            *folders, file = parts_of(name)
            self._by_stem[_loosely(file)].append(name)
            self._by_path[*folders, _stem(file)].append(name)

    def _look_beside(self, notes: Notes) -> None:
        """The user named a folder of annotations alone."""
        own = self.root.absolute()
        for parent in own.parents[:_LEVELS_UP]:
            beside = [path for path in parent.iterdir() if _IMAGE_FOLDER.fullmatch(path.name) and path.is_dir()]
            files = (f"{folder.name}/{name}" for folder in sorted(beside) for name in files_under(folder, Notes()))
            if names := [name for name in files if PurePosixPath(name).suffix.lower() in IMAGE_SUFFIXES]:
                self.root, self.names = parent, names
                notes.add("Folders searched for the images, since the annotations have none", str(parent))
                return

    def find(self, entry: Entry) -> list[str]:
        """Return the images that fit best: by the folders in common, and then by the file's ending."""
        for name in filter(None, (entry.file_name, entry.alias)):
            *folders, file = parts_of(name)
            near = parts_of(entry.listed_in)[:-1]
            mirrored = ["images" if folder == "labels" else folder for folder in folders]
            exact = (self._by_path.get((*own, _stem(file))) for own in ([*near, *folders], folders, mirrored))
            fits = next(filter(None, exact), None) or self._by_stem.get(_loosely(file), [])
            if len(fits) > 1:
                words = {*folders, *near, *re.split(r"[\W_]+", parts_of(entry.listed_in)[-1])}
                scores = [
                    (len(words & {*parts_of(own)[:-1]}), parts_of(own)[-1] == file, own.endswith(name)) for own in fits
                ]
                best = max(scores)
                fits = [own for own, score in zip(fits, scores, strict=True) if score == best]
            if fits:
                return fits
        return []

    def video_of(self, entry: Entry) -> str | None:
        """Return the one video in or just above the folder of a frame's annotations."""
        folder = PurePosixPath(entry.listed_in).parent
        fits = [name for name in self._videos if PurePosixPath(name).parent in (folder, folder.parent)]
        return fits[0] if len(fits) == 1 and entry.frame is not None else None
