"""Selection by distance from the anchors (DIAL), after Muntaner Whitley's thesis (2023)."""

import heapq
from collections.abc import Callable
from itertools import count as counter
from itertools import islice

from salv.core.frames import Frame
from salv.core.survey import Survey
from salv.selectors.gaps import Gap, find_gaps
from salv.selectors.interface import Look


class MaxDial:
    """The frame farthest from every anchor: the middle of the widest gap, or a clip's unchecked end."""

    def select(self, survey: Survey, look: Look, count: int) -> list[Frame]:
        return farthest_frames(find_gaps(survey), count)


class MinDial:
    """The frames next to each anchor, moving inward."""

    def select(self, survey: Survey, look: Look, count: int) -> list[Frame]:
        chosen = first_anchors(survey, count)
        while len(chosen) < count and (gaps := find_gaps(survey, chosen)):
            neighbours = (
                Frame(gap.clip, anchor.number + (1 if anchor.number == gap.left else -1))
                for gap in gaps
                for anchor in gap.anchors
            )
            chosen += islice(dict.fromkeys(neighbours), count - len(chosen))
        return chosen


def first_anchors(survey: Survey, count: int) -> list[Frame]:
    """Every method starts from evenly spaced anchors: give them to the clips that have none, by their share."""
    gaps = find_gaps(survey)
    untouched = [gap for gap in gaps if not gap.anchors]
    share = sum(len(gap.numbers) for gap in untouched) / max(1, sum(len(gap.numbers) for gap in gaps))
    return farthest_frames(untouched, min(count, max(round(count * share), 2 * len(untouched))))


def farthest_frames(gaps: list[Gap], count: int, weight: Callable[[Gap], float] = lambda gap: 1) -> list[Frame]:
    arrival = counter()
    heap = [(-_reach(gap) * weight(gap), gap.left, next(arrival), gap) for gap in gaps]
    heapq.heapify(heap)
    chosen: list[Frame] = []
    while heap and len(chosen) < count:
        gap = heapq.heappop(heap)[-1]
        number = 0 if gap.left < 0 else gap.right - 1 if gap.right == gap.clip_length else gap.middle
        chosen.append(Frame(gap.clip, number))
        for part in gap.split(number):
            heapq.heappush(heap, (-_reach(part) * weight(part), part.left, next(arrival), part))
    return chosen


def _reach(gap: Gap) -> float:
    """Return how far the gap's loneliest frame is from an anchor."""
    if not gap.anchors:
        return float("inf")
    return len(gap.numbers) if len(gap.anchors) == 1 else (gap.right - gap.left) / 2
