"""Putting the sets' pictures under the common labels. A file that is in several places becomes one picture."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from salv.core.boxes import Boxes, iou
from salv.core.precision import HIT_IOU
from salv.corpus.listing import Notes
from salv.workflows.uniting.items import Item
from salv.workflows.uniting.mapping import LabelMap


def merge(items: Sequence[Item], mapping: LabelMap, notes: Notes) -> list[Item]:
    merged: dict[str, Item] = {}
    # A person's box outranks a proposal of the same object.
    for item in sorted(
        (_renamed(own, mapping, notes) for own in items), key=lambda own: bool(own.picture.proposed.any())
    ):
        merged[item.key] = _joined(merged[item.key], item, notes) if item.key in merged else item
    return list(merged.values())


def _renamed(item: Item, mapping: LabelMap, notes: Notes) -> Item:
    picture, names = item.picture, mapping[item.source]
    both = Boxes.join([picture.boxes, picture.crowds])
    labels = [names[label].name for label in both.labels.tolist()]
    kept = np.flatnonzero(np.array(labels, object).astype(bool))
    notes.add("Boxes left out by the mapping", picture.file_name, len(both) - len(kept))
    earlier = [f", from {origin}" if origin else "" for origin in picture.origins or [""] * len(both)]
    origins = [f"{item.source}: {both.labels[place]}{earlier[place]}" for place in kept]
    renamed, count = (
        Boxes.of(both.xyxyn, labels, both.scores, both.tracks)[kept],
        int((kept < len(picture.boxes)).sum()),
    )
    picture = replace(
        picture, boxes=renamed[:count], crowds=renamed[count:], proposed=picture.proposed[kept[:count]], origins=origins
    )
    return replace(item, picture=picture, known=frozenset(names[label].name for label in item.known) - {""})


def _joined(first: Item, second: Item, notes: Notes) -> Item:
    one, other = first.picture, second.picture
    notes.add("Images made one with an identical file", f"{second.source}: {other.file_name}")
    doubled = (iou(other.boxes.xyxyn, one.boxes.xyxyn) >= HIT_IOU) & (other.boxes.labels[:, None] == one.boxes.labels)
    new = np.flatnonzero(~doubled.any(1))
    notes.add("Boxes left out, since the identical file has them", other.file_name, len(other.boxes) - len(new))
    origins = [*one.origins[: len(one.boxes)], *(other.origins[place] for place in new.tolist())]
    picture = replace(
        one,
        boxes=Boxes.join([one.boxes, replace(other.boxes[new], tracks=np.zeros(len(new), int))]),
        proposed=np.append(one.proposed, other.proposed[new]),
        crowds=Boxes.join([one.crowds, other.crowds]),
        origins=[*origins, *one.origins[len(one.boxes) :], *other.origins[len(other.boxes) :]],
        checked=one.checked or other.checked,
    )
    return replace(first, picture=picture, known=first.known | second.known)
