"""A labelled clip: a folder with video.mp4, gt.txt in MOT form, and labels.txt."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import supervision
from supervision.metrics import MeanAveragePrecision

from salv.core.video import Video

SHARED = Path(__file__).parents[2] / "shared"


@dataclass(frozen=True)
class LabelledClip:
    folder: Path

    @property
    def video(self) -> Path:
        return self.folder / "video.mp4"

    @cached_property
    def labels(self) -> list[str]:
        return (self.folder / "labels.txt").read_text().splitlines()

    @cached_property
    def length(self) -> int:
        return Video(self.video).length

    def map50(self, annotations: Path) -> float:
        """Score a COCO file whose images and categories are numbered from 1, in the clip's order."""
        rows = np.loadtxt(self.folder / "gt.txt", delimiter=",", ndmin=2)
        truth = np.column_stack([rows[:, [0, 2, 3, 4, 5, 7]], np.ones(len(rows))])
        notes = json.loads(annotations.read_text())["annotations"]
        found = np.array([[n["image_id"], *n["bbox"], n["category_id"], n["score"]] for n in notes]).reshape(-1, 7)
        return float(MeanAveragePrecision().update(self._by_frame(found), self._by_frame(truth)).compute().map50)

    def _by_frame(self, rows: np.ndarray) -> list[supervision.Detections]:
        return [
            supervision.Detections(
                supervision.xywh_to_xyxy(own[:, 1:5]), confidence=own[:, 6], class_id=own[:, 5].astype(int)
            )
            for own in (rows[rows[:, 0] == frame] for frame in range(1, self.length + 1))
        ]
