"""How one set's detector fires on another set's boxes."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from salv.core.boxes import Boxes, iou
from salv.core.precision import HIT_IOU, average_precision
from salv.workflows.uniting.items import Item

_SURE_SCORE = 0.3
_PICTURES_A_LABEL = 60
# An average precision, and how many times that of any rival it must be.
_KIN_FIT, _KIN_LEAD = 0.2, 1.5


@dataclass(frozen=True)
class Firing:
    """Of a detector's label on a set's: its average precision, and of its sure boxes the `recall` and `precision`."""

    fit: float = 0
    recall: float = 0
    precision: float = 0


@dataclass(frozen=True)
class Evidence:
    """`firings` are by the detector's label and the set's. `boxes` counts those that were looked at, by label."""

    firings: Mapping[tuple[str, str], Firing]
    boxes: Mapping[str, int]

    def of(self, fired: str, on: str) -> Firing:
        return self.firings.get((fired, on), Firing())


def sample(items: Sequence[Item]) -> list[Item]:
    """Take enough pictures to show every label, so that a large set costs no more than a small one."""
    counts: Counter[str] = Counter()
    chosen = []
    for item in sorted((item for item in items if item.known), key=lambda item: item.key):
        labels = set(item.picture.boxes.labels.tolist()) or {""}
        if any(counts[label] < _PICTURES_A_LABEL for label in labels):
            counts.update(labels)
            chosen.append(item)
    return chosen


def weigh(found: Mapping[str, Boxes], items: Sequence[Item]) -> Evidence:
    """Precision counts as much as recall: a label that also fires on things without a box is not the same label."""
    boxes = Counter(label for item in items for label in item.picture.boxes.labels.tolist())
    landings: dict[str, list[tuple[float, str | None]]] = defaultdict(list)
    for item in items:
        own, truth, claimed = found[item.key], item.picture.boxes, set()
        overlaps = iou(own.xyxyn, truth.xyxyn)
        for row in np.argsort(-own.scores):
            target = int(overlaps[row].argmax()) if overlaps[row].max(initial=0) >= HIT_IOU else None
            for label, chance in (own.classes[row] or {str(own.labels[row]): 1.0}).items():
                is_first = target is not None and (label, target) not in claimed
                claimed.add((label, target))
                landed = str(truth.labels[target]) if is_first and target is not None else None
                landings[label].append((float(own.scores[row]) * chance, landed))
    firings = {}
    for fired, rows in landings.items():
        rows.sort(key=lambda row: -row[0])
        targets, sure = np.array([on for _, on in rows], object), sum(score >= _SURE_SCORE for score, _ in rows)
        for on in {on for _, on in rows if on is not None}:
            right = np.asarray(targets == on, bool)
            hits = int(right[:sure].sum())
            firings[fired, on] = Firing(average_precision(right, boxes[on]), hits / boxes[on], hits / max(sure, 1))
    return Evidence(firings, boxes)


def kin_in(evidence: Evidence) -> dict[str, str]:
    """Return for some labels the detector's class that fits it far better than any other, and fits no other as well."""
    fits = {pair: firing.fit for pair, firing in evidence.firings.items() if firing.fit >= _KIN_FIT / _KIN_LEAD}
    return {
        on: fired
        for (fired, on), fit in fits.items()
        if fit >= _KIN_FIT
        if all(fit >= _KIN_LEAD * rival for pair, rival in fits.items() if (pair[0] == fired) != (pair[1] == on))
    }
