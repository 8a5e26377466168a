"""A model's folder: a checkpoint, the same network for OpenVINO, and a card that describes both."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from salv.core.labels import Label

# What Ultralytics pads with, and so what pretrained networks take for nothing.
PADDING_GREY = 114


class Card(BaseModel, frozen=True):
    """`long_side` is the length in pixels to which frames are scaled, and then padded to `stride`."""

    format: Literal[1] = 1
    classes: list[str]
    long_side: int
    stride: int
    trained: bool

    def positions_of(self, label: Label) -> list[int]:
        """Return the classes that stand for a label. A trained model has one for each label, by its exact name."""
        if self.trained and label.name in self.classes:
            return [self.classes.index(label.name)]
        return label.among(self.classes)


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
    def card_file(self) -> Path:
        return self.folder / "card.json"

    @cached_property
    def card(self) -> Card:
        return Card.model_validate_json(self.card_file.read_bytes())
