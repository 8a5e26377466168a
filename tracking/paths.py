"""Tracks as a box on every frame, a little past both ends, with the weak detections along the way taken in."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from salv.core.boxes import Floats, iou
from salv.tracking.evidence import Evidence, Rows, at_border, to_corners, units
from salv.tracking.flow import Flow
from salv.tracking.linking import PLAIN_IOU, link, plain_runs
from salv.tracking.motion import Motion
from salv.tracking.shake import measure_shake
from salv.tracking.smoothing import smooth

# These were chosen together on the benchmark's eight clips; docs/benchmarks.md says how.
SURE_SCORE = 0.55
LIKELY_SCORE = 0.3
# Frames that a path runs on past its last box, for `belief` to judge: farther if a person boxed the object.
REACH = 6
CHECKED_REACH = 24
ABSORB_IOU = 0.4
ABSORBINGS = 2
CAMERA_PASSES = 4


@dataclass(frozen=True)
class Path:
    """`xyxyn` starts at frame `first`, and is not cut to the picture."""

    rows: Rows
    first: int
    xyxyn: Floats

    @property
    def frames(self) -> Rows:
        return np.arange(self.first, self.first + len(self.xyxyn))


def find_paths(evidence: Evidence) -> list[Path]:
    """Trace the sure boxes first, so that doubtful ones can't lead them astray; then whatever is left."""
    scores = np.where(evidence.checked, 1, evidence.boxes.scores)
    evidence, motion = _with_camera(evidence, scores >= LIKELY_SCORE)
    paths: list[Path] = []
    free = np.ones(len(scores), bool)
    for least in (SURE_SCORE, LIKELY_SCORE):
        runs = plain_runs(evidence, free & (scores >= least))
        paths += _trace(evidence, link(evidence, runs, motion), motion, free)
    return [path for path in paths if not _was_deleted(evidence, path)]


def _with_camera(evidence: Evidence, usable: NDArray[np.bool_]) -> tuple[Evidence, Motion]:
    """What the camera does shows in the plain runs, and knowing it makes more runs plain.

    A camera that travels breaks runs just where it does the most, so then whole tracks have the last word.
    """

    def knowing(runs: Sequence[Rows]) -> Evidence:
        steadied = evidence.steadied(measure_shake(evidence, runs))
        return replace(steadied, flow=_flow_of(steadied, runs))

    runs = plain_runs(evidence, usable)
    for _ in range(CAMERA_PASSES):
        known = knowing(runs)
        if not (known.shake.any() or known.flow):
            break
        runs = plain_runs(known, usable)
    if known.flow:
        tracks = link(known, runs, Motion.measure(known, runs))
        breaks = (np.flatnonzero(np.diff(known.frames[rows]) > 1) + 1 for rows in tracks)
        known = knowing([run for rows, at in zip(tracks, breaks, strict=True) for run in np.split(rows, at)])
        runs = plain_runs(known, usable)
    return known, Motion.measure(known, runs)


def _flow_of(evidence: Evidence, runs: Sequence[Rows]) -> Flow:
    pairs = np.concatenate([np.zeros((0, 2), int), *(np.column_stack([run[:-1], run[1:]]) for run in runs)])
    whole = ~at_border(evidence.boxes.xyxyn[pairs.ravel()]).reshape(-1, 4).any(1)
    earlier, later = evidence.states[pairs[whole].T]
    return Flow.fit(earlier, later, units(earlier))


def _was_deleted(evidence: Evidence, path: Path) -> bool:
    """Tell whether a track that nobody has boxed runs into a checked frame where it was turned down."""
    if evidence.checked[path.rows].any():
        return False
    for wall, end in ((path.first - 1, 0), (path.first + len(path.xyxyn), -1)):
        if rejected := evidence.rejected.get(wall):
            overlaps = iou(path.xyxyn[[end]].clip(0, 1), rejected.xyxyn[rejected.scores >= LIKELY_SCORE])
            if overlaps.max(initial=0) >= PLAIN_IOU:
                return True
    return False


def _trace(evidence: Evidence, tracks: Sequence[Rows], motion: Motion, free: NDArray[np.bool_]) -> list[Path]:
    """Clears `free` for every row that the paths take."""
    paths = [_path(evidence, rows, motion) for rows in tracks]
    for _ in range(ABSORBINGS):
        paths = [
            _path(evidence, np.sort([*path.rows, *more]), motion) if more else path
            for path, more in zip(paths, _weak_detections(evidence, paths, free), strict=True)
        ]
    return paths


def _path(evidence: Evidence, rows: Rows, motion: Motion) -> Path:
    reach = CHECKED_REACH if evidence.checked[rows].any() else min(REACH, len(rows))
    first = max(evidence.frames[rows[0]] - reach, evidence.room(rows[0])[0] + 1)
    last = min(evidence.frames[rows[-1]] + reach, evidence.room(rows[-1])[1] - 1)
    steady = to_corners(smooth(evidence, rows, first, last, motion))
    return Path(rows, int(first), steady + np.tile(evidence.shake[first : last + 1], 2))


def _weak_detections(evidence: Evidence, paths: Sequence[Path], free: NDArray[np.bool_]) -> list[list[int]]:
    """Return for each path the unclaimed detections that lie on it, on frames where it has none."""
    wanting = defaultdict(list)
    for number, path in enumerate(paths):
        free[path.rows] = False
        for frame in np.setdiff1d(path.frames, evidence.frames[path.rows]).tolist():
            wanting[frame].append(number)
    found: list[list[int]] = [[] for _ in paths]
    for frame, numbers in wanting.items():
        rows = evidence.at(frame)
        rows = rows[free[rows]]
        expected = np.array([paths[number].xyxyn[frame - paths[number].first] for number in numbers])
        overlaps = iou(expected.clip(0, 1), evidence.boxes.xyxyn[rows])
        for one, other in zip(*linear_sum_assignment(overlaps, maximize=True), strict=True):
            if overlaps[one, other] >= ABSORB_IOU:
                found[numbers[one]].append(int(rows[other]))
                free[rows[other]] = False
    return found
