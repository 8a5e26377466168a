"""A frame that is worth labelling: as a miner offers it, and as it is kept."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import cv2
import numpy as np
from pydantic import BaseModel

from salv.core.boxes import Boxes, Floats, areas, centres, corners, sides
from salv.core.frames import Pixels, Sighting
from salv.core.images import thumbnail
from salv.core.samples import Sample
from salv.selectors.motion import Mask, window_of

# Scenes less far apart than this are one.
SAME_SCENE = 0.5
_DECIMALS = 3
_SCENE_SIZE = 8, 6
# A flat picture's noise must not be scaled up into a scene. In grey levels.
_LEAST_CONTRAST = 10
_SCENE_NUMBERS, _LOOK_NUMBERS = _SCENE_SIZE[0] * _SCENE_SIZE[1] * 3, 8


class Subject(BaseModel, frozen=True):
    """Something that moved and was missed. Two things whose `look`s are less than 1 apart pass for one kind."""

    xyxyn: list[float]
    look: list[float]

    @classmethod
    def of(cls, pixels: Pixels, mask: Mask, xyxyn: Floats) -> "Subject":
        """The look is the region's size, and the colours of its upper and lower moving pixels."""
        colours = window_of(pixels, xyxyn)[window_of(mask, xyxyn) > 0].astype(float).reshape(-1, 3)
        halves = [own.mean(0) if len(own) else np.zeros(3) for own in np.array_split(colours, 2)]
        look = np.concatenate([np.log(sides(xyxyn) + 1e-3) / np.log(1.6), np.concatenate(halves) / 60])
        return cls(xyxyn=xyxyn.round(5).tolist(), look=look.round(_DECIMALS).tolist())


@dataclass(frozen=True)
class Offer:
    """`sighting` holds the pre-labels. Where the budget is short, a frame of less `worth` must be more unusual."""

    sample: Sample
    sighting: Sighting
    why: str
    worth: float = 1
    subjects: Sequence[Subject] = ()
    shapes: Boxes = field(default_factory=Boxes.of)
    held_back: bool = False


class Find(BaseModel):
    """`name` is the image's file name, and `boxes` and `shapes` are `Boxes.as_lists`.

    Until it is `settled`, a better frame may take its place. `media` is its name in a project, where it is once
    it has been `sent`; `parcel` is how a sending that was interrupted is found again.
    """

    name: str
    source: str
    number: int
    seconds: float
    seen_at: datetime | None = None
    size: tuple[int, int]
    why: str
    worth: float
    boxes: dict[str, Any] = {}
    shapes: dict[str, Any] = {}
    subjects: list[Subject] = []
    scene: list[float]
    zones: list[list[float]] = []
    held_back: bool = False
    settled: bool = False
    dismissed: bool = False
    media: str | None = None
    parcel: str | None = None
    sent: bool = False

    @property
    def regions(self) -> Floats:
        return corners([subject.xyxyn for subject in self.subjects])

    @property
    def position(self) -> Floats:
        """Place it among the others: by its scene, and by the place and look of the largest thing that was missed."""
        if not self.subjects:
            return np.concatenate([self.scene, np.zeros(2 + _LOOK_NUMBERS)])
        main = self.subjects[int(areas(self.regions).argmax())]
        return np.concatenate([self.scene, 2 * centres(np.array(main.xyxyn)), np.array(main.look) / 4])


def scene_of(pixels: Pixels) -> list[float]:
    """Unrelated scenes are about 1.4 apart, and one scene in another light is near 0."""
    cells = cv2.resize(thumbnail(pixels), _SCENE_SIZE, interpolation=cv2.INTER_AREA).astype(float)
    cells = (cells - cells.mean((0, 1))).ravel()
    return list((cells / max(cells.std(), _LEAST_CONTRAST) / np.sqrt(_SCENE_NUMBERS)).round(_DECIMALS).tolist())
