"""Checked frames as training material: the scale that suits them, and random crops of them."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from salv.core.boxes import Floats, areas, centres, sides
from salv.core.frames import Example, Pixels
from salv.core.images import read_image, resize, upright_size
from salv.detectors.model import PADDING_GREY

# YOLO's finest cell is 8 pixels wide; an object should span a few, and gains little from more.
SMALL_OBJECT_PIXELS = 52
LEAST_FRAME_PIXELS = 160_000
MOST_FRAME_PIXELS = 450_000
# Objects that would otherwise be lost altogether justify a slower model.
TINY_OBJECT_PIXELS = 12
MOST_FRAME_PIXELS_IF_TINY = 2_100_000

SCALE_JITTER = 1.3
AIMED_SHARE = 0.7
# A box that someone had to draw is one that the model got wrong.
DRAWN_ODDS = 3
# An object of which a crop shows less than this is neither object nor background.
VISIBLE_SHARE = 0.4
_FRAMES_IN_MEMORY = 256


@dataclass(frozen=True)
class Crop:
    """Corners are in pixels. `known` says, for each class, whether the frame was checked for it."""

    pixels: Pixels
    xyxy: Floats
    classes: NDArray[np.int64]
    known: NDArray[np.bool_]
    unknown: Floats
    drawn: NDArray[np.bool_]


class Cropper:
    """Cuts varied training crops, at a scale and of a size that follow from the objects' sizes."""

    def __init__(self, examples: Sequence[Example], classes: Sequence[str], stride: int) -> None:
        self._examples = examples
        self._classes = {name: position for position, name in enumerate(classes)}
        self._sizes = np.array([upright_size(e.image, e.image.name) for e in examples], float)
        shapes = self._sizes / self._sizes.max(1, keepdims=True)
        extents = np.vstack([sides(e.check.boxes.xyxyn) * s for e, s in zip(examples, shapes, strict=True)])
        self.long_side = _whole_cells(self._fit_long_side(extents, float(np.median(shapes.prod(1)))), stride)
        large = np.quantile(extents, 0.9, axis=0) * self.long_side
        frame = np.median(shapes, axis=0) * self.long_side
        self.width, self.height = (
            _whole_cells(side, stride) for side in np.minimum((1.5 * large + 64).clip(160, 448), frame)
        )
        counts = Counter(label for example in examples for label in example.check.boxes.labels.tolist())
        self._rarity = {label: count**-0.5 for label, count in counts.items()}
        self._odds = self._weigh()
        self.scaled = lru_cache(_FRAMES_IN_MEMORY)(self._scaled)

    def _fit_long_side(self, extents: Floats, area_share: float) -> float:
        small = max(float(np.quantile(np.sqrt(extents.prod(1)), 0.2)), 1e-4)
        least, most, most_if_tiny = (
            math.sqrt(pixels / area_share)
            for pixels in (LEAST_FRAME_PIXELS, MOST_FRAME_PIXELS, MOST_FRAME_PIXELS_IF_TINY)
        )
        native = float(np.median(self._sizes.max(1)))
        most = max(most, min(TINY_OBJECT_PIXELS / small, most_if_tiny, native))
        return max(least, min(SMALL_OBJECT_PIXELS / small, most, 2 * native))

    def _weigh(self) -> Floats:
        """Give fresh frames at least half of the crops, and favour frames with rare classes."""
        commonest = min(self._rarity.values())
        odds = np.array(
            [max(map(self._rarity.__getitem__, e.check.boxes.labels), default=commonest) for e in self._examples]
        )
        fresh = np.array([example.fresh for example in self._examples])
        if fresh.any():
            odds[fresh] *= max(1, odds[~fresh].sum() / odds[fresh].sum())
        return odds / odds.sum()

    def _scaled(self, position: int) -> Pixels:
        return resize(read_image(self._examples[position].image), self.long_side)

    def cut(self, random: np.random.Generator) -> Crop:
        position = int(random.choice(len(self._examples), p=self._odds))
        pixels, check = self.scaled(position), self._examples[position].check
        size, window = np.array(pixels.shape[1::-1]), np.array([self.width, self.height])
        zoom = SCALE_JITTER ** random.uniform(-1, 1) * 1.08 ** random.uniform(-1, 1, 2)
        if len(check.boxes) and random.random() < AIMED_SHARE:
            odds = np.array([self._rarity[label] for label in check.boxes.labels]) * np.where(
                check.drawn, DRAWN_ODDS, 1
            )
            aim = centres(check.boxes.xyxyn)[random.choice(len(odds), p=odds / odds.sum())]
        else:
            aim = random.random(2)
        slack = size * zoom - window
        corner = aim * size * zoom - window * random.uniform(0.25, 0.75, 2)
        corner = corner.clip(np.minimum(slack, 0), np.maximum(slack, 0))
        if random.random() < 0.5:
            zoom[0], corner[0] = -zoom[0], -corner[0] - self.width

        def place(xyxyn: Floats) -> Floats:
            return np.sort(xyxyn.reshape(-1, 2, 2) * size * zoom - corner, axis=1).reshape(-1, 4)

        # Boxes count from a pixel's edge, OpenCV from its centre.
        matrix = np.column_stack([np.diag(zoom), (zoom - 1) / 2 - corner])
        cropped = cv2.warpAffine(pixels, matrix, (self.width, self.height), borderValue=(PADDING_GREY,) * 3)
        whole = place(check.boxes.xyxyn)
        shown = whole.clip(0, np.tile(window, 2))
        kept = areas(shown) > VISIBLE_SHARE * np.minimum(areas(whole), window.prod())
        return Crop(
            pixels=_relight(cropped, random),
            xyxy=shown[kept],
            classes=np.array([self._classes[label] for label in check.boxes.labels[kept]], np.int64),
            known=np.array([name in check.labels for name in self._classes]),
            unknown=np.vstack([place(check.unknown), shown[~kept]]),
            drawn=check.drawn[kept],
        )


def _whole_cells(side: float, stride: int) -> int:
    return max(2, round(side / stride)) * stride


def _relight(pixels: NDArray[np.generic], random: np.random.Generator) -> Pixels:
    """Vary brightness and contrast, but barely the colour, which may be what tells two labels apart."""
    gain = random.uniform(0.75, 1.25) * random.uniform(0.97, 1.03, 3)
    table = (np.arange(256)[:, None] - 128) * gain + 128 + random.uniform(-20, 20)
    return np.asarray(cv2.LUT(np.asarray(pixels, np.uint8), table.clip(0, 255).astype(np.uint8)[None]), np.uint8)
