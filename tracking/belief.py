"""How likely each box of a path is to be one that a person would keep."""

from collections.abc import Sequence

from scipy.special import expit

from salv.core.boxes import Floats
from salv.tracking.clues import all_clues
from salv.tracking.evidence import Evidence
from salv.tracking.motion import Motion
from salv.tracking.paths import Path

# Log odds for one unit of each clue: a logistic regression on the benchmark's eight clips, of whether a box
# matched a true one at IoU 0.6. The clues overlap, so no weight means much alone. docs/benchmarks.md has the method.
WEIGHTS = {
    "constant": -4.21,
    "support here": 4.05,
    "support nearby": 1.63,
    "support of the track": 2.31,
    "boxes in the track": 0.47,
    "has a checked box": -0.42,
    "near a checked box": 3.38,
    "between checked boxes": 1.61,
    "span between checked boxes": 0.18,
    "near a denial": -3.31,
    "frames unseen within": 0.61,
    "frames past the end": -0.81,
    "between, and unseen": 0.22,
    "between, and supported": -1.55,
    "outside the picture": -2.93,
    "smaller than checked boxes": -3.13,
    "covered": 0.61,
    "doubled": -0.59,
    "doubled, and loose": -1.63,
}


def believe(evidence: Evidence, paths: Sequence[Path], motion: Motion) -> Floats:
    """Return a probability for each box of each path, in order."""
    clues = all_clues(evidence, paths, motion)
    return expit(sum(weight * clues[name] for name, weight in WEIGHTS.items()))
