"""Turning one model's detections into proposals."""

from collections.abc import Iterator, Sequence, Set
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from salv.core.boxes import Boxes
from salv.core.files import digest
from salv.core.frames import Frame, FrameReader, Sighting
from salv.core.progress import Progress
from salv.core.survey import Survey
from salv.detectors.inference import Detector
from salv.detectors.model import Model
from salv.tracking.tracker import track
from salv.workflows.sightings import SightingCache
from salv.workflows.stretches import stretches_around

# A miss costs a person four times as much as a false alarm, so this is lower than is usual for display.
PROPOSAL_SCORE = 0.35
_FRAMES_BETWEEN_SAVES = 200
NOTHING = Sighting(Boxes.of(), 0, 0)


class Proposer:
    """Holds on to one model, so that a switch never mixes two models' boxes in one answer."""

    def __init__(
        self, model: Model, survey: Survey, read: FrameReader, cache: Path, tracking: bool, progress: Progress
    ) -> None:
        labels = survey.labels
        self.detector = Detector(model, labels)
        self._survey = survey
        self._tracking = tracking
        self._read = read
        self._progress = progress
        identity = digest(model.folder.name, model.card_file.stat().st_mtime_ns, [repr(label) for label in labels])
        self._cache = SightingCache(cache, identity)

    def look(self, frames: Sequence[Frame]) -> dict[Frame, Sighting]:
        """Return the detections that are sure enough to propose on their own."""
        return {
            frame: replace(sighting, boxes=sighting.boxes[sighting.boxes.scores >= PROPOSAL_SCORE])
            for frame, sighting in self.detect(frames).items()
        }

    def propose(self, frames: Sequence[Frame]) -> dict[Frame, Sighting]:
        """Give checked frames the person's boxes. No frame is read if the model knows none of the labels."""
        checks, clips = self._survey.checks, self._survey.clips
        proposals = {frame: replace(NOTHING, boxes=checks[frame].boxes) for frame in frames if frame in checks}
        if not self.detector.known_labels:
            return dict.fromkeys(frames, NOTHING) | proposals
        tracked = {frame for frame in frames if self._tracking and frame.media in clips}
        proposals |= self.look([frame for frame in frames if frame not in tracked and frame not in checks])
        return proposals | {frame: sighting for frame, sighting in self._track(tracked) if frame in tracked}

    def _track(self, frames: Set[Frame]) -> Iterator[tuple[Frame, Sighting]]:
        stretches = stretches_around(frames, self._survey.clips)
        seen = self.detect([frame for stretch in stretches for frame in stretch])
        checks = self._survey.checks
        for done, stretch in enumerate(stretches):
            self._progress("Tracking", done, len(stretches))
            # A frame that can't be read splits its stretch.
            for run in (list(run) for readable, run in groupby(stretch, seen.__contains__) if readable):
                own_checks = {place: checks[frame] for place, frame in enumerate(run) if frame in checks}
                for frame, boxes in zip(run, track([seen[frame] for frame in run], own_checks), strict=True):
                    yield frame, replace(seen[frame], boxes=boxes)
            self._progress("Tracking", done + 1, len(stretches))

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
