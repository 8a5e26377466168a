"""How likely each box of a path is to be one that a person would keep."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.special import expit

from salv.core.boxes import Floats, areas, iou
from salv.tracking.evidence import Evidence, Rows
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
_FAR = 1000
_BOXES_THAT_SHOW_SIZES = 10


def believe(evidence: Evidence, paths: Sequence[Path]) -> Floats:
    """Return a probability for each box of each path, in order."""
    return expit(sum(WEIGHTS[name] * values for name, values in all_clues(evidence, paths).items()))


def all_clues(evidence: Evidence, paths: Sequence[Path]) -> dict[str, Floats]:
    """Add to each path's own clues how much its boxes overlap those of better supported paths."""
    each = [clues(evidence, path) for path in paths]
    table = {name: np.concatenate([own[name] for own in each]) for name in each[0]}
    frames = np.concatenate([path.frames for path in paths])
    xyxyn = np.concatenate([path.xyxyn for path in paths]).clip(0, 1)
    standing = table["support here"] + table["support nearby"] + table["between checked boxes"]
    order = np.lexsort((-standing, frames))
    overlap = np.zeros(len(frames))
    for rows in np.split(order, np.flatnonzero(np.diff(frames[order])) + 1):
        overlap[rows] = (np.tril(iou(xyxyn[rows], xyxyn[rows]), -1) * (standing[rows] > 0.4)).max(1)
    sizes = np.log(np.maximum(areas(xyxyn), 1e-9)) / 2
    drawn = evidence.states[evidence.checked, 2:].mean(1)
    # Teams leave out objects below some size, and rarely say which.
    too_small = (np.quantile(drawn, 0.05) - sizes).clip(0, 1) if len(drawn) >= _BOXES_THAT_SHOW_SIZES else 0 * sizes
    loose = 1 - table["between checked boxes"]
    return table | {
        "smaller than checked boxes": too_small,
        "covered": overlap,
        "doubled": (overlap - 0.4).clip(0),
        "doubled, and loose": (overlap - 0.4).clip(0) * loose,
    }


def clues(evidence: Evidence, path: Path) -> dict[str, Floats]:
    """Return, by name, one number for each frame of the path."""
    frames, rows = path.frames, path.rows
    seen, checked = evidence.frames[rows], evidence.checked[rows]
    shown = path.xyxyn.clip(0, 1)
    fit = np.zeros(len(frames))
    fit[seen - path.first] = np.diagonal(iou(shown[seen - path.first], evidence.boxes.xyxyn[rows]))
    scores = np.zeros(len(frames))
    scores[seen - path.first] = evidence.boxes.scores[rows]
    support = scores * fit
    since, until = _distances(frames, seen)
    since_check, until_check = _distances(frames, seen[checked])
    to_check = np.minimum(since_check, until_check)
    between = np.maximum(since_check, until_check) < _FAR
    past_end = np.maximum(since, until) == _FAR
    walls = evidence.walls[evidence.boxes.labels[rows[0]]]
    # Checked frames that the track ought to have reached: someone looked there, and did not box it.
    to_denial = np.minimum(*_distances(frames, np.setdiff1d(walls, seen)))
    unseen = np.log1p(np.minimum(since, until))
    return {
        "constant": np.ones(len(frames)),
        "support here": support,
        "support nearby": gaussian_filter1d(support, 3),
        "support of the track": np.full(len(frames), support[seen - path.first].mean()),
        "boxes in the track": np.full(len(frames), np.log(min(len(rows), 60))),
        "has a checked box": (to_check < _FAR).astype(float),
        "near a checked box": 1 / np.sqrt(1 + to_check),
        "between checked boxes": between.astype(float),
        "span between checked boxes": between * np.log1p(since_check + until_check),
        "near a denial": ~between / np.sqrt(1 + to_denial),
        "frames unseen within": unseen * ~past_end,
        "frames past the end": unseen * past_end,
        "between, and unseen": between * unseen,
        "between, and supported": between * gaussian_filter1d(support, 3),
        "outside the picture": 1 - areas(shown) / areas(path.xyxyn),
    }


def _distances(frames: Rows, marks: Rows) -> tuple[Rows, Rows]:
    """Return how far back, and how far ahead, the nearest mark is."""
    padded = np.concatenate([[frames[0] - _FAR], marks, [frames[-1] + _FAR]])
    padded.sort()
    back = frames - padded[np.searchsorted(padded, frames, "right") - 1]
    return np.minimum(back, _FAR), np.minimum(padded[np.searchsorted(padded, frames)] - frames, _FAR)
