"""A trained classifier's opinion on boxes."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from salv.classifiers.descriptors import ANGLES, Backbone, Key
from salv.classifiers.head import Head, lead
from salv.core.classes import Chances, likeliest
from salv.core.frames import Pixels

HEAD_FILE = "classifier.npz"


class Classifier:
    """Safe to share between threads."""

    def __init__(self, folder: Path, backbone: Backbone) -> None:
        self._backbone = backbone
        self._head = _open_head(folder / HEAD_FILE, (folder / HEAD_FILE).stat().st_mtime_ns)
        self.labels: list[str] = self._head.labels.tolist()

    def classify(
        self, boxes: Iterable[tuple[Key, Pixels, Sequence[float]]], count: int = 1
    ) -> Iterator[tuple[Key, Chances]]:
        """Take frames with a box in each, of which there are about `count`."""
        head, many = self._head, count > 1
        requests = (((key, pixels, xyxyn), pixels, xyxyn, (0,)) for key, pixels, xyxyn in boxes)
        for (key, pixels, xyxyn), descriptor in self._backbone.describe(requests, many):
            scores = head.scores(descriptor)
            if lead(scores) < head.close_call:
                views = self._backbone.describe([(key, pixels, xyxyn, (degrees,)) for degrees in ANGLES], many)
                scores = (scores + head.scores(np.mean([view for _, view in views], axis=0))) / 2
            chances = head.calibration.chances(scores)
            yield key, likeliest(zip(self.labels, chances.tolist(), strict=True))


@lru_cache(maxsize=8)
def _open_head(path: Path, modified: int) -> Head:
    return Head.read(path)
