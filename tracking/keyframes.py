"""Tracks as editors hold them: a few key frames, with straight lines between."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from salv.core.boxes import Boxes, Floats, paired_iou
from salv.core.classes import Chances

# Interpolated boxes stay at least this close to those that they stand for.
FAITHFUL_IOU = 0.9


@dataclass(frozen=True)
class KeyTrack:
    """After a key frame that `goes_on`, the box moves to the next one, or stays if there is none. Otherwise it ends."""

    label: str
    frames: NDArray[np.int_]
    xyxyn: Floats
    goes_on: NDArray[np.bool_]
    score: float = 1.0
    classes: Chances = field(default_factory=dict)

    def at(self, frames: NDArray[np.int_]) -> tuple[NDArray[np.bool_], Floats]:
        """Return whether the box shows on each of the frames, and where it would be."""
        before = np.searchsorted(self.frames, frames, "right") - 1
        shown = (before >= 0) & (self.goes_on[before] | (self.frames[before] == frames))
        return shown, interpolate(frames, self.frames, self.xyxyn)


def key_tracks(frames: Sequence[Boxes]) -> list[KeyTrack]:
    """Take the boxes of consecutive frames. A track whose label changes becomes one for each label."""
    rows = defaultdict(list)
    classes: dict[int, Chances] = {}
    for number, boxes in enumerate(frames):
        classes |= dict(zip(boxes.tracks.tolist(), boxes.classes, strict=True))
        for (xyxyn, label, score), track in zip(boxes.rows(), boxes.tracks.tolist(), strict=True):
            rows[track, label].append([number, *xyxyn, score])
    tracks = []
    for (track, label), own in rows.items():
        table = np.array(own)
        numbers, xyxyn_of_rows = table[:, 0].astype(int), table[:, 1:5]
        runs = np.split(np.arange(len(table)), np.flatnonzero(np.diff(numbers) > 1) + 1)
        keys = np.concatenate([run[key_places(numbers[run], xyxyn_of_rows[run])] for run in runs])
        goes_on = ~np.isin(keys, [run[-1] for run in runs])
        tracks.append(
            KeyTrack(label, numbers[keys], xyxyn_of_rows[keys], goes_on, float(table[:, 5].mean()), classes[track])
        )
    return tracks


def boxes_on(tracks: Iterable[KeyTrack], frames: NDArray[np.int_]) -> list[Boxes]:
    """Return what the editor shows on each of the frames. Track ids are positions, from 1."""
    rows: list[list[tuple[Floats, str, int]]] = [[] for _ in frames]
    for number, track in enumerate(tracks, 1):
        shown, xyxyn = track.at(frames)
        for place, box in zip(np.flatnonzero(shown), xyxyn[shown], strict=True):
            rows[place].append((box, track.label, number))
    return [Boxes.of([r[0] for r in own], [r[1] for r in own], tracks=[r[2] for r in own]) for own in rows]


def key_places(frames: NDArray[np.int_], xyxyn: Floats) -> list[int]:
    """Split at the worst frame until none strays, as Douglas and Peucker (1973) do for lines."""
    keys, spans = {0, len(xyxyn) - 1}, [(0, len(xyxyn) - 1)]
    while spans:
        ends = np.array(spans.pop())
        between = np.arange(ends[0] + 1, ends[1])
        fits = paired_iou(interpolate(frames[between], frames[ends], xyxyn[ends]), xyxyn[between])
        if fits.min(initial=1) < FAITHFUL_IOU:
            worst = int(between[fits.argmin()])
            keys.add(worst)
            spans += [(ends[0], worst), (worst, ends[1])]
    return sorted(keys)


def interpolate(frames: NDArray[np.int_], keys: NDArray[np.int_], xyxyn: Floats) -> Floats:
    return np.column_stack([np.interp(frames, keys, column) for column in xyxyn.T])
