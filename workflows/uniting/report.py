"""The report on a union: one HTML file, which needs nothing else to open."""

import base64
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from salv.core.images import read_image
from salv.corpus.dataset import DataSet
from salv.corpus.formats import FORMATS
from salv.workflows.pages import write_page
from salv.workflows.uniting.crops import crop_of
from salv.workflows.uniting.filling import AWAITING, FILLED, REVIEWED, Answer, Filling
from salv.workflows.uniting.items import Item
from salv.workflows.uniting.mapping import LabelMap
from salv.workflows.uniting.thresholds import ACCEPTED

_CROP_SIDE = 96
_CROPS_A_LABEL, _MOST_CROPS = 4, 1200


@dataclass(frozen=True)
class Outcome:
    """`originals` are the pictures as their sets have them. `before` and `after` hold average precisions by label."""

    sets: Sequence[DataSet]
    notes: Sequence[str]
    mapping: LabelMap
    labels: Sequence[str]
    originals: Sequence[Item]
    completed: Sequence[Item]
    filling: Filling
    answers: Sequence[Answer]
    before: Mapping[str, float]
    after: Mapping[str, float]

    def counts(self) -> Counter[tuple[str, str]]:
        """Count the boxes by label, and by where they came from: "" for a data set."""
        found: Counter[tuple[str, str]] = Counter()
        for picture in (item.picture for item in self.completed):
            labels = [*picture.boxes.labels.tolist(), *picture.crowds.labels.tolist()]
            for place, (label, origin) in enumerate(zip(labels, picture.origins, strict=True)):
                if origin in (FILLED, REVIEWED, AWAITING) or place < len(picture.boxes):
                    found[label, origin if origin in (FILLED, REVIEWED, AWAITING) else ""] += 1
        return found

    def mean_precisions(self) -> tuple[float, float] | None:
        return (fmean(self.before.values()), fmean(self.after.values())) if self.before else None


def write_report(path: Path, outcome: Outcome) -> None:
    members = defaultdict(list)
    crops = _example_crops(outcome.originals)
    for source, own in outcome.mapping.items():
        for label, (name, why) in own.items():
            members[name].append({"source": source, "label": label, "why": why, "crops": crops[source, label]})
    counts, filling = outcome.counts(), outcome.filling
    rows = [
        {
            "label": label,
            "counts": [counts[label, origin] for origin in ("", FILLED, REVIEWED, AWAITING)],
            "held_out": filling.held_out.get(label, 0),
            "threshold": filling.curves.score_for(label, ACCEPTED) if filling.candidates else None,
            "before": outcome.before.get(label),
            "after": outcome.after.get(label),
        }
        for label in outcome.labels
    ]
    template, rejected = Path(__file__).with_name("report.html"), sum(not answer.xyxyn for answer in outcome.answers)
    write_page(path, template, outcome=outcome, members=members, rows=rows, rejected=rejected, formats=FORMATS)


def _example_crops(items: Sequence[Item]) -> dict[tuple[str, str], list[str]]:
    """One a picture for each label of each set, in base 64."""
    crops: dict[tuple[str, str], list[str]] = defaultdict(list)
    kinds = {(item.source, label) for item in items for label in item.picture.boxes.labels.tolist()}
    most = min(_CROPS_A_LABEL, max(1, _MOST_CROPS // max(len(kinds), 1)))
    for item in sorted(items, key=lambda item: item.key):
        boxes = {label: box for box, label, _ in item.picture.boxes.rows() if len(crops[item.source, label]) < most}
        pixels = read_image(item.image) if boxes else None
        for label, box in boxes.items():
            assert pixels is not None
            crops[item.source, label].append(base64.b64encode(crop_of(pixels, box, _CROP_SIDE)).decode())
    return crops
