"""The loop: learn from what people checked, choose the next frames, and propose boxes for them."""

from collections.abc import Set
from dataclasses import replace

from salv.classifiers.card import Card
from salv.core.files import digest
from salv.core.frames import Frame
from salv.core.survey import Survey
from salv.selectors.audits import audit_places, interleave, random_frames
from salv.selectors.catalogue import ProjectSelector
from salv.workflows.doubted_labels import find_doubts
from salv.workflows.estimate import estimate
from salv.workflows.exclusions import Exclusions
from salv.workflows.forecasts import Forecast, Reason
from salv.workflows.learning import Learner
from salv.workflows.misses import find_misses
from salv.workflows.proposer import Proposer
from salv.workflows.quality import Quality

# Where there is too much to look at, this many random frames stand for the rest in the estimate.
_SAMPLE_FRAMES = 60
# In long footage, at most this many checked frames are searched for missing boxes at a time.
_FRAMES_EXAMINED = 100


class Loop(Learner):
    """One project's loop: a `Learner` that also asks for frames, and looks for slips in the answers."""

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

    def publish(self, selector: ProjectSelector, count: int, among: Set[Frame] | None = None) -> Quality:
        """Have the host ask for the next `count` frames, of all or `among` some, with the serving model's proposals."""
        survey, serving = self._host.survey(), self.versions.standing().serving
        proposer = self.proposer(survey)
        whole = survey.is_short and not survey.images
        sample = proposer.propose(random_frames(survey, survey.open_count if whole else _SAMPLE_FRAMES))
        quality = estimate(survey, list(sample.values()), self._forecasts.outcomes(survey.checks), self._policy)
        choice = survey if among is None else survey.within(among)
        queue = self._choose(choice, selector, proposer, count, closing=quality.state == "confirming")
        self._host.show(queue, proposer.propose)
        trained = proposer.detector.model.card.trained
        forecasts = {
            frame: Forecast.of(sighting, trained, len(survey.checks), queue[frame], serving)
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

    def proposer(self, survey: Survey) -> Proposer:
        outcomes = self._forecasts.outcomes(survey.checks) if survey.checks else []
        model, cache = self.model(), self.folder / "sightings.sqlite"
        classifier, marked = self._base.classifier_of(model), self._forecasts.marked(survey)
        read, exclusions = self._host.read, Exclusions.read(self.folder)
        return Proposer(model, classifier, marked, outcomes, read, cache, self._policy, self._progress, exclusions)
