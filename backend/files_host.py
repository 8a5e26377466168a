"""Plain files as a host: a COCO file of checked frames in, a COCO file and a list of next frames out."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from salv.backend.sources import Source
from salv.core.boxes import Boxes, corners
from salv.core.errors import SalvError
from salv.core.files import write_atomically
from salv.core.frames import Check, Frame, Pixels
from salv.core.labels import Label, fold
from salv.core.survey import Survey
from salv.corpus.coco import Entry, Picture, read_coco, write_coco
from salv.workflows.forecasts import Reason
from salv.workflows.host import Propose

_SAME_SHAPE = 0.02


class FilesHost:
    def __init__(self, source: Source, labels: Sequence[Label], checked: Path | None, out: Path) -> None:
        self._source = source
        self._labels = labels
        self._out = out
        self._checks: dict[Frame, Check] = {}
        self._crowds: dict[Frame, Boxes] = {}
        self.pictures: list[Picture] = []
        self.queue: Sequence[Frame] = ()
        if checked:
            self._read_checks(checked)

    def survey(self) -> Survey:
        images = () if self._source.clips else self._source.frames
        return Survey(self._labels, self._source.clips, images, self._checks)

    def read(self, frames: Sequence[Frame]) -> Iterator[tuple[Frame, Pixels]]:
        return self._source.read(frames)

    def links(self, frames: Sequence[Frame]) -> dict[Frame, str]:
        return {frame: self._source.file_name(frame) for frame in frames}

    def show(self, reasons: Mapping[Frame, Reason], propose: Propose) -> None:
        source, queue = self._source, list(reasons)
        proposals = propose(source.frames)
        pictures = [
            Picture(
                source.file_name(frame),
                *source.size(frame),
                proposals[frame].boxes,
                checked=frame in self._checks,
                proposed=np.full(len(proposals[frame].boxes), frame not in self._checks),
                crowds=self._crowds.get(frame, Boxes.of()),
            )
            for frame in source.frames
        ]
        write_coco(self._out / "annotations.json", [label.name for label in self._labels], pictures)
        lines = "".join(f"{source.queue_name(frame)}\n" for frame in queue)
        write_atomically(self._out / "next.txt", lines.encode(errors="surrogateescape"))
        self.pictures = pictures
        self.queue = queue

    def _read_checks(self, path: Path) -> None:
        categories, entries = read_coco(path)
        names = {fold(label.name): label.name for label in self._labels}
        # A label that the file does not list did not exist when its frames were checked.
        known = frozenset(names[fold(name)] for name in categories or names if fold(name) in names)
        for entry in entries:
            frame = self._source.find(entry.file_name)
            if frame in self._checks:
                raise SalvError(f"{path} lists {self._source.file_name(frame)} twice.")
            if strangers := [label for label in entry.labels if fold(label) not in names]:
                raise SalvError(f"{path} has a box labelled {strangers[0]!r}. Add that to --labels, or remove it.")
            xyxyn = corners(entry.xyxy) / np.tile(self._drawn_at(entry, frame), 2)
            boxes, crowd = (
                Boxes.of(xyxyn, [names[fold(label)] for label in entry.labels]),
                np.array(entry.crowd, bool),
            )
            self._checks[frame] = Check(boxes[~crowd], known, xyxyn[crowd])
            self._crowds[frame] = boxes[crowd]

    def _drawn_at(self, entry: Entry, frame: Frame) -> tuple[float, float]:
        """Return the size of the picture that the boxes were drawn on, which may be a scaled copy."""
        width, height = self._source.size(frame)
        if entry.size is None:
            return width, height
        if abs(entry.size[0] / entry.size[1] * height / width - 1) > _SAME_SHAPE:
            raise SalvError(
                f"{entry.file_name} is {width}x{height} when upright, but was checked at "
                f"{entry.size[0]:g}x{entry.size[1]:g}. Its boxes were drawn on a turned or different picture."
            )
        return entry.size
