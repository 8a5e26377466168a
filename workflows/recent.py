"""Sparing the classifier a second download of the frames that the detector has just seen."""

from collections.abc import Iterator, Sequence

from salv.core.frames import Frame, FrameReader, Pixels


class RecentFrames:
    """Keeps the last frame, and those before it that fit in `most_bytes`."""

    def __init__(self, read: FrameReader, most_bytes: int) -> None:
        self._most_bytes = most_bytes
        self._read = read
        self._kept: dict[Frame, Pixels] = {}
        self._bytes = 0

    def read(self, frames: Sequence[Frame]) -> Iterator[tuple[Frame, Pixels]]:
        kept = {frame: self._kept[frame] for frame in frames if frame in self._kept}
        yield from kept.items()
        missing = [frame for frame in frames if frame not in kept]
        for frame, pixels in self._read(missing) if missing else ():
            self._kept[frame] = pixels
            self._bytes += pixels.nbytes
            while self._bytes > self._most_bytes and len(self._kept) > 1:
                self._bytes -= self._kept.pop(next(iter(self._kept))).nbytes
            yield frame, pixels
