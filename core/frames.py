"""Frames, and what people and detectors have said about them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from salv.core.boxes import Boxes, Floats, corners
from salv.core.files import digest

THUMBNAIL_SHAPE = (12, 16, 3)

Pixels = NDArray[np.uint8]
"""An upright RGB picture, shaped (height, width, 3)."""


class Frame(NamedTuple):
    """A frame of a clip, counted from 0, or a loose image, whose number is 0.

    `media` names the content: other pixels must have another name, since caches rely on it.
    """

    media: str
    number: int = 0

    @property
    def key(self) -> str:
        return f"{self.media}-{self.number}"


FrameReader = Callable[[Sequence[Frame]], Iterator[tuple[Frame, Pixels]]]


@dataclass(frozen=True, eq=False)
class Check:
    """A person's word on one frame.

    It holds for `labels` only, and not inside the `unknown` regions (shaped like `Boxes.xyxyn`).
    Within those limits, whatever has no box is background.
    """

    boxes: Boxes
    labels: frozenset[str]
    unknown: Floats = field(default_factory=corners)

    @cached_property
    def fingerprint(self) -> str:
        """Differs when the person's boxes do, whatever their order."""
        rows = zip(self.boxes.xyxyn.round(5).tolist(), self.boxes.labels.tolist(), strict=True)
        return digest(sorted(rows), sorted(self.unknown.round(5).tolist()))


@dataclass(frozen=True, eq=False)
class Sighting:
    """What a detector saw in one frame. Frames that look alike have a similar `appearance`."""

    boxes: Boxes
    width: int
    height: int
    appearance: Floats = field(default_factory=lambda: np.zeros(0, np.float32))
    thumbnail: Pixels = field(default_factory=lambda: np.zeros(THUMBNAIL_SHAPE, np.uint8))
