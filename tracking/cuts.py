"""Finding scene cuts, across which nothing is tracked."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import median_filter

from salv.core.frames import Pixels

# A cut changes the picture this many times more than the frames around it do, and by more than noise could.
_SPIKE = 3.0
_LEAST_CHANGE_GREY_LEVELS = 6.0
_FRAMES_AROUND = 9


def scene_starts(thumbnails: Sequence[Pixels]) -> list[int]:
    """Return the frames that follow a cut. A change of brightness alone is not one."""
    if len(thumbnails) < 3:
        return []
    steps = np.diff(np.array(thumbnails, np.int16).reshape(len(thumbnails), -1), axis=0)
    changes = np.array([np.abs(step - step.mean()).mean() for step in steps])
    # A video whose rate was raised repeats frames, and their stillness says nothing about the motion.
    moving = np.flatnonzero(changes > 0.05 * np.quantile(changes, 0.75))
    others = np.arange(_FRAMES_AROUND) != _FRAMES_AROUND // 2
    usual = median_filter(changes[moving], footprint=others, mode="mirror") if len(moving) > 3 else 0
    return (moving[changes[moving] > _SPIKE * usual + _LEAST_CHANGE_GREY_LEVELS] + 1).tolist()
