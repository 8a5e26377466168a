"""Where mined frames are labelled, and the one for plain files."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from salv.backend.annotate import CHECKED_COPY, Round, parse_labels
from salv.backend.files_host import FilesHost
from salv.backend.settings import Settings
from salv.backend.sources import Folder
from salv.core.boxes import corners
from salv.core.errors import SalvError
from salv.core.files import WORKSPACE, digest
from salv.core.frames import Check
from salv.core.labels import Label
from salv.core.progress import Progress
from salv.core.survey import Survey
from salv.corpus.formats import read_listings, root_of
from salv.corpus.listing import Entry
from salv.selectors.shapes import SHAPES
from salv.workflows.base_model import Base
from salv.workflows.exclusions import Exclusions
from salv.workflows.loop import Loop
from salv.workflows.mining.collection import IMAGES, Collection
from salv.workflows.mining.finds import Find
from salv.workflows.mining.output import edited_files


@dataclass(frozen=True)
class Answers:
    """The loop has learnt all of the survey. `checks` and the frames that people `skipped` go by the find's name."""

    loop: Loop
    survey: Survey
    checks: Mapping[str, Check]
    skipped: frozenset[str] = field(default_factory=frozenset)


class Desk(Protocol):
    def answers(self) -> Answers:
        """Read what people have checked, and retrain on it if the model is behind."""

    def deliver(self) -> list[str]:
        """Pass on the settled frames, and return what to tell the user. Safe to repeat."""


def exclude(folder: Path, finds: Mapping[str, Find]) -> None:
    """Tell a loop of the zones and held-back frames among these, which go by their media."""
    zones = {media: corners(find.zones) for media, find in finds.items() if find.zones}
    Exclusions.add(folder, zones, {media for media, find in finds.items() if find.held_back})


class FilesDesk:
    """Checks that were given once hold until `checked` is given again."""

    def __init__(self, settings: Settings, collection: Collection, checked: Path | None, progress: Progress) -> None:
        self._settings = settings
        self._collection = collection
        self._checked = checked
        self._progress = progress
        self._folder = collection.out / WORKSPACE
        self._base = Base(settings.home, settings.weights, settings.classifier_weights)

    def answers(self) -> Answers:
        collection, copy = self._collection, self._folder / CHECKED_COPY
        images, labels = self._images(), self._labels()
        if self._checked:
            host = FilesHost(images, labels, self._checked, collection.out, only=self._edited(self._checked))
            host.keep_checks(copy)
        elif copy.exists():
            kept = {entry.file_name for entry in read_listings(copy)[0].entries} & set(images.names.values())
            host = FilesHost(images, labels, copy, collection.out, only=lambda entry: entry.file_name in kept)
        else:
            host = FilesHost(images, labels, None, collection.out)
        finds = {find.name: find for find in collection.record.finds}
        exclude(self._folder, {media: finds[name] for media, name in images.names.items() if name in finds})
        loop, survey = Loop(host, self._folder, self._base, self._settings.policy, self._progress), host.survey()
        if loop.is_behind(survey):
            loop.learn()
        return Answers(loop, survey, {images.file_name(frame): check for frame, check in survey.checks.items()})

    def deliver(self) -> list[str]:
        """Leave what `salv export` needs."""
        if self._collection.record.labels and (images := self._images()).frames:
            Round(
                source=(self._collection.out / IMAGES).absolute().as_uri(),
                labels=self._collection.record.labels,
                footage=digest(list(images.names)),
                tracking=False,
                costs=self._settings.policy.costs,
                checked=(self._folder / CHECKED_COPY).exists(),
                preview=False,
            ).write(self._collection.out)
        return []

    def _images(self) -> Folder:
        root = self._collection.out / IMAGES
        return Folder(root, sorted(root.glob("*.jpg")))

    def _labels(self) -> list[Label]:
        """With none given, take those that people have used, or else all that can be proposed."""
        record = self._collection.record
        if record.labels is None and self._checked:
            wanted = self._edited(self._checked)
            entries = (entry for entry in read_listings(self._checked)[0].entries if wanted(entry))
            record.labels = ",".join(sorted({mark.label for entry in entries for mark in entry.marks})) or None
        if record.labels:
            return parse_labels(record.labels)
        return [Label(name) for name in dict.fromkeys([*self._base.model(self._progress).card.classes, *SHAPES])]

    def _edited(self, checked: Path) -> Callable[[Entry], bool]:
        """Of the files that SALV wrote itself, only those that a person has saved again are checks."""
        out, root = self._collection.out.resolve(), root_of(checked).resolve()
        untouched = {out / name for name in self._collection.record.written.keys() - edited_files(self._collection)}
        if checked.resolve() in untouched:
            raise SalvError(f"--checked names {checked}, which is as SALV wrote it. Nobody has checked those boxes.")
        return lambda entry: root / entry.listed_in not in untouched
