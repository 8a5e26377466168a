"""Writing the kept frames' annotations. A file that a person has edited is never replaced."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from salv.core.boxes import Boxes
from salv.core.errors import SalvError
from salv.core.files import file_digest, write_atomically
from salv.core.frames import Check
from salv.corpus.formats import FORMATS
from salv.corpus.picture import Picture
from salv.workflows.mining.collection import IMAGES, Collection
from salv.workflows.mining.finds import Find

# These have a file for each image, which people's tools save in place.
_PER_IMAGE = ("voc", "labelme", "labels")


def picture_of(find: Find, check: Check | None = None) -> Picture:
    boxes = check.boxes if check else Boxes.of(**find.boxes)
    picture = Picture(find.name, *find.size, boxes, check is not None, np.full(len(boxes), check is None))
    return replace(picture, video=find.source, frame=find.number, why=find.why)


def edited_files(collection: Collection) -> set[str]:
    """Return the output files that differ from what SALV wrote, by their paths from the output folder."""
    paths = {name: collection.out / name for name in collection.record.written}
    return {
        name for name, path in paths.items() if path.exists() and file_digest(path) not in _digests(collection, name)
    }


def _digests(collection: Collection, name: str) -> list[str]:
    return collection.record.written[name].split()


def refuse_overwriting(collection: Collection) -> None:
    for name in sorted(edited_files(collection)):
        if name.partition("/")[0] not in _PER_IMAGE:
            raise SalvError(
                f"{collection.out / name} has been edited, and this run would replace it. Give it another name. If it "
                "holds the frames that you checked, and only those, pass it with --checked."
            )


def write_annotations(collection: Collection, labels: Sequence[str], checks: Mapping[str, Check]) -> Path:
    """Return the main file or folder. A frame whose image a person has deleted is left out."""
    out, record = collection.out, collection.record
    kind, draft = FORMATS[record.output], out / ".draft"
    finds = [find for find in record.finds if find.settled and collection.path(find.name).exists()]
    pictures = [picture_of(find, checks.get(find.name)) for find in sorted(finds, key=lambda find: find.name)]
    if record.output != "coco":
        pictures = [replace(own, file_name=f"{IMAGES}/{own.file_name}") for own in pictures]
    used = dict.fromkeys([*labels, *(label for own in pictures for label in own.boxes.labels.tolist())])
    shutil.rmtree(draft, ignore_errors=True)
    kind.write_into(draft, list(used), pictures)
    new = {path.relative_to(draft).as_posix(): file_digest(path) for path in draft.rglob("*") if path.is_file()}
    edited = edited_files(collection) | {name for name in new.keys() - record.written.keys() if (out / name).exists()}
    # Both versions are on record while the files change, so that a crash can't make one look edited.
    before = record.written
    record.written = before | {name: f"{before.get(name, '')} {own}" for name, own in new.items() if name not in edited}
    collection.save()
    for name in before.keys() - new.keys() - edited:
        (out / name).unlink(missing_ok=True)
    for name in new.keys() - edited:
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        (draft / name).replace(out / name)
    shutil.rmtree(draft)
    record.written = new | {name: before.get(name, "") for name in edited}
    collection.save()
    unchecked = (find.name for find in finds if not (find.name in checks or find.dismissed))
    write_atomically(out / "next.txt", "".join(f"{name}\n" for name in unchecked).encode())
    return out / kind.outputs[0]
