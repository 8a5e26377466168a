"""What people write for `cvat-cli task auto-annotate`: `YOLO.predict` on each image, with its defaults."""

from typing import Any

import cvat_sdk.auto_annotation as cvataa
from PIL import Image
from ultralytics import YOLO


class Function:
    def __init__(self, weights: str, labels: str) -> None:
        self._model = YOLO(weights)
        self._classes = {number: name for number, name in self._model.names.items() if name in labels.split(",")}
        self.spec = cvataa.DetectionFunctionSpec(
            labels=[cvataa.label_spec(name, n) for n, name in self._classes.items()]
        )

    def detect(self, context: Any, image: Image.Image) -> list[Any]:
        [result] = self._model.predict(image, conf=context.conf_threshold, classes=list(self._classes), verbose=False)
        return [cvataa.rectangle(int(row[5]), row[:4]) for row in result.boxes.data.tolist()]


create = Function
