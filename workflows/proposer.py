"""Turning one model's detections into proposals."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from salv.core.boxes import Boxes
from salv.core.files import digest
from salv.core.frames import Frame, FrameReader, Sighting
from salv.core.labels import Label
from salv.core.progress import Progress
from salv.detectors.inference import Detector
from salv.detectors.model import Model
from salv.workflows.sightings import SightingCache

# A miss costs a person four times as much as a false alarm, so this is lower than is usual for display.
PROPOSAL_SCORE = 0.35
_FRAMES_BETWEEN_SAVES = 200
NOTHING = Sighting(Boxes.of(), 0, 0, np.zeros(0, np.float32))


class Proposer:
    """Holds on to one model, so that a switch never mixes two models' boxes in one answer."""

    def __init__(
        self, model: Model, labels: Sequence[Label], read: FrameReader, cache: Path, progress: Progress
    ) -> None:
        self.detector = Detector(model, labels)
        self._read = read
        self._progress = progress
        identity = digest(model.folder.name, model.card_file.stat().st_mtime_ns, [repr(label) for label in labels])
        self._cache = SightingCache(cache, identity)

    def look(self, frames: Sequence[Frame]) -> dict[Frame, Sighting]:
        """Return the boxes that a person would be shown, with each frame's appearance."""
        return {
            frame: replace(sighting, boxes=sighting.boxes[sighting.boxes.scores >= PROPOSAL_SCORE])
            for frame, sighting in self.detect(frames).items()
        }

    def propose(self, frames: Sequence[Frame]) -> dict[Frame, Sighting]:
        """As `look`, but without reading any frame if the model knows none of the labels."""
        return self.look(frames) if self.detector.known_labels else dict.fromkeys(frames, NOTHING)

    def detect(self, frames: Sequence[Frame]) -> dict[Frame, Sighting]:
        """Return all detections, weak ones included."""
        sightings = self._cache.get(frames)
        missing = [frame for frame in dict.fromkeys(frames) if frame not in sightings]
        from_clips = len({frame.media for frame in missing}) < len(missing) / 10
        stream = self.detector.detect(self._read(missing), len(missing), one_size=from_clips)
        unsaved = {}
        for done, (frame, sighting) in enumerate(stream, 1):
            sightings[frame] = unsaved[frame] = sighting
            self._progress("Detecting", done, len(missing))
            if len(unsaved) == _FRAMES_BETWEEN_SAVES:
                self._cache.put(unsaved)
                unsaved = {}
        self._cache.put(unsaved)
        return sightings
