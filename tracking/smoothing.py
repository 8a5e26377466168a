"""A track's most likely box on every frame.

The path is pinned to checked boxes. Detections pull on it through an offset that drifts slowly, so that where the
detector boxes an object otherwise than the person did, the person's way carries over to the frames nearby.
"""

import numpy as np
from scipy.linalg import solveh_banded
from scipy.ndimage import gaussian_filter1d

from salv.core.boxes import Floats
from salv.tracking.evidence import Evidence, Rows, at_border, units
from salv.tracking.motion import Motion

# These were chosen together on the benchmark's eight clips; docs/benchmarks.md says how. Errors are in `units`.
# People accept a proposal that is close enough, so that says less than a box that they drew.
DRAWN_ERROR = 0.015
ACCEPTED_ERROR = 0.045
LEAST_JITTER = 0.03
# The size of the detector's offset for each state, and the frames over which it changes.
OFFSET = np.array([0.07, 0.04, 0.1, 0.06])
OFFSET_FRAMES = 12.0
# A path may bend by this share of the clip's measured acceleration, and by a multiple of its own, over nearby frames.
USUAL_BEND = 0.15
OWN_BEND = 2.0
BEND_FRAMES = 2.0
FIRST_SLACK = 10.0
BORDER_SLACK = 2.5
OUTLIER_SIGMAS = 2.2
_REFITS = 3


def smooth(evidence: Evidence, rows: Rows, first: int, last: int, motion: Motion) -> Floats:
    """Return the states of frames `first` to `last`, which must include those of the rows.

    Each refit trusts stray detections less, and lets the path bend more where it bent before.
    """
    length, places = last - first + 1, evidence.frames[rows] - first
    seen, checked = evidence.states[rows], evidence.checked[rows]
    frames = np.arange(length)
    path = np.column_stack([np.interp(frames, places, column) for column in seen.T])
    unit = units(path)
    by_person = np.where(evidence.drawn[rows], DRAWN_ERROR, ACCEPTED_ERROR)[:, None]
    noise = np.where(checked[:, None], by_person**2, motion.jitter + LEAST_JITTER**2) * unit[places] ** 2
    trust = np.where(checked, 1, evidence.boxes.scores[rows])
    # A box that the picture's edge cuts changes its shape abruptly.
    cut = np.interp(frames, places, at_border(evidence.boxes.xyxyn[rows]).any(1))[1:-1, None]
    usual = USUAL_BEND * motion.acceleration * (1 + BORDER_SLACK * cut)
    weights, bends = trust, FIRST_SLACK * usual
    for _ in range(_REFITS):
        # Only what the camera's travel leaves unexplained is taken to be straight.
        carried = evidence.flow.carried(path)
        own = seen - carried[places]
        bands, pull, precision = _prior(unit, bends, motion), np.zeros((4, 2 * length)), (weights[:, None] / noise).T
        bands[0, :, 2 * places] += precision.T
        bands[0, :, 2 * places + 1] += (precision * ~checked).T
        bands[1, :, 2 * places] += (precision * ~checked).T
        pull[:, 2 * places] = precision * own.T
        pull[:, 2 * places + 1] = precision * own.T * ~checked
        # The four states are independent, so their systems join end to end into one.
        solution = solveh_banded(bands.reshape(len(bands), -1), pull.ravel(), lower=True, check_finite=False)
        straight = solution.reshape(4, -1)[:, ::2].T
        path = straight + carried
        errors = (((seen - path[places]) / unit[places]) ** 2 / (OFFSET**2 + motion.jitter)).mean(1)
        weights = np.where(checked, 1, trust / (1 + errors / OUTLIER_SIGMAS**2) ** 3)
        bends = usual + OWN_BEND * gaussian_filter1d(
            (np.diff(straight, 2, axis=0) / unit[1:-1]) ** 2, BEND_FRAMES, axis=0
        )
    return path


def _prior(unit: Floats, bends: Floats, motion: Motion) -> Floats:
    """Return the lower bands of each state's precision matrix, whose unknowns alternate between path and offset."""
    bands = np.zeros((5, 4, 2 * len(unit)))

    def penalise(start: int, taps: tuple[float, ...], variances: Floats) -> None:
        """Add, for each place, the square of a weighted sum of consecutive unknowns of one kind."""
        for one, first in enumerate(taps):
            for other, second in enumerate(taps[one:]):
                bands[2 * other, :, start + 2 * one :: 2][:, : len(variances)] += first * second / variances.T

    penalise(0, (1, -2, 1), bends * unit[1:-1] ** 2)
    # Only the first velocity has a prior; it keeps a track of one box from flying off.
    penalise(0, (-1, 1), 4 * motion.speed * unit[1:2] ** 2)
    kept = np.exp(-1 / OFFSET_FRAMES)
    penalise(1, (1,), (OFFSET * unit[:1]) ** 2)
    penalise(1, (-kept, 1), (1 - kept**2) * (OFFSET * unit[1:]) ** 2)
    return bands
