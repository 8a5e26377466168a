"""Frames, and what people and detectors have said about them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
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
    Within those limits, whatever has no box is background. A box that the person left as proposed is only good
    enough, not exact; where that is known, `untouched` has a flag for each box, and `removed` holds the
    proposals that they did not keep.
    """

    boxes: Boxes
    labels: frozenset[str]
    unknown: Floats = field(default_factory=corners)
    untouched: NDArray[np.bool_] | None = None
    removed: Boxes = field(default_factory=Boxes.of)

    @property
    def drawn(self) -> NDArray[np.bool_]:
        return np.ones(len(self.boxes), bool) if self.untouched is None else ~self.untouched

    @cached_property
    def fingerprint(self) -> str:
        """Differs when the person's boxes do, whatever their order."""
        rows = zip(self.boxes.xyxyn.round(5).tolist(), self.boxes.labels.tolist(), strict=True)
        return digest(sorted(rows), sorted(self.unknown.round(5).tolist()))


@dataclass(frozen=True)
class Example:
    """A checked frame on disk. `fresh` examples are those that the last model has not learnt from."""

    image: Path
    check: Check
    fresh: bool = True


class Errors(NamedTuple):
    """Boxes that should not be there, objects without a box, and the time to put both right."""

    false: float = 0
    missed: float = 0
    seconds: float = 0


@dataclass(frozen=True, eq=False)
class Sighting:
    """What a detector saw in one frame. Frames that look alike have a similar `appearance`.

    Once the boxes are proposals, `spare` holds those that scored too low, and `doubt` the mistakes to be expected.
    """

    boxes: Boxes
    width: int
    height: int
    appearance: Floats = field(default_factory=lambda: np.zeros(0, np.float32))
    thumbnail: Pixels = field(default_factory=lambda: np.zeros(THUMBNAIL_SHAPE, np.uint8))
    tracked: bool = False
    spare: Boxes = field(default_factory=Boxes.of)
    doubt: Errors = field(default_factory=Errors)

    def from_score(self, threshold: float) -> "Sighting":
        sure = self.boxes.scores >= threshold
        return replace(self, boxes=self.boxes[sure], spare=self.boxes[~sure])
