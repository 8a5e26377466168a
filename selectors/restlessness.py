"""Learning where in a fixed camera's view things stir and go nowhere: trees, flags, water and clocks."""

from collections.abc import Iterable
from statistics import fmean

import numpy as np

from salv.core.boxes import Floats, intersections
from salv.selectors.motion import window_of

# A place is restless if things have stirred there for this share of the time: lately, or as far as memory goes.
_LATELY, _EVER = 0.3, 0.1
# About ten minutes.
_MEMORY_MOMENTS = 600
_GRID, _NEAR = (45, 80), 0.02


class Restlessness:
    def __init__(self) -> None:
        self._shares = np.zeros(_GRID, np.float32)
        self._moments = 0

    def learn(self, stirring: Floats) -> None:
        """Take one moment's regions."""
        self._moments += 1
        now = np.zeros(_GRID, np.float32)
        for region in stirring:
            window_of(now, _near(region))[:] = 1
        # A few seconds are no evidence yet.
        self._shares += (now - self._shares) / np.clip(self._moments, _MEMORY_MOMENTS / 10, _MEMORY_MOMENTS)

    def covers(self, region: Floats) -> bool:
        return bool(window_of(self._shares, _near(region)).mean() > _EVER)


def stirs_lately(region: Floats, stirring: Iterable[Floats]) -> bool:
    """Take the regions of each moment around."""
    return fmean(intersections(_near(region)[None], own).any() for own in stirring) > _LATELY


def _near(region: Floats) -> Floats:
    return region + _NEAR * np.array([-1, -1, 1, 1])
