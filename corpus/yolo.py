"""YOLO data sets, as Ultralytics trains on them."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import yaml

from salv.core.boxes import Boxes, areas, centres, sides


def write_labels(path: Path, labels: Sequence[str], boxes: Boxes) -> None:
    """Ultralytics drops a whole image for one box that is over the edge, so boxes are cut to it."""
    xyxyn = boxes.xyxyn.clip(0, 1)
    rows = zip(boxes.labels.tolist(), np.hstack([centres(xyxyn), sides(xyxyn)]), areas(xyxyn), strict=True)
    lines = [f"{labels.index(label)} {' '.join(f'{x:.6f}' for x in xywhn)}\n" for label, xywhn, area in rows if area]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(lines), encoding="utf-8")


def write_description(path: Path, labels: Sequence[str], folders: Mapping[str, str]) -> None:
    """With no `path` key, Ultralytics looks beside the file, so the data set can be moved."""
    description = {**folders, "names": dict(enumerate(labels))}
    path.write_text(yaml.safe_dump(description, allow_unicode=True, sort_keys=False), encoding="utf-8")
