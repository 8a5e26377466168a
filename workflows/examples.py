"""Keeping the checked frames on disk, where the training process reads them."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from salv.core.boxes import areas
from salv.core.files import write_atomically
from salv.core.frames import Check, Example, Frame, FrameReader, Pixels
from salv.core.images import encode_jpeg, resize
from salv.core.progress import Progress
from salv.core.streams import map_ahead
from salv.core.survey import Survey

# Above any size at which the detector works.
_LONGEST_SIDE = 2560


def gather_examples(survey: Survey, read: FrameReader, folder: Path, progress: Progress) -> dict[Frame, Example]:
    """Return an example for each checked frame that can be read, fetching only those not yet in `folder`."""
    paths = {frame: folder / f"{frame.key}.jpg" for frame in sorted(survey.checks)}
    for withdrawn in set(folder.glob("*")) - set(paths.values()):
        withdrawn.unlink()
    missing = [frame for frame, path in paths.items() if not path.exists()]

    def save(item: tuple[Frame, Pixels]) -> None:
        frame, pixels = item
        write_atomically(paths[frame], encode_jpeg(resize(pixels, min(_LONGEST_SIDE, max(pixels.shape)))))

    for done, _ in enumerate(map_ahead(save, read(missing), threads=2), 1):
        progress("Reading checked frames", done, len(missing))
    names = {label.name for label in survey.labels}
    return {f: Example(path, _usable(survey.checks[f], names)) for f, path in paths.items() if path.exists()}


def _usable(check: Check, names: set[str]) -> Check:
    """Cut boxes to the frame. One whose label has left the project becomes an unknown region."""
    boxes = replace(check.boxes, xyxyn=check.boxes.xyxyn.clip(0, 1))
    current = np.isin(boxes.labels, list(names))
    unknown = np.vstack([check.unknown, boxes.xyxyn[~current]])
    kept = current & (areas(boxes.xyxyn) > 0)
    return Check(boxes[kept], check.labels, unknown, ~check.drawn[kept])
