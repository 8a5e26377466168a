"""Where something moves in a fixed camera's picture, as against noise, shake and changes of light."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from salv.core.boxes import Floats, corners
from salv.core.frames import Pixels

Mask = NDArray[Any]
"""1 where something moves, and otherwise 0."""

WORKING_SIDE, COARSE_SIDE = 640, 80
# A pixel holds a moving thing if it differs from three of these four moments. Two would include the place that the
# thing has left, and a light that was switched on. The far ones show what takes seconds to move its own width.
REFERENCES_S = (-4.0, 4.0, -1.75, 1.75)
_VOTES = 3
# In logarithms a change of light adds the same to dark and bright. One step is about 1%; the 32 tames dark noise.
_LOGARITHMS = np.round(116 * np.log1p(np.arange(256) / 32)).astype(np.uint8)
_LEAST_CHANGE, _NOISE_FACTOR = 10, 4
_LIGHT_CELL_PIXELS, _LIGHT_WINDOW_CELLS = 16, 15
# With more of the picture changed, there was a cut or the camera turned.
_MOST_CHANGED = 0.5
_GAP_PIXELS = 9
_LEAST_PIXELS = 8
_MOST_REGIONS = 60
_MASS_SHARE = 0.01
# The paper gives no values. These are pixels at a width of 640.
_FLOW_PIXELS, _FLOW_AREA = 1.0, 40


@dataclass(frozen=True)
class View:
    """A picture made ready for comparing. `low` and `high` span each pixel's neighbours, which absorbs shake."""

    levels: NDArray[Any]
    low: NDArray[Any]
    high: NDArray[Any]

    @classmethod
    def of(cls, pixels: Pixels) -> "View":
        levels, around = cv2.LUT(cv2.blur(pixels, (2, 2)), _LOGARITHMS), np.ones((3, 3), np.uint8)
        return cls(levels, cv2.erode(levels, around), cv2.dilate(levels, around))


def moving_pixels(view: View, references: Sequence[View], needed: int = _VOTES) -> Mask:
    """Take views in the order of `REFERENCES_S`. Return the pixels that differ from as many as are `needed`."""
    votes, voters = np.zeros(view.levels.shape[:2], np.uint8), 0
    for reference in references:
        if (changed := _changed(view, reference)) is not None:
            votes, voters = votes + changed, voters + 1
            if voters == len(references) - needed + 1 and not votes.any():
                break
    return (votes >= min(max(voters, 2), needed)).view(np.uint8)


def _changed(view: View, other: View) -> Mask | None:
    if view.levels.shape != other.levels.shape:
        return None
    ours, theirs = (own.levels[::_LIGHT_CELL_PIXELS, ::_LIGHT_CELL_PIXELS].astype(np.int16) for own in (view, other))
    light = cv2.medianBlur((ours - theirs + 128).clip(0, 255).astype(np.uint8), _LIGHT_WINDOW_CELLS).astype(int) - 128
    # The quietest quarter is noise, even in a crowd.
    least = max(_LEAST_CHANGE, 2 * _NOISE_FACTOR * float(np.quantile(abs(ours - theirs - light), 0.25)))
    above, below = cv2.subtract(view.levels, other.high), cv2.subtract(other.low, view.levels)
    for change, allowed in ((above, light), (below, -light)):
        if allowed.max() > _LEAST_CHANGE / 4:
            cv2.subtract(change, cv2.resize(allowed.clip(0).astype(np.uint8), change.shape[1::-1]), change)
    alike = cv2.inRange(cv2.max(above, below), np.zeros(3), np.full(3, least, float))
    return (alike == 0).view(np.uint8) if cv2.countNonZero(alike) > (1 - _MOST_CHANGED) * alike.size else None


def window_of(picture: NDArray[Any], xyxyn: Sequence[float] | Floats) -> NDArray[Any]:
    """Return the part of a picture or mask that a box covers, not a copy."""
    left, top, right, bottom = (np.clip(xyxyn, 0, 1) * (picture.shape[1::-1] * 2)).round().astype(int)
    return picture[top:bottom, left:right]


def without(mask: Mask, boxes: Floats) -> Mask:
    rest = mask.copy()
    for box in boxes:
        window_of(rest, box)[:] = 0
    return rest


def regions_in(mask: Mask) -> Floats:
    """Return a box around each group of moving pixels, the largest first."""
    joined = cv2.dilate(mask, np.ones((_GAP_PIXELS, _GAP_PIXELS), np.uint8))
    found = []
    for outline in cv2.findContours(joined, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        left, top, width, height = cv2.boundingRect(outline)
        own = mask[top : top + height, left : left + width]
        if (count := cv2.countNonZero(own)) >= _LEAST_PIXELS:
            x, y, width, height = cv2.boundingRect(own)
            found.append((count, (left + x, top + y, left + x + width, top + y + height)))
    return corners([box for _, box in sorted(found, reverse=True)[:_MOST_REGIONS]]) / (mask.shape[1::-1] * 2)


def masses_among(regions: Floats, coarse: Mask) -> NDArray[np.bool_]:
    """Take the moving pixels at `COARSE_SIDE`, at which what only sways stands still. Tell which regions are large."""
    return np.array([window_of(coarse, region).sum() > _MASS_SHARE * coarse.size for region in regions], bool)


def flow_regions(pixels: Pixels, other: Pixels) -> Floats:
    """The published way: contours of Farnebäck's dense optical flow at full size, thresholded by magnitude."""
    greys = [cv2.cvtColor(own, cv2.COLOR_RGB2GRAY) for own in (pixels, other)]
    unset: Any = None
    flow = cv2.calcOpticalFlowFarneback(greys[0], greys[1], unset, 0.5, 3, 15, 3, 5, 1.2, 0)
    scale = max(pixels.shape) / WORKING_SIDE
    moving = (cv2.magnitude(flow[..., 0], flow[..., 1]) > _FLOW_PIXELS * scale).view(np.uint8)
    outlines = cv2.findContours(moving, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    xywh = corners([cv2.boundingRect(own) for own in outlines if cv2.contourArea(own) > _FLOW_AREA * scale**2])
    return np.hstack([xywh[:, :2], xywh[:, :2] + xywh[:, 2:]]) / (pixels.shape[1::-1] * 2)
