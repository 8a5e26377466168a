"""A model's folder: a checkpoint, the same network for OpenVINO, and a card that describes both."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from salv.core.frames import Pixels
from salv.core.images import resize
from salv.core.labels import Label, classes_for
from salv.core.stored import Stored

# What Ultralytics pads with, and so what pretrained networks take for nothing.
PADDING_GREY = 114


class Card(Stored):
    """`long_side` is the length in pixels to which frames are scaled, and then padded to `stride`."""

    classes: list[str]
    long_side: int
    stride: int
    trained: bool

    def padded_shape(self, pixels: Pixels) -> tuple[int, int]:
        scale = self.long_side / max(pixels.shape[:2])
        height, width = (math.ceil(max(1, round(side * scale)) / self.stride) for side in pixels.shape[:2])
        return height * self.stride, width * self.stride

    def fit(self, pixels: Pixels) -> tuple[Pixels, tuple[int, int]]:
        """Return the network's input, and the width and height of the picture in its top left corner."""
        scaled = resize(pixels, self.long_side)
        canvas = np.full((*self.padded_shape(pixels), 3), PADDING_GREY, np.uint8)
        canvas[: scaled.shape[0], : scaled.shape[1]] = scaled
        return canvas, (scaled.shape[1], scaled.shape[0])

    def positions_of(self, labels: Sequence[Label]) -> dict[str, list[int]]:
        """Return the classes that stand for each label. A trained model has one for each, by its exact name."""
        learnt = {label.name for label in labels}.intersection(self.classes if self.trained else ())
        return classes_for(labels, self.classes) | {name: [self.classes.index(name)] for name in learnt}


@dataclass(frozen=True)
class Model:
    folder: Path

    @property
    def checkpoint(self) -> Path:
        return self.folder / "weights.pt"

    @property
    def network(self) -> Path:
        return self.folder / "network.xml"

    @property
    def quantised_network(self) -> Path:
        """Not every model has one."""
        return self.folder / "network-8bit.xml"

    @property
    def card_file(self) -> Path:
        return self.folder / "card.json"

    @cached_property
    def card(self) -> Card:
        return Card.load(self.card_file)
