"""The formats by name: recognising them from their files, and writing them."""

import json
import os
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from pydantic import ValidationError

from salv.core.errors import SalvError
from salv.core.files import WORKSPACE
from salv.core.labels import fold
from salv.core.progress import Progress, no_progress
from salv.corpus import coco, cvat_xml, label_studio, labelme, mot, voc, yolo
from salv.corpus.listing import Listing, Notes, read_bytes
from salv.corpus.markup import read_xml
from salv.corpus.picture import Picture


@dataclass(frozen=True)
class Format:
    """`write` takes the path of the first of its `outputs`, or if it has several their folder."""

    title: str
    outputs: tuple[str, ...]
    write: Callable[[Path, Sequence[str], Sequence[Picture]], None]
    holds_crowds: bool = False

    def write_into(self, folder: Path, labels: Sequence[str], pictures: Sequence[Picture]) -> Path:
        """The pictures' names are relative to `folder`. Return the main file or folder."""
        folder.mkdir(parents=True, exist_ok=True)
        for output in (folder / name for name in self.outputs if (folder / name).is_dir()):
            shutil.rmtree(output)
        self.write(folder if len(self.outputs) > 1 else folder / self.outputs[0], labels, pictures)
        return folder / self.outputs[0]


# Of several copies in one folder, the earlier format holds more.
FORMATS = {
    "coco": Format("COCO", ("annotations.json",), coco.write_coco, holds_crowds=True),
    "cvat": Format("CVAT XML", ("annotations.xml",), cvat_xml.write_cvat),
    "label-studio": Format(
        "Label Studio JSON", ("tasks.json", "labelling-config.xml"), label_studio.write_label_studio
    ),
    "voc": Format("Pascal VOC", ("voc",), voc.write_voc, holds_crowds=True),
    "labelme": Format("LabelMe", ("labelme",), labelme.write_labelme),
    "mot": Format("MOT", ("mot",), mot.write_mot, holds_crowds=True),
    "yolo": Format("YOLO", ("data.yaml", "labels"), yolo.write_yolo),
}
_READERS: dict[str, Callable[[Any, str, Listing], None]] = {
    "coco": coco.read_coco,
    "cvat": cvat_xml.read_cvat,
    "label-studio": label_studio.read_label_studio,
    "voc": voc.read_voc,
    "labelme": labelme.read_labelme,
}


def format_named(name: str) -> str:
    plain = fold(name).replace(" ", "-").removeprefix("pascal-").removesuffix("-xml").removesuffix("-json")
    if plain not in FORMATS:
        raise SalvError(f"There is no format {name!r}. Choose one of: {', '.join(FORMATS)}.")
    return plain


def files_under(root: Path, notes: Notes) -> list[str]:
    """Pass over hidden files, SALV's own output, and links that lead outside."""
    found, inside = [], root.resolve()
    for folder, folders, files in os.walk(root):
        prefix = Path(folder).relative_to(root).as_posix() if Path(folder) != root else ""
        for name in [*folders, *files]:
            path = Path(folder, name)
            if name.startswith(".") or name == "__MACOSX":
                continue
            if path.is_symlink() and not Path(os.path.realpath(path)).is_relative_to(inside):
                notes.add("Links skipped, that lead outside the data set", f"{prefix}/{name}".lstrip("/"))
            elif path.is_file():
                found.append(f"{prefix}/{name}".lstrip("/"))
        visible = (name for name in folders if not name.startswith(".") and name != "__MACOSX")
        folders[:] = [name for name in visible if not Path(folder, name, WORKSPACE).exists()]
    return sorted(found)


def read_listings(path: Path, progress: Progress = no_progress) -> list[Listing]:
    """Return what a file, or the files of a folder, hold in each format; the one nearest the top comes first."""
    if not path.exists():
        raise SalvError(f"{path} does not exist.")
    notes, root = Notes(), root_of(path)
    is_alone = path.is_file() and path.suffix.lower() in (".json", ".xml")
    files = [path.name] if is_alone else files_under(root, notes)
    listings: dict[str, Listing] = {name: Listing(name) for name in FORMATS}
    documents = [name for name in files if name.lower().endswith((".json", ".xml"))]
    faults: list[SalvError] = []
    for done, name in enumerate(documents, 1):
        try:
            _read_document(root, name, listings, is_alone)
        except SalvError as error:
            faults.append(error)
            notes.add("Files skipped, that can't be read", str(error))
        progress("Reading annotations", done, len(documents))
    mot.read_mot(root, files, listings["mot"])
    sequences = {PurePosixPath(name).parent for name in listings["mot"].files}
    rest = [name for name in files if not sequences or not _is_of_sequence(name, sequences)]
    try:
        yolo.read_yolo(root, rest, listings["yolo"])
    except SalvError as error:
        listings["yolo"].entries.clear()
        faults.append(error)
        notes.add("Files skipped, that can't be read", str(error))
    found = [
        listing for listing in listings.values() if listing.entries or (listing.files and listing.format != "yolo")
    ]
    if not found:
        titles = ", ".join(own.title for own in FORMATS.values())
        raise faults[0] if faults else SalvError(f"{path} holds no annotations in any of these formats: {titles}.")
    for listing in found:
        listing.notes.take(notes)
    return sorted(found, key=_rank)


def root_of(path: Path) -> Path:
    return path if path.is_dir() else path.parent


def _rank(listing: Listing) -> tuple[bool, int]:
    """A stray empty text file is a valid YOLO label file. The files of single images lie a folder deeper."""
    depth = min(name.count("/") for name in listing.files) - (listing.format in ("voc", "labelme", "yolo", "mot"))
    return not any(entry.marks for entry in listing.entries), max(depth, 0)


def _is_of_sequence(name: str, sequences: set[PurePosixPath]) -> bool:
    folder = PurePosixPath(name).parent
    return folder in sequences or folder.name == "det"


def _read_document(root: Path, name: str, listings: dict[str, Listing], is_alone: bool) -> None:
    path, kind = root / name, None
    if name.lower().endswith(".xml"):
        document: Any = read_xml(path)
        kind = {"annotation": "voc", "annotations": "cvat"}.get(document.tag)
    else:
        try:
            document = json.loads(read_bytes(path))
        except (ValueError, RecursionError) as error:
            raise SalvError(f"{path} is not valid JSON: {error}.") from error
        if isinstance(document, list) and document and isinstance(document[0], dict) and "data" in document[0]:
            kind = "label-studio"
        elif isinstance(document, dict) and "shapes" in document:
            kind = "labelme"
        elif is_alone or (isinstance(document, dict) and {"images", "categories"} <= document.keys()):
            kind = "coco"
    if kind:
        try:
            _READERS[kind](document, name, listings[kind])
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"])) or "the top level"
            raise SalvError(f"{path} is not a {FORMATS[kind].title} file: at {place}: {first['msg']}.") from error
        listings[kind].files.append(name)
