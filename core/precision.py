"""Average precision at IoU 0.5, by COCO's 101 points of recall."""

from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from salv.core.boxes import Boxes, iou, mostly_inside
from salv.core.frames import Check

HIT_IOU = 0.5
_RECALLS = np.linspace(0, 1, 101)


def judge(found: Boxes, check: Check) -> tuple[Boxes, NDArray[np.bool_]]:
    """Return the boxes that the check has a say on, and whether each is the surest on an object of its label."""
    found = found[np.argsort(-found.scores, kind="stable")]
    overlaps = iou(found.xyxyn, check.boxes.xyxyn) * (found.labels[:, None] == check.boxes.labels)
    right = np.zeros(len(found), bool)
    for row in np.flatnonzero(overlaps.max(1, initial=0) >= HIT_IOU):
        if overlaps[row].max() >= HIT_IOU:
            right[row], overlaps[:, overlaps[row].argmax()] = True, 0
    judged = right | (np.isin(found.labels, list(check.labels)) & ~mostly_inside(found.xyxyn, check.unknown))
    return found[judged], right[judged]


def average_precision(right: NDArray[np.bool_], objects: int) -> float:
    """`right` is in order of falling score."""
    hits = right.cumsum()
    best = np.maximum.accumulate((hits / np.arange(1, len(hits) + 1))[::-1])[::-1]
    return float(np.append(best, 0)[np.searchsorted(hits / objects, _RECALLS)].mean())


def precisions(pairs: Iterable[tuple[Boxes, Check]]) -> dict[str, float]:
    """Return the average precision of each label that the checks have a box of."""
    counts: Counter[str] = Counter()
    rows: dict[str, list[tuple[float, bool]]] = defaultdict(list)
    for found, check in pairs:
        counts.update(label for label in check.boxes.labels.tolist() if label in check.labels)
        boxes, right = judge(found, check)
        for label, score, hit in zip(boxes.labels.tolist(), boxes.scores.tolist(), right.tolist(), strict=True):
            rows[label].append((score, hit))
    ranked = {label: sorted(rows[label], key=lambda row: -row[0]) for label in counts}
    return {
        label: average_precision(np.array([hit for _, hit in own], bool), counts[label])
        for label, own in ranked.items()
    }
