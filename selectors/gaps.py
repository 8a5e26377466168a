"""Runs of open frames between anchors, which are the frames that a person has seen or is about to."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

from salv.core.frames import Frame
from salv.core.survey import Survey


class Gap(NamedTuple):
    """The frames strictly between `left` and `right`. At a clip's ends those are -1 and `clip_length`."""

    clip: str
    left: int
    right: int
    clip_length: int

    @property
    def numbers(self) -> range:
        return range(self.left + 1, self.right)

    @property
    def anchors(self) -> list[Frame]:
        return [Frame(self.clip, number) for number in (self.left, self.right) if 0 <= number < self.clip_length]

    @property
    def middle(self) -> int:
        return (self.left + self.right) // 2

    def split(self, number: int) -> list["Gap"]:
        return [part for part in (self._replace(right=number), self._replace(left=number)) if part.numbers]


def find_gaps(survey: Survey, chosen: Iterable[Frame] = ()) -> list[Gap]:
    """Return the gaps of all clips, widest first."""
    anchors = defaultdict(set)
    for frame in (*survey.checks, *survey.passed, *chosen):
        anchors[frame.media].add(frame.number)
    gaps = [
        Gap(clip, left, right, length)
        for clip, length in survey.clips.items()
        for left, right in pairwise([-1, *sorted(anchors[clip]), length])
    ]
    return sorted((gap for gap in gaps if gap.numbers), key=lambda gap: -len(gap.numbers))
