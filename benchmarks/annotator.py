"""A simulated person, who corrects the frames that the loop asks for. The loop sees only what they leave."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from benchmarks.clips import LabelledClip
from salv.core.boxes import Boxes, iou
from salv.core.costs import Costs
from salv.core.frames import Check, Frame, Pixels
from salv.core.labels import Label
from salv.core.review import f1_of, review
from salv.core.survey import Survey
from salv.selectors.catalogue import ProjectSelector
from salv.workflows.forecasts import Reason
from salv.workflows.host import Propose
from salv.workflows.loop import Loop
from salv.workflows.quality import Quality

COSTS = Costs()
_IDENTITY_IOU = 0.5


@dataclass(frozen=True)
class Round:
    """`spent_s` is the person's time so far; `fixing_s` is all of their fixing, were they to check the rest now."""

    checked: int
    spent_s: float
    fixing_s: float
    f1: float
    unchecked_f1: float
    mean_iou: float
    idf1: float
    machine_s: float
    estimate: Quality


class Annotator:
    """A host. A proposal that is close enough stays exactly as it is, and track ids are never given away."""

    def __init__(self, clip: LabelledClip) -> None:
        self.clip = clip
        self.frames = [Frame("clip", number) for number in range(clip.length)]
        self.checks: dict[Frame, Check] = {}

    def survey(self) -> Survey:
        return Survey([Label(name) for name in self.clip.labels], {"clip": self.clip.length}, checks=dict(self.checks))

    def read(self, frames: Sequence[Frame]) -> Iterator[tuple[Frame, Pixels]]:
        return ((self.frames[number], pixels) for number, pixels in self.clip.read(frame.number for frame in frames))

    def links(self, frames: Sequence[Frame]) -> dict[Frame, str]:
        return {frame: frame.key for frame in frames}

    def show(self, reasons: Mapping[Frame, Reason], propose: Propose) -> None:
        self._queue = list(reasons)
        self._shown = {frame: sighting.boxes for frame, sighting in propose(self.frames).items()}

    def play(self, loop: Loop, selector: ProjectSelector, totals: Sequence[int]) -> Iterator[Round]:
        """Bring the number of checked frames to each total in turn. Yields before the first round, and after each."""
        fixed_s = 0.0
        for total in [*totals, totals[-1]]:
            started = time.perf_counter()
            if loop.is_behind(self.survey()):
                loop.learn()
            estimate = loop.publish(selector, total - len(self.checks))
            shown = [self._shown[frame] for frame in self.frames]
            checks = {frame.number: check for frame, check in self.checks.items()}
            yield score(self.clip, shown, checks, fixed_s, time.perf_counter() - started, estimate)
            for frame in self._queue:
                truth = self.clip.truth[frame.number]
                own = review(self._shown[frame], truth)
                xyxyn = truth.boxes.xyxyn.copy()
                xyxyn[own.truths] = self._shown[frame].xyxyn[own.proposals]
                self.checks[frame] = Check(Boxes.of(xyxyn, truth.boxes.labels), truth.labels)
                fixed_s += own.seconds(COSTS)


def score(
    clip: LabelledClip,
    shown: Sequence[Boxes],
    checks: Mapping[int, Check],
    fixed_s: float,
    machine_s: float,
    estimate: Quality,
) -> Round:
    """`shown` has the boxes of every frame, and `fixed_s` is the time spent on the checked ones, less scanning."""
    rest = [review(shown[number], truth) for number, truth in enumerate(clip.truth) if number not in checks]
    right, false, missed = np.reshape([(own.right, own.false, own.missed) for own in rest], (-1, 3)).sum(0)
    return Round(
        checked=len(checks),
        spent_s=fixed_s + COSTS.scan * len(checks),
        fixing_s=fixed_s + sum(own.seconds(COSTS) for own in rest),
        f1=f1_of(right + sum(len(check.boxes) for check in checks.values()), false, missed),
        unchecked_f1=f1_of(right, false, missed),
        mean_iou=float(np.mean([overlap for own in rest for overlap in own.ious] or [0])),
        idf1=idf1(shown, [check.boxes for check in clip.truth]),
        machine_s=machine_s,
        estimate=estimate,
    )


def idf1(found: Sequence[Boxes], truth: Sequence[Boxes]) -> float:
    """Pair tracks one to one for the most frames in common (Ristani and others, 2016). Track 0 pairs with none."""
    common: Counter[tuple[int, int]] = Counter()
    for ours, theirs in zip(found, truth, strict=True):
        one, other = np.nonzero((iou(ours.xyxyn, theirs.xyxyn) >= _IDENTITY_IOU) & (ours.tracks[:, None] > 0))
        common.update(zip(ours.tracks[one].tolist(), theirs.tracks[other].tolist(), strict=True))
    counts = np.zeros(np.max([(0, 0), *common], axis=0) + 1)
    for pair, count in common.items():
        counts[pair] = count
    boxes = sum(map(len, found)) + sum(map(len, truth))
    return float(2 * counts[linear_sum_assignment(counts, maximize=True)].sum() / max(boxes, 1))


def seconds_to(f1: float, rounds: Sequence[Round], length: int) -> float:
    """Return the person's time until the labels reach an F1 for good. Nobody can know that before one round."""
    scores = [own.f1 for own in rounds[1:]] + [1.0]
    times = [own.spent_s for own in rounds[1:]] + [rounds[-1].fixing_s + COSTS.scan * length]
    below = [place for place, score in enumerate(scores) if score < f1]
    return float(np.interp(f1, scores[below[-1] :][:2], times[below[-1] :][:2])) if below else times[0]
