"""Cutting a box out of a frame, at the size that the network reads."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from salv.core.frames import Pixels
from salv.core.images import resize

# A crop has about this many pixels squared, in its own shape. Telling playing cards apart needs no more.
SIDE = 160
_CELL = 16
# The longer side is at most this times `SIDE`; a thinner box is stretched.
_MOST_STRETCH = 5 / 3
# A turned object reaches farther than the ellipse in its box, by about this share at 45 degrees.
_CORNER_SHARE = 0.12


def cut(pixels: Pixels, xyxyn: Sequence[float], degrees: float = 0) -> Pixels:
    """Return what a box would hold if the picture were turned about its centre."""
    start, end = np.reshape(xyxyn, (2, 2)) * pixels.shape[1::-1]
    centre, sides = (start + end) / 2, np.maximum(end - start, 1)
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    turn = np.array([[cos, sin], [-sin, cos]])
    window = np.linalg.norm(turn * sides, axis=1) * (1 + _CORNER_SHARE * abs(2 * cos * sin))
    width = _CELL * round(SIDE * np.clip(math.sqrt(window[0] / window[1]), 1 / _MOST_STRETCH, _MOST_STRETCH) / _CELL)
    size = np.array([width, _CELL * round(SIDE**2 / width / _CELL)])

    reach = np.abs(turn.T) @ window / 2 + 1
    corner = np.floor(centre - reach).clip(0, np.subtract(pixels.shape[1::-1], 1)).astype(int)
    far = np.maximum(np.ceil(centre + reach).astype(int), corner + 1)
    near = pixels[corner[1] : far[1], corner[0] : far[0]]
    # Warping alone would skip the pixels of a large object, and turn fine patterns into noise.
    shrink = float(max(size / window))
    scaled = resize(near, shrink * max(near.shape[:2])) if shrink < 2 / 3 else near
    scale = np.divide(scaled.shape[1::-1], near.shape[1::-1])
    linear = (size / window)[:, None] * turn / scale
    # Boxes count from a pixel's edge, OpenCV from its centre.
    shift = (size - 1) / 2 - linear @ ((centre - corner) * scale - 0.5)
    crop = cv2.warpAffine(scaled, np.column_stack([linear, shift]), size.tolist(), borderMode=cv2.BORDER_REPLICATE)
    return np.asarray(crop, np.uint8)
