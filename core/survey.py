"""A project's state at one moment."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import cached_property

from salv.core.frames import Check, Frame
from salv.core.labels import Label

# Up to this many frames of video are tracked whole in every round: about a minute of detection on two cores.
SHORT_FRAMES = 2000


@dataclass(frozen=True)
class Survey:
    """`clips` gives each clip's length in frames. `passed` frames are unknown, and not to be asked for."""

    labels: Sequence[Label]
    clips: Mapping[str, int] = field(default_factory=dict)
    images: Sequence[Frame] = ()
    checks: Mapping[Frame, Check] = field(default_factory=dict)
    passed: Set[Frame] = frozenset()

    def is_open(self, frame: Frame) -> bool:
        return frame not in self.checks and frame not in self.passed

    def within(self, frames: Set[Frame]) -> "Survey":
        """Return the survey with nothing else to ask for."""
        clips = {clip: self.clips[clip] for clip in sorted({frame.media for frame in frames} & self.clips.keys())}
        others = {Frame(clip, number) for clip, length in clips.items() for number in range(length)} - frames
        return replace(self, clips=clips, images=[f for f in self.images if f in frames], passed=others | self.passed)

    @cached_property
    def open_count(self) -> int:
        closed = sum(frame.media in self.clips for frame in {*self.checks, *self.passed})
        return sum(self.clips.values()) - closed + sum(map(self.is_open, self.images))

    @property
    def is_short(self) -> bool:
        return sum(self.clips.values()) <= SHORT_FRAMES
