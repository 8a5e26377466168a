"""A project's models: numbered folders, and one small file that says which of them serves."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Literal

from filelock import FileLock
from pydantic import BaseModel

from salv.core.files import building, write_atomically
from salv.core.frames import Check, Frame
from salv.detectors.model import Model


class Training(BaseModel, frozen=True):
    """What a model was trained on: its base weights, its labels, and each frame's check, by fingerprint."""

    format: Literal[1] = 1
    base: str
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


@dataclass(frozen=True)
class Version:
    number: int
    model: Model
    training: Training


class Versions:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._pointer = folder / "current"
        self.lock = FileLock(folder / ".lock")

    def current(self) -> Version | None:
        number = int(self._pointer.read_text()) if self._pointer.exists() else 0
        record = self._folder / str(number) / "training.json"
        return _load(record, record.stat().st_mtime_ns) if number else None

    def next_number(self) -> int:
        return 1 + max((int(path.name) for path in self._folder.glob("[0-9]*")), default=0)

    def building(self, number: int) -> AbstractContextManager[Path]:
        return building(self._folder / str(number))

    @staticmethod
    def record(draft: Path, training: Training) -> None:
        write_atomically(draft / "training.json", training.model_dump_json().encode())

    def switch(self, number: int) -> None:
        """Make a version serve. 0 stands for the base weights."""
        write_atomically(self._pointer, str(number).encode())


@lru_cache(maxsize=32)
def _load(record: Path, modified: int) -> Version:
    return Version(int(record.parent.name), Model(record.parent), Training.model_validate_json(record.read_bytes()))
