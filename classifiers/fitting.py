"""Fitting a head to described crops. What suits the labels is chosen by how well held-out crops are named."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from salv.classifiers.calibration import calibrate
from salv.classifiers.descriptors import COARSE, FINE, LAST, unit_parts
from salv.classifiers.head import Calibration, Head, lead
from salv.classifiers.ridge import Ridge
from salv.core.boxes import Floats
from salv.core.frames import Frame

# The last features' share of the kernel: large for kinds of things, small for labels that differ in details.
_KIND_SHARES = (0.5, 0.05)
# Most mistakes are among the closest calls. A second look costs four passes, so this share adds a sixth to the time.
_CLOSE_CALL_SHARE = 0.04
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


class _Verdict(NamedTuple):
    calibration: Calibration
    loss: float
    by_looks: Floats
    leads: Floats


def fit(
    upright: Sequence[Floats], turned: Sequence[Floats], labels: Sequence[str], frames: Sequence[Frame], open_set: bool
) -> Fit:
    """`turned` describes the first of the crops at other angles. It is dropped if labels depend on the angle."""
    names, classes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    crops = np.concatenate([np.arange(len(upright)), np.arange(len(turned))])
    rows = np.array([*upright, *turned], np.float32)
    mean = rows[: len(upright)].mean(0)
    rows -= mean
    unit_parts(rows)
    details, kinds = (part @ part.T for part in (rows[:, FINE.start : COARSE.stop], rows[:, LAST]))

    def judge(ridge: Ridge, groups: NDArray[np.intp]) -> _Verdict:
        scores = ridge.held_out(groups[crops[: len(ridge.duals)]])[: len(upright)]
        strangers = np.bincount(np.unique([classes, groups], axis=1)[0])[classes] == 1
        calibration, loss = calibrate(scores, classes, counts, strangers, open_set)
        return _Verdict(calibration, loss, calibration.by_looks(scores) * ~strangers[:, None], lead(scores))

    def attempt(share: float, used: int) -> tuple[_Verdict, Ridge, float]:
        # The details are two parts, each of length 1.
        ridge = Ridge((1 - share) / 2 * details[:used, :used] + share * kinds[:used, :used], classes[crops[:used]])
        return judge(ridge, _stretches(frames)), ridge, share

    attempts = (attempt(share, used) for share in _KIND_SHARES for used in sorted({len(upright), len(rows)}))
    verdict, ridge, share = min(attempts, key=lambda found: found[0].loss)
    weights = ridge.duals.T @ rows[: len(ridge.duals)]
    weights[:, : COARSE.stop] *= (1 - share) / 2
    weights[:, LAST] *= share
    by_frame = judge(ridge, np.unique([frame.key for frame in frames], return_inverse=True)[1]).by_looks
    tested = verdict.by_looks.any(1)
    right = int((verdict.by_looks.argmax(1) == classes)[tested].sum())
    learnt_turned = len(ridge.duals) > len(upright)
    close_call = float(np.quantile(verdict.leads, _CLOSE_CALL_SHARE)) if learnt_turned else 0
    return Fit(
        Head(names, mean, weights, ridge.intercepts, verdict.calibration, close_call),
        by_frame,
        int(tested.sum()),
        right,
    )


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
