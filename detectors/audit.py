"""Deciding whether a model's 8-bit copy sees what the model itself does, on the footage at hand."""

from collections import deque

import numpy as np

from salv.core.boxes import Boxes, iou

# Only boxes that might be proposed matter.
_TELLING_SCORE = 0.25
_LEAST_MEAN_IOU = 0.93
_MOST_MEAN_SCORE_ERROR = 0.05
_SAME_OBJECT_IOU = 0.5
_MOST_BOXES = 2000


class Audit:
    """`frames` counts all that it has watched over, compared or not."""

    def __init__(self) -> None:
        self._ious: deque[float] = deque(maxlen=_MOST_BOXES)
        self._score_errors: deque[float] = deque(maxlen=_MOST_BOXES)
        self.frames = 0

    def compare(self, exact: Boxes, quantised: Boxes) -> None:
        for ours, theirs in ((exact, quantised), (quantised, exact)):
            ours = ours[ours.scores >= _TELLING_SCORE]
            overlaps = iou(ours.xyxyn, theirs.xyxyn) * (ours.labels[:, None] == theirs.labels)
            for score, row in zip(ours.scores, overlaps, strict=True):
                found = row.max(initial=0) >= _SAME_OBJECT_IOU
                self._ious += [row.max()] if found else []
                self._score_errors.append(abs(score - (theirs.scores[row.argmax()] if found else 0)))

    @property
    def passed(self) -> bool:
        """It takes some boxes to pass."""
        return bool(
            self._ious
            and np.mean(self._ious) >= _LEAST_MEAN_IOU
            and np.mean(self._score_errors) <= _MOST_MEAN_SCORE_ERROR
        )
