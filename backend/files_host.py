"""Plain files as a host: checked frames in, and the boxes of all frames and a list of next frames out."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from salv.backend.sources import Source
from salv.core.boxes import Boxes, corners
from salv.core.errors import SalvError
from salv.core.files import write_atomically
from salv.core.frames import Check, Frame, Pixels
from salv.core.images import IMAGE_SUFFIXES
from salv.core.labels import Label, fold
from salv.core.survey import Survey
from salv.corpus.coco import write_coco
from salv.corpus.formats import FORMATS, read_listings
from salv.corpus.listing import Entry
from salv.corpus.picture import Picture
from salv.workflows.forecasts import Reason
from salv.workflows.host import Propose

log = logging.getLogger(__name__)

_SAME_SHAPE = 0.02


class FilesHost:
    """Of the images in `checked`, `only` some may count."""

    def __init__(
        self,
        source: Source,
        labels: Sequence[Label],
        checked: Path | None,
        out: Path,
        kind: str = "coco",
        only: Callable[[Entry], bool] | None = None,
    ) -> None:
        self._format = FORMATS[kind]
        self._known: frozenset[str] = frozenset()
        self._source = source
        self._labels = labels
        self._out = out
        self._checks: dict[Frame, Check] = {}
        self._crowds: dict[Frame, Boxes] = {}
        self.pictures: list[Picture] = []
        self.queue: Sequence[Frame] = ()
        if checked:
            self._read_checks(checked, only)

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
        pictures = [self._picture(frame, proposals[frame].boxes) for frame in source.frames]
        self._format.write_into(self._out, [label.name for label in self._labels], pictures)
        lines = "".join(f"{source.queue_name(frame)}\n" for frame in queue)
        write_atomically(self._out / "next.txt", lines.encode(errors="surrogateescape"))
        self.pictures = pictures
        self.queue = queue

    def keep_checks(self, path: Path) -> None:
        """Write the checks as COCO, whichever format they came in."""
        known = [label.name for label in self._labels if label.name in self._known]
        write_coco(path, known, [self._picture(frame, check.boxes) for frame, check in self._checks.items()])

    def _picture(self, frame: Frame, boxes: Boxes) -> Picture:
        source, checked = self._source, frame in self._checks
        picture = Picture(
            source.file_name(frame), *source.size(frame), boxes, checked, np.full(len(boxes), not checked)
        )
        picture = replace(picture, crowds=self._crowds.get(frame, Boxes.of()), path=source.path(frame))
        return replace(picture, video=source.names[frame.media], frame=frame.number) if source.clips else picture

    def _read_checks(self, path: Path, only: Callable[[Entry], bool] | None) -> None:
        """A check is a person's word, so what a data set would get mended stops the run here."""
        listing = read_listings(path)[0]
        listing.entries = list(filter(only, listing.entries))
        if fault := next((line for line in listing.notes.lines() if "skipped" in line), None):
            raise SalvError(f"{path} can't be taken whole. {fault}")
        if unchecked := sum(not entry.checked for entry in listing.entries):
            log.warning(
                '%s marks %d images as "checked": false, yet every image listed counts as checked. '
                "If nobody has looked at them, remove them and run again.",
                *(path, unchecked),
            )
        names = {fold(label.name): label.name for label in self._labels}
        if listing.format == "yolo" and not listing.labels:
            names = {str(number): label.name for number, label in enumerate(self._labels)}
        used = (mark.label for entry in listing.entries for mark in entry.marks)
        # A label that the file does not list did not exist when its frames were checked.
        self._known = frozenset(
            names[fold(name)] for name in [*(listing.labels or names), *used] if fold(name) in names
        )
        for entry in listing.entries:
            frame = self._find(entry)
            if frame in self._checks:
                raise SalvError(f"{path} lists {self._source.file_name(frame)} twice.")
            if strangers := [mark.label for mark in entry.marks if fold(mark.label) not in names]:
                raise SalvError(f"{path} has a box labelled {strangers[0]!r}. Add that to --labels, or remove it.")
            xyxyn = corners([mark.xyxy for mark in entry.marks])
            if not np.isfinite(xyxyn).all():
                raise SalvError(f"{path} has a box on {entry.file_name} whose corners are not numbers.")
            xyxyn = xyxyn if entry.in_shares else xyxyn / np.tile(self._drawn_at(entry, frame), 2)
            boxes = Boxes.of(xyxyn, [names[fold(mark.label)] for mark in entry.marks])
            crowd = np.array([mark.crowd for mark in entry.marks], bool)
            self._checks[frame] = Check(boxes[~crowd], self._known, xyxyn[crowd])
            self._crowds[frame] = boxes[crowd]

    def _find(self, entry: Entry) -> Frame:
        """A YOLO label file does not say how its image's name ends."""
        source, stem = self._source, entry.file_name.removesuffix(".txt")
        if entry.frame is not None and entry.listed_in.lower().endswith((".txt", ".xml")):
            if source.clips or entry.frame >= len(source.frames):
                return source.find(f"{entry.frame:06d}.jpg")
            return source.frames[entry.frame]
        others = [stem + suffix for suffix in sorted(IMAGE_SUFFIXES)] if stem != entry.file_name else [entry.alias]
        try:
            return source.find(entry.file_name)
        except SalvError:
            for name in filter(None, others):
                with suppress(SalvError):
                    return source.find(name)
            raise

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
