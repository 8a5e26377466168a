"""A project's state at one moment."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field

from salv.core.frames import Check, Frame
from salv.core.labels import Label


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
