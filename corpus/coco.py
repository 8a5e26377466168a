"""COCO detection files."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field, FiniteFloat

from salv.core.errors import SalvError
from salv.core.files import write_atomically
from salv.corpus.listing import Entry, Listing, Mark, enclosing, track_of
from salv.corpus.picture import Picture

_Id = Annotated[str, BeforeValidator(str)]


class _Category(BaseModel, coerce_numbers_to_str=True):
    id: _Id
    name: str


class _Image(BaseModel, coerce_numbers_to_str=True):
    id: _Id
    file_name: str
    width: FiniteFloat | None = Field(None, ge=0)
    height: FiniteFloat | None = Field(None, ge=0)
    checked: Any = None
    video_id: str | None = None
    frame_id: int | None = None


class _Annotation(BaseModel):
    image_id: _Id
    category_id: _Id
    bbox: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
    iscrowd: bool | None = False
    ignore: bool | None = False
    track_id: Any = None
    score: FiniteFloat | None = None
    proposed: bool | None = None
    origin: Any = ""
    attributes: Any = None


class _File(BaseModel):
    images: list[_Image]
    categories: list[_Category] = []
    annotations: list[_Annotation] = []


def read_coco(document: Any, name: str, listing: Listing) -> None:
    coco = _File.model_validate(document)
    names = {category.id: category.name for category in coco.categories}
    entries = {
        image.id: Entry(
            image.file_name,
            (image.width, image.height) if image.width and image.height else None,
            checked=image.checked is not False,
            listed_in=name,
            video=image.video_id or "",
            frame=image.frame_id,
        )
        for image in coco.images
    }
    if len(entries) < len(coco.images) or len(names) < len({(c.id, c.name) for c in coco.categories}):
        raise SalvError(f"{name} gives one id to two images, or to two categories.")
    for position, note in enumerate(coco.annotations):
        if note.image_id not in entries:
            listing.notes.add("Boxes skipped, on an image that is not listed", f"{name}: annotations.{position}")
        elif note.category_id not in names:
            listing.notes.add("Boxes skipped, of a category that is not listed", f"{name}: annotations.{position}")
            entries[note.image_id].checked = False
        else:
            entries[note.image_id].marks.append(_mark(note, names[note.category_id]))
    listing.declare(names.values())
    listing.entries += entries.values()


def _mark(note: _Annotation, label: str) -> Mark:
    """Some tools give a person's boxes a score of 1. CVAT counts its track ids from 0, among the attributes."""
    x, y, width, height = note.bbox
    of_cvat = note.attributes.get("track_id") if isinstance(note.attributes, dict) else None
    track = track_of(note.track_id) or track_of(of_cvat + 1 if isinstance(of_cvat, int) else 0)
    proposed = note.score not in (None, 1) if note.proposed is None else note.proposed
    score = (1.0 if note.score is None else note.score) if proposed else None
    box = enclosing((x, x + width), (y, y + height))
    return Mark(box, label, bool(note.iscrowd or note.ignore), track, score, str(note.origin or ""))


def write_coco(path: Path, labels: Sequence[str], pictures: Sequence[Picture]) -> None:
    """Mark each image as `checked` or not, and give each proposed box `proposed`, its `score` and its `classes`."""
    categories = {name: number for number, name in enumerate(labels, 1)}
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for number, picture in enumerate(pictures, 1):
        size = {"width": picture.width, "height": picture.height}
        video = {"video_id": picture.video, "frame_id": picture.frame} if picture.video else {}
        about = {"checked": picture.checked, **video, **({"why": picture.why} if picture.why else {})}
        images.append({"id": number, "file_name": picture.file_name, **size, **about})
        for place, mark in enumerate(picture.marks(crowds=True)):
            left, top, right, bottom = mark.xyxy
            classes = None if mark.crowd else picture.boxes.classes[place]
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": number,
                    "category_id": categories[mark.label],
                    "bbox": [left, top, round(right - left, 6), round(bottom - top, 6)],
                    "area": round((right - left) * (bottom - top), 2),
                    "iscrowd": int(mark.crowd),
                    **({"track_id": mark.track} if mark.track else {}),
                    "proposed": mark.score is not None,
                    **({} if mark.score is None else {"score": mark.score}),
                    **({"classes": classes} if classes else {}),
                    **({"origin": mark.origin} if mark.origin else {}),
                }
            )
    coco = {
        "info": {"description": "Labelled with SALV. Boxes marked as proposed were not checked by a person."},
        "categories": [{"id": number, "name": name} for name, number in categories.items()],
        "images": images,
        "annotations": annotations,
    }
    write_atomically(path, json.dumps(coco).encode())
