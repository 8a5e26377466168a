"""A project's current model as a function for `cvat-cli task auto-annotate --function-module`."""

from typing import Any

import cvat_sdk.auto_annotation as cvataa
import numpy as np
from PIL import Image

from salv.backend.context import Context
from salv.backend.cvat.pictures import PictureModel
from salv.backend.settings import load_settings


class Function:
    def __init__(self, model: PictureModel) -> None:
        self._model = model
        self.spec = cvataa.DetectionFunctionSpec(
            labels=[cvataa.label_spec(name, n) for n, name in enumerate(model.labels)]
        )

    def detect(self, context: Any, image: Image.Image) -> list[Any]:
        found = self._model.boxes(np.asarray(image.convert("RGB")), context.conf_threshold)
        return [cvataa.rectangle(self._model.labels.index(label), corners) for corners, label, _ in found]


def create(project: int | None = None, task: int | None = None) -> Function:
    """cvat-cli passes these as `-p project=int:1`."""
    return Function(PictureModel(Context(load_settings()), project, task))
