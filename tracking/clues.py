"""What tells a box that a person would keep from one that they would not. No clue depends on a unit or a label."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import gaussian_filter1d

from salv.core.boxes import Floats, areas, intersections, iou, paired_iou
from salv.tracking.evidence import Evidence, Rows, at_border, to_states
from salv.tracking.motion import Motion
from salv.tracking.paths import Path

_FAR = 1000
_BOXES_THAT_SHOW_SIZES = 10
_USUAL_SCORE = 0.75

Clues = dict[str, Floats]


def all_clues(evidence: Evidence, paths: Sequence[Path], motion: Motion) -> Clues:
    """Return, by name, one number for each box of each path, in order."""
    each = [_own_clues(evidence, path, motion) for path in paths]
    own = {name: np.concatenate([clues[name] for clues in each]) for name in each[0]}
    frames = np.concatenate([path.frames for path in paths])
    xyxyn = np.concatenate([path.xyxyn for path in paths]).clip(0, 1)
    return own | _among_others(evidence, own, frames, xyxyn) | _beside_checks(evidence, own, xyxyn)


def _own_clues(evidence: Evidence, path: Path, motion: Motion) -> Clues:
    frames, rows = path.frames, path.rows
    seen, checked = evidence.frames[rows], evidence.checked[rows]
    shown, places = path.xyxyn.clip(0, 1), seen - path.first
    fit, scores = np.zeros((2, len(frames)))
    fit[places], scores[places] = paired_iou(shown[places], evidence.boxes.xyxyn[rows]), evidence.boxes.scores[rows]
    support = scores * fit
    nearby = gaussian_filter1d(support, 3)
    since, until = _distances(frames, seen)
    since_check, until_check = _distances(frames, seen[checked])
    to_check = np.minimum(since_check, until_check)
    between = np.maximum(since_check, until_check) < _FAR
    past_end = np.maximum(since, until) == _FAR
    walls = evidence.walls[evidence.boxes.labels[rows[0]]]
    # Checked frames that the track ought to have reached: someone looked there, and did not box it.
    denials = np.setdiff1d(walls, seen)
    to_denial = np.minimum(*_distances(frames, denials))
    reached = np.minimum(*_distances(seen[[0, -1]], denials))
    unseen = np.log1p(np.minimum(since, until))
    wander = np.sqrt(motion.acceleration[:2].sum())
    return {
        "constant": np.ones(len(frames)),
        "support here": support,
        "support nearby": nearby,
        "support next door": np.convolve(np.pad(support, 1), [0.5, 0, 0.5], "valid"),
        "support of the track": np.full(len(frames), support[places].mean()),
        "weak score": (scores > 0) * np.log(scores.clip(0.05)),
        "misfit": (scores > 0) * (1 - fit),
        "misfit nearby": gaussian_filter1d(scores * (1 - fit), 2) / (gaussian_filter1d(scores, 2) + 0.05),
        "boxes in the track": np.full(len(frames), np.log(min(len(rows), 60))),
        "has a checked box": (to_check < _FAR).astype(float),
        "near a checked box": 1 / np.sqrt(1 + to_check),
        "between checked boxes": between.astype(float),
        "span between checked boxes": between * np.log1p(since_check + until_check),
        "near a denial": ~between / np.sqrt(1 + to_denial),
        "runs into a denial": ~between * (1 / np.maximum(reached, 1)).sum() * to_check / (to_check + to_denial),
        "frames unseen within": unseen * ~past_end,
        "frames past the end": unseen * past_end,
        "drift while unseen": np.log1p(10 * wander * np.minimum(since, until) ** 1.5),
        "between, and unseen": between * unseen,
        "between, and supported": between * nearby,
        "outside the picture": 1 - areas(shown) / areas(path.xyxyn),
        "at a side": at_border(shown)[:, 0].astype(float),
    }


def _among_others(evidence: Evidence, own: Clues, frames: Rows, xyxyn: Floats) -> Clues:
    """Measure each box against the better supported ones of its frame, and against any detection there."""
    standing = own["support here"] + own["support nearby"] + own["between checked boxes"]
    order = np.lexsort((-standing, frames))
    overlap, inside, backing = np.zeros((3, len(frames)))
    for rows in np.split(order, np.flatnonzero(np.diff(frames[order])) + 1):
        boxes, found = xyxyn[rows], evidence.at(frames[rows[0]])
        better = np.tri(len(rows), k=-1) * (standing[rows] > 0.4)
        overlap[rows] = (iou(boxes, boxes) * better).max(1)
        inside[rows] = (intersections(boxes, boxes) * better).max(1) / np.maximum(areas(boxes), 1e-9)
        fits = (2 * iou(boxes, evidence.boxes.xyxyn[found]) - 1).clip(0)
        backing[rows] = (fits * np.sqrt(evidence.boxes.scores[found])).max(1, initial=0)
    doubled = (overlap - 0.4).clip(0)
    return {
        "covered": overlap,
        "inside another": inside,
        "doubled": doubled,
        "doubled, and loose": doubled * (1 - own["between checked boxes"]),
        "backed by any detection": backing,
    }


def _beside_checks(evidence: Evidence, own: Clues, xyxyn: Floats) -> Clues:
    """Learn from the checked frames what this team boxes: how small, of what shape, and how hidden."""
    drawn, states = evidence.states[evidence.checked, 2:], to_states(xyxyn)[:, 2:]
    too_small = odd_shape = np.zeros(len(xyxyn))
    if len(drawn) >= _BOXES_THAT_SHOW_SIZES:
        too_small = (np.quantile(drawn.mean(1), 0.05) - states.mean(1)).clip(0, 1)
        shapes = np.diff(states)[:, 0]
        odd_shape = np.abs(shapes - shapes.clip(*np.quantile(np.diff(drawn), [0.05, 0.95]))).clip(0, 1)
    # Beside a checked box the object is there, whatever the detector says.
    beside = own["support here"][np.isclose(own["near a checked box"], 2**-0.5)]
    usual = (beside.sum() + 4 * _USUAL_SCORE) / (len(beside) + 4)
    hidden = ((beside == 0).sum() + 0.5) / (len(beside) + 10)
    return {
        "smaller than checked boxes": too_small,
        "shaped unlike checked boxes": odd_shape,
        "fainter than checked objects": (usual - own["support nearby"]).clip(0),
        "hidden, where the team boxes that": (own["support here"] == 0) * np.log(hidden / 0.05),
        "nothing is checked": np.full(len(xyxyn), float(not len(drawn))),
    }


def _distances(frames: Rows, marks: Rows) -> tuple[Rows, Rows]:
    """Return how far back, and how far ahead, the nearest mark is."""
    padded = np.concatenate([[frames[0] - _FAR], marks, [frames[-1] + _FAR]])
    padded.sort()
    back = frames - padded[np.searchsorted(padded, frames, "right") - 1]
    return np.minimum(back, _FAR), np.minimum(padded[np.searchsorted(padded, frames)] - frames, _FAR)
