"""The camera's shake, found from the boxes themselves: it is the jolt that all of a frame's boxes share."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import solveh_banded

from salv.core.boxes import Floats
from salv.tracking.evidence import Evidence, Rows, at_border

# How much a box's own centre jolts, as a share of its size, and at least, as a share of the picture.
OWN_JOLT = 0.05
LEAST_JOLT = 0.001
# The variance of the shake itself, for each unit of variance in its jolts.
SWAY = 3.0
# Among the jolts of one frame. Fixed cameras give under 0.05, and carried or driven ones over 0.2.
LEAST_CORRELATION = 0.1
_REFITS = 3


def measure_shake(evidence: Evidence, runs: Sequence[Rows]) -> Floats:
    """Return how far the picture is displaced on each frame. A lone object, or a steady camera, gives none."""
    triples = [np.column_stack([run[:-2], run[1:-1], run[2:]]) for run in runs if len(run) > 2]
    if not triples:
        return np.zeros((evidence.length, 2))
    rows = np.concatenate(triples)
    rows = rows[~at_border(evidence.boxes.xyxyn[rows.ravel()]).reshape(-1, 6).any(1)]
    jolts = np.einsum("ntk,t->nk", evidence.states[rows, :2], [1, -2, 1])
    variances = (OWN_JOLT * np.exp(evidence.states[rows[:, 1], 2:])) ** 2 + LEAST_JOLT**2
    places = evidence.frames[rows[:, 0]]
    return np.column_stack([_along(jolts[:, axis], variances[:, axis], places, evidence.length) for axis in (0, 1)])


def _along(jolts: Floats, variances: Floats, places: Rows, length: int) -> Floats:
    def by_frame(values: Floats) -> Floats:
        return np.bincount(places, values, length - 2).astype(float)

    shake = np.zeros(length)

    def products(values: Floats) -> float:
        """Sum over all pairs of different boxes on one frame."""
        return float((by_frame(values) ** 2).sum() - (values**2).sum())

    usual = (jolts / np.sqrt(variances)).clip(-4, 4)
    pairs = products(np.ones(len(jolts)))
    if not pairs or products(usual) <= pairs * (usual**2).mean() * (LEAST_CORRELATION + 2 / np.sqrt(pairs)):
        return shake
    shared = max(products(usual / np.sqrt(variances)) / products(1 / variances), LEAST_JOLT**2)
    for _ in range(_REFITS):
        weights = 1 / (variances + (jolts - np.diff(shake, 2)[places]) ** 2 / 4)
        total, bands = by_frame(weights), np.zeros((3, length))
        for band, taps in enumerate(([1, 4, 1], [-2, -2, 0], [1, 0, 0])):
            bands[band] = np.convolve(total, taps)
        bands[0] += 1 / (SWAY * shared)
        shake = solveh_banded(bands, np.convolve(by_frame(weights * jolts), [1, -2, 1]), lower=True)
    return shake
