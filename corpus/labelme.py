"""LabelMe: one JSON file an image."""

import json
import math
import os
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from pydantic import BaseModel, Field, FiniteFloat

from salv.corpus.listing import Entry, Listing, Mark, enclosing, track_of
from salv.corpus.picture import Picture, own_files

_OUTLINES = ("polygon", "circle", "mask", "rotation", "oriented_rectangle")


class _Shape(BaseModel, coerce_numbers_to_str=True):
    label: str
    points: list[tuple[FiniteFloat, FiniteFloat]]
    shape_type: str | None = "polygon"
    group_id: Any = None
    score: FiniteFloat | None = None
    origin: Any = ""


class _File(BaseModel):
    shapes: list[_Shape]
    image: str = Field(alias="imagePath")
    width: FiniteFloat | None = Field(None, alias="imageWidth")
    height: FiniteFloat | None = Field(None, alias="imageHeight")
    flags: dict[str, Any] | None = None


def read_labelme(document: Any, name: str, listing: Listing) -> None:
    file = _File.model_validate(document)
    own = PurePosixPath(name).with_suffix(PurePosixPath(file.image).suffix or ".jpg")
    size = (file.width, file.height) if file.width and file.height else None
    entry = Entry(str(own), size, checked=(file.flags or {}).get("checked", True), listed_in=name, alias=file.image)
    for shape in file.shapes:
        kind, points = shape.shape_type or "polygon", shape.points
        if kind not in ("rectangle", *_OUTLINES) or len(points) < 2:
            listing.notes.add("Lines and points skipped", name)
            continue
        listing.notes.add("Outlines turned into boxes", name, int(kind in _OUTLINES))
        if kind == "circle":
            (x, y), radius = points[0], math.dist(*points[:2])
            points = [(x - radius, y - radius), (x + radius, y + radius)]
        box = enclosing(*zip(*points, strict=True))
        entry.marks.append(
            Mark(box, shape.label, False, track_of(shape.group_id), shape.score, str(shape.origin or ""))
        )
    listing.entries.append(entry)


def write_labelme(folder: Path, labels: Sequence[str], pictures: Sequence[Picture]) -> None:
    """The images are beside `folder`. LabelMe keeps fields that it does not know."""
    for picture, path in own_files(folder, pictures, ".json"):
        shapes: list[dict[str, Any]] = [
            {
                "label": mark.label,
                "points": [mark.xyxy[:2], mark.xyxy[2:]],
                "group_id": mark.track or None,
                "shape_type": "rectangle",
                "flags": {},
                **({} if mark.score is None else {"score": mark.score}),
                **({"origin": mark.origin} if mark.origin else {}),
            }
            for mark in picture.marks()
        ]
        document = {
            "version": "5.0.0",
            "flags": {"checked": picture.checked},
            "shapes": shapes,
            "imagePath": os.path.relpath(picture.path or folder.parent / picture.file_name, path.parent),
            "imageData": None,
            "imageHeight": picture.height,
            "imageWidth": picture.width,
            **({"why": picture.why} if picture.why else {}),
        }
        path.write_text(json.dumps(document, indent=2), encoding="utf-8")
