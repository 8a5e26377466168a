"""How the thesis scores a frame: by the layout of its boxes, or by the detector's confidence in them."""

from collections.abc import Callable, Sequence

import numpy as np

from salv.core.boxes import Boxes, Floats, centres
from salv.selectors.per_gap import Rule

STRIPS = 8


def layout_change(boxes: Boxes, anchors: Sequence[Boxes]) -> float:
    return sum(layout_divergence(boxes, anchor) for anchor in anchors) / max(len(anchors), 1)


def layout_divergence(first: Boxes, second: Boxes) -> float:
    """Return the Jensen-Shannon divergence, from 0 to 1, of where box centres lie among vertical strips."""
    if not (len(first) and len(second)):
        return 0.0
    one, other = _layout(first), _layout(second)
    return _entropy((one + other) / 2) - (_entropy(one) + _entropy(other)) / 2


def doubt(statistic: Callable[[Floats], float | np.floating]) -> Rule:
    """A frame with no boxes has no such statistic, and is picked last."""

    def rule(boxes: Boxes, anchors: Sequence[Boxes]) -> float:
        return 1 - float(statistic(boxes.scores)) if len(boxes) else -1.0

    return rule


def _layout(boxes: Boxes) -> Floats:
    strips = (centres(boxes.xyxyn)[:, 0] * STRIPS).astype(int).clip(0, STRIPS - 1)
    return np.bincount(strips, minlength=STRIPS) / len(boxes)


def _entropy(shares: Floats) -> float:
    present = shares[shares > 0]
    return float(-(present * np.log2(present)).sum())
