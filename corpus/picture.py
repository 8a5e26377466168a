"""One image of a data set, with its boxes."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

import numpy as np
from numpy.typing import NDArray

from salv.core.boxes import Boxes
from salv.core.errors import SalvError
from salv.corpus.listing import Mark

_LONGEST_STEM = 50


@dataclass(frozen=True, slots=True)
class Picture:
    """`proposed` has a flag for each box. Each crowd has a label, like a box.

    `origins` say where each box, and then each crowd, came from. `path` is the file of the image, or of its `video`.
    `why` says what made it worth labelling.
    """

    file_name: str
    width: int
    height: int
    boxes: Boxes
    checked: bool
    proposed: NDArray[np.bool_]
    crowds: Boxes = field(default_factory=Boxes.of)
    origins: Sequence[str] = ()
    video: str = ""
    frame: int | None = None
    split: str = ""
    path: Path | None = None
    why: str = ""

    def marks(self, crowds: bool = False) -> Iterator[Mark]:
        """Yield the boxes in pixels, and perhaps the crowds. A person's box keeps all of its precision."""
        both = Boxes.join([self.boxes, self.crowds]) if crowds and len(self.crowds) else self.boxes
        xyxy = both.xyxyn * (self.width, self.height, self.width, self.height)
        for place, (label, track) in enumerate(zip(both.labels.tolist(), both.tracks.tolist(), strict=True)):
            crowd = place >= len(self.boxes)
            proposed = not crowd and self.proposed[place]
            left, top, right, bottom = xyxy[place].round(2 if proposed else 6).tolist()
            score = round(float(both.scores[place]), 4) if proposed else None
            yield Mark(
                (left, top, right, bottom), label, crowd, track, score, self.origins[place] if self.origins else ""
            )


def plain(number: float) -> str:
    """Many tools take only whole pixels, so those have no decimals."""
    return f"{number:.6f}".rstrip("0").rstrip(".")


def safe_stem(name: str) -> str:
    """Make a user's name safe as part of a file name on any system."""
    return re.sub(r"[^\w-]+", "-", name)[-_LONGEST_STEM:].strip("-")


def own_files(folder: Path, pictures: Sequence[Picture], suffix: str) -> list[tuple[Picture, Path]]:
    """Give each picture a file in `folder`, in the subfolders that it has in images/. A clash leaves nothing behind."""
    paths = [folder / PurePosixPath(own.file_name.removeprefix("images/")).with_suffix(suffix) for own in pictures]
    taken: dict[str, str] = {}
    for picture, path in zip(pictures, paths, strict=True):
        if (other := taken.setdefault(str(path).casefold(), picture.file_name)) != picture.file_name:
            raise SalvError(f"{other} and {picture.file_name} would share the file {path.name}. Rename one of them.")
    for parent in {path.parent for path in paths}:
        parent.mkdir(parents=True, exist_ok=True)
    return list(zip(pictures, paths, strict=True))
