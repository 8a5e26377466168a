"""The frames that Label Studio's editor counts, which follow the config's `frameRate` and not the file."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from salv.core.boxes import Floats

# The editor rounds a frame's time up to the browser's clock, whose tick is 2 ms; timestamps are rounded too.
_SLACK_S = 0.001
_SAME_RATE = 0.005


@dataclass(frozen=True)
class EditorFrames:
    """Counts from 0 here; Label Studio's results count from 1. `times` is `Video.times`."""

    times: Floats
    rate: float

    @property
    def duration(self) -> float:
        return float(self.times[-1])

    @property
    def count(self) -> int:
        return max(1, round(self.duration * self.rate))

    @property
    def own_rate(self) -> float:
        return (len(self.times) - 1) / self.duration

    def to_video(self, frames: NDArray[np.int_]) -> NDArray[np.int_]:
        """Return the frames of the file that the editor shows."""
        return np.asarray(np.searchsorted(self.times[:-1], frames / self.rate + _SLACK_S, "right") - 1)

    def from_video(self) -> NDArray[np.int_]:
        """Return for each frame of the file the editor's frame that shows it, or else the nearest."""
        numbers = np.arange(len(self.times) - 1)
        showing = np.ceil((self.times[:-1] - _SLACK_S) * self.rate).astype(int)
        nearest = (self.times[:-1] * self.rate).round().astype(int)
        return np.asarray(np.where(self.to_video(showing) == numbers, showing, nearest).clip(0, self.count - 1))


def rate_mismatch(task_id: int, rate: float, own_rate: float) -> str | None:
    if abs(rate / own_rate - 1) < _SAME_RATE:
        return None
    return (
        f"The video of task {task_id} has {own_rate:.4g} frames a second, and the editor counts {rate:.4g}, so it "
        f"{'repeats' if rate > own_rate else 'skips'} frames. SALV's boxes follow the editor. Set frameRate on the "
        "<Video> tag only if nothing is annotated yet, since that moves every key frame."
    )
