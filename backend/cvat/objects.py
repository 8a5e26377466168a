"""CVAT's shapes and tracks: those that a job holds, and those that SALV writes."""

from collections.abc import Sequence, Set
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from pydantic import BaseModel

from salv.backend.cvat.labels import Labels
from salv.backend.cvat.layout import Layout
from salv.backend.cvat.rows import Rows
from salv.backend.remote import Json
from salv.core.boxes import enclosing_turned
from salv.core.files import digest
from salv.corpus.listing import enclosing
from salv.tracking.keyframes import interpolate

Kind = Literal["shapes", "tracks"]
KINDS: tuple[Kind, Kind] = ("shapes", "tracks")
DECIMALS = 2
# These enclose an object, so they give its box. Lines, points and cuboids only say that something is there.
_OUTLINES = ("rectangle", "polygon", "ellipse", "mask")


class Key(NamedTuple):
    frame: int
    xyxy: tuple[float, float, float, float]
    outside: bool = False


class Piece(BaseModel, frozen=True):
    """A shape, or a track or part of one, reduced to its label and upright boxes."""

    kind: Kind
    label: int
    keys: tuple[Key, ...]

    @classmethod
    def of(cls, label: int, rows: Rows, layout: Layout) -> "Piece":
        """Keep the `keyed` rows and the ends of each run, and end each run on the next frame that is not deleted."""
        keys: list[Key] = []
        for run in layout.runs(rows.frames):
            keyed = rows.keyed[run]
            keyed[[0, -1]] = True
            own = rows[run[keyed]]
            keys += map(Key, own.frames.tolist(), map(tuple, own.xyxy.round(DECIMALS).tolist()))
            if layout.is_video and (end := layout.after(keys[-1].frame)) is not None:
                keys.append(Key(end, keys[-1].xyxy, True))
        return cls(kind="tracks" if layout.is_video else "shapes", label=label, keys=tuple(keys))

    def rows(self, layout: Layout, ignored: Set[int] = frozenset()) -> Rows:
        """Return its boxes on the frames that people see, were it without key frames on the `ignored` ones."""
        keys = [key for key in self.keys if key.frame not in ignored]
        if not keys:
            return Rows.of()
        frames, xyxy, outside = (np.array(column) for column in zip(*keys, strict=True))
        last = frames[-1] if outside[-1] or self.kind == "shapes" else layout.last
        numbers = layout.numbers[slice(*np.searchsorted(layout.numbers, [frames[0], last + 1]))]
        before = np.searchsorted(frames, numbers, "right") - 1
        numbers, before = numbers[~outside[before]], before[~outside[before]]
        return Rows.of(numbers, interpolate(numbers, frames, xyxy), frames[before] == numbers)

    def request(self) -> Json:
        shapes = [
            {"type": "rectangle", "frame": key.frame, "points": list(key.xyxy), "outside": key.outside}
            for key in self.keys
        ]
        own = {"label_id": self.label, "source": "auto", "frame": self.keys[0].frame}
        return own | (shapes[0] if self.kind == "shapes" else {"shapes": shapes})


class Held:
    """A shape or track as CVAT holds it. `name` tells it from all others: the two kinds number their ids apart."""

    def __init__(self, kind: Kind, document: Json, labels: Labels) -> None:
        self.kind = kind
        self.document = document
        self.name = f"{kind} {document['id']}"
        self.shapes: list[Json] = sorted(document.get("shapes", [document]), key=lambda shape: shape["frame"])
        self._labels = labels

    @cached_property
    def piece(self) -> Piece:
        keys = {shape["frame"]: Key(shape["frame"], _enclosing(shape), shape["outside"]) for shape in self.shapes}
        return Piece(kind=self.kind, label=self.document["label_id"], keys=tuple(keys.values()))

    @cached_property
    def _extras(self) -> list[object]:
        """Whatever a person can set that a `Piece` does not hold, where it is not as SALV leaves it."""
        found: list[object] = [self.document.get("group"), self.document["source"] != "auto"]
        found.append(sorted(self._labels.chosen(self.document).items()))
        for shape in self.shapes:
            found += [shape["type"] != "rectangle", shape["occluded"], shape["z_order"], shape["rotation"]]
            found.append(sorted(self._labels.chosen(shape).items()))
        return found

    def is_just(self, piece: Piece) -> bool:
        """`source` alone can't tell: a new label or attribute leaves it at "auto"."""
        return self.piece == piece and not any(self._extras)

    @property
    def fingerprint(self) -> str:
        return digest(self.piece.label, self.piece.keys, self._extras)

    @property
    def has_box_label(self) -> bool:
        return self.document["label_id"] in self._labels.names

    @property
    def is_outline(self) -> bool:
        return all(shape["type"] in _OUTLINES for shape in self.shapes)


def read_objects(annotations: Json, labels: Labels) -> dict[str, Held]:
    """Oldest first within each kind."""
    held = (Held(kind, own, labels) for kind in KINDS for own in sorted(annotations[kind], key=lambda own: own["id"]))
    return {own.name: own for own in held}


def shown_rows(objects: Sequence[Held], layout: Layout) -> Rows:
    """Return what the editor shows. It ignores key frames on deleted frames, even one that ends a track."""
    deleted = frozenset(layout.deleted)
    return Rows.owned([own.piece.rows(layout, deleted) for own in objects])


def _enclosing(shape: Json) -> tuple[float, float, float, float]:
    kind, points = shape["type"], shape.get("points") or [0, 0]
    if kind == "mask":
        # Run lengths come first, and then the pixels at two corners.
        points = [*points[-4:-2], points[-2] + 1, points[-1] + 1]
    elif kind == "ellipse":
        # Its centre, and then its right and top.
        points = [2 * points[0] - points[2], 2 * points[1] - points[3], *points[2:4]]
    turn = shape["rotation"] if kind in ("rectangle", "ellipse") else 0
    left, top, right, bottom = enclosing_turned(enclosing(points[::2], points[1::2]), turn, kind == "ellipse")
    return round(left, DECIMALS), round(top, DECIMALS), round(right, DECIMALS), round(bottom, DECIMALS)
