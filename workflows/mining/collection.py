"""The frames that were kept in one output folder, and how far each source has been mined."""

import shutil
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel, ValidationError

from salv.core.boxes import Floats, iou
from salv.core.errors import SalvError
from salv.core.files import WORKSPACE, write_atomically
from salv.workflows.mining.finds import SAME_SCENE, Find

IMAGES = "images"
MOST_FINDS = 20_000
_SAME_VIEW = 0.15
_SAME_PLACE_IOU, _SAME_LOOK = 0.5, 0.5


class Place(BaseModel):
    """Where a source stands. Its frames' names begin with `prefix`, and `size` is its file's, in bytes."""

    name: str
    prefix: str
    size: int = 0
    next_number: int = 0
    is_done: bool = False


class Score(BaseModel, frozen=True):
    """A model's mAP@0.5 on so many held-back `frames` and `boxes`."""

    model: int
    learnt_from: int
    frames: int
    boxes: int
    map50: float


class Record(BaseModel):
    """Options hold until they are given again. `written` has the digest of each output file as SALV left it."""

    format: Literal[1] = 1
    labels: str | None = None
    ignore: list[str] = []
    output: str = "coco"
    target_map: float | None = None
    project: str | None = None
    places: dict[str, Place] = {}
    finds: list[Find] = []
    scores: list[Score] = []
    written: dict[str, str] = {}


@dataclass(frozen=True)
class Budget:
    """How many frames may be unsettled, and how many more held back. With `repeats`, near-duplicates are kept."""

    frames: int
    held_back: int = 0
    repeats: bool = False


def record_file(out: Path) -> Path:
    return out / WORKSPACE / "mine.json"


class Collection:
    """Any thread may offer frames. An image is on disk before it is on record, and off record before it is deleted."""

    def __init__(self, out: Path) -> None:
        self.out = out
        path = record_file(out)
        try:
            self.record = Record.model_validate_json(path.read_bytes()) if path.exists() else Record()
        except ValidationError as error:
            raise SalvError(f"{path} is damaged, or from a later SALV. Name another folder with --out.") from error
        self.lock = threading.RLock()
        self.left_out: Counter[str] = Counter()
        self._positions = {find.name: find.position for find in self.record.finds}
        self._unwanted: set[str] = set()
        self._waiting = out / WORKSPACE / "unsettled"

    @property
    def unsettled(self) -> list[Find]:
        return [find for find in self.record.finds if not find.settled]

    def path(self, name: str) -> Path:
        return self.out / IMAGES / name

    def has_room_for(self, worth: float, budget: Budget) -> bool:
        """Tell whether a held-back frame of this worth would be kept."""
        with self.lock:
            held = [find.worth for find in self.unsettled if find.held_back]
        return len(held) < budget.held_back or worth > min(held, default=np.inf)

    def offer(self, find: Find, budget: Budget, develop: Callable[[Find], bytes]) -> None:
        """`develop` completes a find that is kept, and returns its image."""
        with self.lock:
            if find.name in self._positions:
                return
            if not (find.held_back or budget.repeats) and self._is_repeat(find):
                self.left_out["near-duplicates"] += 1
                return
            if len(self.record.finds) >= MOST_FINDS:
                raise SalvError(f"{self.out} holds {MOST_FINDS:,} frames, which is SALV's limit. Name another folder.")
            rivals = [*(own for own in self.unsettled if own.held_back == find.held_back), find]
            losers = []
            while len(rivals) > (budget.held_back if find.held_back else budget.frames):
                losers.append(rivals.pop(self._least(rivals)))
            self.left_out["over the budget"] += 0 if find.held_back else len(losers)
            gone = {own.name for own in losers}
            if find.name not in gone:
                write_atomically(self._waiting / find.name, develop(find), durable=False)
                self.record.finds.append(find)
                self._positions[find.name] = find.position
                self._unwanted.discard(find.name)
            if gone := gone & self._positions.keys():
                self.record.finds = [own for own in self.record.finds if own.name not in gone]
                self._positions = {name: own for name, own in self._positions.items() if name not in gone}
                self._unwanted |= gone

    def settle(self) -> list[Find]:
        """Return the frames that are new, and now kept for good. Only those are in the images folder."""
        with self.lock:
            new = self.unsettled
            for find in new:
                if (image := self._waiting / find.name).exists():
                    self.path(find.name).parent.mkdir(exist_ok=True)
                    image.replace(self.path(find.name))
                find.settled = True
            self.save()
            shutil.rmtree(self._waiting, ignore_errors=True)
            return new

    def save(self) -> None:
        with self.lock:
            write_atomically(record_file(self.out), self.record.model_dump_json().encode())
            while self._unwanted:
                (self._waiting / self._unwanted.pop()).unlink(missing_ok=True)

    def _is_repeat(self, find: Find) -> bool:
        """With a fixed camera all frames are alike, so what counts is whether each missed thing has been shown."""
        others = [own for own in self.record.finds if not own.held_back]
        scenes = np.array([self._positions[own.name][: len(find.scene)] for own in others]).reshape(-1, len(find.scene))
        apart = np.linalg.norm(scenes - find.scene, axis=1)
        if not find.subjects:
            return bool((apart < _SAME_VIEW).any())
        shown = [subject for place in np.flatnonzero(apart < SAME_SCENE) for subject in others[place].subjects]
        if not shown:
            return False
        looks = np.array([own.look for own in find.subjects])[:, None] - np.array([own.look for own in shown])
        overlaps = iou(find.regions, np.array([own.xyxyn for own in shown]))
        return bool(((overlaps > _SAME_PLACE_IOU) & (np.linalg.norm(looks, axis=2) < _SAME_LOOK)).any(1).all())

    def _least(self, rivals: Sequence[Find]) -> int:
        """Return the one that adds least: its worth, times its distance from the nearest other frame."""
        worths = np.array([own.worth for own in rivals])
        if rivals[0].held_back:
            return int(worths.argmin())
        ours = np.array([self._positions[own.name] for own in rivals[:-1]] + [rivals[-1].position], np.float32)
        settled = [self._positions[own.name] for own in self.record.finds if own.settled and not own.held_back]
        squares = _squared_distances(ours, np.vstack([ours, *settled], dtype=np.float32))
        np.fill_diagonal(squares, np.inf)
        return int((worths * np.sqrt(squares.min(1).clip(0))).argmin())


def _squared_distances(rows: Floats, columns: Floats) -> Floats:
    return np.asarray((rows**2).sum(1)[:, None] + (columns**2).sum(1) - 2 * rows @ columns.T)
