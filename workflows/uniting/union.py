"""The stages of uniting data sets, after Fusing Pseudo Labels with Weak Supervision for Dynamic Traffic Scenarios."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from salv.core.errors import SalvError
from salv.core.labels import Label, classes_for
from salv.core.precision import precisions
from salv.core.progress import Progress
from salv.corpus.dataset import DataSet
from salv.corpus.listing import Notes
from salv.detectors.model import Model
from salv.workflows.base_model import Base
from salv.workflows.uniting.evidence import kin_in, sample, weigh
from salv.workflows.uniting.filling import Filling, fill
from salv.workflows.uniting.items import Item, items_of
from salv.workflows.uniting.mapping import LabelMap
from salv.workflows.uniting.matching import Member, propose_mapping
from salv.workflows.uniting.models import Lessons, Models
from salv.workflows.uniting.splitting import split

# In rounds of the loop, which are short since people wait for them. After one round, a set's detector can't yet
# tell classes that are new to it from their unlabelled look-alikes, and those would be merged.
_SET_LENGTH, _FILLING_LENGTH = 3, 1.5
# For the final detector, if the base weights know most of its labels, and if they don't.
_FINAL_LENGTH, _DEEP_LENGTH = 4, 10
_LEAST_SCORE = 0.08


class Union:
    """It keeps each stage's results in `folder`, and does again only what has changed."""

    def __init__(self, sets: Sequence[DataSet], folder: Path, base: Base, progress: Progress) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.notes = Notes()
        self.labels = {data.name: data.labels for data in sets}
        self.models = Models(folder, base, progress)
        items = [item for data in sets for item in items_of(data, folder, self.notes, progress)]
        if not any(len(item.picture.boxes) for item in items):
            raise SalvError("None of the data sets has a box on an image that can be read.")
        self.items = split(items, self.notes)

    def report_to(self, progress: Progress) -> None:
        self.models.progress = progress

    def propose_mapping(self) -> LabelMap:
        """Train a detector for each set, and let each look at all the sets. So do the base weights."""
        by_set = {name: [item for item in self.items if item.source == name] for name in self.labels}
        boxed = {name: sample(own) for name, own in by_set.items() if any(len(item.picture.boxes) for item in own)}
        evidence = {}
        kin: dict[Member, str] = {}
        for name in boxed if len(boxed) > 1 else ():
            base = self.models.base()
            seen = weigh(self.models.detect(base, boxed[name], f"the base weights on {name}"), boxed[name])
            classes = base.card.classes
            # A label that has no box can go only by its name.
            named = classes_for([Label(label) for label in self.labels[name] if label not in seen.boxes], classes)
            found = {label: classes[own[0]] for label, own in named.items() if len(own) == 1} | kin_in(seen)
            kin |= {Member(name, label): own for label, own in found.items()}
            length = 1 if 2 * len(found) > len(seen.boxes) else _SET_LENGTH
            lessons = Lessons([Label(label) for label in self.labels[name]], boxed[name], length=length)
            model = self.models.train(f"set {name}", lessons, name)
            for other, items in boxed.items():
                evidence[name, other] = weigh(self.models.detect(model, items, f"{name} on {other}"), items)
        return propose_mapping(self.labels, evidence, kin)

    def fill(self, labels: Sequence[Label], items: Sequence[Item]) -> Filling:
        """One model learns every label from all sets at once, and is told nothing of those that a picture lacks."""
        names = [label.name for label in labels]
        shown = {label for item in training(items) for label in item.picture.boxes.labels.tolist()}
        if all(item.known >= shown for item in items):
            return fill(names, [], {})
        wanted = [item for item in items if not item.known >= shown or item.picture.split == "val"]
        lessons = Lessons(labels, training(items), length=_FILLING_LENGTH, with_classifier=True)
        proposer = self.models.proposer(
            self.models.train("filling", lessons, "missing labels"), wanted, "missing labels"
        )
        found = proposer.name_all([item.frame for item in wanted], _LEAST_SCORE)
        return fill(names, items, {frame.media: boxes for frame, boxes in found.items()})

    def train(self, labels: Sequence[Label], items: Sequence[Item], title: str) -> Model:
        """Take whatever has no box for background, as any trainer would."""
        everything = frozenset(label.name for label in labels)
        whole = [replace(item, known=everything) for item in training(items)]
        known = classes_for(labels, self.models.base().card.classes)
        deep = 2 * sum(map(bool, known.values())) < len(labels)
        lessons = Lessons(labels, whole, length=_DEEP_LENGTH if deep else _FINAL_LENGTH, deep=deep)
        return self.models.train(title, lessons, title)

    def score(self, model: Model, items: Sequence[Item], title: str) -> dict[str, float]:
        """Return each label's average precision on the held-out pictures that people labelled for it."""
        tested = [i for i in items if i.picture.split == "val" and i.picture.checked and not i.picture.proposed.any()]
        found = self.models.detect(model, tested, title)
        return precisions((found[item.key].scored_for_labels(), item.check) for item in tested)


def training(items: Sequence[Item]) -> list[Item]:
    return [item for item in items if item.picture.split == "train"]
