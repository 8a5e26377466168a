"""Finding the objects of the labels that a set does not have, and taking in what a person said of the doubtful ones."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from pydantic import BaseModel

from salv.core.boxes import Boxes, corners, iou, mostly_inside
from salv.core.files import digest
from salv.core.precision import HIT_IOU, judge
from salv.workflows.uniting.items import Item
from salv.workflows.uniting.thresholds import ACCEPTED, DOUBTFUL, Curves

FILLED, REVIEWED, AWAITING = "filled in by a model", "confirmed in review", "awaiting review"
ID_CHARACTERS = 10
# Two objects of different labels seldom overlap this much: a rider and their bicycle don't.
_SAME_OBJECT_IOU = 0.7


class Question(BaseModel, frozen=True):
    """Is there an object of this label at this place of the picture with this `key`?"""

    key: str
    xyxyn: list[float]
    label: str
    chance: float

    @property
    def id(self) -> str:
        return digest(self.key, self.xyxyn, self.label)[:ID_CHARACTERS]


class Answer(BaseModel, frozen=True):
    """The box that was `asked` about, if any, and the one that the person left, if any."""

    key: str
    asked: list[float] | None
    xyxyn: list[float] | None = None
    label: str = ""


@dataclass(frozen=True)
class Filling:
    """`candidates` are by the picture's key, and their scores are chances."""

    curves: Curves
    candidates: Mapping[str, Boxes]
    held_out: Mapping[str, int]


def fill(labels: Sequence[str], items: Sequence[Item], found: Mapping[str, Boxes]) -> Filling:
    """`found` holds a model's boxes on the held-out pictures, and on all that lack labels."""
    found = {key: own.scored_for_labels() for key, own in found.items()}
    tested = [item for item in items if item.picture.split == "val" and item.picture.checked]
    judged = [judge(found[item.key], item.check) for item in tested if not item.picture.proposed.any()]
    right = np.concatenate([np.zeros(0, bool), *(hits for _, hits in judged)])
    curves = Curves.fit(labels, Boxes.join([boxes for boxes, _ in judged]), right)
    candidates = {}
    for item in (item for item in items if item.key in found):
        boxes = found[item.key]
        boxes = Boxes.of(boxes.xyxyn.round(5), boxes.labels, curves.chances(boxes))
        wanted = (boxes.scores >= DOUBTFUL) & ~np.isin(boxes.labels, list(item.known))
        wanted &= ~_doubles(boxes, item.picture.boxes) & ~mostly_inside(boxes.xyxyn, item.picture.crowds.xyxyn)
        candidates[item.key] = boxes[wanted]
    held_out = Counter(label for item in tested for label in item.picture.boxes.labels.tolist())
    return Filling(curves, candidates, held_out)


def _doubles(boxes: Boxes, others: Boxes) -> np.ndarray:
    least = np.where(boxes.labels[:, None] == others.labels, HIT_IOU, _SAME_OBJECT_IOU)
    return np.asarray((iou(boxes.xyxyn, others.xyxyn) >= least).any(1))


def complete(
    labels: Sequence[str], items: Sequence[Item], filling: Filling, answers: Iterable[Answer]
) -> tuple[list[Item], list[Question]]:
    """Return the pictures with their added boxes, and what is left to ask, the most valuable first.

    An answer holds by its place, so it outlasts the model that asked. A box in question is a crowd until it has one.
    """
    by_key = defaultdict(list)
    for answer in answers:
        by_key[answer.key].append(answer)
    completed, questions, everything = [], [], frozenset(labels)
    for item in items:
        picture, said = item.picture, by_key[item.key]
        reviewed = Boxes.of()
        for answer in (own for own in said if own.xyxyn and own.label in everything):
            box = Boxes.of(answer.xyxyn or (), [answer.label])
            reviewed = Boxes.join([reviewed, box[~_doubles(box, Boxes.join([picture.boxes, reviewed]))]])
        candidates = filling.candidates.get(item.key, Boxes.of())
        settled = corners([own.asked for own in said if own.asked and (not own.xyxyn or own.label in everything)])
        is_answered = iou(candidates.xyxyn, settled).max(1, initial=0) >= _SAME_OBJECT_IOU
        candidates = candidates[~is_answered & ~_doubles(candidates, reviewed)]
        sure = candidates[candidates.scores >= ACCEPTED]
        doubtful = candidates[(candidates.scores < ACCEPTED) & ~_doubles(candidates, sure)]
        questions += [Question(key=item.key, xyxyn=box, label=label, chance=p) for box, label, p in doubtful.rows()]
        own = len(picture.boxes)
        origins = [*picture.origins[:own], *[REVIEWED] * len(reviewed), *[FILLED] * len(sure)]
        picture = replace(
            picture,
            boxes=Boxes.join([picture.boxes, reviewed, sure]),
            proposed=np.array([*picture.proposed, *[False] * len(reviewed), *[True] * len(sure)], bool),
            crowds=Boxes.join([picture.crowds, doubtful]),
            origins=[*origins, *picture.origins[own:], *[AWAITING] * len(doubtful)],
            checked=picture.checked and item.known >= everything,
        )
        completed.append(replace(item, picture=picture, known=everything))
    counts = Counter(label for item in completed for label in item.picture.boxes.labels.tolist())
    # A box teaches the more the likelier it is real, and the rarer its label; and none if that was to be expected.
    return completed, sorted(questions, key=lambda q: -q.chance * (1 - q.chance / 2) / (1 + counts[q.label]) ** 0.5)
