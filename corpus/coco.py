"""COCO detection files."""

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, BeforeValidator, Field, FiniteFloat, ValidationError

from salv.core.boxes import Boxes
from salv.core.errors import SalvError
from salv.core.files import write_atomically

log = logging.getLogger(__name__)

MAX_FILE_BYTES = 2**30

_Id = Annotated[str, BeforeValidator(str)]


class _Category(BaseModel, coerce_numbers_to_str=True):
    id: _Id
    name: str


class _Image(BaseModel):
    id: _Id
    file_name: str
    width: FiniteFloat | None = Field(None, ge=0)
    height: FiniteFloat | None = Field(None, ge=0)
    checked: Any = None


class _Annotation(BaseModel):
    image_id: _Id
    category_id: _Id
    bbox: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
    iscrowd: bool | None = False
    ignore: bool | None = False


class _File(BaseModel):
    images: list[_Image]
    categories: list[_Category] = []
    annotations: list[_Annotation] = []


@dataclass
class Entry:
    """One image as its file describes it, in pixels. A crowd is a region of objects that have no boxes."""

    file_name: str
    size: tuple[float, float] | None
    xyxy: list[list[float]] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    crowd: list[bool] = field(default_factory=list)


@dataclass(frozen=True)
class Picture:
    """One image to write. `proposed` has a flag for each box. Each crowd has a label, like a box."""

    file_name: str
    width: int
    height: int
    boxes: Boxes
    checked: bool
    proposed: NDArray[np.bool_]
    crowds: Boxes = field(default_factory=Boxes.of)


def read_coco(path: Path) -> tuple[list[str], list[Entry]]:
    """Return the file's category names and its images."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise SalvError(f"{path} is larger than {MAX_FILE_BYTES // 2**20} MiB, which is SALV's limit.")
    try:
        coco = _File.model_validate(json.loads(path.read_bytes()))
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "the top level"
        raise SalvError(f"{path} is not a COCO file: at {place}: {first['msg']}.") from error
    except (ValueError, RecursionError) as error:
        raise SalvError(f"{path} is not valid JSON: {error}.") from error

    if unchecked := sum(image.checked is False for image in coco.images):
        log.warning(
            '%s marks %d images as "checked": false, yet every image listed counts as checked. '
            "If nobody has looked at them, remove them and run again.",
            *(path, unchecked),
        )
    names = {category.id: category.name for category in coco.categories}
    entries = {
        image.id: Entry(image.file_name, (image.width, image.height) if image.width and image.height else None)
        for image in coco.images
    }
    if len(entries) < len(coco.images) or len(names) < len({(c.id, c.name) for c in coco.categories}):
        raise SalvError(f"{path} gives one id to two images, or to two categories.")
    for position, note in enumerate(coco.annotations):
        if note.image_id not in entries:
            raise SalvError(f"{path}: annotations.{position} is on image {note.image_id}, which is not listed.")
        if note.category_id not in names:
            raise SalvError(f"{path}: annotations.{position} has category {note.category_id}, which is not listed.")
        x, y, width, height = note.bbox
        entry = entries[note.image_id]
        # Some editors give a negative width to a box that was drawn from right to left.
        entry.xyxy.append([min(x, x + width), min(y, y + height), max(x, x + width), max(y, y + height)])
        entry.labels.append(names[note.category_id])
        entry.crowd.append(bool(note.iscrowd or note.ignore))
    return list(names.values()), list(entries.values())


def write_coco(path: Path, labels: Sequence[str], pictures: Sequence[Picture]) -> None:
    """Mark each image as `checked` or not, and give each proposed box `proposed`, its `score` and its `classes`."""
    categories = {name: number for number, name in enumerate(labels, 1)}
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for number, picture in enumerate(pictures, 1):
        size = {"width": picture.width, "height": picture.height}
        images.append({"id": number, "file_name": picture.file_name, **size, "checked": picture.checked})
        for crowd, boxes in enumerate((picture.boxes, picture.crowds)):
            flags = [False] * len(boxes) if crowd else picture.proposed.tolist()
            for ((left, top, right, bottom), label, score), track, classes, proposed in zip(
                boxes.rows(), boxes.tracks.tolist(), boxes.classes, flags, strict=True
            ):
                width, height = (right - left) * picture.width, (bottom - top) * picture.height
                bbox = left * picture.width, top * picture.height, width, height
                annotations.append(
                    {
                        "id": len(annotations) + 1,
                        "image_id": number,
                        "category_id": categories[label],
                        "bbox": [round(value, 2 if proposed else 6) for value in bbox],
                        "area": round(width * height, 2),
                        "iscrowd": crowd,
                        **({"track_id": track} if track else {}),
                        "proposed": proposed,
                        **({"score": round(score, 4)} if proposed else {}),
                        **({"classes": classes} if classes else {}),
                    }
                )
    coco = {
        "info": {"description": "Labelled with SALV. Boxes marked as proposed were not checked by a person."},
        "categories": [{"id": number, "name": name} for name, number in categories.items()],
        "images": images,
        "annotations": annotations,
    }
    write_atomically(path, json.dumps(coco).encode())
