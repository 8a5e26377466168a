"""Clips with their true boxes, in three layouts.

- A folder with video.mp4, gt.txt in MOT form, labels.txt, and perhaps ignore.txt.
- A MOT sequence: img1/ and gt/gt.txt.
- KITTI Tracking: image_02/NNNN/ and label_02/NNNN.txt.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import supervision
from supervision.metrics import MeanAveragePrecision

from salv.core.boxes import Boxes, corners
from salv.core.frames import Check, Pixels
from salv.core.images import IMAGE_SUFFIXES, read_image
from salv.core.video import Video

SHARED = Path(__file__).parents[2] / "shared"
# As in the thesis, cars, vans and trucks are one class. What KITTI calls otherwise is an ignore region.
_KITTI_LABELS = {
    "Car": "Vehicle",
    "Van": "Vehicle",
    "Truck": "Vehicle",
    "Pedestrian": "Pedestrian",
    "Cyclist": "Cyclist",
}
# In MOT16 and later: a person on a vehicle, a static person, a distractor and a reflection.
_MOT_LOOK_ALIKES = (2, 7, 8, 12)

Reader = Callable[[Iterable[int]], Iterator[tuple[int, Pixels]]]
Row = tuple[int, int, str | None, Sequence[float]]
"""Frame from 0, track, label (None for an ignore region), and corners in pixels."""


@dataclass(frozen=True)
class LabelledClip:
    """`truth` has a check for each frame, whose unknown regions are those to ignore."""

    name: str
    labels: list[str]
    truth: list[Check]
    read: Reader
    video: Path | None = None

    @property
    def length(self) -> int:
        return len(self.truth)

    @property
    def size(self) -> np.ndarray:
        """Return what turns shares of a frame into pixels."""
        return _size(self.read)

    def read_coco(self, annotations: Path) -> dict[int, Boxes]:
        """Take a file whose images and categories are numbered from 1, in the clip's order."""
        notes, size = json.loads(annotations.read_text())["annotations"], self.size
        rows = np.array([[n["image_id"], *n["bbox"], n["category_id"], n["score"]] for n in notes]).reshape(-1, 7)
        labels, found = np.array(["", *self.labels]), {}
        for number in range(self.length):
            own = rows[rows[:, 0] == number + 1]
            found[number] = Boxes.of(
                supervision.xywh_to_xyxy(own[:, 1:5]) / size, labels[own[:, 5].astype(int)], own[:, 6]
            )
        return found

    def map50(self, found: Mapping[int, Boxes]) -> float:
        """Score the boxes of some frames, by their numbers."""
        size = self.size

        def detections(boxes: Boxes) -> supervision.Detections:
            classes = np.array([*map(self.labels.index, boxes.labels)], int)
            return supervision.Detections(boxes.xyxyn * size, None, boxes.scores, classes)

        truth = [detections(self.truth[number].boxes) for number in found]
        return float(MeanAveragePrecision().update([*map(detections, found.values())], truth).compute().map50)


def find_clips(folder: Path) -> Iterator[LabelledClip]:
    """Yield the clips in a folder, at any depth."""
    if (folder / "video.mp4").exists():
        labels, video = (folder / "labels.txt").read_text().splitlines(), Video(folder / "video.mp4")
        rows = [*_mot_rows(folder / "gt.txt", lambda row: labels[int(row[7]) - 1])]
        rows += _mot_rows(folder / "ignore.txt", lambda row: None) if (folder / "ignore.txt").exists() else []
        yield replace(_clip(folder.name, labels, rows, video.length, video.read), video=video.path)
    elif (folder / "gt/gt.txt").exists():
        rows = [*_mot_rows(folder / "gt/gt.txt", _mot_label)]
        yield _clip(folder.name, ["person"], [row for row in rows if row[2] != ""], *_images(folder / "img1"))
    elif (folder / "label_02").is_dir():
        for path in sorted((folder / "label_02").glob("*.txt")):
            if (folder / "image_02" / path.stem).is_dir():
                lines = [line.split() for line in path.read_text().splitlines() if line.strip()]
                rows = [(int(w[0]), int(w[1]), _KITTI_LABELS.get(w[2]), [*map(float, w[6:10])]) for w in lines]
                labels = sorted({label for _, _, label, _ in rows if label})
                yield _clip(f"kitti-{path.stem}", labels, rows, *_images(folder / "image_02" / path.stem))
    else:
        for inner in sorted(path for path in folder.iterdir() if path.is_dir()):
            yield from find_clips(inner)


def _mot_rows(path: Path, label_of: Callable[[list[float]], str | None]) -> Iterator[Row]:
    for line in filter(str.strip, path.read_text().splitlines()):
        frame, track, left, top, width, height, *_ = row = [float(word) for word in line.split(",")]
        yield int(frame) - 1, int(track), label_of(row), (left, top, left + width, top + height)


def _mot_label(row: list[float]) -> str | None:
    """Return "" for what is neither a person nor to be ignored. MOT15's rows have ten columns, and no class."""
    kind = row[7] if len(row) == 9 else 1
    return "person" if kind == 1 and row[6] else None if kind == 1 or kind in _MOT_LOOK_ALIKES else ""


def _images(folder: Path) -> tuple[int, Reader]:
    paths = sorted(path for path in folder.iterdir() if path.suffix.lower() in IMAGE_SUFFIXES)
    return len(paths), lambda numbers: ((number, read_image(paths[number])) for number in sorted(numbers))


def _size(read: Reader) -> np.ndarray:
    [(_, first)] = read([0])
    return np.tile(first.shape[1::-1], 2)


def _clip(name: str, labels: list[str], rows: Iterable[Row], length: int, read: Reader) -> LabelledClip:
    size, by_frame, truth = _size(read), defaultdict(list), []
    for row in rows:
        by_frame[row[0]].append(row)
    for own in (by_frame[frame] for frame in range(length)):
        xyxyn = (corners([row[3] for row in own]) / size).clip(0, 1)
        boxes = Boxes.of(xyxyn, [row[2] or "" for row in own], tracks=[row[1] + 1 for row in own])
        truth.append(Check(boxes[boxes.labels != ""], frozenset(labels), xyxyn[boxes.labels == ""]))
    return LabelledClip(name, labels, truth, read)
