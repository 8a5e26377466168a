"""A cache of what the serving detector saw, so that no frame is looked at twice. It may be deleted at any time."""

import json
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from salv.core.boxes import Boxes
from salv.core.frames import THUMBNAIL_SHAPE, Frame, Sighting

_TABLE = """CREATE TABLE IF NOT EXISTS sightings_1 (
    frame TEXT PRIMARY KEY, detector TEXT, boxes TEXT, width INTEGER, height INTEGER, appearance BLOB, thumbnail BLOB
)"""


class SightingCache:
    """Holds one sighting a frame, so a new detector's replace the old one's. With no `path` it holds none."""

    def __init__(self, path: Path | None, detector: str) -> None:
        self._path = path
        self._detector = detector

    def get(self, frames: Sequence[Frame]) -> dict[Frame, Sighting]:
        query = "SELECT * FROM sightings_1 WHERE frame = ? AND detector = ?"
        with self._open() as database:
            rows = ((frame, database.execute(query, (frame.key, self._detector)).fetchone()) for frame in frames)
            return {frame: _decode(*row[2:]) for frame, row in rows if row}

    def put(self, sightings: Mapping[Frame, Sighting]) -> None:
        rows = [(frame.key, self._detector, *_encode(sighting)) for frame, sighting in sightings.items()]
        with self._open() as database:
            database.executemany("INSERT OR REPLACE INTO sightings_1 VALUES (?, ?, ?, ?, ?, ?, ?)", rows)

    def clear(self) -> None:
        """Others may have the file open, so it is emptied and not removed."""
        with self._open() as database:
            database.execute("DELETE FROM sightings_1")
            database.commit()
            database.execute("VACUUM")

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        if self._path:
            self._path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(self._path or ":memory:", timeout=60)) as database, database:
            database.execute(_TABLE)
            yield database


def _encode(sighting: Sighting) -> tuple[str, int, int, bytes, bytes]:
    boxes = json.dumps(sighting.boxes.as_lists())
    return boxes, sighting.width, sighting.height, sighting.appearance.tobytes(), sighting.thumbnail.tobytes()


def _decode(boxes: str, width: int, height: int, appearance: bytes, thumbnail: bytes) -> Sighting:
    picture = np.frombuffer(thumbnail, np.uint8).reshape(THUMBNAIL_SHAPE)
    return Sighting(Boxes.of(**json.loads(boxes)), width, height, np.frombuffer(appearance, np.float32), picture)
