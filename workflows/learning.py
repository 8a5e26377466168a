"""The half of the loop that learns: training on what people checked, and trying each new model."""

import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from salv.classifiers.card import Card
from salv.classifiers.training import Job as ClassifierJob
from salv.core.boxes import iou
from salv.core.errors import SalvError
from salv.core.frames import Example, Frame, Pixels
from salv.core.images import read_image
from salv.core.labels import Label
from salv.core.progress import Progress, no_progress
from salv.core.review import review
from salv.core.slips import Slip
from salv.core.survey import Survey
from salv.detectors.inference import Detector
from salv.detectors.jobs import Job
from salv.detectors.model import Model
from salv.detectors.weights import BaseWeights
from salv.runtime.worker import run_job
from salv.workflows import trials
from salv.workflows.base_model import Base
from salv.workflows.examples import gather_examples
from salv.workflows.exclusions import Exclusions
from salv.workflows.forecasts import Forecasts
from salv.workflows.host import Host
from salv.workflows.policy import Policy
from salv.workflows.proposer import Proposer
from salv.workflows.slips import Slips
from salv.workflows.versions import OUTDATED_SHARE, Training, Version, Versions

log = logging.getLogger(__name__)

_FRAMES_THAT_REPAY_QUANTISING = 700
_SANITY_FRAMES = 8
_SANITY_IOU = 0.3
_MOST_CLASSES_NAMED = 10


class Learner:
    """One project's training. It keeps its models and caches in `folder`, and nothing in memory."""

    def __init__(self, host: Host, folder: Path, base: Base, policy: Policy, progress: Progress = no_progress) -> None:
        self._host = host
        self.folder = folder
        self._base = base
        self._progress = progress
        self._policy = policy
        self._forecasts = Forecasts(folder)
        self.slips = Slips(folder)
        self.versions = Versions(folder / "models")

    def is_behind(self, survey: Survey) -> bool:
        """Tell whether training would change anything. Nothing does while a person holds a model."""
        newest = self.versions.newest()
        if self.versions.standing().held:
            return False
        if newest is None:
            return self.can_learn(survey)
        training = newest.training
        changed = bool(
            training.new(survey.checks)
            or training.outdated(survey.checks)
            or training.labels != [label.name for label in survey.labels]
            or not (training.root or training.base == self._base.weights.fingerprint)
        )
        return changed and (not newest.is_brought_in or self.can_learn(survey))

    def learn(self) -> None:
        """Train on everything checked, and put the new model on trial. On any failure the old one stays."""
        with self.versions.lock:
            started_at = time.time()
            survey = self._forecasts.marked(self._host.survey())
            # Empty frames alone would only teach the model to see nothing.
            if not self.can_learn(survey):
                if not ((current := self.versions.current()) and current.is_brought_in):
                    self.versions.start_over()
                return
            by_frame = self._examples(survey)
            if not any(len(example.check.boxes) for example in by_frame.values()):
                raise SalvError("Nothing to train on: the checked frames can't be read, or their boxes have no area.")
            self._try(survey, by_frame)
            root, base, previous = self._starting_point(survey)
            learnt = previous.training.checks if previous else {}
            by_frame = {
                frame: replace(example, fresh=learnt.get(frame.key) != survey.checks[frame].fingerprint)
                for frame, example in by_frame.items()
            }
            examples, number = list(by_frame.values()), self.versions.next_number()
            with self.versions.building(number) as draft:
                disputes = self._train_classifier(draft, by_frame, survey.labels)
                start = previous.model.checkpoint if previous else None
                run_job(Job(draft, base, start, survey.labels, examples, _repays_quantising(survey)), self._progress)
                if not _finds_any(Model(draft), survey.labels, examples):
                    raise SalvError(
                        "The new model finds none of the checked objects, so the previous one stays. Check more frames."
                    )
                training = _training_on(survey, base, root, started_at)
                self.versions.describe(draft, training, previous.number if previous else root)
            self.slips.record_disputes(self._linked(disputes))
            self.versions.admit(number, survey.checks)

    def bring_in(self, checkpoint: Path) -> set[str]:
        """Have a checkpoint from elsewhere serve, on trial, and return the labels that it knows.

        It is taken to have learnt all that is checked so far.
        """
        with self.versions.lock:
            started_at, survey, weights = time.time(), self._host.survey(), BaseWeights(checkpoint.absolute())
            number = self.versions.next_number()
            with self.versions.building(number) as draft:
                run_job(Job(draft, weights, quantise=_repays_quantising(survey)), self._progress)
                model = Model(draft)
                if not (known := Detector(model, survey.labels).known_labels):
                    classes = ", ".join(model.card.classes[:_MOST_CLASSES_NAMED])
                    raise SalvError(f"{checkpoint} knows none of the project's labels. Its classes begin: {classes}.")
                name = checkpoint.name.encode(errors="replace").decode()
                self.versions.describe(draft, _training_on(survey, weights, number, started_at), source=name)
            self.versions.admit(number, survey.checks)
        return known

    def trial_is_due(self, survey: Survey) -> bool:
        return len(self._untried(survey)) >= trials.LEAST_FRAMES

    def hold_trial(self) -> None:
        """Try the new model on the frames that were checked since, without waiting for the next training."""
        with self.versions.lock:
            survey = self._host.survey()
            if untried := set(self._untried(survey)):
                examples = self._examples(survey)
                self._try(survey, examples)
                if not untried & examples.keys():
                    raise SalvError("The new model can't be tried: the frames that were checked since can't be read.")

    def _untried(self, survey: Survey) -> list[Frame]:
        standing = self.versions.standing()
        if (version := self.versions.version(standing.on_trial)) is None:
            return []
        lessons, learnt = Exclusions.read(self.folder).lessons(survey.checks), version.training.checks
        return [frame for frame in lessons if frame.key not in learnt and frame.key not in standing.results]

    def _try(self, survey: Survey, examples: Mapping[Frame, Example]) -> None:
        standing, costs = self.versions.standing(), self._policy.costs
        frames = [frame for frame in self._untried(survey) if frame in examples][-trials.MOST_FRAMES :]
        if not frames:
            return
        outcomes = self._forecasts.outcomes(survey.checks)

        def read(wanted: Sequence[Frame]) -> Iterator[tuple[Frame, Pixels]]:
            return ((frame, read_image(examples[frame].image)) for frame in wanted)

        def results_of(number: int) -> list[trials.Result]:
            model = self._model(self.versions.version(number))
            classifier, blind = self._base.classifier_of(model), Survey(survey.labels)
            seen = Proposer(model, classifier, blind, outcomes, read, None, self._policy, no_progress).propose(frames)
            return [trials.Result.of(review(seen[frame].boxes, examples[frame].check), costs) for frame in frames]

        self._progress("Trying the model", 0, 1)
        pairs = zip(results_of(standing.on_trial), results_of(standing.trusted), strict=True)
        trial = self.versions.report(standing, dict(zip((f.key for f in frames), pairs, strict=True)), costs)
        self._progress("Trying the model", 1, 1)
        if trial and trial.verdict == "lost":
            log.warning("Model %d makes more work, and does not serve: %s.", standing.on_trial, trial.describe())

    def _examples(self, survey: Survey) -> dict[Frame, Example]:
        by_frame = gather_examples(survey, self._host.read, self.folder / "checked", self._progress)
        lessons = Exclusions.read(self.folder).lessons({frame: own.check for frame, own in by_frame.items()})
        return {frame: replace(by_frame[frame], check=check) for frame, check in lessons.items()}

    def _starting_point(self, survey: Survey) -> tuple[int, BaseWeights, Version | None]:
        """Return the root, its weights or else the base's, and the model to go on from, if that is still of use."""
        current = self.versions.current()
        root = self.versions.version(current.training.root) if current else None
        base = BaseWeights(root.model.checkpoint) if root else self._base.weights
        goes_on = (
            current is not None
            and not current.is_brought_in
            and current.training.base == base.fingerprint
            and current.training.outdated(survey.checks) <= OUTDATED_SHARE * len(current.training.checks)
        )
        return root.number if root else 0, base, current if goes_on else None

    def can_learn(self, survey: Survey) -> bool:
        names, checks = {label.name for label in survey.labels}, Exclusions.read(self.folder).lessons(survey.checks)
        return any(names.intersection(check.boxes.labels.tolist()) for check in checks.values())

    def _train_classifier(self, draft: Path, examples: Mapping[Frame, Example], labels: Sequence[Label]) -> list[Slip]:
        """With one label there is nothing to tell apart."""
        shown = {label for example in examples.values() for label in example.check.boxes.labels.tolist()}
        if len(shown) > 1 and (backbone := self._base.backbone(self._progress)):
            cache = self.folder / "descriptors.sqlite"
            run_job(ClassifierJob(draft, backbone, examples, cache, open_set=len(shown) < len(labels)), self._progress)
        card = Card.read(draft)
        return card.disputes if card else []

    def model(self) -> Model:
        return self._model(self.versions.current())

    def _model(self, version: Version | None) -> Model:
        return version.model if version else self._base.model(self._progress)

    def _linked(self, slips: Sequence[Slip]) -> list[Slip]:
        links = self._host.links([slip.frame for slip in slips]) if slips else {}
        return [slip.model_copy(update={"link": links[slip.frame]}) for slip in slips if slip.frame in links]


def _repays_quantising(survey: Survey) -> bool:
    return sum(survey.clips.values()) + len(survey.images) >= _FRAMES_THAT_REPAY_QUANTISING


def _training_on(survey: Survey, base: BaseWeights, root: int, started_at: float) -> Training:
    return Training(
        base=base.fingerprint,
        root=root,
        labels=[label.name for label in survey.labels],
        checks={frame.key: check.fingerprint for frame, check in survey.checks.items()},
        started_at=started_at,
        finished_at=time.time(),
    )


def _finds_any(model: Model, labels: Sequence[Label], examples: Sequence[Example]) -> bool:
    """Tell whether a model finds some of the very objects that it was trained on."""
    boxed = [example for example in examples if len(example.check.boxes)]
    sample = boxed[:: max(1, len(boxed) // _SANITY_FRAMES)]
    frames = ((Frame("sample", position), read_image(example.image)) for position, example in enumerate(sample))
    return any(
        (iou(sighting.boxes.xyxyn, sample[frame.number].check.boxes.xyxyn) >= _SANITY_IOU).any()
        for frame, sighting in Detector(model, labels).detect(frames)
    )
