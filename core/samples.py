"""Frames of long footage, which cost nothing more until their pixels are asked for."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar, cast

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from salv.core.frames import Pixels

Item = TypeVar("Item")
# Timestamps are rounded, so a frame may seem this much too early.
_SLACK_S = 0.02


class Sample:
    """`seconds` count from the start of the footage. Samples of one source share `scalers`, and so one thread."""

    def __init__(
        self, number: int, seconds: float, frame: av.VideoFrame, scalers: defaultdict[int, VideoReformatter]
    ) -> None:
        self.number = number
        self.seconds = seconds
        self._frame = frame
        self._scalers = scalers
        self._turns = round(frame.rotation / 90)
        self.size = (frame.height, frame.width) if self._turns % 2 else (frame.width, frame.height)

    def pixels(self, long_side: int | None = None) -> Pixels:
        """Return the upright picture, scaled down to `long_side` if it is larger."""
        side = min(long_side or max(self.size), max(self.size))
        width, height = (max(1, round(own * side / max(self.size))) for own in (self._frame.width, self._frame.height))
        scaled = self._scalers[side].reformat(self._frame, width, height, "rgb24", interpolation="AREA", threads=1)
        return cast(Pixels, np.ascontiguousarray(np.rot90(scaled.to_ndarray(), self._turns)))


class Beat:
    """Picks moments about `every_s` apart. They lie on a grid, so a run that is resumed picks the same ones."""

    def __init__(self, every_s: float) -> None:
        self._every_s = every_s
        self._last: float | None = None

    def __call__(self, seconds: float) -> bool:
        last, self._last = self._last, (seconds + _SLACK_S) // self._every_s if self._every_s else None
        return self._last is None or self._last != last


def with_neighbours(
    items: Iterable[Item], seconds: Callable[[Item], float], span_s: float
) -> Iterator[tuple[Item, Sequence[Item]]]:
    """Yield each item with all that lie within `span_s` of it, itself included, and hold no others."""
    window: deque[Item] = deque()
    waiting: deque[Item] = deque()

    def release() -> tuple[Item, Sequence[Item]]:
        item = waiting.popleft()
        while seconds(window[0]) < seconds(item) - span_s - _SLACK_S:
            window.popleft()
        return item, list(window)

    for item in items:
        while waiting and seconds(item) > seconds(waiting[0]) + span_s + _SLACK_S:
            yield release()
        window.append(item)
        waiting.append(item)
    while waiting:
        yield release()
