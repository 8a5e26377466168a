"""Ranking images that have no order in time, by uncertainty and diversity.

This is the greedy core set of Sener and Savarese (2018), with each image's distance weighted by its doubt.
"""

import heapq
import zlib
from collections.abc import Iterable

import numpy as np

from salv.core.boxes import Boxes
from salv.core.frames import Frame
from salv.core.survey import Survey
from salv.selectors.interface import Look

# Each must be fetched as well as looked at, hence fewer than a clip's frames.
CANDIDATES = 400
CHECKED_FOR_COMPARISON = 200


class UncertainAndDiverse:
    def select(self, survey: Survey, look: Look, count: int) -> list[Frame]:
        if count == 0:
            return []
        candidates = _sample(filter(survey.is_open, survey.images), max(CANDIDATES, 2 * count))
        checked = _sample((image for image in survey.images if image in survey.checks), CHECKED_FOR_COMPARISON)
        seen = look(candidates + checked) if candidates else {}
        readable = [image for image in candidates if image in seen]
        unreadable = [image for image in candidates if image not in seen]
        if not readable:
            return unreadable[:count]

        looks = np.array([seen[image].appearance for image in readable + checked if image in seen], float)
        looks -= looks.mean(0)
        looks /= np.linalg.norm(looks, axis=1, keepdims=True) + 1e-9
        looks, covered = looks[: len(readable)], looks[len(readable) :]
        likeness = (looks @ covered.T).max(1, initial=-1)
        weights = np.array([1 + _doubtful_boxes(seen[image].boxes) for image in readable]) ** 0.5
        chosen: list[Frame] = []
        for _ in range(min(count, len(readable))):
            best = int(np.argmax((1 - likeness) * weights))
            chosen.append(readable[best])
            likeness = np.maximum(likeness, looks @ looks[best])
            likeness[best] = np.inf
        return (chosen + unreadable)[:count]


def _doubtful_boxes(boxes: Boxes) -> float:
    """Count a box as 1 at score 0.5, and as less the surer it is."""
    return float((4 * boxes.scores * (1 - boxes.scores)).sum())


def _sample(images: Iterable[Frame], count: int) -> list[Frame]:
    """Draw evenly, and the same images each time, so that their sightings are found in the cache."""
    return heapq.nsmallest(count, images, key=lambda image: (zlib.crc32(image.media.encode()), image))
