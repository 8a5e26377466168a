"""A project's labels, and how they match a detector's classes."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

MAX_LABELS = 2000

# Everyday words, and those of Pascal VOC, KITTI and BDD100K, for what COCO calls otherwise.
_COCO_CLASSES = {
    ("pedestrian", "people", "human"): ("person",),
    ("vehicle", "motor vehicle"): ("car", "truck", "bus"),
    ("automobile",): ("car",),
    ("lorry",): ("truck",),
    ("bike",): ("bicycle",),
    ("motorbike",): ("motorcycle",),
    ("aeroplane", "aircraft", "plane"): ("airplane",),
    ("ship", "vessel"): ("boat",),
    ("animal",): ("bird", "cat", "dog", "horse", "sheep", "cow", "elephant", "bear", "zebra", "giraffe"),
    ("cattle",): ("cow",),
    ("ball",): ("sports ball",),
    ("phone", "mobile phone", "smartphone"): ("cell phone",),
    ("sofa",): ("couch",),
    ("table", "diningtable"): ("dining table",),
    ("pottedplant",): ("potted plant",),
    ("tvmonitor", "television"): ("tv",),
}


@dataclass(frozen=True)
class Label:
    """`name` is what the host stores on a box; `synonyms` are what a detector may call the same thing."""

    name: str
    synonyms: tuple[str, ...] = ()

    def among(self, classes: Sequence[str]) -> list[int]:
        """Return the positions of the classes that mean this label, in any letter case."""
        spellings = {fold(name) for name in (self.name, *self.synonyms)}
        return [position for position, name in enumerate(classes) if fold(name) in spellings]


def classes_for(labels: Sequence[Label], classes: Sequence[str]) -> dict[str, list[int]]:
    """Return for each label the positions of its classes.

    A label that names no class gets those that it is another word for, unless a label has named them.
    """
    found = {label.name: label.among(classes) for label in labels}
    named = {position for positions in found.values() for position in positions}
    for label in labels:
        if not found[label.name]:
            words = {word for name in (label.name, *label.synonyms) for word in (fold(name), _singular(name))}
            meant = [name for group, names in _COCO_CLASSES.items() if words.intersection(group) for name in names]
            found[label.name] = [p for p in Label("", (*words, *meant)).among(classes) if p not in named]
    return found


def is_wide(name: str) -> bool:
    """Tell whether this is a word for several of COCO's classes."""
    return any(len(names) > 1 and _singular(name) in words for words, names in _COCO_CLASSES.items())


def _singular(name: str) -> str:
    return fold(name).removesuffix("s")


def fold(name: str) -> str:
    """Return a form in which two spellings of one name are equal."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())
