"""Asking where the most fixing is expected.

A checked frame mends the tracks around it, so this is max-DIAL with distance measured in expected fixing, not in
frames: it takes the gap that holds the most, and the frame that halves it.
"""

import heapq
from itertools import count as counter

import numpy as np

from salv.core.boxes import Floats
from salv.core.frames import Frame
from salv.core.survey import Survey
from salv.selectors.dial import farthest_frames, first_anchors
from salv.selectors.gaps import Gap, find_gaps
from salv.selectors.interface import Look

# Scores miss some trouble altogether, so every frame counts for this share of the mean.
EVEN_SHARE = 0.1
# Below 1, a few very doubtful frames don't draw a whole round to themselves.
POWER = 1.0
# In footage too long to track whole, the detector alone is asked about this many frames for each one wanted.
_LOOKS_A_PICK = 8
_MOST_LOOKS = 1000


class MostFixing:
    def select(self, survey: Survey, look: Look, count: int) -> list[Frame]:
        chosen = first_anchors(survey, count)
        gaps = find_gaps(survey, chosen)
        if len(chosen) == count or not gaps:
            return chosen
        if survey.is_short:
            frames = [Frame(gap.clip, number) for gap in gaps for number in gap.numbers]
        else:
            frames = farthest_frames(gaps, min(_LOOKS_A_PICK * count, _MOST_LOOKS))
        fixing = _Fixing(survey, {f: seen.doubt.seconds for f, seen in look(frames, tracked=survey.is_short).items()})
        arrival = counter()
        heap = [(-fixing.within(gap), next(arrival), gap) for gap in gaps]
        heapq.heapify(heap)
        while heap and len(chosen) < count:
            gap = heapq.heappop(heap)[-1]
            chosen.append(Frame(gap.clip, fixing.middle(gap)))
            for part in gap.split(chosen[-1].number):
                heapq.heappush(heap, (-fixing.within(part), next(arrival), part))
        return chosen


class _Fixing:
    """Running totals of the expected fixing along each clip. Frames that were not looked at take their neighbours'."""

    def __init__(self, survey: Survey, seconds: dict[Frame, float]) -> None:
        usual = float(np.mean(list(seconds.values()) or [0])) or 1.0
        marks: dict[str, dict[int, float]] = {clip: {} for clip in survey.clips}
        for frame, own in sorted(seconds.items()):
            marks[frame.media][frame.number] = own
        self._totals: dict[str, Floats] = {}
        for clip, length in survey.clips.items():
            known = marks[clip] or {0: usual}
            density = (np.interp(np.arange(length), list(known), list(known.values())) / usual + EVEN_SHARE) ** POWER
            self._totals[clip] = np.concatenate([[0], density.cumsum()])

    def within(self, gap: Gap) -> float:
        totals = self._totals[gap.clip]
        return float(totals[gap.right] - totals[gap.left + 1])

    def middle(self, gap: Gap) -> int:
        totals = self._totals[gap.clip]
        return int(np.searchsorted(totals, totals[gap.left + 1] + self.within(gap) / 2)) - 1
