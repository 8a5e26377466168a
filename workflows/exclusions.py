"""What a project's models must stay out of: cameras' ignore zones, and frames that are held back for testing."""

from collections.abc import Mapping, Set
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np
from filelock import FileLock

from salv.core.boxes import Floats, corners, mostly_inside
from salv.core.frames import Check, Frame, Sighting
from salv.core.stored import Stored

_FILE = "exclusions.json"


class Exclusions(Stored):
    """Both go by the name of a clip or image, as in `Frame.media`."""

    zones: dict[str, list[list[float]]] = {}
    held_back: frozenset[str] = frozenset()

    @classmethod
    def read(cls, folder: Path) -> "Exclusions":
        path = folder / _FILE
        return _load(path, (status := path.stat()).st_mtime_ns, status.st_ino) if path.exists() else cls()

    @classmethod
    def add(cls, folder: Path, zones: Mapping[str, Floats], held_back: Set[str] = frozenset()) -> None:
        """A clip's or image's zones replace those that it had."""
        with FileLock(folder / ".exclusions.lock"):
            old = cls.read(folder)
            merged = old.zones | {media: own.tolist() for media, own in zones.items()}
            new = cls(zones={media: own for media, own in merged.items() if own}, held_back=old.held_back | held_back)
            if new != old:
                new.save(folder / _FILE)

    def fenced(self, frame: Frame, check: Check) -> Check:
        """Make the zones unknown regions: neither object nor background."""
        zones = self.zones.get(frame.media)
        return replace(check, unknown=np.vstack([check.unknown, zones])) if zones else check

    def lessons(self, checks: Mapping[Frame, Check]) -> dict[Frame, Check]:
        return {frame: self.fenced(frame, own) for frame, own in checks.items() if frame.media not in self.held_back}

    def cleared(self, frame: Frame, sighting: Sighting) -> Sighting:
        zones = self.zones.get(frame.media)
        return outside(sighting, corners(zones)) if zones else sighting


def outside(sighting: Sighting, zones: Floats) -> Sighting:
    boxes, spare = (own[~mostly_inside(own.xyxyn, zones)] for own in (sighting.boxes, sighting.spare))
    return replace(sighting, boxes=boxes, spare=spare)


@lru_cache(maxsize=32)
def _load(path: Path, *version: int) -> Exclusions:
    return Exclusions.load(path)
