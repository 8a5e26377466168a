"""The loop: learn from what people checked, choose the next frames, and propose boxes for them."""

import time
from collections.abc import Sequence
from pathlib import Path

from salv.core.boxes import iou
from salv.core.errors import SalvError
from salv.core.frames import Frame
from salv.core.images import read_image
from salv.core.labels import Label
from salv.core.progress import Progress, no_progress
from salv.core.survey import Survey
from salv.detectors.examples import Example
from salv.detectors.inference import Detector
from salv.detectors.jobs import Job, run_job
from salv.detectors.model import Model
from salv.selectors.interface import Selector
from salv.workflows.base_model import Base
from salv.workflows.examples import gather_examples
from salv.workflows.host import Host
from salv.workflows.proposer import Proposer
from salv.workflows.versions import Training, Versions

# With more of its lessons changed or withdrawn than this, a model is better started afresh than corrected.
_OUTDATED_SHARE = 0.2
_FRAMES_THAT_REPAY_QUANTISING = 700
_SANITY_FRAMES = 8
_SANITY_IOU = 0.3


class Loop:
    """One project's loop. It keeps its models and caches in `folder`, and nothing in memory."""

    def __init__(
        self, host: Host, folder: Path, base: Base, progress: Progress = no_progress, tracking: bool = True
    ) -> None:
        self._host = host
        self._folder = folder
        self._base = base
        self._progress = progress
        self._tracking = tracking
        self.versions = Versions(folder / "models")

    def is_behind(self, survey: Survey) -> bool:
        """Tell whether training would change anything."""
        current = self.versions.current()
        if current is None:
            return _has_boxes(survey)
        training = current.training
        return bool(
            training.new(survey.checks)
            or training.outdated(survey.checks)
            or training.labels != [label.name for label in survey.labels]
            or training.base != self._base.weights.fingerprint
        )

    def learn(self) -> None:
        """Train on everything checked, and switch to the new model. On any failure the old one stays."""
        with self.versions.lock:
            started_at = time.time()
            survey = self._host.survey()
            # Empty frames alone would only teach the model to see nothing.
            if not _has_boxes(survey):
                self.versions.switch(0)
                return
            base = self._base.weights
            previous = self.versions.current()
            if previous and (
                previous.training.base != base.fingerprint
                or previous.training.outdated(survey.checks) > _OUTDATED_SHARE * len(previous.training.checks)
            ):
                previous = None
            learnt = previous.training if previous else None
            examples = gather_examples(survey, learnt, self._host.read, self._folder / "checked", self._progress)
            if not any(len(example.check.boxes) for example in examples):
                raise SalvError("Nothing to train on: the checked frames can't be read, or their boxes have no area.")
            number = self.versions.next_number()
            with self.versions.building(number) as draft:
                start = previous.model.checkpoint if previous else None
                large = sum(survey.clips.values()) + len(survey.images) >= _FRAMES_THAT_REPAY_QUANTISING
                run_job(Job(draft, base, start, survey.labels, examples, quantise=large), self._progress)
                _check_sanity(Model(draft), survey.labels, examples)
                training = Training(
                    base=base.fingerprint,
                    labels=[label.name for label in survey.labels],
                    checks={frame.key: check.fingerprint for frame, check in survey.checks.items()},
                    started_at=started_at,
                    finished_at=time.time(),
                )
                self.versions.record(draft, training)
            self.versions.switch(number)

    def publish(self, selector: Selector, count: int) -> None:
        """Have the host ask for the next `count` frames, with the serving model's proposals."""
        survey = self._host.survey()
        proposer = self.proposer(survey)
        self._host.show(selector.select(survey, proposer.look, count), proposer.propose)

    def proposer(self, survey: Survey) -> Proposer:
        current = self.versions.current()
        model = current.model if current else self._base.model(self._progress)
        return Proposer(
            model, survey, self._host.read, self._folder / "sightings.sqlite", self._tracking, self._progress
        )


def _has_boxes(survey: Survey) -> bool:
    names = {label.name for label in survey.labels}
    return any(names.intersection(check.boxes.labels.tolist()) for check in survey.checks.values())


def _check_sanity(model: Model, labels: Sequence[Label], examples: Sequence[Example]) -> None:
    """Refuse a model that finds none of the very objects that it was trained on."""
    boxed = [example for example in examples if len(example.check.boxes)]
    sample = boxed[:: max(1, len(boxed) // _SANITY_FRAMES)]
    frames = ((Frame("sample", position), read_image(example.image)) for position, example in enumerate(sample))
    for frame, sighting in Detector(model, labels).detect(frames):
        if (iou(sighting.boxes.xyxyn, sample[frame.number].check.boxes.xyxyn) >= _SANITY_IOU).any():
            return
    raise SalvError("The new model finds none of the checked objects, so the previous one stays. Check more frames.")
