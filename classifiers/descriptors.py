"""The numbers that stand for a crop."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from salv.classifiers.crops import cut
from salv.core.boxes import Floats
from salv.core.frames import Pixels
from salv.core.progress import Progress
from salv.core.streams import map_ahead
from salv.runtime.networks import open_network
from salv.runtime.worker import heavy_imports

Key = TypeVar("Key")

# Stored descriptors and classifiers hold for one network, one way to cut crops, and this layout.
FORMAT = 1
# One half of a symmetric matrix of 128 channels, one of 256, and the last features.
FINE, COARSE, LAST = slice(0, 8256), slice(8256, 41152), slice(41152, 41664)
# Degrees. A turned descriptor is the mean of a crop at about these angles.
ANGLES = (-30, 30, 90, 180)


@dataclass(frozen=True)
class Backbone:
    """The compiled ResNet18, which all projects share."""

    folder: Path

    @property
    def network(self) -> Path:
        return self.folder / "network.xml"

    def describe(
        self, requests: Iterable[tuple[Key, Pixels, Sequence[float], Sequence[float]]], many: bool
    ) -> Iterator[tuple[Key, Floats]]:
        """Take a frame, a box, and angles in degrees. Yield the mean descriptor of the box at those angles.

        With `many`, each core takes a box of its own.
        """
        network = open_network(self.network, many, None, True)

        def one(crop: Pixels) -> Floats:
            fine, coarse, last = network(crop[None])
            return unit_parts(np.concatenate([*(root.take(_half(len(root))) for root in (fine, coarse)), last]))

        def mean(request: tuple[Key, Pixels, Sequence[float], Sequence[float]]) -> tuple[Key, Floats]:
            key, pixels, xyxyn, angles = request
            return key, np.mean([one(cut(pixels, xyxyn, degrees)) for degrees in angles], axis=0)

        return map_ahead(mean, requests, network.threads) if many else map(mean, requests)


@dataclass(frozen=True)
class Compile:
    """A job for the worker process."""

    weights: Path
    backbone: Backbone

    def run(self, progress: Progress) -> None:
        progress("Compiling the classifier", 0, 1)
        with heavy_imports():
            from salv.classifiers.network import write_network

        write_network(self.weights, self.backbone.network)
        progress("Compiling the classifier", 1, 1)


def unit_parts(descriptors: Floats) -> Floats:
    """Scale each part to length 1, in place."""
    for part in (FINE, COARSE, LAST):
        descriptors[..., part] /= np.maximum(np.linalg.norm(descriptors[..., part], axis=-1, keepdims=True), 1e-6)
    return descriptors


@cache
def _half(side: int) -> NDArray[np.intp]:
    return np.flatnonzero(np.tri(side))
