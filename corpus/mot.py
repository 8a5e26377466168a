"""MOT Challenge sequences: gt.txt, with frames counted from 1."""

import re
import shutil
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from salv.core.errors import SalvError
from salv.core.recording import MAX_FRAMES
from salv.corpus.listing import Entry, Listing, Mark, enclosing, is_title, numbers_in, read_lines
from salv.corpus.picture import Picture, plain, safe_stem

# In MOT16 and later: a person on a vehicle, a static person, a distractor and a reflection.
_LOOK_ALIKES = (2, 7, 8, 12)
_PERSON = "person"


def read_mot(root: Path, files: Sequence[str], listing: Listing) -> None:
    """A row that is flagged 0, or stands in ignore.txt, is a crowd."""
    known = {name.casefold(): name for name in files}
    for name in (name for name in files if PurePosixPath(name).name.casefold() == "gt.txt"):
        folder = PurePosixPath(name).parent
        sequence = folder.parent if folder.name.casefold() == "gt" else folder
        labels_file, ignore_file = (known.get(str(folder / own).casefold()) for own in ("labels.txt", "ignore.txt"))
        labels = read_lines(root / labels_file) if labels_file else []
        frames: dict[int, list[Mark]] = defaultdict(list)
        broken: set[int] = set()
        for file in filter(None, (name, ignore_file)):
            for line in read_lines(root / file):
                row = numbers_in(line)
                if not row or len(row) < 6 or not (1 <= row[0] <= MAX_FRAMES and abs(row[1]) < 2**53):
                    listing.notes.add(
                        "Title lines passed over" if is_title(line) else "Lines skipped, that are no box", file
                    )
                    broken.update(int(frame) - 1 for frame in re.findall(r"^\d{1,9}", line))
                elif mark := _mark(row, labels, file == ignore_file):
                    frames[int(row[0]) - 1].append(mark)
                else:
                    listing.notes.add("Boxes skipped, of a class other than people that no labels.txt names", file)
        listing.entries += [
            Entry(
                str(sequence / f"img1/{frame + 1:06d}.jpg"),
                None,
                marks,
                checked=frame not in broken,
                listed_in=name,
                video=str(sequence),
                frame=frame,
            )
            for frame, marks in sorted(frames.items())
        ]
        listing.declare(labels)
        listing.files.append(name)


def _mark(row: Sequence[float], labels: Sequence[str], is_ignored: bool) -> Mark | None:
    """MOT15's rows have ten columns, and no class."""
    _, track, left, top, width, height, flag, kind, *_ = [*row[: 7 if len(row) == 10 else 8], 1, 1]
    is_ignored |= flag == 0 or (not labels and kind in _LOOK_ALIKES)
    if labels and kind in range(1, len(labels) + 1):
        label = labels[int(kind) - 1]
    elif (labels and is_ignored) or (not labels and kind in (1, -1, *_LOOK_ALIKES)):
        label = labels[0] if labels else _PERSON
    else:
        return None
    box = enclosing((left, left + width), (top, top + height))
    return Mark(box, label, is_ignored, max(int(track), 0), flag if 0 < flag < 1 else None)


def write_mot(folder: Path, labels: Sequence[str], pictures: Sequence[Picture]) -> None:
    """Each video is a sequence, and loose images are one more. Images that lie beside `folder` are copied into it."""
    if broken := [label for label in labels if label.splitlines() != [label.strip()]]:
        raise SalvError(f"MOT's labels.txt can't hold the label {broken[0]!r}.")
    sequences, numbers = defaultdict(list), {label: number for number, label in enumerate(labels, 1)}
    for picture in pictures:
        sequences[picture.split, picture.video].append(picture)
    for place, ((split, video), own) in enumerate(sequences.items(), 1):
        home = folder if len(sequences) == 1 else folder / split / f"{place}-{safe_stem(video) or 'images'}"
        (home / "gt").mkdir(parents=True, exist_ok=True)
        lines = []
        for position, picture in enumerate(own):
            frame = 1 + (picture.frame if video and picture.frame is not None else position)
            if (image := folder.parent / picture.file_name).is_file() and not picture.path:
                (home / "img1").mkdir(exist_ok=True)
                shutil.copyfile(image, home / f"img1/{frame:06d}{image.suffix}")
            for mark in picture.marks(crowds=True):
                left, top, right, bottom = mark.xyxy
                flag = 0 if mark.crowd else 1 if mark.score is None else min(max(mark.score, 1e-4), 1 - 1e-4)
                row = frame, mark.track or -1, left, top, right - left, bottom - top, flag, numbers[mark.label], 1
                lines.append(",".join(map(plain, row)) + "\n")
        (home / "gt/gt.txt").write_text("".join(lines), encoding="utf-8")
        (home / "gt/labels.txt").write_text("".join(f"{label}\n" for label in labels), encoding="utf-8")
