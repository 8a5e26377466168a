"""What a project on any server has: a row in the store, a folder, a loop, and a schedule of training."""

import logging
import math
import time
from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

from salv.backend.context import Context
from salv.backend.home import project_folder
from salv.backend.store.tables import Project
from salv.backend.targets import Target
from salv.core.errors import SalvError
from salv.core.files import digest
from salv.core.frames import Frame
from salv.core.progress import Progress, no_progress
from salv.core.survey import Survey
from salv.workflows.host import Host
from salv.workflows.loop import Loop
from salv.workflows.schedule import round_is_complete

log = logging.getLogger(__name__)

# A change that completes no round is learnt once people have paused for this long.
PAUSE_BEFORE_TRAINING_S = 120
_FIRST_RETRY_S, _LONGEST_RETRY_S = 15, 600


class ProjectHost(Host):
    """Made for one request or job."""

    def __init__(self, context: Context, project: Project, progress: Progress = no_progress) -> None:
        self.context = context
        self.project = project
        self.progress = progress
        self.folder = project_folder(context.settings.home, project.id)
        self.base = context.base_of(project.id)
        self.loop = Loop(self, self.folder, self.base, context.settings.policy, progress)
        self.turn_ends_at = math.inf

    @property
    def turn_is_over(self) -> bool:
        return time.monotonic() > self.turn_ends_at

    @abstractmethod
    def catch_up(self) -> None:
        """Bring the store up to date with the server."""

    def serving(self) -> tuple[int, str]:
        """Return the current model's number, and a name that no other model has."""
        if version := self.loop.versions.current():
            return version.number, digest((version.number, version.training.finished_at))
        return 0, digest(self.base.weights.fingerprint)

    def notes_on_export(self) -> list[str]:
        notes, names = [], self.project.people or {}
        if self.loop.is_behind(self.survey()):
            option = Target.of(self.project).option
            notes.append(f"The model has not learnt the latest checks. `salv train {option}` does that.")
        if left_out := [names.get(own, own) for own in self.project.left_out or ()]:
            notes.append(f"Left out, as on the status page: the frames of {', '.join(left_out)}.")
        return notes

    def note_known_labels(self) -> None:
        known = self.loop.proposer(Survey(self.survey().labels)).detector.known_labels
        self.context.store.update(self.project.id, known_labels=sorted(known))

    def note_unread(self, errors: Mapping[Frame, SalvError], count: int) -> None:
        if errors:
            problem = f"{next(iter(errors.values()))} ({len(errors)} of {count} images failed.)"
            log.warning("Project %d: %s", self.project.remote_id, problem)
            self.context.store.note(self.project.id, "media", problem)


AnyHost = TypeVar("AnyHost", bound=ProjectHost)


@dataclass(frozen=True)
class Work(Generic[AnyHost]):
    """One kind of background work. Whether it is due follows from the store alone."""

    is_due: Callable[[AnyHost, Survey], bool]
    do: Callable[[AnyHost], None]


def may_retry(host: ProjectHost, kind: str, requested_at: float) -> bool:
    """After a failure, wait twice as long each time, unless a person has asked since."""
    last = host.context.store.activities(host.project.id).get(kind)
    if not (last and last.finished_at and last.problem):
        return True
    pause = min(_FIRST_RETRY_S * 2 ** min(last.failures - 1, 10), _LONGEST_RETRY_S)
    return requested_at > last.finished_at or time.time() - last.finished_at > pause


def training_is_due(host: ProjectHost, survey: Survey) -> bool:
    project, versions = host.project, host.loop.versions
    standing, version = versions.standing(), versions.newest()
    if not may_retry(host, "train", project.train_requested_at):
        return False
    if standing.held:
        return project.train_requested_at > standing.went_back_at
    if not host.loop.is_behind(survey):
        # Asked for while the last training ran, on the same checks: that training was the answer.
        is_asked = version is not None and project.train_requested_at > version.training.finished_at
        return is_asked and host.loop.can_learn(survey)
    return (
        project.train_requested_at > (version.training.started_at if version else 0)
        or round_is_complete(survey, version.training if version else None)
        or time.time() - project.checks_changed_at > PAUSE_BEFORE_TRAINING_S
    )


def learning_is_due(host: ProjectHost, survey: Survey) -> bool:
    is_trial_due = host.loop.trial_is_due(survey) and may_retry(host, "train", host.project.train_requested_at)
    return is_trial_due or training_is_due(host, survey)


def train(host: ProjectHost) -> None:
    """Train, or if only that is due, try the last model on the frames that were checked since."""
    if training_is_due(host, host.survey()):
        host.loop.versions.release(before=host.project.train_requested_at)
        host.loop.learn()
    else:
        host.loop.hold_trial()
    host.note_known_labels()
