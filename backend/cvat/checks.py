"""Which frames of a job count as checked, and which of their boxes a person has seen."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from salv.backend.cvat.labels import Labels
from salv.backend.cvat.layout import Layout
from salv.backend.cvat.ledger import Corners, Ledger
from salv.backend.cvat.objects import Held, shown_rows
from salv.backend.cvat.rows import Places, Rows
from salv.core.boxes import Boxes, corners, iou
from salv.core.frames import Check

_UNMOVED_PIXELS = 0.011
_SAME_PLACE_IOU = 0.7


class JobCheck(BaseModel, frozen=True):
    """A `Check` as the store holds it, with labels by id. One that a person was `asked` for outranks others."""

    xyxyn: Corners
    labels: list[int]
    tracks: list[int]
    unknown: Corners
    newest_label: int
    asked: bool

    def as_check(self, labels: Labels) -> Check:
        known = {name for number, name in labels.names.items() if number <= self.newest_label or number in self.labels}
        boxes = Boxes.of(self.xyxyn, [labels.names.get(number, "") for number in self.labels], tracks=self.tracks)
        return Check(boxes[boxes.labels != ""], frozenset(known), corners(self.unknown))


def track_number(held: Held) -> int:
    return 2 * int(held.document["id"]) + (held.kind == "tracks")


@dataclass(frozen=True)
class Contents:
    """What a job shows, and who made it."""

    objects: Mapping[str, Held]
    layout: Layout
    ledger: Ledger
    labels: Labels

    @cached_property
    def boxed(self) -> list[Held]:
        return [own for own in self.objects.values() if own.has_box_label]

    @cached_property
    def rows(self) -> Rows:
        return shown_rows(self.boxed, self.layout)

    @cached_property
    def is_own(self) -> NDArray[np.bool_]:
        own = self.ledger.own()
        return np.array([held.name in own for held in self.boxed], bool)[self.rows.owners]

    @cached_property
    def is_made(self) -> NDArray[np.bool_]:
        """Tell for each row whether a person put that very box on that very frame."""
        written, made, copies = self.ledger.written_keys(), set(), set()
        sizes = np.bincount(self.rows.owners, minlength=len(self.boxed))
        for owner, held in enumerate(self.boxed):
            source, keys = held.document["source"], held.piece.keys
            if self.ledger.is_taken(held.name):
                # Whatever was changed on a piece of one frame was changed while looking at that frame.
                taken = (own.piece for own in self.ledger.history[held.name] if own.taken)
                is_single = sizes[owner] == 1 and all(len(piece.rows(self.layout)) == 1 for piece in taken)
                made |= {(owner, key.frame) for key in keys if key not in written or is_single}
            elif held.name not in self.ledger.history and not _is_another_models(held):
                # Propagating a shape copies it to frames that nobody has opened.
                copy = (held.piece.label, keys[0].xyxy) if held.kind == "shapes" and source != "file" else owner
                if copy not in copies:
                    made |= {(owner, key.frame) for key in keys if key not in written}
                copies.add(copy)
        keyed, found = np.flatnonzero(self.rows.keyed), np.zeros(len(self.rows), bool)
        pairs = zip(self.rows.owners[keyed].tolist(), self.rows.frames[keyed].tolist(), strict=True)
        found[keyed] = [pair in made for pair in pairs]
        return found

    @cached_property
    def touched(self) -> set[int]:
        return set(self.rows.frames[self.is_made].tolist())

    def checks(self, finished: bool, completion_checks: bool) -> dict[int, JobCheck]:
        """With `completion_checks`, a `finished` job is checked on every frame that some editor has loaded as it is."""
        ledger, numbers = self.ledger, set(self.layout.numbers.tolist())
        resolved = ledger.checks("resolved")
        loaded = numbers - self._changed_unseen() if finished else set()
        whole = loaded if completion_checks else set()
        frames = ((self.touched | whole | resolved.keys()) & numbers) - ledger.checks("open").keys()
        trusted, by_frame, found = self.is_trusted, self.rows.by_frame(), {}
        for frame in sorted(frames):
            places = by_frame.get(frame, np.zeros(0, int))
            accepted = frame in loaded and not self.layout.is_video
            seen = self.is_made[places] | (self.is_own[places] & accepted) | (frame in whole)
            if ask := resolved.get(frame):
                seen |= (abs(self.rows.xyxy[places, None] - corners(ask.saw)).max(2) <= _UNMOVED_PIXELS).any(1)
            newest = ledger.newest_labels.setdefault(frame, ask.newest_label if ask else self.labels.newest)
            found[frame] = self._check(frame, places, seen & trusted[places], newest, bool(ask))
        return found

    def _check(self, frame: int, places: Places, seen: NDArray[np.bool_], newest_label: int, asked: bool) -> JobCheck:
        boxes, blind = self.rows[places[seen]], corners(self.ledger.blind.get(frame, []))
        blind = blind[iou(blind, boxes.xyxy).max(1, initial=0) < _SAME_PLACE_IOU]
        owners, scale = [self.boxed[owner] for owner in boxes.owners], self.layout.scale(frame)
        return JobCheck(
            xyxyn=(boxes.xyxy / scale).tolist(),
            labels=[held.piece.label for held in owners],
            tracks=[track_number(held) for held in owners],
            unknown=(np.vstack([self.rows.xyxy[places[~seen]], blind]) / scale).tolist(),
            newest_label=newest_label,
            asked=asked,
        )

    @cached_property
    def is_phantom(self) -> NDArray[np.bool_]:
        """Tell for each row whether it shows only because its track's end lies on a deleted frame."""
        found, deleted = np.zeros(len(self.rows), bool), set(self.layout.deleted)
        for owner, held in enumerate(self.boxed):
            if any(key.frame in deleted for key in held.piece.keys):
                places = np.flatnonzero(self.rows.owners == owner)
                found[places] = ~self.rows[places].on(held.piece.rows(self.layout).frames)
        return found

    @cached_property
    def is_trusted(self) -> NDArray[np.bool_]:
        return np.array([held.is_outline for held in self.boxed], bool)[self.rows.owners] & ~self.is_phantom

    def _changed_unseen(self) -> set[int]:
        versions = [version for versions in self.ledger.history.values() for version in versions]
        unseen = [own.piece.rows(self.layout) for own in versions if max(own.born, own.retired) > self.ledger.seen]
        return set(Rows.join(unseen).frames.tolist())


def _is_another_models(held: Held) -> bool:
    """Of a model's track that a person has touched, nothing says which key frames are theirs."""
    return held.document["source"] in (("auto",) if held.kind == "shapes" else ("auto", "semi-auto"))
