"""A project's models: numbered folders, and one small file that says which of them serves. 0 is the base weights."""

import math
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from filelock import FileLock
from pydantic import model_validator

from salv.core.costs import Costs
from salv.core.errors import SalvError
from salv.core.files import building
from salv.core.frames import Check, Frame
from salv.core.stored import Stored
from salv.detectors.model import Model
from salv.workflows.trials import Result, Trial, judge

# Of the models that are no longer in use, the newest are kept, within both limits.
MOST_OLD_MODELS, MOST_OLD_BYTES = 10, 2**30
# With more of its lessons changed or withdrawn than this, a model is better started afresh than corrected.
OUTDATED_SHARE = 0.2
_PROVING_SHARE = 0.5
POINTER = "current"
_TRAINING, _RECORD = "training.json", "record.json"


class Training(Stored):
    """What a model was trained on: its base weights, its labels, and each frame's check, by fingerprint.

    With a `root`, it is or comes from the model of that number, which was brought in, and takes the base's place.
    """

    base: str
    root: int = 0
    labels: list[str]
    checks: dict[str, str]
    started_at: float
    finished_at: float

    def new(self, checks: Mapping[Frame, Check]) -> int:
        return sum(frame.key not in self.checks for frame in checks)

    def outdated(self, checks: Mapping[Frame, Check]) -> int:
        """Count the checks that the model learnt from, and that were changed or withdrawn since."""
        kept = sum(self.checks.get(frame.key) == check.fingerprint for frame, check in checks.items())
        return len(self.checks) - kept


class Record(Stored):
    """What is shown of a model, and outlasts its weights. `source` names a checkpoint that was brought in.

    `outdated` counts its frames that had been changed or withdrawn by the time of the project's last training.
    """

    frames: int
    finished_at: float
    parent: int | None = None
    source: str | None = None
    trial: Trial | None = None
    outdated: int = 0

    @property
    def has_lost(self) -> bool:
        return self.trial is not None and self.trial.verdict == "lost"

    @property
    def is_suspect(self) -> bool:
        return self.has_lost or self.outdated > OUTDATED_SHARE * self.frames


class Standing(Stored):
    """The model `on_trial` is compared with the `trusted` one, by the `results` of both on each later frame.

    After one is `rejected`, the next would learn the same mistakes. So they wait on trial, and serve only once they
    pass, until some of the rejected one's checks are mended. A person's choice is `held` since `went_back_at`.
    """

    serving: int = 0
    newest: int = 0
    trusted: int = 0
    on_trial: int = 0
    results: dict[str, tuple[Result, Result]] = {}
    rejected: int = 0
    held: bool = False
    went_back_at: float = 0

    @model_validator(mode="before")
    @classmethod
    def _from_bare_number(cls, content: Any) -> Any:
        """Up to release 0.4 the file held only the number."""
        return dict.fromkeys(("serving", "newest", "trusted"), content) if isinstance(content, int) else content


@dataclass(frozen=True)
class Version:
    number: int
    model: Model
    training: Training

    @property
    def is_brought_in(self) -> bool:
        return self.training.root == self.number


class Versions:
    """`lock` is held through a training, and `switching` only while the standing changes or folders are removed."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.lock = FileLock(folder / ".lock")
        self.switching = FileLock(folder / ".switching")

    def standing(self) -> Standing:
        return Standing.find(self.folder / POINTER) or Standing()

    def version(self, number: int) -> Version | None:
        path = self.folder / str(number) / _TRAINING
        return _load(path, path.stat().st_mtime_ns) if number else None

    def current(self) -> Version | None:
        return self.version(self.standing().serving)

    def newest(self) -> Version | None:
        """Return the last one that was made, which need not serve. The next training is due by what it lacks."""
        return self.version(self.standing().newest)

    def numbers(self) -> list[int]:
        return sorted(int(path.name) for path in self.folder.glob("[0-9]*"))

    def has_weights(self, number: int) -> bool:
        return not number or (self.folder / str(number) / _TRAINING).exists()

    def record(self, number: int) -> Record:
        if record := Record.find(self.folder / str(number) / _RECORD):
            return record
        training = Training.load(self.folder / str(number) / _TRAINING)
        return Record(frames=len(training.checks), finished_at=training.finished_at)

    def remark(self) -> str | None:
        """Say why the newest model does not serve, if it does not."""
        standing = self.standing()
        if standing.held:
            return "A rollback holds this model: nothing is trained until you retrain, or release it."
        if standing.rejected and (trial := self.record(standing.rejected).trial):
            return (
                f"Model {standing.rejected} made more work: {trial.describe()}. Look for wrong labels among the "
                "frames that were checked just before it: the status page shows who changes the most proposals. Until "
                "some are mended or left out, a new model serves only once it has done as well on later frames."
            )
        if standing.newest and (record := self.record(standing.newest)).has_lost and record.trial:
            return f"Model {standing.newest}, {record.source}, made more work: {record.trial.describe()}."
        return None

    def next_number(self) -> int:
        return 1 + max(self.numbers(), default=0)

    def building(self, number: int) -> AbstractContextManager[Path]:
        return building(self.folder / str(number))

    @staticmethod
    def describe(draft: Path, training: Training, parent: int | None = None, source: str | None = None) -> None:
        training.save(draft / _TRAINING)
        record = Record(frames=len(training.checks), finished_at=training.finished_at, parent=parent, source=source)
        record.save(draft / _RECORD)

    def admit(self, number: int, checks: Mapping[Frame, Check]) -> None:
        """Put a new model on trial, and have it serve unless it must wait. One that was brought in never waits."""
        version = self.version(number)
        assert version
        with self._changing() as standing:
            earlier = self.version(standing.rejected or standing.on_trial)
            if version.is_brought_in or (earlier and earlier.training.outdated(checks)):
                standing.rejected, standing.results = 0, {}
            standing.newest, standing.held = number, standing.held and not version.is_brought_in
            # Someone may have rolled back while it trained.
            if not standing.held:
                standing.on_trial = number
                standing.serving = standing.serving if standing.rejected else number
            for old in filter(None, map(self.version, filter(self.has_weights, self.numbers()))):
                if not old.is_brought_in:
                    self._amend(old.number, outdated=old.training.outdated(checks))
        self._prune()

    def report(self, tried: Standing, results: Mapping[str, tuple[Result, Result]], costs: Costs) -> Trial | None:
        """Add to the trial that stood in `tried`, and act on its verdict."""
        with self._changing() as standing:
            if not results or (standing.on_trial, standing.trusted) != (tried.on_trial, tried.trusted):
                return None
            number, serves = standing.on_trial, standing.on_trial == standing.serving
            standing.results |= results
            trial = judge(list(standing.results.values()), standing.trusted, costs, serves)
            self._amend(number, trial=trial)
            if trial.verdict == "passed":
                # Where both do far worse than the rival once did, the labels may be wrong, and prove nothing.
                once = self.record(standing.trusted).trial if standing.trusted else None
                is_proven = once is None or trial.own.f1 >= _PROVING_SHARE * once.own.f1
                standing.serving, standing.rejected = number, 0
                standing.trusted = number if is_proven else standing.trusted
            elif trial.verdict == "lost":
                # A checkpoint from elsewhere says nothing about this project's labels.
                standing.rejected = 0 if self.record(number).source else number
                standing.went_back_at = time.time() if serves else standing.went_back_at
                standing.serving = standing.trusted if serves else standing.serving
            if trial.verdict != "open":
                standing.on_trial, standing.results = 0, {}
            return trial

    def hold(self, number: int | None) -> int:
        """Have this model serve until `release`. None means the last earlier one that is not suspect."""
        with self._changing() as standing:
            kept = [0, *filter(self.has_weights, self.numbers())]
            if number is None:
                if not standing.serving:
                    raise SalvError("The base weights serve, so there is no earlier model.")
                number = max(n for n in kept if n < standing.serving and not (n and self.record(n).is_suspect))
            if number not in kept:
                raise SalvError(f"There is no model {number}. These are kept: {', '.join(map(str, kept))}.")
            standing.serving = standing.trusted = number
            standing.on_trial, standing.rejected, standing.results = 0, 0, {}
            standing.held, standing.went_back_at = True, time.time()
        return number

    def release(self, before: float = math.inf) -> None:
        """End a hold, if it began `before` that time."""
        with self._changing() as standing:
            if standing.held and standing.went_back_at < before:
                standing.held, standing.newest = False, standing.serving

    def start_over(self) -> None:
        with self.switching:
            if not self.standing().held:
                Standing().save(self.folder / POINTER)

    def _amend(self, number: int, **values: object) -> None:
        if (record := self.record(number).model_copy(update=values)) != self.record(number):
            record.save(self.folder / str(number) / _RECORD)

    @contextmanager
    def _changing(self) -> Iterator[Standing]:
        with self.switching:
            standing = self.standing()
            before = standing.model_dump()
            yield standing
            if standing.model_dump() != before:
                standing.save(self.folder / POINTER)

    def _prune(self) -> None:
        with self.switching:
            now, kept = self.standing(), list(filter(self.has_weights, self.numbers()))
            roots = {version.training.root for version in map(self.version, kept[-MOST_OLD_MODELS:]) if version}
            used = {now.serving, now.newest, now.trusted, now.rejected}
            used |= roots | {version.training.root for version in map(self.version, used) if version}
            size = 0
            for place, number in enumerate(n for n in kept[::-1] if n not in used):
                folder = self.folder / str(number)
                size += sum(path.stat().st_size for path in folder.iterdir())
                if place >= MOST_OLD_MODELS or size > MOST_OLD_BYTES:
                    self.record(number).save(folder / _RECORD)
                    # First, since it is what says that the weights are there.
                    (folder / _TRAINING).unlink()
                    for path in set(folder.iterdir()) - {folder / _RECORD}:
                        path.unlink()


@lru_cache(maxsize=64)
def _load(path: Path, modified: int) -> Version:
    return Version(int(path.parent.name), Model(path.parent), Training.load(path))
