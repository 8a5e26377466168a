"""The loop: learn from what people checked, choose the next frames, and propose boxes for them."""

import time
from collections.abc import Mapping, Sequence, Set
from dataclasses import replace
from pathlib import Path

from salv.classifiers.card import Card
from salv.classifiers.training import Job as ClassifierJob
from salv.core.boxes import iou
from salv.core.errors import SalvError
from salv.core.files import digest
from salv.core.frames import Example, Frame
from salv.core.images import read_image
from salv.core.labels import Label
from salv.core.progress import Progress, no_progress
from salv.core.slips import Slip
from salv.core.survey import Survey
from salv.detectors.inference import Detector
from salv.detectors.jobs import Job
from salv.detectors.model import Model
from salv.runtime.worker import run_job
from salv.selectors.audits import audit_places, interleave, random_frames
from salv.selectors.catalogue import ProjectSelector
from salv.workflows.base_model import Base
from salv.workflows.doubted_labels import find_doubts
from salv.workflows.estimate import estimate
from salv.workflows.examples import gather_examples
from salv.workflows.exclusions import Exclusions
from salv.workflows.forecasts import Forecast, Forecasts, Reason
from salv.workflows.host import Host
from salv.workflows.misses import find_misses
from salv.workflows.policy import Policy
from salv.workflows.proposer import Proposer
from salv.workflows.quality import Quality
from salv.workflows.slips import Slips
from salv.workflows.versions import Training, Versions

# With more of its lessons changed or withdrawn than this, a model is better started afresh than corrected.
_OUTDATED_SHARE = 0.2
_FRAMES_THAT_REPAY_QUANTISING = 700
# Where there is too much to look at, this many random frames stand for the rest in the estimate.
_SAMPLE_FRAMES = 60
# In long footage, at most this many checked frames are searched for missing boxes at a time.
_FRAMES_EXAMINED = 100
_SANITY_FRAMES = 8
_SANITY_IOU = 0.3


class Loop:
    """One project's loop. It keeps its models and caches in `folder`, and nothing in memory."""

    def __init__(self, host: Host, folder: Path, base: Base, policy: Policy, progress: Progress = no_progress) -> None:
        self._host = host
        self.folder = folder
        self._base = base
        self._progress = progress
        self._policy = policy
        self._forecasts = Forecasts(folder / "forecasts.json")
        self.slips = Slips(folder)
        self.versions = Versions(folder / "models")

    def is_behind(self, survey: Survey) -> bool:
        """Tell whether training would change anything."""
        current = self.versions.current()
        if current is None:
            return self.can_learn(survey)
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
            survey = self._forecasts.marked(self._host.survey())
            # Empty frames alone would only teach the model to see nothing.
            if not self.can_learn(survey):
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
            by_frame = gather_examples(survey, learnt, self._host.read, self.folder / "checked", self._progress)
            lessons = Exclusions.read(self.folder).lessons({frame: own.check for frame, own in by_frame.items()})
            by_frame = {frame: replace(by_frame[frame], check=check) for frame, check in lessons.items()}
            examples = list(by_frame.values())
            if not any(len(example.check.boxes) for example in examples):
                raise SalvError("Nothing to train on: the checked frames can't be read, or their boxes have no area.")
            number = self.versions.next_number()
            with self.versions.building(number) as draft:
                disputes = self._train_classifier(draft, by_frame, survey.labels)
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
            self.slips.record_disputes(self._linked(disputes))
            self.versions.switch(number)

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

    def look_for_misses(self, survey: Survey, proposer: Proposer) -> None:
        """Only a model that has learnt from these people knows what they would box."""
        if self._policy.tracking and proposer.detector.model.card.trained:
            frames = [f for f in self.slips.unexamined(survey.checks) if f.media in survey.clips]
            frames = frames if survey.is_short else frames[:_FRAMES_EXAMINED]
            found = self._linked(list(find_misses(frames, survey, proposer.detect)))
            self.slips.record_misses(found, {frame: survey.checks[frame] for frame in frames})
        self.slips.follow(survey.checks)

    def unquestioned(self, survey: Survey) -> dict[Frame, str]:
        """Return the checks that the classifier has neither learnt nor judged, each with a name for its verdict."""
        version = self.versions.current()
        if not (version and Card.read(version.model.folder)):
            return {}
        new = {
            f: check for f, check in survey.checks.items() if version.training.checks.get(f.key) != check.fingerprint
        }
        return self.slips.unquestioned({frame: digest(version.number, new[frame].fingerprint) for frame in new})

    def question_labels(self, survey: Survey) -> None:
        """Judge new boxes at once, for a host whose editor can't ask for a class."""
        if frames := self.unquestioned(survey):
            found = find_doubts(list(frames), survey, self.proposer(survey).suggest)
            self.slips.record_doubts(self._linked(list(found)), frames)

    def _linked(self, slips: Sequence[Slip]) -> list[Slip]:
        links = self._host.links([slip.frame for slip in slips]) if slips else {}
        return [slip.model_copy(update={"link": links[slip.frame]}) for slip in slips if slip.frame in links]

    def publish(self, selector: ProjectSelector, count: int, among: Set[Frame] | None = None) -> Quality:
        """Have the host ask for the next `count` frames, of all or `among` some, with the serving model's proposals."""
        survey = self._host.survey()
        proposer = self.proposer(survey)
        whole = survey.is_short and not survey.images
        sample = proposer.propose(random_frames(survey, survey.open_count if whole else _SAMPLE_FRAMES))
        quality = estimate(survey, list(sample.values()), self._forecasts.outcomes(survey.checks), self._policy)
        choice = survey if among is None else survey.within(among)
        queue = self._choose(choice, selector, proposer, count, closing=quality.state == "confirming")
        self._host.show(queue, proposer.propose)
        trained = proposer.detector.model.card.trained
        forecasts = {
            frame: Forecast.of(sighting, trained, len(survey.checks), queue[frame])
            for frame, sighting in proposer.propose(list(queue)).items()
        }
        self._forecasts.record(forecasts, survey.checks.keys())
        quality.write(self.folder)
        self.look_for_misses(survey, proposer)
        return quality

    def _choose(
        self, survey: Survey, selector: ProjectSelector, proposer: Proposer, count: int, closing: bool
    ) -> dict[Frame, Reason]:
        """The first round has no audits: what it would test is about to be retrained."""
        audited = bool(survey.checks) and (selector.audits if self._policy.audits is None else self._policy.audits)
        places = audit_places(survey, count, closing) if audited else []
        audits = random_frames(survey, len(places))
        rest = replace(survey, passed={*survey.passed, *audits})
        queue = interleave(selector.select(rest, proposer.look, count - len(audits)), audits, places)
        reason: Reason = "closing audit" if closing else "audit"
        return {frame: reason if frame in audits else "selector" for frame in queue}

    def model(self) -> Model:
        current = self.versions.current()
        return current.model if current else self._base.model(self._progress)

    def proposer(self, survey: Survey) -> Proposer:
        outcomes = self._forecasts.outcomes(survey.checks) if survey.checks else []
        model, cache = self.model(), self.folder / "sightings.sqlite"
        classifier, marked = self._base.classifier_of(model), self._forecasts.marked(survey)
        read, exclusions = self._host.read, Exclusions.read(self.folder)
        return Proposer(model, classifier, marked, outcomes, read, cache, self._policy, self._progress, exclusions)


def _check_sanity(model: Model, labels: Sequence[Label], examples: Sequence[Example]) -> None:
    """Refuse a model that finds none of the very objects that it was trained on."""
    boxed = [example for example in examples if len(example.check.boxes)]
    sample = boxed[:: max(1, len(boxed) // _SANITY_FRAMES)]
    frames = ((Frame("sample", position), read_image(example.image)) for position, example in enumerate(sample))
    for frame, sighting in Detector(model, labels).detect(frames):
        if (iou(sighting.boxes.xyxyn, sample[frame.number].check.boxes.xyxyn) >= _SANITY_IOU).any():
            return
    raise SalvError("The new model finds none of the checked objects, so the previous one stays. Check more frames.")
