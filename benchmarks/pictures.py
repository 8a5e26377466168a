"""A set of pictures with their true boxes: images/, and Pascal VOC files in annotations/."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from defusedxml import ElementTree

from salv.core.boxes import Boxes, corners
from salv.core.frames import Check, Frame, Pixels
from salv.core.images import read_image, upright_size

_SIDES = ("xmin", "ymin", "xmax", "ymax")


@dataclass(frozen=True)
class Pictures:
    name: str
    labels: list[str]
    paths: Mapping[Frame, Path]
    truth: Mapping[Frame, Check]

    @classmethod
    def open(cls, folder: Path) -> "Pictures":
        paths, boxes = {Frame(path.stem): path for path in sorted((folder / "images").iterdir())}, {}
        for frame, path in paths.items():
            objects = ElementTree.parse(folder / "annotations" / f"{path.stem}.xml").findall("object")
            xyxy = corners([[float(own.findtext(f"bndbox/{side}")) for side in _SIDES] for own in objects])
            xyxyn = (xyxy / np.tile(upright_size(path, path.name), 2)).clip(0, 1)
            boxes[frame] = Boxes.of(xyxyn, [own.findtext("name") for own in objects])
        labels = sorted({label for own in boxes.values() for label in own.labels.tolist()})
        return cls(folder.name, labels, paths, {frame: Check(own, frozenset(labels)) for frame, own in boxes.items()})

    def read(self, frames: Sequence[Frame]) -> Iterator[tuple[Frame, Pixels]]:
        return ((frame, read_image(self.paths[frame])) for frame in frames)

    def shuffled(self, seed: int) -> list[Frame]:
        frames = list(self.paths)
        return [frames[place] for place in np.random.default_rng(seed).permutation(len(frames))]
