"""The one box type, and its geometry."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.floating[Any]]


@dataclass(frozen=True, eq=False)
class Boxes:
    """The boxes of one frame, as parallel arrays.

    `xyxyn` holds left, top, right and bottom as shares of the upright frame's width and height.
    A person's box has score 1.
    """

    xyxyn: Floats
    labels: NDArray[np.str_]
    scores: Floats

    def __post_init__(self) -> None:
        if self.xyxyn.shape != (len(self.labels), 4) or self.scores.shape != self.labels.shape:
            raise ValueError("every box needs four coordinates, a label and a score")
        if not (np.isfinite(self.xyxyn).all() and np.isfinite(self.scores).all()):
            raise ValueError("coordinates and scores must be finite")
        if (self.xyxyn[:, 2:] < self.xyxyn[:, :2]).any():
            raise ValueError("a box ends before it starts")

    @classmethod
    def of(cls, xyxyn: ArrayLike = (), labels: ArrayLike = (), scores: ArrayLike | None = None) -> Boxes:
        names = np.asarray(labels, dtype=np.str_)
        return cls(corners(xyxyn), names, np.ones(len(names)) if scores is None else np.asarray(scores, dtype=float))

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, chosen: NDArray[Any]) -> Boxes:
        return Boxes(self.xyxyn[chosen], self.labels[chosen], self.scores[chosen])

    def rows(self) -> Iterator[tuple[list[float], str, float]]:
        return zip(self.xyxyn.tolist(), self.labels.tolist(), self.scores.tolist(), strict=True)

    def as_lists(self) -> dict[str, Any]:
        """Return what JSON can hold, and `Boxes.of(**lists)` takes back."""
        return {"xyxyn": self.xyxyn.tolist(), "labels": self.labels.tolist(), "scores": self.scores.tolist()}


def corners(xyxy: ArrayLike = ()) -> Floats:
    return np.asarray(xyxy, dtype=float).reshape(-1, 4)


def sides(xyxy: Floats) -> Floats:
    return xyxy[..., 2:] - xyxy[..., :2]


def centres(xyxy: Floats) -> Floats:
    return (xyxy[..., :2] + xyxy[..., 2:]) / 2


def areas(xyxy: Floats) -> Floats:
    return sides(xyxy).prod(-1)


def intersections(rows: Floats, columns: Floats) -> Floats:
    """Return the area that each row's box shares with each column's."""
    starts = np.maximum(rows[:, None, :2], columns[None, :, :2])
    ends = np.minimum(rows[:, None, 2:], columns[None, :, 2:])
    return (ends - starts).clip(0).prod(-1)


def iou(rows: Floats, columns: Floats) -> Floats:
    shared = intersections(rows, columns)
    return shared / np.maximum(areas(rows)[:, None] + areas(columns)[None] - shared, 1e-12)
