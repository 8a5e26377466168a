"""All that is known about a stretch of frames, as one table of boxes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from salv.core.boxes import Boxes, Floats, centres, iou, mostly_inside, sides
from salv.core.frames import Check
from salv.tracking.flow import Flow

Rows = NDArray[np.intp]
"""Positions in an `Evidence` table. A track's rows are in the order of their frames, one a frame at most."""

_LEAST_SIDE = 1e-4
_ANOTHER_OBJECT_IOU = 0.3
_BORDER = 0.005


@dataclass(frozen=True)
class Evidence:
    """On a checked frame, the person's boxes stand in place of the detections. Rows are in frame order.

    `states` holds each box's centre and the logarithms of its sides, which is the form in which it moves.
    `walls` lists for each label the frames checked for it: a track can't pass one without a box there.
    `rejected` holds, by checked frame, the detections and proposals of things that the person did not box. A
    detector that has learnt from that frame no longer sees them there, but may on the next.
    `shake` is the camera's on each frame, which has been taken out of `states`.
    """

    length: int
    frames: Rows
    boxes: Boxes
    states: Floats
    checked: NDArray[np.bool_]
    drawn: NDArray[np.bool_]
    walls: Mapping[str, Rows]
    rejected: Mapping[int, Boxes]
    shake: Floats
    flow: Flow

    @classmethod
    def gather(cls, detections: Sequence[Boxes], checks: Mapping[int, Check]) -> "Evidence":
        parts, rejected = [], {}
        for frame, boxes in enumerate(detections):
            if frame in checks:
                parts.append((frame, checks[frame].boxes, True))
                rejected[frame] = _turned_down(Boxes.join([boxes, checks[frame].removed]), checks[frame])
                judged = np.isin(boxes.labels, list(checks[frame].labels))
                boxes = boxes[~judged | _in_unknown(boxes, checks[frame])]
            parts.append((frame, boxes, False))
        counts = [len(boxes) for _, boxes, _ in parts]
        table = Boxes.join([boxes for _, boxes, _ in parts])
        walls = {
            label: np.array(sorted(frame for frame, check in checks.items() if label in check.labels), np.intp)
            for label in set(table.labels.tolist())
        }
        frames = np.repeat([frame for frame, _, _ in parts], counts)
        checked = np.repeat([by_person for _, _, by_person in parts], counts)
        drawn = checked.copy()
        drawn[checked] = np.concatenate([[], *(checks[frame].drawn for frame in sorted(checks))])
        shake = np.zeros((len(detections), 2))
        return cls(
            len(detections), frames, table, to_states(table.xyxyn), checked, drawn, walls, rejected, shake, Flow()
        )

    def steadied(self, shake: Floats) -> "Evidence":
        return replace(self, states=self.states - np.pad(shake, ((0, 0), (0, 2)))[self.frames], shake=shake)

    def at(self, frame: int) -> Rows:
        return np.arange(*np.searchsorted(self.frames, [frame, frame + 1]))

    def room(self, row: int) -> tuple[int, int]:
        """Return the nearest walls before and after a box, or the frames just outside the stretch."""
        walls, frame = self.walls[self.boxes.labels[row]], self.frames[row]
        before, after = np.searchsorted(walls, frame), np.searchsorted(walls, frame, "right")
        return int(walls[before - 1]) if before else -1, int(walls[after]) if after < len(walls) else self.length


def _turned_down(boxes: Boxes, check: Check) -> Boxes:
    overlaps = iou(boxes.xyxyn, np.vstack([check.boxes.xyxyn, check.unknown]))
    return boxes[np.isin(boxes.labels, list(check.labels)) & (overlaps.max(1, initial=0) < _ANOTHER_OBJECT_IOU)]


def _in_unknown(boxes: Boxes, check: Check) -> NDArray[np.bool_]:
    """A track may pass a checked frame where the person said nothing."""
    boxed = iou(boxes.xyxyn, check.boxes.xyxyn).max(1, initial=0) >= _ANOTHER_OBJECT_IOU
    return mostly_inside(boxes.xyxyn, check.unknown) & ~boxed


def to_states(xyxyn: Floats) -> Floats:
    return np.concatenate([centres(xyxyn), np.log(np.maximum(sides(xyxyn), _LEAST_SIDE))], axis=-1)


def to_corners(states: Floats) -> Floats:
    half = np.exp(states[..., 2:].clip(max=1)) / 2
    return np.concatenate([states[..., :2] - half, states[..., :2] + half], axis=-1)


def units(states: Floats) -> Floats:
    """Errors and speeds grow with an object's size, so a centre is measured in widths and heights."""
    return np.concatenate([np.exp(states[..., 2:]), np.ones_like(states[..., 2:])], axis=-1)


def at_border(xyxyn: Floats) -> NDArray[np.bool_]:
    """Tell for each box whether it touches a side of the picture, and whether its top or bottom."""
    return (xyxyn[:, :2] < _BORDER) | (xyxyn[:, 2:] > 1 - _BORDER)
