"""What tells a box that a person would keep from one that they would not. No clue depends on a unit or a label."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import gaussian_filter1d

from salv.core.boxes import Floats, areas, iou, paired_iou
from salv.tracking.evidence import Evidence, Rows, to_states
from salv.tracking.paths import Path

_FAR = 1000
_BOXES_THAT_SHOW_SIZES = 10
_USUAL_SUPPORTS = [0.75] * 4

Clues = dict[str, Floats]


def all_clues(evidence: Evidence, paths: Sequence[Path]) -> Clues:
    """Return, by name, one number for each box of each path, in order."""
    each = [_own_clues(evidence, path) for path in paths]
    own = {name: np.concatenate([clues[name] for clues in each]) for name in each[0]}
    frames = np.concatenate([path.frames for path in paths])
    xyxyn = np.concatenate([path.xyxyn for path in paths]).clip(0, 1)
    return own | _among_others(own, frames, xyxyn) | _beside_checks(evidence, own, xyxyn)


def _own_clues(evidence: Evidence, path: Path) -> Clues:
    frames, rows = path.frames, path.rows
    seen, checked = evidence.frames[rows], evidence.checked[rows]
    shown, places = path.xyxyn.clip(0, 1), seen - path.first
    support = np.zeros(len(frames))
    support[places] = evidence.boxes.scores[rows] * paired_iou(shown[places], evidence.boxes.xyxyn[rows])
    nearby = gaussian_filter1d(support, 3)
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
        "support nearby": nearby,
        "support of the track": np.full(len(frames), support[places].mean()),
        "boxes in the track": np.full(len(frames), np.log(min(len(rows), 60))),
        "has a checked box": (to_check < _FAR).astype(float),
        "near a checked box": 1 / np.sqrt(1 + to_check),
        "between checked boxes": between.astype(float),
        "span between checked boxes": between * np.log1p(since_check + until_check),
        "near a denial": ~between / np.sqrt(1 + to_denial),
        "frames unseen within": unseen * ~past_end,
        "frames past the end": unseen * past_end,
        "between, and unseen": between * unseen,
        "between, and supported": between * nearby,
        "outside the picture": 1 - areas(shown) / areas(path.xyxyn),
    }


def _among_others(own: Clues, frames: Rows, xyxyn: Floats) -> Clues:
    """Measure how much each box overlaps the better supported ones of its frame."""
    standing = own["support here"] + own["support nearby"] + own["between checked boxes"]
    order = np.lexsort((-standing, frames))
    overlap = np.zeros(len(frames))
    for rows in np.split(order, np.flatnonzero(np.diff(frames[order])) + 1):
        overlap[rows] = (np.tril(iou(xyxyn[rows], xyxyn[rows]), -1) * (standing[rows] > 0.4)).max(1)
    doubled = (overlap - 0.4).clip(0)
    return {"covered": overlap, "doubled": doubled, "doubled, and loose": doubled * (1 - own["between checked boxes"])}


def _beside_checks(evidence: Evidence, own: Clues, xyxyn: Floats) -> Clues:
    """Learn from the checked frames how small an object this team boxes, and how well the detector sees those."""
    sizes, too_small = evidence.states[evidence.checked, 2:].mean(1), np.zeros(len(xyxyn))
    if len(sizes) >= _BOXES_THAT_SHOW_SIZES:
        too_small = (np.quantile(sizes, 0.05) - to_states(xyxyn)[:, 2:].mean(1)).clip(0, 1)
    # One frame from a checked box the object is there, whatever the detector says, even if it is hidden.
    beside = own["support here"][np.isclose(own["near a checked box"], 2**-0.5)]
    usual = np.mean([*beside, *_USUAL_SUPPORTS])
    return {
        "smaller than checked boxes": too_small,
        "fainter than checked objects": (usual - own["support nearby"]).clip(0),
    }


def _distances(frames: Rows, marks: Rows) -> tuple[Rows, Rows]:
    """Return how far back, and how far ahead, the nearest mark is."""
    padded = np.concatenate([[frames[0] - _FAR], marks, [frames[-1] + _FAR]])
    padded.sort()
    back = frames - padded[np.searchsorted(padded, frames, "right") - 1]
    return np.minimum(back, _FAR), np.minimum(padded[np.searchsorted(padded, frames)] - frames, _FAR)
