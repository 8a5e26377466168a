"""The thesis's scheme for its other selectors: one frame from each gap, the one that a rule scores highest."""

import math
import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from salv.core.boxes import Boxes
from salv.core.frames import Frame
from salv.core.survey import Survey
from salv.selectors.dial import first_anchors
from salv.selectors.gaps import Gap, find_gaps
from salv.selectors.interface import MOST_FRAMES_LOOKED_AT, Look

Rule = Callable[[Boxes, Sequence[Boxes]], float]
"""Scores a frame's proposals, given the boxes of its gap's anchors. Higher is more worth a person's time."""

_TIE = 1e-12


@dataclass(frozen=True)
class BestOfEachGap:
    """Asked for fewer frames than there are gaps, it takes the widest gaps; for more, it goes round again."""

    rule: Rule

    def select(self, survey: Survey, look: Look, count: int) -> list[Frame]:
        chosen = first_anchors(survey, count)
        boxes = {frame: check.boxes for frame, check in survey.checks.items()}
        step = 0
        while gaps := find_gaps(survey, chosen)[: count - len(chosen)]:
            step = step or math.ceil(sum(len(gap.numbers) for gap in gaps) / MOST_FRAMES_LOOKED_AT)
            # Candidates lie on one grid, so that going round again needs hardly any new sightings.
            candidates = [
                [Frame(gap.clip, n) for n in gap.numbers[-gap.numbers[0] % step :: step] or [gap.middle]]
                for gap in gaps
            ]
            unseen = [frame for frames in candidates for frame in frames if frame not in boxes]
            boxes |= {frame: sighting.boxes for frame, sighting in look(unseen).items()}
            picks = [self._pick(gap, frames, boxes) for gap, frames in zip(gaps, candidates, strict=True)]
            chosen += [frame for _, frame in sorted(picks, key=lambda pick: -pick[0])]
        return chosen

    def _pick(self, gap: Gap, candidates: list[Frame], boxes: Mapping[Frame, Boxes]) -> tuple[float, Frame]:
        anchors = [boxes[anchor] for anchor in gap.anchors if anchor in boxes]
        scores = {frame: self.rule(boxes[frame], anchors) for frame in candidates if frame in boxes}
        best = max(scores.values(), default=0.0)
        tied = [frame for frame, score in scores.items() if score >= best - _TIE]
        if len(tied) == len(scores):
            return best, Frame(gap.clip, gap.middle)
        return best, min(tied, key=lambda frame: abs(frame.number - gap.middle))


@dataclass(frozen=True)
class AnyOfEachGap:
    """A gap's pick depends on the gap alone, so the queue holds still while people work in other gaps."""

    seed: int = 0

    def select(self, survey: Survey, look: Look, count: int) -> list[Frame]:
        chosen = first_anchors(survey, count)
        while gaps := find_gaps(survey, chosen)[: count - len(chosen)]:
            chosen += [Frame(gap.clip, random.Random(f"{self.seed}{gap}").choice(gap.numbers)) for gap in gaps]
        return chosen
