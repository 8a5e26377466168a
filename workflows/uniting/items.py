"""The pictures of several data sets, each as an image file that is known by its content."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import cv2

from salv.core.errors import SalvError
from salv.core.files import digest, file_digest, write_atomically
from salv.core.frames import Check, Frame, Pixels
from salv.core.images import IMAGE_SUFFIXES, encode_jpeg, read_image
from salv.core.progress import Progress
from salv.core.streams import map_ahead
from salv.core.video import Video
from salv.corpus.dataset import DataSet
from salv.corpus.listing import Notes
from salv.corpus.picture import Picture

GLANCE_SIDE = 16
_PICTURES_BETWEEN_SAVES = 500


@dataclass(frozen=True, slots=True)
class Item:
    """A picture of the set named `source`, which has boxes for all objects of the `known` labels.

    `key` is the digest of its `image` file, and `glance` a tiny grey copy.
    """

    key: str
    source: str
    picture: Picture
    known: frozenset[str]
    image: Path
    glance: bytes

    @property
    def frame(self) -> Frame:
        return Frame(self.key)

    @property
    def check(self) -> Check:
        return Check(self.picture.boxes, self.known, self.picture.crowds.xyxyn, self.picture.proposed)


def read_items(items: Sequence[Item]) -> Iterator[tuple[Frame, Pixels]]:
    return map_ahead(lambda item: (item.frame, read_image(item.image)), items, threads=2)


def items_of(data: DataSet, folder: Path, notes: Notes, progress: Progress) -> list[Item]:
    """Sets often share one list of labels and use only some. A label with no box at all counts as not labelled."""
    labelled = frozenset(label for picture in data.pictures for label in picture.boxes.labels.tolist())
    images = list(_image_files(data.pictures, folder / "frames", progress))
    with closing(sqlite3.connect(folder / "pictures.sqlite")) as cache:
        cache.execute("CREATE TABLE IF NOT EXISTS pictures (file TEXT PRIMARY KEY, key TEXT, glance BLOB)")
        stored = {file: (key, glance) for file, key, glance in cache.execute("SELECT * FROM pictures")}

        def look(image: Path) -> tuple[str, str, bytes] | SalvError:
            file = _identity(image)
            try:
                key, glance = stored.get(file) or (file_digest(image), _glance(read_image(image)))
            except SalvError as error:
                return error
            return file, key, glance

        items = []
        for done, (picture, image, found) in enumerate(
            zip(data.pictures, images, map_ahead(look, images, 2), strict=True), 1
        ):
            progress(f"Looking at {data.name}", done, len(images))
            if isinstance(found, SalvError):
                notes.add("Images skipped, that can't be decoded", str(found))
                continue
            cache.execute("INSERT OR IGNORE INTO pictures VALUES (?, ?, ?)", found)
            if done % _PICTURES_BETWEEN_SAVES == 0:
                cache.commit()
            known = labelled if picture.checked or picture.proposed.any() else frozenset()
            items.append(Item(found[1], data.name, picture, known, image, found[2]))
        cache.commit()
    return items


def with_split(item: Item, split: str) -> Item:
    return replace(item, picture=replace(item.picture, split=split))


def _identity(path: Path) -> str:
    status = path.stat()
    return digest(str(path.absolute()), status.st_size, status.st_mtime_ns)


def _glance(pixels: Pixels) -> bytes:
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    return cv2.resize(grey, (GLANCE_SIDE, GLANCE_SIDE), interpolation=cv2.INTER_AREA).tobytes()


def _image_files(pictures: Sequence[Picture], folder: Path, progress: Progress) -> Iterator[Path]:
    """Frames that are still inside a video are cut out once."""
    missing: dict[Path, dict[int, Path]] = defaultdict(dict)
    files = []
    for picture in pictures:
        assert picture.path
        if picture.path.suffix.lower() in IMAGE_SUFFIXES or picture.frame is None:
            files.append(picture.path)
        else:
            files.append(folder / f"{_identity(picture.path)}-{picture.frame}.jpg")
            missing[picture.path] |= {} if files[-1].exists() else {picture.frame: files[-1]}
    for video, paths in missing.items():
        for done, (number, pixels) in enumerate(Video(video).read(paths) if paths else (), 1):
            write_atomically(paths[number], encode_jpeg(pixels))
            progress("Cutting out frames", done, len(paths))
    return iter(files)
