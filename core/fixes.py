"""Counting, by label, what a person did with a frame's proposals."""

from collections import Counter, defaultdict

import numpy as np

from salv.core.boxes import Boxes, match
from salv.core.review import UNTOUCHED_IOU

ACTIONS = ("accepted", "edited", "deleted", "drawn")
# With less overlap than this, a box is taken to have been deleted and another drawn.
_MOVED_IOU = 0.3

Fixes = dict[str, dict[str, int]]
"""By label, how often each of the `ACTIONS` was taken. A proposal counts under the label that it was proposed with."""


def count_fixes(proposed: Boxes, left: Boxes) -> Fixes:
    proposals, kept, overlaps = match(proposed.xyxyn, left.xyxyn, _MOVED_IOU)
    is_untouched = (overlaps >= UNTOUCHED_IOU) & (proposed.labels[proposals] == left.labels[kept])
    labels = (
        proposed.labels[proposals[is_untouched]],
        proposed.labels[proposals[~is_untouched]],
        np.delete(proposed.labels, proposals),
        np.delete(left.labels, kept),
    )
    fixes: Fixes = defaultdict(dict)
    for action, own in zip(ACTIONS, labels, strict=True):
        for label, count in Counter(own.tolist()).items():
            fixes[label][action] = count
    return dict(fixes)
