"""Reading a video's frames by number: from 0, in the order shown, and upright."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import cast

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from salv.core.boxes import Floats
from salv.core.errors import SalvError
from salv.core.frames import Pixels
from salv.core.recording import MAX_FRAMES, Recording


class Video(Recording):
    """A recording whose length is known, and whose frames can be read in any choice."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.length = len(self._times) or self._count()
        if self.length == 0:
            raise SalvError(f"{path} holds no frames that can be decoded.")
        if self.length > MAX_FRAMES:
            raise SalvError(f"{path} has more than {MAX_FRAMES:,} frames, which is SALV's limit. Split it.")

    @property
    def times(self) -> Floats:
        """Return the second at which each frame appears, from 0, and then the one at which the last ends."""
        if len(self._times) < 2:
            return np.arange(self.length + 1) / self._rate
        starts = (np.array(self._times) - self._times[0]) * self._tick_s
        return np.append(starts, starts[-1] * self.length / (self.length - 1))

    def read(self, numbers: Iterable[int]) -> Iterator[tuple[int, Pixels]]:
        """Yield the frames in rising order, holding one at a time."""
        wanted = sorted(set(numbers))
        if wanted and not 0 <= wanted[0] <= wanted[-1] < self.length:
            raise SalvError(f"{self.path} has frames 0 to {self.length - 1} only.")
        converter = VideoReformatter()
        with self._open() as container:
            frames = self._seek(container, wanted) if self._times else self._scan(container, wanted)
            for number, frame in zip(wanted, frames, strict=True):
                if frame is None:
                    raise SalvError(f"Frame {number} of {self.path} is damaged. Re-encode the video.")
                pixels = converter.reformat(frame, format="rgb24").to_ndarray()
                yield number, cast(Pixels, np.ascontiguousarray(np.rot90(pixels, round(frame.rotation / 90))))

    def _count(self) -> int:
        with self._open() as container:
            return sum(1 for _ in islice(container.decode(video=0), MAX_FRAMES + 1))

    @staticmethod
    def _scan(container: InputContainer, wanted: list[int]) -> Iterator[av.VideoFrame | None]:
        frames = enumerate(container.decode(video=0))
        for number in wanted:
            yield next((frame for count, frame in frames if count == number), None)

    def _seek(self, container: InputContainer, wanted: list[int]) -> Iterator[av.VideoFrame | None]:
        frames = container.decode(video=0)
        position = -1
        for number in wanted:
            time = self._times[number]
            key = bisect_right(self._key_times, time) - 1
            jump = self._key_times[key] > self._times[position + 1]
            frame = None if jump else _first_from(frames, time)
            # Some containers land after the key frame that was asked for, so try the one before, then the start.
            for start in (self._key_times[key], self._key_times[max(key - 1, 0)], min(self._key_times[0], 0)):
                if frame is not None:
                    break
                container.seek(start, stream=container.streams.video[0])
                frames = container.decode(video=0)
                frame = _first_from(frames, time)
            position = number
            yield frame


def _first_from(frames: Iterator[av.VideoFrame], time: int) -> av.VideoFrame | None:
    """Decode up to the timestamp, and return its frame unless the stream passes over it."""
    frame = next((frame for frame in frames if frame.pts is not None and frame.pts >= time), None)
    return frame if frame is not None and frame.pts == time else None
