"""From a stretch of detections and checks to proposals with track ids."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from salv.core.boxes import Boxes, areas, match
from salv.core.classes import Chances, best, pool
from salv.core.frames import Check, Sighting
from salv.tracking.belief import believe
from salv.tracking.cuts import scene_starts
from salv.tracking.evidence import Evidence, Rows
from salv.tracking.paths import Path, find_paths

# Linking compares every track with every other, so a long scene is worked in overlapping pieces.
BOXES_A_PIECE = 20_000
FRAMES_A_PIECE = 2000
_OVERLAP_SHARE = 0.1
_SAME_TRACK_IOU = 0.5
_LEAST_PROBABILITY = 0.02


def track(
    sightings: Sequence[Sighting], checks: Mapping[int, Check], threshold: float, ids_used: int = 0
) -> list[Sighting]:
    """Take consecutive frames of one clip, and its checks by position among them. Return each frame's proposals.

    A checked frame keeps exactly the person's boxes. Track ids count on from `ids_used`, in order of appearance.
    """
    frames: list[Sighting] = []
    for scene in pairwise([0, *scene_starts([sighting.thumbnail for sighting in sightings]), len(sightings)]):
        for start, end, overlap in _pieces([len(sighting.boxes) for sighting in sightings], *scene):
            first, last = max(scene[0], start - overlap), min(scene[1], end + overlap)
            own_checks = {frame - first: check for frame, check in checks.items() if first <= frame < last}
            piece = _track_piece([sighting.boxes for sighting in sightings[first:last]], own_checks)
            ids = _continued_ids(frames[-1].boxes, piece[start - 1 - first]) if start > first else {}
            for frame in range(start, end):
                found = replace(sightings[frame], boxes=piece[frame - first], tracked=True)
                found = found if frame in checks else found.from_score(threshold)
                for local in found.boxes.tracks.tolist():
                    if local not in ids:
                        ids[local] = ids_used = ids_used + 1
                tracks = np.array([ids[local] for local in found.boxes.tracks.tolist()], int)
                frames.append(replace(found, boxes=replace(found.boxes, tracks=tracks)))
    return frames


def _pieces(box_counts: Sequence[int], start: int, end: int) -> Iterator[tuple[int, int, int]]:
    while start < end:
        fitting = int(np.searchsorted(np.cumsum(box_counts[start : min(end, start + FRAMES_A_PIECE)]), BOXES_A_PIECE))
        length = max(fitting, 1)
        yield start, start + length, max(1, round(_OVERLAP_SHARE * length))
        start += length


def _continued_ids(earlier: Boxes, later: Boxes) -> dict[int, int]:
    """Match two pieces' boxes on a frame that they share."""
    one, other, _ = match(earlier.xyxyn, later.xyxyn, _SAME_TRACK_IOU)
    return dict(zip(later.tracks[other].tolist(), earlier.tracks[one].tolist(), strict=True))


def _track_piece(detections: Sequence[Boxes], checks: Mapping[int, Check]) -> list[Boxes]:
    evidence = Evidence.gather(detections, checks)
    paths = find_paths(evidence)
    if not paths:
        return [Boxes.of()] * len(detections)

    frames = np.concatenate([path.frames for path in paths])
    labels, classes = zip(*(_named(evidence, path) for path in paths), strict=True)
    numbers = np.repeat(np.arange(len(paths)), [len(path.xyxyn) for path in paths])
    xyxyn = np.concatenate([path.xyxyn for path in paths]).clip(0, 1)
    table = Boxes(xyxyn, np.concatenate(labels), believe(evidence, paths), numbers, np.array(classes, object)[numbers])
    kept = np.flatnonzero((table.scores >= _LEAST_PROBABILITY) & (areas(table.xyxyn) > 0))
    kept = kept[np.lexsort((-table.scores[kept], frames[kept]))]
    proposals = [table[rows] for rows in np.split(kept, np.searchsorted(frames[kept], range(1, len(detections))))]

    track_of_row = np.zeros(len(evidence.frames), int)
    for number, path in enumerate(paths):
        track_of_row[path.rows] = number
    for frame, check in checks.items():
        rows = evidence.at(frame)
        proposals[frame] = replace(check.boxes, tracks=track_of_row[rows[evidence.checked[rows]]])
    return proposals


def _named(evidence: Evidence, path: Path) -> tuple[NDArray[np.str_], Chances]:
    """Give each frame the label of the track's nearest checked box; with none, pool the detections' classes."""
    checked: Rows = path.rows[evidence.checked[path.rows]]
    if len(checked):
        frames = evidence.frames[checked]
        return evidence.boxes.labels[checked[np.searchsorted((frames[1:] + frames[:-1]) / 2, path.frames)]], {}
    boxes = evidence.boxes[path.rows]
    chances = pool(boxes.classes.tolist(), (boxes.scores / boxes.scores.sum()).tolist())
    return np.full(len(path.xyxyn), best(chances) if chances else boxes.labels[boxes.scores.argmax()]), chances
