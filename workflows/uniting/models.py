"""The models of a union. Each is kept under a name for what it learnt from, so an interrupted run trains none twice."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from salv.classifiers.training import Job as ClassifierJob
from salv.core.boxes import Boxes
from salv.core.errors import SalvError
from salv.core.files import building, digest
from salv.core.frames import Check, Example, Frame
from salv.core.labels import Label
from salv.core.progress import Progress
from salv.core.survey import Survey
from salv.detectors.jobs import Job
from salv.detectors.model import Model
from salv.runtime.worker import run_job
from salv.workflows.base_model import Base
from salv.workflows.policy import Policy
from salv.workflows.proposer import Proposer
from salv.workflows.uniting.items import Item, read_items


@dataclass(frozen=True)
class Lessons:
    """`length` multiplies the steps of a round of the loop."""

    labels: Sequence[Label]
    items: Sequence[Item]
    checks: Mapping[str, Check] = field(default_factory=dict)
    length: float = 1
    with_classifier: bool = False
    deep: bool = False

    def examples(self) -> dict[Frame, Example]:
        examples = ((item, Example(item.image, self.checks.get(item.key) or item.check)) for item in self.items)
        return {item.frame: own for item, own in examples if own.check.labels or len(own.check.boxes)}


class Models:
    def __init__(self, folder: Path, base: Base, progress: Progress) -> None:
        self._folder = folder / "models"
        self._base = base
        self.progress = progress

    def train(self, role: str, lessons: Lessons, title: str) -> Model:
        """A model takes the place of the last one in its `role`."""
        examples, base, progress = lessons.examples(), self._base, self._named(title)
        if not any(len(example.check.boxes) for example in examples.values()):
            raise SalvError(f"There is no box to train on for {title}.")
        learnt = [(frame.key, own.check.fingerprint, sorted(own.check.labels)) for frame, own in examples.items()]
        regime = lessons.length, lessons.deep
        name = digest(base.weights.fingerprint, [repr(label) for label in lessons.labels], regime, learnt)
        folder = self._folder / digest(role) / name
        if not folder.exists():
            state = folder.with_suffix(".state")
            if not state.exists():
                shutil.rmtree(folder.parent, ignore_errors=True)
            with building(folder) as draft:
                shown = {label for own in examples.values() for label in own.check.boxes.labels.tolist()}
                if lessons.with_classifier and len(shown) > 1 and (backbone := base.backbone(progress)):
                    run_job(ClassifierJob(draft, backbone, examples, self._folder / "descriptors.sqlite"), progress)
                job = Job(draft, base.weights, None, lessons.labels, list(examples.values()), False, *regime, state)
                run_job(job, progress)
            state.unlink(missing_ok=True)
        return Model(folder)

    def base(self) -> Model:
        return self._base.model(self.progress)

    def detect(self, model: Model, items: Sequence[Item], title: str) -> dict[str, Boxes]:
        """Return all detections by the picture's key, weak ones included."""
        found = self.proposer(model, items, title).detect([item.frame for item in items])
        return {frame.media: seen.boxes for frame, seen in found.items()}

    def proposer(self, model: Model, items: Sequence[Item], title: str) -> Proposer:
        by_frame, survey = {item.frame: item for item in items}, Survey([Label(name) for name in model.card.classes])
        return Proposer(
            model,
            self._base.classifier_of(model),
            survey,
            [],
            lambda frames: read_items([by_frame[frame] for frame in frames]),
            (model.folder if model.card.trained else self._folder.parent) / "sightings.sqlite",
            Policy(),
            self._named(title),
        )

    def _named(self, title: str) -> Progress:
        return lambda stage, done, total: self.progress(f"{stage}: {title}", done, total)
