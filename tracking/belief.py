"""How likely each box of a path is to be one that a person would keep."""

from collections.abc import Sequence

from scipy.special import expit

from salv.core.boxes import Floats
from salv.tracking.clues import all_clues
from salv.tracking.evidence import Evidence
from salv.tracking.paths import Path

# Log odds for one unit of each clue: a logistic regression on the benchmark's eight clips, of whether a box
# matched a true one at IoU 0.6. The clues overlap, so no weight means much alone. docs/benchmarks.md has the method.
WEIGHTS = {
    "constant": -1.52,
    "support here": 2.59,
    "support nearby": 0.42,
    "support of the track": 2.25,
    "boxes in the track": 0.30,
    "has a checked box": -0.85,
    "near a checked box": 3.90,
    "between checked boxes": 1.01,
    "span between checked boxes": 0.30,
    "near a denial": -4.27,
    "frames unseen within": 0.79,
    "frames past the end": -0.89,
    "between, and unseen": -0.24,
    "between, and supported": -1.55,
    "outside the picture": -0.28,
    "smaller than checked boxes": -4.64,
    "fainter than checked objects": -2.91,
    "covered": -0.16,
    "doubled": -1.22,
    "doubled, and loose": -0.31,
}


def believe(evidence: Evidence, paths: Sequence[Path]) -> Floats:
    """Return a probability for each box of each path, in order."""
    clues = all_clues(evidence, paths)
    return expit(sum(weight * clues[name] for name, weight in WEIGHTS.items()))
