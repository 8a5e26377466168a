"""The model that serves before any training, compiled once for all projects."""

import threading
from functools import partial
from pathlib import Path

from filelock import FileLock

from salv.core.files import building
from salv.core.progress import Progress
from salv.detectors.jobs import Job, run_job
from salv.detectors.model import Model
from salv.detectors.weights import BaseWeights, find_weights, require_readable


class Base:
    """Finds the weights when they are first needed, since that may take a download."""

    def __init__(self, home: Path, named: Path | None, named_resnet: Path | None) -> None:
        require_readable(named, named_resnet)
        self._find = partial(find_weights, named, named_resnet, home / "weights")
        self._folder = home / "compiled"
        self._weights: BaseWeights | None = None
        self._finding = threading.Lock()

    @property
    def is_found(self) -> bool:
        return self._weights is not None

    @property
    def weights(self) -> BaseWeights:
        with self._finding:
            self._weights = self._weights or self._find()
            return self._weights

    def model(self, progress: Progress) -> Model:
        folder = self._folder / self.weights.fingerprint
        if not folder.exists():
            with FileLock(self._folder / ".lock"):
                if not folder.exists():
                    with building(folder) as draft:
                        run_job(Job(draft, self.weights, quantise=not self.weights.is_resnet), progress)
        return Model(folder)
