"""Boxes to and from Label Studio's regions, whose coordinates are per cent of the upright image."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import numpy as np

from salv.backend.label_studio.config import Config
from salv.backend.remote import Json
from salv.core.boxes import Boxes, Floats
from salv.core.classes import Chances, certainty, in_words
from salv.core.frames import Sighting

ID_PREFIX = "salv"


def version_name(revision: int) -> str:
    """Show a revision as the time that it stands for. Later ones are greater, as text and as numbers."""
    return datetime.fromtimestamp(revision, UTC).strftime("%Y%m%d.%H%M%S")


def region_prefix(revision: int) -> str:
    """Region ids survive edits, so they tell which proposals an annotation started from."""
    return f"{ID_PREFIX}{revision:x}n"


def to_prediction(sighting: Sighting, config: Config, revision: int) -> Json:
    """A region's score is the chance that both its box and its label are right."""
    boxes, results = sighting.boxes, []
    scores = boxes.scores * [certainty(chances) for chances in boxes.classes]
    for position, (xyxyn, label, _) in enumerate(boxes.rows()):
        region = {
            "id": f"{region_prefix(revision)}{position}",
            "to_name": config.image,
            "original_width": sighting.width,
            "original_height": sighting.height,
            "image_rotation": 0,
            "score": round(float(scores[position]), 4),
            "value": geometry_of(xyxyn),
        }
        results += labelled(region | note_on(boxes.classes[position]), label, config)
    return prediction_of(results, scores, revision)


def labelled(region: Json, label: str, config: Config) -> list[Json]:
    """Return the one or two results that give a rectangle a label."""
    control = config.controls[label]
    kind = "labels" if control.rectangle else "rectanglelabels"
    naming = region | {"from_name": control.name, "type": kind, "value": region["value"] | {kind: [label]}}
    return [region | {"from_name": control.rectangle, "type": "rectangle"}, naming] if control.rectangle else [naming]


def note_on(chances: Chances) -> Json:
    """The editor shows this under Info when the region is selected."""
    return {"meta": {"text": [f"SALV: {in_words(chances)}"]}} if chances else {}


def prediction_of(results: list[Json], scores: Floats, revision: int) -> Json:
    score = float(scores.mean()) if len(scores) else 0.0
    return {"result": results, "score": score, "model_version": version_name(revision)}


def geometry_of(xyxyn: Sequence[float]) -> Json:
    left, top, right, bottom = xyxyn
    x, y, width, height = (round(100 * share, 4) for share in (left, top, right - left, bottom - top))
    return {"x": x, "y": y, "width": width, "height": height, "rotation": 0}


@dataclass(frozen=True)
class Reading:
    """A box without a label is an `unknown` region. A label drawn in another shape is `unsure` everywhere."""

    boxes: Boxes
    unknown: list[list[float]]
    unsure: list[str]

    def as_document(self) -> Json:
        return {"boxes": self.boxes.as_lists(), "unknown": self.unknown, "unsure": self.unsure}


def read_result(result: Any, config: Config) -> Reading:
    regions: dict[str, list[Json]] = defaultdict(list)
    for position, part in enumerate(result if isinstance(result, list) else []):
        if isinstance(part, dict) and part.get("to_name") == config.image and isinstance(part.get("value"), dict):
            regions[str(part.get("id") or position)].append(part)

    xyxyn, labels, unknown, unsure = [], [], [], set()
    for parts in regions.values():
        rectangles = [part for part in parts if part.get("type") in ("rectangle", "rectanglelabels")]
        # Scripts that import annotations sometimes give every box the same id.
        for own in [[part] for part in rectangles] if _are_separate(rectangles) else [parts]:
            names = _labels_of(own)
            # A `labels` result repeats its rectangle's geometry; a key point has no height.
            box = next(filter(None, (corners_of(part) for part in own if "height" in part["value"])), None)
            if box and names:
                xyxyn.append(box)
                labels.append(next((name for name in names if name in config.controls), names[0]))
            elif box:
                unknown.append(box)
            elif not any("keypoint" in str(part.get("type")) for part in own):
                unsure.update(names)
    return Reading(Boxes.of(xyxyn, labels), unknown, sorted(unsure))


def _are_separate(rectangles: Sequence[Json]) -> bool:
    return len({str(corners_of(part)) for part in rectangles}) > 1


def _labels_of(parts: Sequence[Json]) -> list[str]:
    lists = (names for part in parts for key, names in part["value"].items() if key.endswith("labels"))
    return [str(name) for names in lists if isinstance(names, list) for name in names]


def corners_of(part: Json) -> list[float] | None:
    """Return the upright box around a region, which turns clockwise about its top left corner."""
    value = part["value"]
    try:
        x, y, width, height = (float(value[key]) / 100 for key in ("x", "y", "width", "height"))
        angle = math.radians(float(value.get("rotation") or 0))
        aspect = float(part.get("original_width") or 1) / float(part.get("original_height") or 1)
        cos, sin = math.cos(angle), math.sin(angle)
        across, down = np.array([cos, sin * aspect]) * width, np.array([-sin / aspect, cos]) * height
    except (KeyError, TypeError, ValueError, ZeroDivisionError):
        return None
    points = np.array([(0, 0), across, down, across + down]) + np.array([x, y])
    return [*points.min(0).tolist(), *points.max(0).tolist()] if np.isfinite(points).all() else None
