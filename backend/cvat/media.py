"""A job's pixels. CVAT serves them in chunks, which are kept on disk, since each new model looks at them again."""

import os
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from salv.backend.cvat.api import Api
from salv.backend.cvat.layout import Layout
from salv.core.errors import SalvError
from salv.core.files import digest, write_atomically
from salv.core.frames import Frame, Pixels
from salv.core.images import MAX_IMAGE_BYTES, decode_image
from salv.core.streams import map_ahead
from salv.core.video import Video

CACHE_BYTES = 10 * 2**30
_DOWNLOADS_AT_ONCE = 2

Result = tuple[Frame, Pixels | SalvError]


class Place(NamedTuple):
    layout: Layout
    number: int


def read_frames(api: Api, folder: Path, places: Mapping[Frame, Place]) -> Iterator[Result]:
    """A frame that can't be decoded comes with its error, and the rest go on."""
    wanted: dict[tuple[int, int], dict[int, Frame]] = defaultdict(dict)
    layouts = {layout.job: layout for layout, _ in places.values()}
    for frame, (layout, number) in places.items():
        if layout.is_truth:
            content = api.send(
                "GET", f"jobs/{layout.job}/data", {"type": "frame", "number": number, "quality": "original"}
            )
            yield _decoded(frame, content, Place(layout, number))
        else:
            index, offset = divmod(number - layout.first, layout.chunk_size)
            wanted[layout.job, index][offset] = frame

    def fetch(chunk: tuple[int, int]) -> tuple[tuple[int, int], Path]:
        return chunk, _chunk(api, folder, layouts[chunk[0]], chunk[1])

    for (job, index), path in map_ahead(fetch, sorted(wanted), _DOWNLOADS_AT_ONCE):
        frames = wanted[job, index]
        try:
            if zipfile.is_zipfile(path):
                yield from _from_archive(path, frames, places)
            else:
                for offset, pixels in Video(path).read(list(frames)):
                    yield frames.pop(offset), pixels
        except (SalvError, zipfile.BadZipFile) as error:
            path.unlink(missing_ok=True)
            yield from (
                (frame, SalvError(f"Chunk {index} of job {job} is damaged: {error}")) for frame in frames.values()
            )


def _from_archive(path: Path, frames: dict[int, Frame], places: Mapping[Frame, Place]) -> Iterator[Result]:
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        for offset in sorted(frames):
            if offset >= len(members) or members[offset].file_size > MAX_IMAGE_BYTES:
                raise SalvError(f"image {offset} is missing, or over {MAX_IMAGE_BYTES // 2**20} MiB.")
            content, frame = archive.read(members[offset]), frames.pop(offset)
            yield _decoded(frame, content, places[frame])


def _decoded(frame: Frame, content: bytes, place: Place) -> Result:
    try:
        return frame, decode_image(content, f"Frame {place.number} of job {place.layout.job}")
    except SalvError as error:
        return frame, error


def _chunk(api: Api, folder: Path, layout: Layout, index: int) -> Path:
    names = layout.names[index * layout.chunk_size :][: layout.chunk_size]
    path = folder / digest(layout.job, index, layout.chunk_size, names)
    if not path.exists():
        query = {"type": "chunk", "index": index, "quality": "original"}
        write_atomically(path, api.send("GET", f"jobs/{layout.job}/data", query))
        _make_room(folder)
    path.touch()
    return path


def _make_room(folder: Path) -> None:
    """Another job may be doing the same."""
    with suppress(FileNotFoundError):
        total = 0
        for entry in sorted(os.scandir(folder), key=lambda entry: -entry.stat().st_mtime):
            total += entry.stat().st_size
            if total > CACHE_BYTES:
                Path(entry).unlink()
