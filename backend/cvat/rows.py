"""The boxes of many objects on many frames, as one table."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from salv.core.boxes import Floats, corners, iou, match

Places = NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class Rows:
    """`xyxy` is in pixels. `keyed` is false for an interpolated box. An owner is a position in the caller's list."""

    frames: NDArray[np.int_]
    xyxy: Floats
    keyed: NDArray[np.bool_]
    owners: NDArray[np.int_]

    @classmethod
    def of(cls, frames: Any = (), xyxy: Any = (), keyed: Any = True) -> Rows:
        frames = np.asarray(frames, int)
        return cls(frames, corners(xyxy), np.zeros(len(frames), bool) | keyed, np.zeros(len(frames), int))

    @classmethod
    def join(cls, parts: Sequence[Rows]) -> Rows:
        parts = [cls.of(), *parts]
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    @classmethod
    def owned(cls, parts: Sequence[Rows]) -> Rows:
        return replace(cls.join(parts), owners=np.repeat(np.arange(len(parts)), [len(part) for part in parts]))

    def __len__(self) -> int:
        return len(self.frames)

    def __getitem__(self, chosen: NDArray[Any]) -> Rows:
        return Rows(self.frames[chosen], self.xyxy[chosen], self.keyed[chosen], self.owners[chosen])

    def on(self, frames: Collection[int]) -> NDArray[np.bool_]:
        return np.isin(self.frames, list(frames))

    def by_frame(self) -> dict[int, Places]:
        return {int(self.frames[places[0]]): places for places in groups(self.frames)}


def groups(*columns: NDArray[Any]) -> list[Places]:
    """Return the positions that agree in all columns, each group in rising order."""
    order = np.lexsort(columns[::-1])
    changes = np.any([np.diff(column[order]) != 0 for column in columns], axis=0)
    return np.split(order, np.flatnonzero(changes) + 1) if len(order) else []


def partners(rows: Rows, others: Rows, least_iou: float) -> Places:
    """Pair the boxes of each frame one to one. Return for each row its place among the others, or -1."""
    found = np.full(len(rows), -1)
    for own, theirs in _shared_frames(rows, others):
        one, other, _ = match(rows.xyxy[own], others.xyxy[theirs], least_iou)
        found[own[one]] = theirs[other]
    return found


def overlapping(rows: Rows, others: Rows, least_iou: float) -> tuple[Places, Places]:
    """Return all pairs of boxes that overlap so much on one frame."""
    pairs = [np.zeros((2, 0), int)]
    for own, theirs in _shared_frames(rows, others):
        one, other = np.nonzero(iou(rows.xyxy[own], others.xyxy[theirs]) >= least_iou)
        pairs.append(np.stack([own[one], theirs[other]]))
    one, other = np.hstack(pairs)
    return one, other


def _shared_frames(rows: Rows, others: Rows) -> Iterator[tuple[Places, Places]]:
    theirs = others.by_frame()
    return ((own, theirs[frame]) for frame, own in rows.by_frame().items() if frame in theirs)
