"""YOLO data sets, as Ultralytics and Darknet train on them."""

from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import numpy as np
import yaml

from salv.core.boxes import areas, centres, sides
from salv.core.errors import SalvError
from salv.corpus.listing import Entry, Listing, Mark, enclosing, is_title, numbers_in, read_bytes, read_lines
from salv.corpus.picture import Picture, own_files

_NAME_FILES = ("classes.txt", "_darknet.labels", "labels.txt")
_OTHER_FILES = (*_NAME_FILES, "train.txt", "val.txt", "valid.txt", "test.txt", "trainval.txt", "next.txt")
# A corner may lie a little outside the picture. Much more than that is in pixels.
_MOST_SHARE = 3


def read_yolo(root: Path, files: Sequence[str], listing: Listing) -> None:
    names = _read_names(root, files)
    for name in files:
        file = PurePosixPath(name.casefold())
        if file.suffix != ".txt" or file.name in _OTHER_FILES or file.name.startswith(("readme", "licen")):
            continue
        lines = read_lines(root / name)
        rows = [(line, _mark(numbers_in(line), names, name, listing)) for line in lines]
        marks = [mark for _, mark in rows if mark]
        if lines and not marks and not any(map(numbers_in, lines)):
            listing.notes.add("Text files skipped, that hold no boxes", name)
            continue
        broken = [line for line, mark in rows if not mark and not is_title(line)]
        listing.notes.add("Lines skipped, that are no box", name, len(broken))
        listing.notes.add("Title lines passed over", name, len(lines) - len(marks) - len(broken))
        listing.entries.append(Entry(name, None, marks, in_shares=True, checked=not broken, listed_in=name))
        listing.files.append(name)
    listing.declare(names.values())


def _mark(row: list[float] | None, names: dict[int, str], file: str, listing: Listing) -> Mark | None:
    """A sixth number is a score. More are the corners of an outline, or else a box and its key points."""
    if not row or len(row) < 5 or not (row[0].is_integer() and row[0] >= 0):
        return None
    if not all(abs(value) <= _MOST_SHARE for value in row[1:]):
        return None
    if names and int(row[0]) not in names:
        listing.notes.add("Boxes named by their number, which the list of names lacks", file)
    label = names.get(int(row[0]), str(int(row[0])))
    has_key_points = len(row) > 7 and (len(row) - 5) % 3 == 0 and set(row[7::3]) <= {0, 1, 2}
    if len(row) > 6 and len(row) % 2 and not has_key_points:
        listing.notes.add("Outlines turned into boxes", file)
        return Mark(enclosing(row[1::2], row[2::2]), label)
    x, y, width, height = row[1:5]
    box = enclosing((x - width / 2, x + width / 2), (y - height / 2, y + height / 2))
    return Mark(box, label, score=row[5] if len(row) == 6 else None)


def _read_names(root: Path, files: Sequence[str]) -> dict[int, str]:
    """Take the file nearest the top."""
    for name in sorted(files, key=lambda name: name.count("/")):
        file = PurePosixPath(name.casefold())
        if file.suffix == ".names" or file.name in _NAME_FILES:
            return dict(enumerate(read_lines(root / name)))
        if file.suffix in (".yaml", ".yml"):
            try:
                # This loader leaves names such as "no" and "007" as they are.
                description = yaml.load(read_bytes(root / name), yaml.BaseLoader)
            except (yaml.YAMLError, RecursionError) as error:
                raise SalvError(f"{root / name} is not valid YAML: {' '.join(str(error).split())}") from error
            names = description.get("names") if isinstance(description, dict) else None
            pairs = list(names.items() if isinstance(names, dict) else enumerate(names or ()))
            if not isinstance(names, dict | list | None) or not all(
                str(n).isdecimal() and isinstance(s, str) for n, s in pairs
            ):
                raise SalvError(f"In {root / name}, `names` must list the classes, or give each number a name.")
            if pairs:
                return {int(number): label for number, label in pairs}
    return {}


def write_yolo(folder: Path, labels: Sequence[str], pictures: Sequence[Picture]) -> None:
    """Ultralytics drops a whole image for one box that is over the edge, so boxes are cut to it."""
    numbers = {label: number for number, label in enumerate(labels)}
    for picture, path in own_files(folder / "labels", pictures, ".txt"):
        xyxyn = picture.boxes.xyxyn.clip(0, 1)
        rows = zip(picture.boxes.labels.tolist(), np.hstack([centres(xyxyn), sides(xyxyn)]), areas(xyxyn), strict=True)
        lines = [f"{numbers[label]} {' '.join(f'{x:.6f}' for x in xywhn)}\n" for label, xywhn, area in rows if area]
        path.write_text("".join(lines), encoding="utf-8")
    splits = {picture.split: f"images/{picture.split}" for picture in pictures if picture.split}
    train = splits.get("train", "images")
    # With no `path` key, Ultralytics looks beside the file, so the data set can be moved.
    description = {"train": train, "val": train, **splits, "names": dict(enumerate(labels))}
    (folder / "data.yaml").write_text(
        yaml.safe_dump(description, allow_unicode=True, sort_keys=False), encoding="utf-8"
    )
