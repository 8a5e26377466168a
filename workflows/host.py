"""What the loop needs from the place where people label."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Protocol

from salv.core.frames import Frame, Pixels, Sighting
from salv.core.survey import Survey
from salv.workflows.forecasts import Reason

Propose = Callable[[Sequence[Frame]], Mapping[Frame, Sighting]]
"""Gives the current proposals, or a checked frame's own boxes. Frames that can't be read are left out."""


class Host(Protocol):
    def survey(self) -> Survey:
        """List the labels and media, and what people have checked."""

    def read(self, frames: Sequence[Frame]) -> Iterator[tuple[Frame, Pixels]]:
        """Yield frames in any order, a few in memory at a time.

        A host that can carry on without a frame that it can't read leaves it out, and tells the user itself.
        """

    def links(self, frames: Sequence[Frame]) -> Mapping[Frame, str]:
        """Say where a person can open each of these checked frames."""

    def show(self, reasons: Mapping[Frame, Reason], propose: Propose) -> None:
        """Ask people for these frames, best first, and show proposals on whichever frames need them."""
