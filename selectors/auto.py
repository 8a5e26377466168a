"""Asking where the most fixing is expected.

A checked frame mends the tracks around it, and mends more the farther they were from a check. So this is max-DIAL with
each gap's width multiplied by the fixing that it holds. It still takes a gap's middle: taking its most doubtful frame
left wide stretches unmended, and cost more time than max-DIAL.
"""

from collections.abc import Callable, Mapping

import numpy as np

from salv.core.frames import Frame
from salv.core.survey import Survey
from salv.selectors.dial import farthest_frames, first_anchors
from salv.selectors.gaps import Gap, find_gaps
from salv.selectors.interface import Look

# Scores miss some trouble altogether, so every frame counts for this share of the mean.
_EVEN_SHARE = 0.1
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
        seconds = {frame: seen.doubt.seconds for frame, seen in look(frames, tracked=survey.is_short).items()}
        return chosen + farthest_frames(gaps, count - len(chosen), _fixing_in_gaps(survey, seconds))


def _fixing_in_gaps(survey: Survey, seconds: Mapping[Frame, float]) -> Callable[[Gap], float]:
    """Frames that were not looked at are taken to be like their neighbours."""
    usual = float(np.mean(list(seconds.values()) or [0])) or 1.0
    marks: dict[str, dict[int, float]] = {clip: {} for clip in survey.clips}
    for frame, own in sorted(seconds.items()):
        marks[frame.media][frame.number] = own
    totals = {}
    for clip, length in survey.clips.items():
        known = marks[clip] or {0: usual}
        density = np.interp(np.arange(length), list(known), list(known.values())) / usual + _EVEN_SHARE
        totals[clip] = np.concatenate([[0], density.cumsum()])
    return lambda gap: float(totals[gap.clip][gap.right] - totals[gap.clip][gap.left + 1])
