"""The one box type, and its geometry."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from salv.core.classes import Chances, best, certainty

Floats = NDArray[np.floating[Any]]


@dataclass(frozen=True, eq=False)
class Boxes:
    """The boxes of one frame, as parallel arrays.

    `xyxyn` holds left, top, right and bottom as shares of the upright frame's width and height.
    A person's box has score 1. Track ids count from 1 within a clip; 0 is no track.
    `classes` holds `Chances` for each box; its label is the best of them.
    """

    xyxyn: Floats
    labels: NDArray[np.str_]
    scores: Floats
    tracks: NDArray[np.int_]
    classes: NDArray[np.object_]

    def __post_init__(self) -> None:
        shapes = {column.shape for column in (self.labels, self.scores, self.tracks, self.classes)}
        if self.xyxyn.shape != (len(self.labels), 4) or len(shapes) > 1:
            raise ValueError("every box needs four coordinates, a label, a score, a track and its classes")
        if not (np.isfinite(self.xyxyn).all() and np.isfinite(self.scores).all()):
            raise ValueError("coordinates and scores must be finite")
        if (self.xyxyn[:, 2:] < self.xyxyn[:, :2]).any():
            raise ValueError("a box ends before it starts")

    @classmethod
    def of(
        cls,
        xyxyn: ArrayLike = (),
        labels: ArrayLike = (),
        scores: ArrayLike | None = None,
        tracks: ArrayLike = 0,
        classes: Sequence[Chances] | None = None,
    ) -> Boxes:
        names = np.asarray(labels, dtype=np.str_)
        weights = np.ones(len(names)) if scores is None else np.asarray(scores, dtype=float)
        chances = np.array([{}] * len(names) if classes is None else classes, object)
        return cls(corners(xyxyn), names, weights, np.zeros(len(names), int) + np.asarray(tracks, int), chances)

    @classmethod
    def join(cls, parts: Sequence[Boxes]) -> Boxes:
        parts = [cls.of(), *parts]
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, chosen: NDArray[Any] | slice) -> Boxes:
        return Boxes(
            self.xyxyn[chosen], self.labels[chosen], self.scores[chosen], self.tracks[chosen], self.classes[chosen]
        )

    def named(self, classes: Sequence[Chances]) -> Boxes:
        """Give each box the best of its new classes. One that has none keeps its label."""
        labels = [best(own) if own else label for own, label in zip(classes, self.labels.tolist(), strict=True)]
        return Boxes.of(self.xyxyn, labels, self.scores, self.tracks, classes)

    def scored_for_labels(self) -> Boxes:
        """Make each score the chance that both the box and its label are right."""
        return replace(self, scores=self.scores * [certainty(chances) for chances in self.classes])

    def rows(self) -> Iterator[tuple[list[float], str, float]]:
        return zip(self.xyxyn.tolist(), self.labels.tolist(), self.scores.tolist(), strict=True)

    def as_lists(self) -> dict[str, Any]:
        """Return all but the tracks as JSON can hold it, and as `Boxes.of(**lists)` takes back."""
        lists = {"xyxyn": self.xyxyn.tolist(), "labels": self.labels.tolist(), "scores": self.scores.tolist()}
        return lists | ({"classes": self.classes.tolist()} if any(self.classes) else {})


def corners(xyxy: ArrayLike = ()) -> Floats:
    return np.asarray(xyxy, dtype=float).reshape(-1, 4)


def enclosing_turned(
    xyxy: tuple[float, float, float, float], degrees: float, is_ellipse: bool = False
) -> tuple[float, float, float, float]:
    """Return the upright box around a rectangle or ellipse that is turned about its centre."""
    if not degrees:
        return xyxy
    left, top, right, bottom = xyxy
    cos, sin = abs(math.cos(math.radians(degrees))), abs(math.sin(math.radians(degrees)))
    across, down = (right - left) / 2, (bottom - top) / 2
    add = math.hypot if is_ellipse else operator.add
    wide, high = add(across * cos, down * sin), add(across * sin, down * cos)
    return left + across - wide, top + down - high, left + across + wide, top + down + high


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


def paired_iou(one: Floats, other: Floats) -> Floats:
    """Return the overlap of each box with the one at the same position."""
    shared = (np.minimum(one[:, 2:], other[:, 2:]) - np.maximum(one[:, :2], other[:, :2])).clip(0).prod(-1)
    return shared / np.maximum(areas(one) + areas(other) - shared, 1e-12)


def mostly_inside(boxes: Floats, regions: Floats) -> NDArray[np.bool_]:
    """Tell for each box whether some one region covers more than half of it."""
    return np.asarray(intersections(boxes, regions).max(1, initial=0) > areas(boxes) / 2)


def match(rows: Floats, columns: Floats, least_iou: float) -> tuple[NDArray[np.intp], NDArray[np.intp], Floats]:
    """Pair as many boxes as can be, as closely as can be. Return the pairs' rows, columns and overlaps."""
    # SciPy's optimisers take longer to import than `salv status` takes to run.
    from scipy.optimize import linear_sum_assignment

    overlaps = iou(rows, columns)
    one, other = linear_sum_assignment(np.where(overlaps >= least_iou, 1 + overlaps, 0), maximize=True)
    close = overlaps[one, other] >= least_iou
    return one[close], other[close], overlaps[one[close], other[close]]
