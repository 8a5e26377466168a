"""Finding scene cuts, across which nothing is tracked."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import median_filter

from salv.core.boxes import Floats
from salv.core.frames import Pixels

# A cut changes the picture this many times more than the frames around it do, and by more than noise could.
_SPIKE = 3.0
_SMALL_SPIKE = 1.3
_LEAST_CHANGE_GREY_LEVELS = 6.0
_FRAMES_AROUND = 9


def scene_starts(thumbnails: Sequence[Pixels]) -> list[int]:
    """Return the frames that follow a cut. A change of brightness alone is not one."""
    if len(thumbnails) < 3:
        return []
    pictures = np.array(thumbnails, np.int16).reshape(len(thumbnails), -1, 3)
    changes, recolourings = (_changes(values) for values in (pictures, np.sort(pictures, axis=1)))
    # A video whose rate was raised repeats frames, and their stillness says nothing about the motion.
    moving = np.flatnonzero(changes > 0.05 * np.quantile(changes, 0.75))
    changes, recolourings = changes[moving], recolourings[moving]
    # Between two moving cameras the picture changes little more than usual, but its mix of colours does.
    cuts = _stands_out(changes, _SPIKE) | (_stands_out(changes, _SMALL_SPIKE) & _stands_out(recolourings, _SPIKE))
    return list((moving[cuts] + 1).tolist())


def _changes(pictures: NDArray[np.int16]) -> Floats:
    return np.array([np.abs(step - step.mean()).mean() for step in np.diff(pictures, axis=0)])


def _stands_out(changes: Floats, factor: float) -> NDArray[np.bool_]:
    others = np.arange(_FRAMES_AROUND) != _FRAMES_AROUND // 2
    usual = median_filter(changes, footprint=others, mode="mirror") if len(changes) > 3 else 0
    return np.asarray(changes > factor * usual + _LEAST_CHANGE_GREY_LEVELS)
