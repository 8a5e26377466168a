"""What a person had to do to a frame's proposals, judged from the boxes that they left."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from salv.core.boxes import Boxes, Floats, match, mostly_inside
from salv.core.costs import Costs
from salv.core.frames import Check

GOOD_ENOUGH_IOU = 0.6
# Allows for an editor that rounds to whole pixels.
UNTOUCHED_IOU = 0.95


@dataclass(frozen=True)
class Review:
    """`proposals` and `truths` are the positions of the pairs that are close enough, and `ious` their overlaps."""

    proposals: NDArray[np.intp]
    truths: NDArray[np.intp]
    ious: Floats
    drawn: int
    removed: int
    relabelled: int

    @property
    def right(self) -> int:
        return len(self.ious) - self.relabelled

    @property
    def false(self) -> int:
        return self.removed + self.relabelled

    @property
    def missed(self) -> int:
        return self.drawn + self.relabelled

    def seconds(self, costs: Costs) -> float:
        return costs.draw * self.drawn + costs.remove * self.removed + costs.relabel * self.relabelled


def review(proposed: Boxes, check: Check) -> Review:
    """A proposal is not held against anyone where the check says nothing: in an unknown region, or of another label."""
    proposals, truths, ious = match(proposed.xyxyn, check.boxes.xyxyn, GOOD_ENOUGH_IOU)
    judged = np.isin(proposed.labels, list(check.labels)) & ~mostly_inside(proposed.xyxyn, check.unknown)
    judged[proposals] = False
    relabelled = int((proposed.labels[proposals] != check.boxes.labels[truths]).sum())
    return Review(proposals, truths, ious, len(check.boxes) - len(truths), int(judged.sum()), relabelled)


def f1_of(right: float, false: float, missed: float) -> float:
    """Nothing to find, and nothing found, is a perfect score."""
    return 2 * right / (2 * right + false + missed) if right + false + missed else 1.0
