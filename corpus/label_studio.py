"""Label Studio's JSON: a list of tasks, as it exports and imports them."""

import json
import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import parse_qs, quote, unquote, urlsplit
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from pydantic import BaseModel, TypeAdapter

from salv.core.files import write_atomically
from salv.core.images import IMAGE_SUFFIXES
from salv.corpus.listing import Entry, Listing, Mark, enclosing, track_of
from salv.corpus.picture import Picture
from salv.corpus.regions import Json, Region, geometry_of, regions_in

# Label Studio puts this before the name of a file that is uploaded.
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")
_TRACK, _ORIGIN = "track ", "from "


class _Answer(BaseModel):
    result: list[Any] | None = None
    was_cancelled: bool = False
    ground_truth: bool = False
    updated_at: str | None = None


class _Task(BaseModel):
    data: dict[str, Any]
    annotations: list[_Answer] = []
    # An export may list only their ids.
    predictions: list[_Answer | int] = []
    meta: dict[str, Any] | None = None


_TASKS = TypeAdapter(list[_Task])


def read_label_studio(document: Any, name: str, listing: Listing) -> None:
    """Of several annotations, ground truth counts, or else the latest. With none, the last prediction does."""
    for place, task in enumerate(_TASKS.validate_python(document)):
        names = (_file_name(value) for value in task.data.values() if isinstance(value, str))
        image = next((own for own in names if PurePosixPath(own).suffix.lower() in IMAGE_SUFFIXES), None)
        if image is None:
            listing.notes.add("Tasks skipped, that name no image", f"{name}: task {place + 1}")
            continue
        answers = sorted(
            (a for a in task.annotations if not a.was_cancelled), key=lambda a: (a.ground_truth, a.updated_at or "")
        )
        results = [own.result for own in answers or task.predictions if isinstance(own, _Answer)]
        meta = task.meta or {}
        checked = bool(answers and meta.get("checked", True))
        alias = _UPLOAD_PREFIX.sub("", PurePosixPath(image).name)
        entry = Entry(image, in_shares=True, checked=checked, listed_in=name, alias=alias)
        if isinstance(video := meta.get("video"), str) and isinstance(meta.get("frame"), int):
            entry.video, entry.frame = video, meta["frame"]
        for region in regions_in(results[-1] if results else []):
            if mark := _mark(region, bool(answers), meta.get("proposed") or ()):
                entry.marks.append(mark)
                listing.notes.add("Outlines turned into boxes", image, int(region.box is None))
            elif region.box or region.names:
                listing.notes.add("Regions skipped, that are no box or have no label", image)
                entry.checked = False
        listing.entries.append(entry)


def _file_name(location: str) -> str:
    try:
        url = urlsplit(location.strip())
    except ValueError:
        return ""
    return parse_qs(url.query).get("d", [unquote(url.path)])[0]


def _mark(region: Region, is_submitted: bool, proposed: Sequence[str]) -> Mark | None:
    """Whatever a person submitted is theirs, unless SALV put a proposal among it that is still as it was."""
    part, box = region.parts[0], region.box
    try:
        if box is None and "points" in part["value"]:
            box = [share / 100 for share in enclosing(*zip(*part["value"]["points"], strict=True))]
        notes = [str(text) for text in (part.get("meta") or {}).get("text", ())]
        is_proposed = not is_submitted or (part.get("id") in proposed and part.get("origin") == "prediction")
        score = float(1 if part.get("score") is None else part["score"]) if is_proposed else None
    except (TypeError, ValueError, AttributeError):
        return None
    if not (box and region.names):
        return None
    track, origin = (
        next((n.removeprefix(start) for n in notes if n.startswith(start)), "") for start in (_TRACK, _ORIGIN)
    )
    return Mark(enclosing(box[::2], box[1::2]), region.names[0], False, track_of(track), score, origin)


def labelling_config(labels: Sequence[str], header: str = "") -> str:
    view = Element("View")
    if header:
        SubElement(view, "Header", value=header)
    SubElement(view, "Image", name="image", value="$image")
    group = SubElement(view, "RectangleLabels", name="label", toName="image")
    for label in labels:
        SubElement(group, "Label", value=label)
    indent(view)
    return tostring(view, "unicode")


def task_of(picture: Picture, address: str) -> Json:
    """Return a task that fits `labelling_config`. With no word from a person, its boxes are a prediction."""
    size, regions = (picture.width, picture.height) * 2, []
    for place, mark in enumerate(picture.marks()):
        notes = [f"{start}{value}" for start, value in ((_TRACK, mark.track), (_ORIGIN, mark.origin)) if value]
        shares = [pixels / side for pixels, side in zip(mark.xyxy, size, strict=True)]
        regions.append(
            {
                "id": f"box{place}",
                "from_name": "label",
                "to_name": "image",
                "type": "rectanglelabels",
                "original_width": picture.width,
                "original_height": picture.height,
                "image_rotation": 0,
                "value": geometry_of(shares) | {"rectanglelabels": [mark.label]},
                **({"origin": "manual"} if mark.score is None else {"origin": "prediction", "score": mark.score}),
                **({"meta": {"text": notes}} if notes else {}),
            }
        )
    video = {"video": picture.video, "frame": picture.frame} if picture.video else {}
    task: Json = {"data": {"image": address}, "meta": video}
    if not picture.checked and picture.proposed.all():
        return task | {"predictions": [{"result": regions, "model_version": "SALV"}]}
    meta = {"checked": picture.checked, "proposed": [own["id"] for own in regions if "score" in own]}
    return task | {"annotations": [{"result": regions}], "meta": video | meta}


def write_label_studio(folder: Path, labels: Sequence[str], pictures: Sequence[Picture]) -> None:
    """The tasks name their images as local files, below LOCAL_FILES_DOCUMENT_ROOT."""
    tasks = [task_of(own, f"/data/local-files/?d={quote(own.file_name, errors='replace')}") for own in pictures]
    write_atomically(folder / "tasks.json", json.dumps(tasks).encode())
    write_atomically(folder / "labelling-config.xml", labelling_config(labels).encode(errors="replace"))
