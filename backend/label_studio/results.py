"""Boxes to and from Label Studio's regions, whose coordinates are per cent of the upright image."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from salv.backend.label_studio.config import Config
from salv.backend.remote import Json
from salv.core.boxes import Boxes, Floats
from salv.core.classes import Chances, in_words
from salv.core.frames import Sighting
from salv.corpus.regions import geometry_of, regions_in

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
    scores = boxes.scored_for_labels().scores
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


@dataclass(frozen=True)
class Reading:
    """A box without a label is an `unknown` region. A label drawn in another shape is `unsure` everywhere."""

    boxes: Boxes
    unknown: list[list[float]]
    unsure: list[str]

    def as_document(self) -> Json:
        return {"boxes": self.boxes.as_lists(), "unknown": self.unknown, "unsure": self.unsure}


def read_result(result: Any, config: Config) -> Reading:
    xyxyn, labels, unknown, unsure = [], [], [], set()
    for box, names, parts in regions_in(result, config.image):
        if box and names:
            xyxyn.append(box)
            labels.append(next((name for name in names if name in config.controls), names[0]))
        elif box:
            unknown.append(box)
        elif not any("keypoint" in str(part.get("type")) for part in parts):
            unsure.update(names)
    return Reading(Boxes.of(xyxyn, labels), unknown, sorted(unsure))
