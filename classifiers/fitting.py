"""Fitting a head to described crops. What suits the labels is chosen by how well held-out crops are named."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from salv.classifiers.calibration import Calibration
from salv.classifiers.descriptors import COARSE, FINE, LAST, unit_parts
from salv.classifiers.head import Head
from salv.classifiers.ridge import Ridge
from salv.core.boxes import Floats
from salv.core.frames import Frame

# The last features' share of the kernel: small for labels that differ in details, large for kinds of things.
_KIND_SHARES = (0.05, 0.5)
_STRETCHES_A_CLIP = 5


@dataclass(frozen=True)
class Fit:
    """`by_looks` has a row for each crop, from a head that was not shown its frame; zeros if no other has its label.

    Of the crops that could be `tested` with their whole stretch of a clip held out, so many were named `right`.
    """

    head: Head
    by_looks: Floats
    tested: int
    right: int


def fit(upright: Sequence[Floats], turned: Sequence[Floats], labels: Sequence[str], frames: Sequence[Frame]) -> Fit:
    """`turned` describes the first of the crops at other angles. It is dropped if labels depend on the angle."""
    names, classes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    crops = np.concatenate([np.arange(len(upright)), np.arange(len(turned))])
    rows = np.array([*upright, *turned], np.float32)
    mean = rows[: len(upright)].mean(0)
    rows -= mean
    unit_parts(rows)
    details, kinds = (part @ part.T for part in (rows[:, FINE.start : COARSE.stop], rows[:, LAST]))

    def judge(ridge: Ridge, groups: NDArray[np.intp]) -> tuple[Calibration, Floats]:
        scores = ridge.held_out(groups[crops[: len(ridge.duals)]])[: len(upright)].astype(float)
        fair = _seen_elsewhere(classes, groups)
        calibration = Calibration.fit(scores[fair], classes[fair], counts)
        return calibration, calibration.by_looks(scores) * fair[:, None]

    def attempt(share: float, used: int) -> tuple[Calibration, Ridge, float]:
        # The details are two parts, each of length 1.
        ridge = Ridge((1 - share) / 2 * details[:used, :used] + share * kinds[:used, :used], classes[crops[:used]])
        return judge(ridge, stretches)[0], ridge, share

    stretches = _stretches(frames)
    attempts = (attempt(share, used) for share in _KIND_SHARES[::-1] for used in sorted({len(upright), len(rows)}))
    calibration, ridge, share = min(attempts, key=lambda found: found[0].loss)
    weights = calibration.scale * ridge.duals.T @ rows[: len(ridge.duals)]
    weights[:, : COARSE.stop] *= (1 - share) / 2
    weights[:, LAST] *= share
    head = Head(names, mean, weights, calibration.scale * ridge.intercepts + calibration.offsets, calibration.noise)
    by_frame = judge(ridge, np.unique([frame.key for frame in frames], return_inverse=True)[1])[1]
    by_stretch = judge(ridge, stretches)[1]
    tested = by_stretch.any(1)
    return Fit(head, by_frame, int(tested.sum()), int((by_stretch.argmax(1) == classes)[tested].sum()))


def _stretches(frames: Sequence[Frame]) -> NDArray[np.intp]:
    """Neighbouring frames show the same objects, so a clip is held out in a few long stretches."""
    by_media = defaultdict(list)
    for frame in sorted(set(frames)):
        by_media[frame.media].append(frame)
    stretches = {
        frame: clip * _STRETCHES_A_CLIP + place * _STRETCHES_A_CLIP // len(own)
        for clip, own in enumerate(by_media.values())
        for place, frame in enumerate(own)
    }
    return np.array([stretches[frame] for frame in frames])


def _seen_elsewhere(classes: NDArray[np.intp], groups: NDArray[np.intp]) -> NDArray[np.bool_]:
    groups_a_class = np.bincount(np.unique([classes, groups], axis=1)[0])
    return groups_a_class[classes] > 1
