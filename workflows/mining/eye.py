"""The project's current detector, as one camera's miners use it."""

from salv.core.boxes import Floats
from salv.core.frames import Frame, Sighting
from salv.core.samples import Sample
from salv.detectors.audit import Audit
from salv.workflows.exclusions import outside
from salv.workflows.proposer import NOTHING, Proposer

# Long footage repays an engine that is compiled for its size, and quantised.
_FRAMES_EXPECTED = 10_000


class Eye:
    def __init__(self, proposer: Proposer, zones: Floats) -> None:
        self._detector = proposer.detector
        self._audit = Audit()
        self.threshold = proposer.threshold(tracked=False)
        self.zones = zones

    def see(self, sample: Sample) -> Sighting:
        """Return all detections outside the zones, weak ones included."""
        if not self._detector.known_labels:
            return NOTHING
        picture = Frame("sample"), sample.pixels(self._detector.model.card.long_side)
        [(_, seen)] = self._detector.detect([picture], _FRAMES_EXPECTED, self._audit)
        return outside(seen, self.zones)
