"""Giving proposed boxes the class on which the detector, the classifier and the rest of their track agree best."""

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

# The detector's opinion counts to a power between these, and the classifier's in full. A detector is nearly certain
# only of classes that it knew from far more pictures than a project has. Of those that it has just learnt, it is
# surer than it should be. docs/benchmarks.md says how these were chosen.
_DETECTOR_WEIGHTS, _DETECTOR_STEEPNESS = (0.1, 0.6), 32
# A crop takes about as long as the detector's whole frame, so a box that is beyond doubt gets none.
_BEYOND_DOUBT = 0.999
CROPS_A_TRACK = 3
_SAME_OBJECT_IOU = 0.5


class _Place(NamedTuple):
    frame: Frame
    position: int


class Namer:
    """Remembers what it has seen, so it serves one model."""

    def __init__(self, classifier: Classifier | None, labels: Set[str], read: FrameReader, progress: Progress) -> None:
        self._labels = labels
        self._known = labels & set(classifier.labels if classifier else ())
        self._classifier = classifier if len(self._known) > 1 else None
        self._read = read
        self._progress = progress
        self._opinions: dict[tuple[Frame, tuple[float, ...]], Chances] = {}

    def name(self, sightings: Mapping[Frame, Sighting]) -> dict[Frame, Sighting]:
        """Take loose frames, or one stretch's tracks. A box without `classes` has a person's label, and keeps it."""
        if self._classifier is None:
            return dict(sightings)
        objects: dict[_Place | int, list[_Place]] = defaultdict(list)
        for frame, seen in sightings.items():
            for position, (track, chances) in enumerate(
                zip(seen.boxes.tracks.tolist(), seen.boxes.classes, strict=True)
            ):
                if certainty(chances) < _BEYOND_DOUBT:
                    objects[track or _Place(frame, position)].append(_Place(frame, position))

        def box_at(place: _Place) -> Boxes:
            return sightings[place.frame].boxes[place.position : place.position + 1]

        crops = {
            name: [
                (place.frame, tuple(box_at(place).xyxyn[0].tolist()))
                for place in _clearest(own, Boxes.join([*map(box_at, own)]))
            ]
            for name, own in objects.items()
        }
        self._look_at({crop for own in crops.values() for crop in own} - self._opinions.keys())
        classes = {frame: seen.boxes.classes.tolist() for frame, seen in sightings.items()}
        for name, own in objects.items():
            if opinions := [self._opinions[crop] for crop in crops[name] if crop in self._opinions]:
                by_looks = pool(opinions, [1 / len(opinions)] * len(opinions))
                agreed = self._fuse(classes[own[0].frame][own[0].position], by_looks)
                for frame, position in own:
                    classes[frame][position] = agreed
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

    def _look_at(self, crops: Set[tuple[Frame, tuple[float, ...]]]) -> None:
        if not (crops and self._classifier):
            return
        by_frame = defaultdict(list)
        for frame, xyxyn in crops:
            by_frame[frame].append(xyxyn)
        boxes = (
            ((frame, box), pixels, box) for frame, pixels in self._read(sorted(by_frame)) for box in by_frame[frame]
        )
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


def _clearest(places: Sequence[_Place], boxes: Boxes) -> list[_Place]:
    """Choose the surest and largest box from each part of a track."""
    clarity = boxes.scores * areas(boxes.xyxyn) ** 0.25
    parts = np.array_split(np.arange(len(places)), min(len(places), CROPS_A_TRACK))
    return [places[part[clarity[part].argmax()]] for part in parts]
