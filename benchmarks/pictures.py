"""A set of pictures with their true boxes, in any format."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from salv.core.frames import Check, Frame, Pixels
from salv.core.images import read_image
from salv.corpus.dataset import open_dataset


@dataclass(frozen=True)
class Pictures:
    name: str
    labels: list[str]
    paths: Mapping[Frame, Path]
    truth: Mapping[Frame, Check]

    @classmethod
    def open(cls, folder: Path) -> "Pictures":
        data = open_dataset(folder)
        pictures = {Frame(Path(picture.file_name).stem): picture for picture in data.pictures}
        labels = sorted(data.labels)
        paths = {frame: picture.path for frame, picture in pictures.items() if picture.path}
        return cls(folder.name, labels, paths, {f: Check(own.boxes, frozenset(labels)) for f, own in pictures.items()})

    def read(self, frames: Sequence[Frame]) -> Iterator[tuple[Frame, Pixels]]:
        return ((frame, read_image(self.paths[frame])) for frame in frames)

    def shuffled(self, seed: int) -> list[Frame]:
        frames = list(self.paths)
        return [frames[place] for place in np.random.default_rng(seed).permutation(len(frames))]
