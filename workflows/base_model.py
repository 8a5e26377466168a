"""The model that serves before any training, and the classifier's network, each compiled once for all projects."""

import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path

from filelock import FileLock

from salv.classifiers.card import Card
from salv.classifiers.descriptors import FORMAT, Backbone, Compile
from salv.classifiers.inference import Classifier
from salv.core.files import building, file_digest
from salv.core.progress import Progress, no_progress
from salv.detectors.jobs import Job
from salv.detectors.model import Model
from salv.detectors.weights import BaseWeights, find_resnet, find_weights, require_readable
from salv.runtime.worker import Job as AnyJob
from salv.runtime.worker import run_job


class Base:
    """Finds the weights when they are first needed, since that may take a download."""

    def __init__(self, home: Path, named: Path | None, named_resnet: Path | None) -> None:
        require_readable(named, named_resnet)
        self._find = partial(find_weights, named, named_resnet, home / "weights")
        self._find_resnet = partial(find_resnet, named_resnet, home / "weights")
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
        job = partial(Job, base=self.weights, quantise=not self.weights.is_resnet)
        return Model(self._compiled(self.weights.fingerprint, job, progress))

    def backbone(self, progress: Progress) -> Backbone | None:
        """Return None if ResNet18 can't be fetched."""
        if weights := self._find_resnet():
            name = f"resnet18-{FORMAT}-{file_digest(weights)}"
            return Backbone(self._compiled(name, lambda draft: Compile(weights, Backbone(draft)), progress))
        return None

    def classifier_of(self, model: Model) -> Classifier | None:
        """Return the model's classifier, if it has one and the network that it was trained on can be had."""
        if (card := Card.read(model.folder)) is None:
            return None
        backbone = Backbone(self._folder / card.backbone)
        if not backbone.folder.exists():
            self.backbone(no_progress)
        return Classifier(model.folder, backbone) if backbone.folder.exists() else None

    def _compiled(self, name: str, job: Callable[[Path], AnyJob], progress: Progress) -> Path:
        folder = self._folder / name
        if not folder.exists():
            with FileLock(self._folder / ".lock"):
                if not folder.exists():
                    with building(folder) as draft:
                        run_job(job(draft), progress)
        return folder
