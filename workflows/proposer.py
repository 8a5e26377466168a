"""Turning one model's detections into proposals."""

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import replace
from functools import cache, partial
from itertools import pairwise
from pathlib import Path

from salv.classifiers.inference import Classifier
from salv.core.boxes import Boxes, Floats
from salv.core.classes import Chances
from salv.core.files import digest
from salv.core.frames import Frame, FrameReader, Pixels, Sighting
from salv.core.progress import Progress, no_progress
from salv.core.survey import Survey
from salv.detectors.inference import Detector
from salv.detectors.model import Model
from salv.tracking.tracker import track
from salv.workflows.doubt import with_doubt
from salv.workflows.exclusions import Exclusions
from salv.workflows.forecasts import Outcome
from salv.workflows.naming import Namer
from salv.workflows.policy import Policy
from salv.workflows.recent import RecentFrames
from salv.workflows.sightings import SightingCache
from salv.workflows.stretches import stretches_around
from salv.workflows.threshold import best_threshold

_FRAMES_BETWEEN_SAVES = 200
# Of the cached sightings.
_FORMAT = 2
_MOST_LEFT_OUT = 5
_RECENT_BYTES = 64 * 2**20
NOTHING = Sighting(Boxes.of(), 0, 0)


class Proposer:
    """Holds on to one model, so that a switch never mixes two models' boxes in one answer."""

    def __init__(
        self,
        model: Model,
        classifier: Classifier | None,
        survey: Survey,
        outcomes: Sequence[Outcome],
        read: FrameReader,
        cache_file: Path | None,
        policy: Policy,
        progress: Progress,
        exclusions: Exclusions | None = None,
    ) -> None:
        labels = survey.labels
        self.detector = Detector(model, labels)
        self.threshold = cache(partial(best_threshold, outcomes, policy.costs, trained=model.card.trained))
        self._survey = survey
        self._exclusions = exclusions or Exclusions()
        self._policy = policy
        self._read = RecentFrames(read, _RECENT_BYTES if classifier else 0).read
        self._namer_for = partial(Namer, classifier, {label.name for label in labels})
        self._namer = self._namer_for(self._read, progress)
        self._progress = progress
        identity = digest(
            _FORMAT, model.folder.name, model.card_file.stat().st_mtime_ns, [repr(label) for label in labels]
        )
        self._cache = SightingCache(cache_file, identity)
        self._tracked: dict[tuple[Frame, Frame], dict[Frame, Sighting]] = {}

    def look(self, frames: Sequence[Frame], tracked: bool = False) -> dict[Frame, Sighting]:
        """Return the detections that are sure enough to propose on their own, or else the proposals."""
        if tracked:
            return self.propose(frames)
        threshold = self.threshold(tracked=False)
        return {
            frame: with_doubt(seen.from_score(threshold), self._policy.costs)
            for frame, seen in self.detect(frames).items()
        }

    def propose(self, frames: Sequence[Frame]) -> dict[Frame, Sighting]:
        """Give checked frames the person's boxes. No frame is read if the model knows none of the labels."""
        checks, clips = self._survey.checks, self._survey.clips
        proposals = {frame: replace(NOTHING, boxes=checks[frame].boxes) for frame in frames if frame in checks}
        if not self.detector.known_labels:
            return dict.fromkeys(frames, with_doubt(NOTHING, self._policy.costs)) | proposals
        tracked = {frame for frame in frames if self._policy.tracking and frame.media in clips}
        proposals |= self.propose_alone([frame for frame in frames if frame not in tracked and frame not in checks])
        return proposals | self._track(tracked)

    def propose_alone(self, frames: Sequence[Frame]) -> dict[Frame, Sighting]:
        """Take each frame by itself, checked or not."""
        return self._named(self.look(frames))

    def name_all(self, frames: Sequence[Frame], threshold: float) -> dict[Frame, Boxes]:
        """Return the detections from a score of the caller's choosing, each with its class."""
        sure = {frame: seen.from_score(threshold) for frame, seen in self.detect(frames).items()}
        return {frame: seen.boxes for frame, seen in self._namer.name(sure).items()}

    def propose_picture(self, pixels: Pixels, threshold: float | None = None) -> Boxes:
        """Take a picture that is no frame of the project, and keep nothing of it."""
        [(_, seen)] = self.detector.detect([(Frame("picture"), pixels)])
        threshold = self.threshold(tracked=False) if threshold is None else threshold
        return self.name_picture(pixels, seen.from_score(threshold))

    def name_picture(self, pixels: Pixels, sighting: Sighting) -> Boxes:
        frame = Frame("picture")
        return self._namer_for(lambda _: iter([(frame, pixels)]), no_progress).name({frame: sighting})[frame].boxes

    def suggest(self, frame: Frame, xyxyn: Floats) -> list[Chances]:
        """Return the classes of boxes that a person drew, or none at all if the frame can't be read."""
        for _, pixels in self._read([frame]):
            return self._namer.suggest(pixels, xyxyn, self.detect([frame])[frame].boxes)
        return []

    def _named(self, sightings: Mapping[Frame, Sighting]) -> dict[Frame, Sighting]:
        return {frame: with_doubt(seen, self._policy.costs) for frame, seen in self._namer.name(sightings).items()}

    def _track(self, frames: Set[Frame]) -> dict[Frame, Sighting]:
        stretches = {(stretch[0], stretch[-1]): stretch for stretch in stretches_around(frames, self._survey)}
        new = {ends: stretch for ends, stretch in stretches.items() if ends not in self._tracked}
        seen = self.detect([frame for stretch in new.values() for frame in stretch])
        for done, (ends, stretch) in enumerate(new.items()):
            self._progress("Tracking", done, len(new))
            self._tracked[ends] = self._named(dict(self._track_stretch(stretch, seen)))
            self._progress("Tracking", done + 1, len(new))
        return {frame: found for ends in stretches for frame, found in self._tracked[ends].items() if frame in frames}

    def _track_stretch(self, stretch: Sequence[Frame], seen: dict[Frame, Sighting]) -> Iterator[tuple[Frame, Sighting]]:
        """Tracks go on over a few frames that can't be read, or were deleted. More than that split the stretch."""
        checks, ids_used = self._survey.checks, 0
        readable = [frame for frame in stretch if frame in seen]
        gaps = [n for n in range(1, len(readable)) if readable[n].number - readable[n - 1].number > _MOST_LEFT_OUT + 1]
        for run in (readable[start:end] for start, end in pairwise([0, *gaps, len(readable)]) if end > start):
            own_checks = {place: checks[frame] for place, frame in enumerate(run) if frame in checks}
            found = track([seen[frame] for frame in run], own_checks, self.threshold(tracked=True), ids_used)
            ids_used = max(int(sighting.boxes.tracks.max(initial=ids_used)) for sighting in found)
            for frame, sighting in zip(run, found, strict=True):
                yield frame, sighting if frame in checks else self._exclusions.cleared(frame, sighting)

    def detect(self, frames: Sequence[Frame]) -> dict[Frame, Sighting]:
        """Return all detections, weak ones included."""
        sightings = self._cache.get(frames)
        missing = [frame for frame in dict.fromkeys(frames) if frame not in sightings]
        stream = self.detector.detect(self._read(missing), len(missing))
        unsaved = {}
        for done, (frame, sighting) in enumerate(stream, 1):
            sightings[frame] = unsaved[frame] = sighting
            self._progress("Detecting", done, len(missing))
            if len(unsaved) == _FRAMES_BETWEEN_SAVES:
                self._cache.put(unsaved)
                unsaved = {}
        self._cache.put(unsaved)
        return {frame: self._exclusions.cleared(frame, seen) for frame, seen in sightings.items()}
