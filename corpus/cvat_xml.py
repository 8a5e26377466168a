"""CVAT's XML 1.1, for images and for video."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from salv.core.boxes import enclosing_turned
from salv.core.errors import SalvError
from salv.core.files import write_atomically
from salv.core.recording import MAX_FRAMES
from salv.corpus.listing import Entry, Listing, Mark, enclosing, track_of
from salv.corpus.markup import add, as_bytes, attributes_of, number_of
from salv.corpus.picture import Picture, plain

_SIDES = ("xtl", "ytl", "xbr", "ybr")


def read_cvat(root: Element, name: str, listing: Listing) -> None:
    labels = root.findall("meta/*/labels/label")
    listing.declare(own.findtext("name") or "" for own in labels if own.findtext("type") not in ("tag", "skeleton"))
    try:
        for image in root.findall("image"):
            size = number_of(image.get("width", "0")), number_of(image.get("height", "0"))
            marks = [mark for shape in image if (mark := _mark(shape, shape, name, listing))]
            checked = image.get("checked") != "no"
            entry = Entry(
                image.get("name", ""), size if min(size) > 0 else None, marks, checked=checked, listed_in=name
            )
            listing.entries.append(entry)
        listing.entries += _frames(root, name, listing)
    except ValueError as error:
        raise SalvError(f"{name} is not CVAT's XML: {error}.") from error


def _frames(root: Element, name: str, listing: Listing) -> list[Entry]:
    """CVAT writes a track's box on every frame. Other tools write only key frames, so the rest are filled in."""
    frames: dict[tuple[str, int], list[Mark]] = defaultdict(list)
    for number, track in enumerate(root.findall("track")):
        shapes, task = sorted(track, key=lambda shape: int(shape.get("frame", 0))), track.get("task_id", "")
        marks = [_mark(shape, track, name, listing) for shape in shapes]
        for place, (shape, mark) in enumerate(zip(shapes, marks, strict=True)):
            if mark is None or shape.get("outside") == "1":
                continue
            start, following = int(shape.get("frame", 0)), marks[place + 1] if place + 1 < len(marks) else None
            end = int(shapes[place + 1].get("frame", 0)) if following else start + 1
            if not 0 <= start <= end <= MAX_FRAMES:
                raise ValueError(f"frame {end} is out of range")
            mark = mark._replace(track=track_of(track.get("id", number)) + 1)
            frames[task, start].append(mark)
            if end > start + 1 and following:
                between = np.linspace(mark.xyxy, following.xyxy, end - start + 1)[1:-1].tolist()
                for frame, box in enumerate(between, start + 1):
                    frames[task, frame].append(mark._replace(xyxy=tuple(box)))
    folder = name.rpartition("/")[0]
    return [
        Entry(
            f"frame_{frame:06d}.png",
            None,
            marks,
            listed_in=name,
            video=f"{folder}/{task}".strip("/") or ".",
            frame=frame,
        )
        for (task, frame), marks in sorted(frames.items())
    ]


def _mark(shape: Element, owner: Element, name: str, listing: Listing) -> Mark | None:
    def numbers(*keys: str) -> list[float]:
        return [number_of(shape.get(key)) for key in keys]

    if shape.tag == "box":
        left, top, right, bottom = numbers(*_SIDES)
    elif shape.tag == "polygon":
        points = [[float(value) for value in point.split(",")] for point in shape.get("points", "").split(";")]
        left, top, right, bottom = enclosing(*zip(*points, strict=True))
    elif shape.tag == "ellipse":
        x, y, across, down = numbers("cx", "cy", "rx", "ry")
        left, top, right, bottom = x - across, y - down, x + across, y + down
    elif shape.tag == "mask":
        left, top, width, height = numbers("left", "top", "width", "height")
        right, bottom = left + width, top + height
    else:
        listing.notes.add("Lines and points skipped", name, int(shape.tag not in ("tag", "attribute")))
        return None
    turn = number_of(shape.get("rotation", "0"))
    listing.notes.add("Outlines turned into boxes", name, int(shape.tag != "box" or turn != 0))
    box = enclosing_turned(enclosing((left, right), (top, bottom)), turn, shape.tag == "ellipse")
    extras = {own.get("name"): own.text for own in shape.findall("attribute")}
    is_proposed = owner.get("source") == "auto" or ("score" in extras and owner.get("source") != "manual")
    score = number_of(extras.get("score", "1")) if is_proposed else None
    return Mark(box, owner.get("label", ""), False, track_of(extras.get("track_id")), score, extras.get("origin") or "")


def write_cvat(path: Path, labels: Sequence[str], pictures: Sequence[Picture]) -> None:
    """One whole video is written as tracks, and anything else as images."""
    root = Element("annotations")
    SubElement(root, "version").text = "1.1"
    is_video = len({own.video for own in pictures}) == 1 and [own.frame for own in pictures] == [*range(len(pictures))]
    mode = "interpolation" if is_video else "annotation"
    listed = SubElement(add(SubElement(root, "meta"), "task", {"size": len(pictures), "mode": mode}), "labels")
    for label in labels:
        add(listed, "label", {"name": label, "type": "rectangle"})
    if is_video:
        _add_tracks(root, pictures)
    # Where a name fits no image of the task, CVAT goes by the id. Files uploaded without folders are in this order.
    by_name = sorted(pictures, key=lambda picture: picture.file_name.rpartition("/")[2])
    for number, picture in enumerate(() if is_video else by_name):
        fields = {
            "id": number,
            "name": picture.file_name.removeprefix("images/"),
            "width": picture.width,
            "height": picture.height,
        }
        image = SubElement(root, "image", {name: str(value) for name, value in fields.items()})
        image.attrib |= {} if picture.checked else {"checked": "no"}
        for mark in picture.marks():
            _add_box(image, mark, label=mark.label, source="manual" if mark.score is None else "auto")
    write_atomically(path, as_bytes(root))


def _add_tracks(root: Element, pictures: Sequence[Picture]) -> None:
    tracks: dict[object, dict[int, Mark]] = defaultdict(dict)
    for frame, picture in enumerate(pictures):
        for place, mark in enumerate(picture.marks()):
            key = (mark.track, mark.label) if mark.track else (frame, place, "alone")
            tracks[(frame, place, "alone") if frame in tracks.get(key, ()) else key][frame] = mark
    for number, marks in enumerate(tracks.values()):
        kinds = {mark.score is None for mark in marks.values()}
        source = "semi-auto" if len(kinds) > 1 else "manual" if True in kinds else "auto"
        track = SubElement(root, "track", id=str(number), label=next(iter(marks.values())).label, source=source)
        for frame, mark in marks.items():
            _add_box(track, mark._replace(track=0), frame=str(frame), keyframe="1", outside="0")
            if frame + 1 not in marks and frame + 1 < len(pictures):
                _add_box(track, Mark(mark.xyxy, ""), frame=str(frame + 1), keyframe="1", outside="1")


def _add_box(parent: Element, mark: Mark, **fields: str) -> None:
    sides = dict(zip(_SIDES, map(plain, mark.xyxy), strict=True))
    box = SubElement(parent, "box", {**fields, "occluded": "0", **sides, "z_order": "0"})
    for name, value in attributes_of(mark).items():
        SubElement(box, "attribute", name=name).text = str(value)
