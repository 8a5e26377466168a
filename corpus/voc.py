"""Pascal VOC, as LabelImg writes it: one XML file an image. Coordinates are taken as they stand, with no shift."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from xml.etree.ElementTree import Element, SubElement

from salv.corpus.listing import Entry, Listing, Mark, enclosing, track_of
from salv.corpus.markup import add, as_bytes, attributes_of, number_of
from salv.corpus.picture import Picture, own_files, plain

_SIDES = ("xmin", "ymin", "xmax", "ymax")


def read_voc(root: Element, name: str, listing: Listing) -> None:
    """People rename an image together with its XML file, and leave the name inside as it was."""
    stated = (root.findtext("filename") or "").strip()
    own = PurePosixPath(name).with_suffix(PurePosixPath(stated).suffix or ".jpg")
    entry = Entry(str(own), checked=root.get("checked") != "no", listed_in=name, alias=stated)
    with suppress(ValueError):
        size = number_of(root.findtext("size/width")), number_of(root.findtext("size/height"))
        entry.size = size if min(size) > 0 else None
    for element in root.findall("object"):
        extras = {own.findtext("name"): own.findtext("value") for own in element.findall("attributes/attribute")}
        try:
            left, top, right, bottom = (number_of(element.findtext(f"bndbox/{side}")) for side in _SIDES)
            score = number_of(extras["score"]) if "score" in extras else None
        except ValueError:
            listing.notes.add("Objects skipped, that have no box", name)
            entry.checked = False
            continue
        box, label = enclosing((left, right), (top, bottom)), (element.findtext("name") or "").strip()
        track = track_of(extras.get("track_id"))
        entry.marks.append(Mark(box, label, extras.get("iscrowd") == "1", track, score, extras.get("origin") or ""))
    listing.entries.append(entry)


def write_voc(folder: Path, labels: Sequence[str], pictures: Sequence[Picture]) -> None:
    """A crowd is `difficult`, which VOC's scoring leaves out."""
    for picture, path in own_files(folder, pictures, ".xml"):
        root = Element("annotation", {} if picture.checked else {"checked": "no"})
        SubElement(root, "folder").text = PurePosixPath(picture.file_name).parent.name
        SubElement(root, "filename").text = PurePosixPath(picture.file_name).name
        if picture.why:
            add(root, "source", {"annotation": picture.why})
        add(root, "size", {"width": picture.width, "height": picture.height, "depth": 3})
        for mark in picture.marks(crowds=True):
            element = add(root, "object", {"name": mark.label, "truncated": 0, "difficult": int(mark.crowd)})
            add(element, "bndbox", dict(zip(_SIDES, map(plain, mark.xyxy), strict=True)))
            if extras := attributes_of(mark):
                attributes = SubElement(element, "attributes")
                for name, value in extras.items():
                    add(attributes, "attribute", {"name": name, "value": value})
        path.write_bytes(as_bytes(root))
