"""Giving proposed boxes the class on which the detector, the classifier and the rest of their track agree best."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence, Set
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from salv.classifiers.inference import Classifier
from salv.core.boxes import Boxes, Floats, areas, match
from salv.core.classes import Chances, certainty, likeliest, pool
from salv.core.frames import Frame, FrameReader, Pixels, Sighting
from salv.core.progress import Progress
from salv.core.streams import chunks

# The detector's opinion counts to a power between these, and the classifier's in full. A detector is nearly certain
# only of classes that it knew from far more pictures than a project has. Of those that it has just learnt, it is
# surer than it should be. docs/benchmarks.md says how these were chosen.
_DETECTOR_WEIGHTS, _DETECTOR_STEEPNESS = (0.1, 0.6), 32
# A crop takes about as long as the detector's whole frame, so a box that is beyond doubt gets none.
_BEYOND_DOUBT = 0.999
CROPS_A_TRACK = 3
_SAME_OBJECT_IOU = 0.5


class _Crop(NamedTuple):
    frame: Frame
    xyxyn: tuple[float, ...]


class _Doubtful(NamedTuple):
    """`position` is among the boxes of its frame. Sure and large boxes have the most `clarity`."""

    crop: _Crop
    position: int
    clarity: float


class Namer:
    """Remembers what it has seen, so it serves one model."""

    def __init__(self, classifier: Classifier | None, labels: Set[str], read: FrameReader, progress: Progress) -> None:
        self._labels = labels
        self._known = labels & set(classifier.labels if classifier else ())
        self._classifier = classifier if len(self._known) > 1 else None
        self._read = read
        self._progress = progress
        self._opinions: dict[_Crop, Chances] = {}

    def name(self, sightings: Mapping[Frame, Sighting]) -> dict[Frame, Sighting]:
        """Take loose frames, or one stretch's tracks. A box without `classes` has a person's label, and keeps it."""
        if self._classifier is None:
            return dict(sightings)
        objects: dict[object, list[_Doubtful]] = defaultdict(list)
        classes = {frame: seen.boxes.classes.tolist() for frame, seen in sightings.items()}
        for frame, seen in sightings.items():
            clarity = seen.boxes.scores * areas(seen.boxes.xyxyn) ** 0.25
            for position, track in enumerate(seen.boxes.tracks.tolist()):
                if certainty(classes[frame][position]) < _BEYOND_DOUBT:
                    crop = _Crop(frame, tuple(seen.boxes.xyxyn[position].tolist()))
                    objects[track or (frame, position)].append(_Doubtful(crop, position, clarity[position]))
        chosen = [(boxes, _clearest(boxes)) for boxes in objects.values()]
        self._look_at({crop for _, crops in chosen for crop in crops} - self._opinions.keys())
        for boxes, crops in chosen:
            if opinions := [self._opinions[crop] for crop in crops if crop in self._opinions]:
                by_looks = pool(opinions, [1 / len(opinions)] * len(opinions))
                agreed = self._fuse(classes[boxes[0].crop.frame][boxes[0].position], by_looks)
                for box in boxes:
                    classes[box.crop.frame][box.position] = agreed
        return {frame: replace(seen, boxes=seen.boxes.named(classes[frame])) for frame, seen in sightings.items()}

    def suggest(self, pixels: Pixels, xyxyn: Floats, detections: Boxes) -> list[Chances]:
        """Return the classes of boxes that a person drew. A detection at the same place has a say, however weak."""
        if len(self._labels) == 1:
            return [dict.fromkeys(self._labels, 1.0)] * len(xyxyn)
        suggestions: list[Chances] = [{}] * len(xyxyn)
        for drawn, found, _ in zip(*match(xyxyn, detections.xyxyn, _SAME_OBJECT_IOU), strict=True):
            # A weak detection may be of something that the detector has no label for.
            chances = detections.classes[found] or {str(detections.labels[found]): 1}
            trust = 1 if self._classifier else float(detections.scores[found])
            suggestions[drawn] = {name: trust * chance for name, chance in chances.items()}
        if self._classifier:
            boxes = ((drawn, pixels, box) for drawn, box in enumerate(xyxyn.tolist()))
            for drawn, by_looks in self._classifier.classify(boxes):
                suggestions[drawn] = self._fuse(suggestions[drawn], by_looks)
        return suggestions

    def _look_at(self, crops: Set[_Crop]) -> None:
        if not (crops and self._classifier):
            return
        by_frame = defaultdict(list)
        for crop in crops:
            by_frame[crop.frame].append(crop)
        boxes = ((crop, pixels, crop.xyxyn) for f, pixels in self._read(sorted(by_frame)) for crop in by_frame[f])
        for done, (crop, chances) in enumerate(self._classifier.classify(boxes, len(crops)), 1):
            self._opinions[crop] = chances
            self._progress("Classifying", done, len(crops))

    def _fuse(self, detected: Chances, by_looks: Chances) -> Chances:
        """The classifier has no say on a label that no checked box shows: the detector's chance of that stands."""
        by_looks = {name: chance for name, chance in by_looks.items() if name in self._known}
        shared = {name: chance for name, chance in detected.items() if name in self._known}
        apart = {name: chance for name, chance in detected.items() if name not in self._known}
        left = max(1 - sum(apart.values()), 1e-9)
        opinions = [{name: chance / left for name, chance in shared.items()}, by_looks]
        weight = float(np.interp(certainty(detected) ** _DETECTOR_STEEPNESS, (0, 1), _DETECTOR_WEIGHTS))
        pooled = pool(opinions, [weight, 1])
        return likeliest([*apart.items(), *((name, left * chance) for name, chance in pooled.items())])


def _clearest(track: Sequence[_Doubtful]) -> list[_Crop]:
    """Choose one box from each part of a track."""
    parts = chunks(track, math.ceil(len(track) / CROPS_A_TRACK))
    return [max(part, key=lambda box: box.clarity).crop for part in parts]
