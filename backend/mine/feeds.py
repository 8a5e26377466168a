"""What is to be mined: recordings, named one by one or by their folders, and live streams."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from salv.backend.sources import visible_files
from salv.core.errors import SalvError
from salv.core.files import digest
from salv.core.live import Address, address_of
from salv.corpus.picture import safe_stem
from salv.workflows.mining.collection import Place, Record

_MOST_STREAMS, _MOST_RECORDINGS = 16, 20_000
_VIDEO_SUFFIX = re.compile(
    r"\.(h?26[45]|3gp|asf|avi|dav|flv|hevc|m2ts|m4v|mjpe?g|mkv|mov|mp4|mpe?g|mts|mxf|ogv|ts|vob|webm|wmv)",
    re.IGNORECASE,
)
# The start of a file tells it from others, and stays as a recorder adds to it or someone moves it.
_START_BYTES = 2**16


@dataclass(frozen=True)
class Feeds:
    """Recordings go by the name that is shown. The frames of one that `is_alone` are named by their numbers only."""

    recordings: list[tuple[str, Path]]
    streams: list[Address]
    is_alone: bool


def open_feeds(sources: Sequence[str]) -> Feeds:
    recordings: dict[Path, tuple[str, Path]] = {}
    streams: dict[str, Address] = {}
    for source in sources:
        path = Path(source)
        if not ("://" not in source and _is_on_disk(path)) and (address := address_of(source)):
            streams[address.name] = address
        elif path.is_dir():
            found = [own for own in visible_files(path) if _VIDEO_SUFFIX.fullmatch(own.suffix)]
            if not found:
                raise SalvError(f"{path} holds no recordings. For a folder of images, use `salv annotate`.")
            recordings |= {own.resolve(): (own.relative_to(path).as_posix(), own) for own in found}
        elif path.is_file():
            recordings[path.resolve()] = path.name, path
        else:
            raise SalvError(f"{path} is not a file or folder.")
    if recordings and streams:
        raise SalvError("Mine recordings and live streams in separate runs, since a stream does not end.")
    if len(streams) > _MOST_STREAMS or len(recordings) > _MOST_RECORDINGS:
        raise SalvError(f"One run takes up to {_MOST_STREAMS} streams, or {_MOST_RECORDINGS:,} recordings.")
    is_alone = len(sources) == 1 and bool(recordings) and Path(sources[0]).is_file()
    return Feeds(list(recordings.values()), list(streams.values()), is_alone)


def _is_on_disk(path: Path) -> bool:
    return path.is_file() or path.is_dir()


def place_of_recording(record: Record, name: str, path: Path, is_alone: bool) -> Place:
    """One that has grown since it was mined goes on from near its former end."""
    with path.open("rb") as file:
        key = digest(path.name, file.read(_START_BYTES))
    if key not in record.places and any(own.name == name for own in record.places.values()):
        name = f"{path.absolute().parent.name}/{name}"
    name = name.encode(errors="replace").decode()
    stem = "" if is_alone and not record.places else safe_stem(name.rpartition(".")[0] or name) or "video"
    place, size = _place(record, key, name, stem), path.stat().st_size
    place.is_done, place.size = place.is_done and place.size == size, size
    return place


def place_of_stream(record: Record, address: Address) -> Place:
    return _place(record, address.name, address.name, safe_stem(address.name))


def _place(record: Record, key: str, name: str, stem: str) -> Place:
    if key not in record.places:
        prefix = stem and f"{stem}-"
        if any(own.prefix.casefold() == prefix.casefold() for own in record.places.values()):
            prefix, name = f"{prefix}{digest(key)[:6]}-", f"{name} ({digest(key)[:6]})"
        record.places[key] = Place(name=name, prefix=prefix)
    return record.places[key]
