"""A checked box or frame that deserves a second look."""

from typing import Literal

from pydantic import BaseModel

from salv.core.boxes import corners, iou, mostly_inside
from salv.core.files import digest
from salv.core.frames import Check, Frame

_SAME_OBJECT_IOU = 0.5
BOXED_IOU = 0.3
_ID_CHARACTERS = 6


class Slip(BaseModel, frozen=True):
    """SALV would have a box of label `suggested` here, with that `chance`. The person has one of `label`, or none."""

    frame: Frame
    xyxyn: list[float]
    label: str | None
    suggested: str
    chance: float
    link: str = ""

    @property
    def kind(self) -> Literal["label", "missing box"]:
        return "missing box" if self.label is None else "label"

    @property
    def id(self) -> str:
        return digest(self.frame.key, self.xyxyn, self.label)[:_ID_CHARACTERS]

    def stands_in(self, check: Check | None) -> bool:
        if check is None:
            return False
        box = corners(self.xyxyn)
        overlaps = iou(box, check.boxes.xyxyn.clip(0, 1))[0]
        if self.label is not None:
            return bool((overlaps[check.boxes.labels == self.label] >= _SAME_OBJECT_IOU).any())
        excused = (overlaps >= BOXED_IOU).any() or mostly_inside(box, check.unknown)[0]
        return self.suggested in check.labels and not excused

    def is_like(self, other: "Slip") -> bool:
        same = (self.frame, self.label) == (other.frame, other.label)
        return same and bool(iou(corners(self.xyxyn), corners(other.xyxyn)) >= _SAME_OBJECT_IOU)
