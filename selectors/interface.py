"""What a selector is given, and what it owes."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from salv.core.frames import Frame, Sighting
from salv.core.survey import Survey

# A selector looks at no more frames than about this in one call, so that a round costs the same
# for an hour of video as for two minutes.
MOST_FRAMES_LOOKED_AT = 3000


class Look(Protocol):
    def __call__(self, frames: Sequence[Frame], tracked: bool = False) -> Mapping[Frame, Sighting]:
        """Return the detector's proposals, or at more cost the tracks'. Frames that can't be read are left out."""


class Selector(Protocol):
    def select(self, survey: Survey, look: Look, count: int) -> list[Frame]:
        """Return `count` different open frames, best first, or all that are open if those are fewer.

        The same survey and sightings give the same answer.
        """
